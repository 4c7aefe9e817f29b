"""`install`, with stand-ins for torch from an index on loopback, and the machine's C compiler."""

import json
import shutil

import pytest

from tests.support.index import Index
from tests.support.packages import EXTENSION, package_files, write_package

RELEASES = ("2.1.0", "2.1.1", "2.1.2")
RUN = "run", "--gpu", "none", "--repeat", 1
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    index = Index()
    for release in RELEASES:
        index.add_torch(release, "12.1")
    for version in ("1.0", "2.0"):
        index.add("helper", version)
    index.add("checker", "1.0", requires=["helper"])
    index.add("undelivered", "1.0")
    return index, tmp_path_factory.mktemp("cache")


@pytest.fixture
def index(site, project):
    index, cache = site
    project.variables |= {"MATRIX_CACHE_DIR": str(cache), "UV_DEFAULT_INDEX": index.url}
    return index


def torch(release, **keys):
    return {"name": release, "torch": release, "python": "3.11", "backend": "local", **keys}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "reports"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.is_file()}


def test_a_suite_sees_the_project_as_after_an_editable_install(project, plain, index):
    write_package(project, top="src/", requires=["checker; extra == 'test'"])
    project.write(
        "tests/test_all.py",
        "import importlib.metadata, subprocess, sys\n"
        "import checker, helper, pkg.core\n"
        "def test_answer(): assert pkg.core.ANSWER == 1\n"
        "def test_metadata(): assert importlib.metadata.version('pkg') == '1.0'\n"
        "def test_script(): assert subprocess.check_output('pkg-tool') == b'the tool ran\\n'\n"
        "def test_child(): subprocess.check_call([sys.executable, '-Ic', 'import pkg'], cwd='/')\n"
        "def test_build(): print('build', pkg.ID)\n",
    )
    project.matrix(plain, install=".[test]", cases=[{"name": "unit", "run": "pytest -s tests"}])
    before = files_in(project.folder)

    def run(status):
        project.call(*RUN, status=status)
        failed = [t["id"] for t in project.cells()[0]["tests"] if t["status"] != "pass"]
        return failed, project.log("unit").partition("build ")[2][:32]

    failed, build = run(0)
    assert not failed and build and files_in(project.folder) == before
    assert run(0) == ([], build)

    project.write("src/pkg/core.py", "ANSWER = 2\n")
    assert run(1) == (["tests/test_all.py::test_answer"], build)


@needs_compiler
def test_an_extension_is_built_for_each_torch_and_again_when_it_changes(project, index):
    write_package(project, build_requires=["torch"], requires=["torch"], extension=EXTENSION)
    project.write("pkg/_ext.so", "the user's own build, for some other torch")
    code = "import pkg; print(f'::matrix::value built={pkg.built_for()}')"
    cases = [{"name": "load", "run": ["python", "-c", code]}]
    project.matrix(torch("2.1.1"), torch("2.1.2"), install=".", cases=cases)

    def built():
        project.call(*RUN, status=0)
        return [cell["values"]["built"] for cell in project.cells()]

    assert built() == [211, 212]
    project.write("ext.c", EXTENSION.replace("TORCH", "-TORCH"))
    assert built() == [-211, -212]
    assert "::value built=-212" in project.call("shell", "2.1.2", "--", "python", "-c", code).stdout
    assert (project.folder / "pkg/_ext.so").read_text().startswith("the user's own")


@needs_compiler
def test_bisect_follows_a_compile_error(project, index):
    broken = "#if TORCH > 210\nint x = removed_from_torch;\n#endif\n"
    write_package(project, extension=broken + EXTENSION)
    project.case("load", "import pkg; pkg.built_for()")
    project.matrix(torch("2.1.0"), torch("2.1.2"), install=".")
    project.call(*RUN, status=1)
    good, bad = project.cells()
    assert (good["status"], bad["status"]) == ("pass", "fail")
    assert bad["message"].startswith("project does not build: ext.c: error:")
    assert "removed_from_torch" in bad["message"]

    ends = "--good", "2.1.0", "--bad", "2.1.2", "--python", "3.11", "--backend", "local"
    found = json.loads(project.call("bisect", "load", *ends, "--json", status=0).stdout)
    assert (found["good"], found["bad"], found["confirmed"]) == ("2.1.0", "2.1.1", True)


def test_torch_and_the_axes_never_change(project, index):
    write_package(project, requires=["torch>=2.1.2", "helper>=2"])
    project.case("versions", "import helper, pkg; assert helper.__version__ == '2.0'")
    axes = {"torch": ["2.1.1", "2.1.2"], "python": "3.11", "packages": {"helper": ["1.0", "2.0"]}}
    project.matrix(matrix=axes | {"backend": "local"}, install=".")
    project.call(*RUN)
    cells = {(cell["torch"], cell["packages"]["helper"]): cell for cell in project.cells()}
    assert cells.pop(("2.1.2", "2.0"))["status"] == "pass"
    assert [cell["status"] for cell in cells.values()] == ["unavailable"] * 3
    assert "torch>=2.1.2" in cells["2.1.1", "2.0"]["message"]
    assert "helper>=2" in cells["2.1.2", "1.0"]["message"]


@needs_compiler
def test_what_the_project_replaces_still_suits_the_other_packages(project, index):
    index.add("runner", "1.0", requires=["helper"])
    index.add("runner", "2.0", requires=["helper>=2"])
    write_package(project, requires=["helper==1.0"])
    project.case("a", "import runner; assert runner.__version__ == '1.0'")
    project.matrix(torch("2.1.2"), install=".", packages=["runner"])
    project.call(*RUN, status=0)


def test_a_package_whose_build_imports_torch(project, index):
    files = package_files("scatter", build_requires=["torch"], extension=EXTENSION)
    index.add_source("scatter", "1.0", files)
    project.case("load", "import scatter; assert scatter.built_for() == 211")
    project.matrix(torch("2.1.1"), packages=["scatter"])
    project.call(*RUN, status=0)
    assert project.cells()[0]["status"] == "pass"


@pytest.mark.parametrize(
    ("keys", "install", "words"),
    [
        ({"requires": ["undelivered"]}, ".", "undelivered"),
        ({}, ".[tset]", "pkg has no extra named 'tset'"),
    ],
)
def test_other_troubles_are_no_failure(project, plain, index, monkeypatch, keys, install, words):
    monkeypatch.setattr(index, "fault", "corrupt")
    write_package(project, **keys)
    project.case("load", "import pkg")
    project.matrix(plain, install=install)
    assert project.call(*RUN).returncode != 0
    (cell,) = project.cells()
    assert cell["status"] == "unavailable" and words in cell["message"]


def test_a_variable_that_the_build_reads_gives_another_wheel_and_diff_names_it(project, plain):
    write_package(project)
    project.case("mode", "import pkg; assert pkg.MODE is None")
    project.matrix(plain | {"name": "a"}, plain | {"name": "b", "env": {"MODE": "1"}}, install=".")
    done = project.call("diff", "a", "b", "--repeat", 1, "--json", status=0, UV_OFFLINE="1")
    assert json.loads(done.stdout)["causes"] == ["MODE"]


def test_the_shell_links_no_folder_for_a_case_in_the_matrix_file(project, plain):
    project.case("script", "pass")
    project.matrix(plain, cases=["cases", {"name": "inline", "run": "python -V"}])
    listing = "ls $TMPDIR/*/cases"
    scratch = project.folder.with_name("tmp")
    scratch.mkdir()
    done = project.call("shell", "plain", "--", "sh", "-c", listing, status=0, TMPDIR=str(scratch))
    assert done.stdout.split() == ["script"]


def test_a_build_gets_a_newer_setuptools_than_an_old_torch_keeps_if_it_needs_one(project, index):
    index.add("setuptools", "77.0")
    code = "import setuptools; assert setuptools.__version__ == '77.0', 'invalid license'"
    write_package(project, build_requires=["setuptools>=50"], code=code)
    project.case("tool", "import pkg, setuptools; assert setuptools.__version__ == '59.0'")
    project.matrix(torch("2.1.0"), install=".")
    project.call(*RUN, status=0)
