import json
import venv
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.samples import cell
from tests.support.compiler import shared_library
from tests.support.fixtures import CURRENT_TORCH
from tests.support.gpu_code import fat_binary, library_with, source_with
from torch_matrix import check
from torch_matrix.agent.binaries import survey
from torch_matrix.agent.binaries.fatbin import kernel_targets
from torch_matrix.agent.binaries.survey import Library
from torch_matrix.catalog import Build
from torch_matrix.catalog.cures import cure_for, read_releases
from torch_matrix.catalog.libraries import judge_libraries
from torch_matrix.catalog.refresh_extensions import rows_for, write_rows
from torch_matrix.diagnosis import explain_cell
from torch_matrix.errors import InputError

BROAD = "sm_75 sm_80 sm_90 sm_120"


def verdicts(arch, package, files, cuda=""):
    libraries = [
        Library(package, "1.0", file, dict.fromkeys(sets, 1)) for file, sets in files.items()
    ]
    return [one.verdict for one in judge_libraries(libraries, arch, cuda)]


@pytest.mark.parametrize(
    ("arch", "package", "files", "expected"),
    [
        ("9.0", "ext", {"a.so": ["sm_75"]}, ["unsupported"]),
        ("9.0", "ext", {"only_sm75.so": ["sm_75"]}, ["unsupported"]),
        ("8.9", "ext", {"a.so": ["sm_80"]}, ["native"]),
        ("9.0", "ext", {"a.so": ["compute_75 sm_75"]}, ["jit"]),
        ("9.0", "ext", {"a.so": [BROAD, "sm_75"]}, ["partial"]),
        ("7.5", "ext", {"a.so": [BROAD, "sm_80"]}, ["partial"]),
        ("9.0", "ext", {"a.so": [BROAD], "b.so": ["sm_75"]}, ["native", "unsupported"]),
        ("7.0", "ext", {"a.so": ["sm_80 sm_90"]}, ["unsupported"]),
        # Code that is meant for other GPUs
        ("12.0", "ext", {"a.so": [BROAD, "sm_90a"]}, ["native"]),
        ("12.0", "ext", {"a.so": ["sm_90a"]}, ["other_gpus"]),
        ("12.0", "flash-attn-3", {"_C.so": ["sm_80 sm_90a"]}, ["other_gpus"]),
        ("7.5", "ext", {"a.so": [BROAD], "b.so": ["sm_80"]}, ["native", "other_gpus"]),
        ("9.0", "ext", {"sm90/a.so": ["sm_90"], "sm80/a.so": ["sm_80"]}, ["native", "other_gpus"]),
        ("9.0", "vllm", {"a.so": [BROAD, "sm_80 sm_89"]}, ["native"]),
        ("10.0", "vllm", {"a.so": [BROAD, "compute_80 sm_80"]}, ["partial"]),
        ("9.0", "nvidia-cudnn-cu12", {"libcudnn_cnn.so.9": ["sm_50", "sm_90"]}, ["native"]),
        ("9.0", "nvidia-cufft", {"libcufft.so.12": ["sm_75"]}, ["other_gpus"]),
        ("9.0", "ext", {"ext.libs/libnvjpeg-1.so.11": ["sm_75"]}, ["other_gpus"]),
    ],
)
def test_a_library_lacks_a_gpu_only_if_it_is_meant_to_run_there(arch, package, files, expected):
    assert verdicts(arch, package, files) == expected


def test_only_the_variant_for_torchs_cuda_counts():
    files = {
        "libbitsandbytes_cuda118.so": ["sm_75 sm_90"],
        "libbitsandbytes_cuda118_nocublaslt.so": ["sm_70"],
        "libbitsandbytes_cuda128.so": ["sm_90 sm_120"],
    }
    assert verdicts("12.0", "bitsandbytes", files, "11.8") == ["unsupported"]
    assert verdicts("7.0", "bitsandbytes", files, "11.8") == ["native"]
    assert verdicts("12.0", "bitsandbytes", files, "12.9") == ["native"]


targets = st.sets(st.sampled_from(["sm_70", "sm_80", "sm_86", "sm_90a", "compute_80"]), min_size=1)


@given(st.lists(targets.map(" ".join), min_size=1, max_size=4), st.sampled_from(["7.5", "9.0"]))
def test_a_rebuild_for_the_gpu_always_cures(sets, arch):
    rebuilt = [f"{names} sm_{arch.replace('.', '')}" for names in sets]
    assert verdicts(arch, "ext", {"a.so": rebuilt}) == ["native"]


def test_empty_source_files_and_linked_objects_are_read_as_the_driver_does(tmp_path):
    empty = fat_binary("sm_52", b"\x7fELF .symtab ....")
    sections = {
        ".nv_fatbin": empty + fat_binary("sm_80", b"\x7fELF .text.scale"),
        "__nv_relfatbin": fat_binary("sm_80 compute_80"),
    }
    library = shared_library(source_with(sections), tmp_path / "a.so")
    assert kernel_targets(library.read_bytes()) == {"compute_80 sm_80": 1}


def install(site, name, version, files, **info):
    folder = site / f"{name}-{version}.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n\nName: other\n")
    (folder / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    for file, text in info.items():
        (folder / f"{file}.json").write_text(json.dumps(text))
    for file, sets in files.items():
        write(site / file, library_with(*sets))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.fixture
def site(tmp_path, make_wheel):
    venv.create(tmp_path / "env", symlinks=True)
    (folder,) = (tmp_path / "env").glob("lib/python*/site-packages")
    with zipfile.ZipFile(make_wheel("2.7.0+cu128", "12.8", BROAD)) as wheel:
        wheel.extractall(folder)
    return folder


def test_check_names_the_package_that_lacks_the_gpu_and_sees_it_rebuilt(site, tmp_path):
    install(site, "old_ops", "1.0", {"ops/_C.so": ["sm_75"]})
    install(site, "flash_attn_3", "3.0", {"flash_attn_3/_C.so": ["sm_90a"]})
    result = check(python=tmp_path / "env", gpu="5090")
    data = json.loads(result.to_json())
    assert data["verdict"] == "partial"
    assert [(one["package"], one["file"], one["verdict"]) for one in data["libraries"]] == [
        ("flash-attn-3", "flash_attn_3/_C.so", "other_gpus"),
        ("old-ops", "ops/_C.so", "unsupported"),
        ("torch", "torch/lib/libcublas.so.14", "other_gpus"),
        ("torch", "torch/lib/libtorch_cuda.so", "native"),
    ]
    assert "old-ops 1.0: ops/_C.so has code only for sm_75" in str(result)
    assert "TORCH_CUDA_ARCH_LIST=12.0 pip install" in str(result)
    assert "libcublas" not in str(result)
    assert check(python=tmp_path / "env", gpu="T4").verdict == "native"

    write(site / "ops/_C.so", library_with("sm_120"))
    assert check(python=tmp_path / "env", gpu="5090").verdict == "native"


def test_an_unchanged_environment_is_not_read_again(site, monkeypatch):
    first = check(python=site, gpu="T4")
    monkeypatch.setattr(survey, "kernel_targets", None)
    assert check(python=site, gpu="T4") == first


def test_extensions_are_found_however_they_were_installed(site, tmp_path):
    old = library_with("sm_75")
    editable, developed, egg = tmp_path / "my tools", tmp_path / "detector", site / "eggy-1.egg"
    url = {"url": editable.as_uri(), "dir_info": {"editable": True}}
    install(site, "tools", "0.1", {}, direct_url=url)
    for file in ("src/tools/_C.so", "build/lib/tools/_C.so", "data/a/b/c/x.so", ".venv/y.so"):
        write(editable / file, old)
    write(editable / "setup.py", b"")
    write(developed / "detector/_C.so", old)
    write(developed / "setup.py", b"")
    write(developed / "detector.egg-info/PKG-INFO", b"Name: detector\nVersion: 0.6\n")
    write(egg / "deform.cpython-38-x86_64-linux-gnu.so", old)
    write(egg / "EGG-INFO/PKG-INFO", b"Name: eggy\nVersion: 1\n")
    write(egg / "EGG-INFO/top_level.txt", b"deform\n")
    write(site / "easy-install.pth", f"{developed}\n./eggy-1.egg\nimport os\n".encode())
    write(site / "loose.so", old)
    (site / "loop").symlink_to(site)
    url = {"url": "https://me:secret@git.test/a", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    install(site, "cloned", "2", {"cloned/_C.so": ["sm_75"]}, direct_url=url)
    for where in (tmp_path / "env", tmp_path / "env/bin/python"):
        found = [one for one in check(python=where, gpu="H100").libraries if one.cure]
        assert [one.package for one in found] == ["cloned", "detector", "eggy", "loose", "tools"]
        cures = {one.package: one.cure for one in found}
        assert cures["cloned"].endswith(" git+https://git.test/a@abc")
        assert f"-e {developed}" in cures["detector"]
        assert f"-e '{editable}'" in cures["tools"]
        assert " SOURCE " in cures["loose"]
    assert len(survey.extensions([str(site)])) == 5


def test_the_wheel_of_an_extension_is_judged_by_itself(tmp_path):
    def verdict(gpu, **files):
        path = tmp_path / "ext-1-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("ext-1.dist-info/METADATA", "Name: ext\nVersion: 1\n")
            for name, sets in files.items():
                wheel.writestr(f"ext/{name}.so", library_with(*sets))
        return check(wheel=path, gpu=gpu).verdict

    assert verdict("H100") == "cpu_only"
    assert verdict("H100", a=["sm_75"]) == "unsupported"
    assert verdict("H100", a=["sm_75"], b=["sm_90"]) == "partial"
    assert verdict("H100", a=["sm_75 compute_75"]) == "jit"
    assert verdict("T4", a=["sm_75"]) == "native"
    assert verdict("H100", libcufft=["sm_75"]) == "unknown"


def test_a_release_is_the_cure_where_one_was_measured():
    torch = Build("2.7.0", cuda="12.8")
    old = Library("bitsandbytes", "0.41.3", "a.so", {})
    assert cure_for(old, "12.0", torch) == "pip install bitsandbytes==0.45.5"
    old = Library("xformers", "0.0.20", "a.so", {})
    assert "needs torch==2." in cure_for(old, "9.0", Build("1.13.1", cuda="11.7"))
    old = Library("torchvision", "0.21.0", "a.so", {})
    assert cure_for(old, "12.0", torch).endswith("torchvision==0.22.0")


def test_a_measured_release_gets_a_row_for_each_cuda(tmp_path):
    files = {"libbitsandbytes_cuda118.so": "sm_90", "libbitsandbytes_cuda128.so": "sm_100"}
    libraries = [Library("bitsandbytes", "9", file, {code: 1}) for file, code in files.items()]
    write_rows(set(rows_for("bitsandbytes", "9", libraries)), tmp_path / "table.csv")
    rows = read_releases(tmp_path / "table.csv")
    assert [(row.cuda, row.gpus) for row in rows] == [("11.8", "9.0"), ("12.8", "10.0;10.3")]


def test_predicted_columns_use_the_libraries_of_the_built_environment(project, site, tmp_path):
    write(
        site / "torch/__init__.py",
        b"from . import version\nfrom .version import __version__\n"
        b"class _C:\n    _cuda_getArchFlags = lambda: 'sm_75 sm_90'\n",
    )
    install(site, "old_ops", "1.0", {"ops/_C.so": ["sm_75"]})
    own = {"name": "own", "interpreter": str(tmp_path / "env/bin/python")}
    project.matrix(own, gpus=["T4", "H100"])
    project.case("ok", "import torch")
    project.call("run", status=0)
    cells = {cell["gpu"]: cell for cell in project.cells()}
    predicted = {gpu: cell["prediction"] for gpu, cell in cells.items() if gpu != "cpu"}
    assert sorted(predicted.values()) == ["native", "partial"]
    assert any("old-ops has kernels with no code" in cell["message"] for cell in cells.values())


def test_a_missing_kernel_is_laid_on_a_library_that_the_cell_loaded():
    libraries = [
        Library("unused", "1.0", "unused/_C.so", {"sm_70": 1}),
        Library("detector", "0.6", "detector/_C.so", {"sm_75": 3}),
        Library("attention", "3.0", "attention/_C.so", {"sm_100a": 1}),
    ]
    message = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    failed = cell("fail", gpu="H100", arch="9.0", message=message, prediction="partial", stack="s")

    def explained(*loaded):
        stack = {"extensions": [one._asdict() for one in libraries], "loaded_extensions": loaded}
        return explain_cell(failed, {"s": stack})

    found = explained("detector/_C.so", "attention/_C.so")
    assert found.blamed == {"detector"}
    assert "detector/_C.so has code only for sm_75" in found.summary
    assert "TORCH_CUDA_ARCH_LIST=9.0" in found.remedy
    assert explained("attention/_C.so").blamed == {"attention"}
    assert "unused" not in explained().summary


@pytest.mark.real
def test_what_comes_with_torch_raises_no_alarm(torch_python):
    for gpu in ("T4", "A100", "H100", "B200", "5090"):
        result = check(python=Path(torch_python(CURRENT_TORCH)).parents[1], gpu=gpu)
        assert result.verdict == "native"
        assert any("cudnn" in library.package for library in result.libraries)


@pytest.mark.real
def test_an_image_is_read_as_an_environment_is(torch_image, torch_python):
    from_image = check(image=torch_image("1.7.1"), gpu="T4")
    local = check(python=torch_python("1.7.1"), gpu="T4")
    assert (from_image.build, from_image.libraries) == (local.build, local.libraries)
    with pytest.raises(InputError, match="Python did not start"):
        check(image=torch_image("1.7.1"), python="/bin/false", gpu="T4")
