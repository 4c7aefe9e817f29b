"""`matrix bounds` on small projects, with an index whose releases change in known ways."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

import torch_matrix
from tests.report.samples import cell, suite
from tests.support.fixtures import CACHE
from tests.support.index import Index
from torch_matrix import InputError
from torch_matrix.search.bounds.result import raised
from torch_matrix.search.bounds.suite import COMMAND, view_of

PYTHON = "3.11"
#: For each package: its releases, each with what it requires. `LEVEL` is a release's first number.
RELEASES = {
    "ink": {"1.0": [], "2.0": [], "3.0": [], "4.0": []},
    "pen": {"1.0": [], "2.0": []},
    "nib": {"1.0": [], "2.0": ["pen>=2"]},
    "cap": {"1.0": ["pen>=2"], "2.0": []},
    "numpy": {"1.26.4": [], "2.0.0": []},
    "torchvision": {"0.2.0": ["torch"], "0.18.0": ["torch==2.3.0"], "0.18.1": ["torch==2.3.1"]},
    "setuptools": {"59.0": []},
    "torch": {"2.2.2": [], "2.3.0": [], "2.3.1": []},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    index = Index()
    for name, releases in RELEASES.items():
        for version, requires in releases.items():
            code = f"LEVEL = {version[0]}\nclass version:\n    cuda = '12.1'"
            index.add(name, version, code, requires)
    index.add("odd", "1.0", tag="cp36-cp36m-manylinux1_x86_64")
    index.add("odd", "2.0")
    index.add("odd", "3.0")
    index.wheels["odd-2.0-py3-none-any.whl"] = b"cut short"
    cache = tmp_path_factory.mktemp("cache")
    for name in ("pythons", "conda", "tools"):  # A second Python is fetched once for all tests.
        (CACHE / name).mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(CACHE / name)
    yield index, cache
    index.close()


@pytest.fixture
def declare(site, project, monkeypatch):
    """Writes a project with these dependencies, and a test for each keyword's code."""
    index, cache = site
    project.variables |= {"MATRIX_CACHE_DIR": str(cache), "UV_DEFAULT_INDEX": index.url}
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.folder)

    def write(*dependencies, python=f"=={PYTHON}.*", **tests):
        project.write(
            "pyproject.toml",
            f'[project]\nname = "mine"\nversion = "1"\nrequires-python = "{python}"\n'
            f"dependencies = {json.dumps(dependencies)}\n[tool.uv]\npackage = false\n",
        )
        methods = "".join(f"    def test_{name}(self): {code}\n" for name, code in tests.items())
        project.write("test_all.py", f"import unittest\nclass All(unittest.TestCase):\n{methods}")

    return write


def bounds(*flags, **keys):
    found = torch_matrix.bounds(["python", "-m", "unittest", *flags], backend="local", **keys)
    return found, {bound.package: bound for bound in found.bounds}


def working(found):
    return {bound.package: (bound.verdict, bound.lowest_working) for bound in found.bounds}


def test_a_true_set_runs_each_test_once(project, declare, tmp_path):
    count = tmp_path / "count"
    declare("torch>=2.3", "ink>=2", "pen", a=f"open({str(count)!r}, 'a').write('x')")
    flags = "bounds", "--backend", "local", "--json", "--", "python", "-m", "unittest"
    answer = json.loads(project.call(*flags, status=0).stdout)
    assert [(b["package"], b["declared"], b["lowest_working"]) for b in answer["bounds"]] == [
        ("python", f"=={PYTHON}.*", PYTHON),
        ("torch", ">=2.3", "2.3.0"),
        ("ink", ">=2", "2.0"),
        ("pen", "", None),
    ]
    assert (count.read_text(), answer["ran"], answer["lines"]) == ("x", 1, [])


def test_false_bounds_are_raised_past_tests_that_always_fail_or_are_flaky(
    project, declare, site, tmp_path
):
    count = str(tmp_path / "count")
    declare(
        "torch>=2.3",
        "ink>=1,<9",
        "nib>=1",
        "pen>=1",
        always="assert False",
        by_chance=f"f = open({count!r}, 'a'); f.write('x'); assert f.tell() != 1",
        red="import ink, nib; assert ink.LEVEL >= 3 and nib.LEVEL >= 2, 'too old'",
    )
    flags = "bounds", "--backend", "local", "--", "python", "-m", "unittest"
    said = project.call(*flags, status=1).stdout
    assert "ink      declared >=1,<9" in said
    assert "works from 3.0   (test_all.All.test_red: AssertionError: too old)" in said
    assert "works from 2.0   (nib>=2.0 depends on pen>=2" in said
    assert "fails on the newest releases too: test_all.All.test_always" in said
    assert "it is flaky: test_all.All.test_by_chance" in said
    assert said.endswith(
        'dependencies = [\n    "torch>=2.3",\n    "ink>=3.0,<9",  # was >=1,<9\n'
        '    "nib>=2.0",  # was >=1\n    "pen>=2.0",  # was >=1\n]\n'
    )
    assert len(list(site[1].glob("environments/torch2.3.0-*/"))) == 1


def test_a_pin_of_matrixs_own_is_named_where_it_is_needed(declare):
    needs_numpy_1 = "import torch, numpy; assert torch.__version__ > '2.3' or numpy.LEVEL == 1"
    declare("torch==2.*,>=2.2.2", "numpy>=1.26", a=needs_numpy_1)
    found, _ = bounds()
    assert found.ok and "true, but only with numpy<2, which you do not declare" in str(found)
    assert '    "numpy>=1.26,<2",  # was >=1.26' in found.lines


def test_torch_is_raised_like_any_package(declare):
    declare("torch>=2.2.2", a="import torch; assert torch.__version__ != '2.2.2'")
    assert working(bounds()[0])["torch"] == ("false", "2.3.0")


@pytest.mark.parametrize(
    ("torchvision", "torch"), [("0.18.1", ("false", "2.3.1")), ("0.2.0", ("true", "2.3.0"))]
)
def test_torchvision_is_tried_at_its_own_bound(declare, torchvision, torch):
    is_lowest = f"import torchvision; assert torchvision.__version__ == {torchvision!r}"
    declare("torch>=2.3", f"torchvision>={torchvision}", a=is_lowest)
    found = working(bounds()[0])
    assert (found["torch"], found["torchvision"]) == (torch, ("true", torchvision))


def test_what_cannot_be_installed_or_does_not_run_is_unknown(declare):
    skips = "import ink; ink.LEVEL > 1 or self.skipTest('needs ink 2')"
    declare("torch>=2.3", "odd>=1", "ink>=1", "pen>=1", "cap>=1", a=skips, b="import odd")
    found, by_name = bounds(torch="2.3.1")
    assert found.ok and found.lines == []
    assert working(found) == {
        "python": ("true", PYTHON),
        **dict.fromkeys(["torch", "odd", "ink"], ("unknown", None)),
        **dict.fromkeys(["pen", "cap"], ("true", "1.0")),
    }
    assert len(found.confirmed_in) == 2  # The lowest cap rules out the lowest pen.
    no_wheel, no_download = by_name["odd"].unknown
    assert no_wheel == f"1.0: no wheel for Python {PYTHON}" and "2.0 could not be" in no_download
    assert by_name["odd"].passes_on == "3.0" and "needs ink 2" in by_name["ink"].unknown[0]


def test_a_test_that_is_never_collected_leaves_its_bound_unknown(project, declare):
    declare("torch>=2.3", "ink>=1", "pen>=1", a="pass")
    hidden = "    if __import__('pen').LEVEL > 1:\n        def test_b(self): pass\n"
    project.write("test_all.py", (project.folder / "test_all.py").read_text() + hidden)
    found, by_name = bounds(torch="2.3.0")
    assert [name for name in by_name if by_name[name].verdict != "true"] == ["pen"]
    assert "test_b: not collected" in str(found)


def test_a_failure_of_two_old_releases_together_names_both_though_the_run_stops_early(declare):
    pair = "import ink, pen; assert ink.LEVEL > 1 or pen.LEVEL > 1"
    declare("torch>=2.3", "ink>=1", "pen>=1", always="assert False", pair=pair)
    found, by_name = bounds("--failfast", torch="2.3.0")
    assert (working(found)["ink"], working(found)["pen"]) == (("false", "2.0"), ("true", "1.0"))
    assert by_name["ink"].reason.endswith("only beside pen 1.0")


def test_a_suite_whose_only_test_is_flaky_settles_nothing(declare, tmp_path):
    count = str(tmp_path / "count")
    declare(
        "torch>=2.3", "ink>=1", a=f"f = open({count!r}, 'a'); f.write('x'); assert f.tell() > 1"
    )
    found, _ = bounds(torch="2.3.0")
    assert found.ok and set(working(found).values()) == {("unknown", None)}


@pytest.mark.real
def test_python_is_raised_where_no_release_helps(declare):
    declare("torch==2.3.0", python=">=3.11", a="from itertools import batched")
    found, _ = bounds()
    assert working(found) == {"python": ("false", "3.12"), "torch": ("true", "2.3.0")}
    assert found.lines[0] == 'requires-python = ">=3.12"  # was >=3.11'


@pytest.mark.parametrize(
    ("dependency", "keys", "words"),
    [
        ("torch>=2.3", {"torch": "2.3.0"}, "nothing passes on the newest releases either"),
        ("torch>=2.3", {"torch": "2.2.2"}, "pyproject.toml:5 asks for torch>=2.3, not 2.2.2"),
        ("torch>=2.3", {"python": "3.8"}, "the project needs Python"),
        ("torch>=2.3", {"torch": "nightly"}, "a nightly is no lower bound"),
        ("torch>=2.4", {}, "there is no wheel of a torch that the project allows"),
    ],
)
def test_a_question_without_an_answer_is_refused(declare, dependency, keys, words):
    declare(dependency, a="assert False")
    with pytest.raises(InputError, match=words):
        bounds(**keys)


def test_a_project_without_bounds_or_a_command_is_refused(declare):
    declare("torch", python="<4")
    with pytest.raises(InputError, match="declares no lower bound"):
        bounds()
    with pytest.raises(InputError, match="takes one command"):
        torch_matrix.bounds()


@pytest.mark.parametrize(
    ("name", "result", "status"),
    [
        ("a.py::x", suite({"a.py::x": "KeyError", "a.py::y": "pass"}), "fail"),
        ("a.py::x", suite({"a.py": "ImportError", "b.py::y": "pass"}), "fail"),
        ("a.py::x", suite({"a.py::x": "pass", "a.py::y": "KeyError"}), "pass"),
        ("a.py::x", suite({"a.py::w": "KeyError"}), "skipped"),
        ("a.py::x", cell("fail"), "fail"),
        ("a.py::x", cell("unavailable"), "unavailable"),
        ("a.py", suite({"a.py::x": "KeyError"}), "pass"),
        (COMMAND, suite({"a.py::x": "KeyError"}), "pass"),
    ],
)
def test_a_run_speaks_for_the_test_that_is_followed(name, result, status):
    assert view_of(name, result).status == status


VERSIONS = st.tuples(st.integers(0, 3), st.integers(0, 3)).map("{0[0]}.{0[1]}".format)
PARTS = st.tuples(st.sampled_from([">=", ">", "~=", "<", "!="]), VERSIONS).map("".join)


@given(st.lists(PARTS, min_size=1, max_size=3).map(",".join), VERSIONS, VERSIONS)
def test_a_raised_bound_allows_just_what_it_did_from_the_new_release_on(declared, lowest, other):
    before, after = SpecifierSet(declared), SpecifierSet(raised(declared, lowest))
    assert lowest not in before or (other in after) == (other in before and other >= lowest)
