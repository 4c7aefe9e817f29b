import json
import subprocess
import sys
import venv
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.compiler import shared_library
from torch_matrix.agent.binaries import fatbin
from torch_matrix.agent.binaries.elf import returned_constant, spans
from torch_matrix.catalog import cudnn_from_int, load, measure, split_arch_list
from torch_matrix.catalog.refresh import measure_wheel, record, refresh, unmeasured
from torch_matrix.catalog.surveys import NoTorchError, survey_environment
from torch_matrix.errors import InputError

names = st.builds(
    "{}_{}{}".format,
    st.sampled_from(["sm", "compute"]),
    st.integers(30, 130),
    st.sampled_from(["", "a", "f"]),
)
target_sets = st.lists(st.frozensets(names, min_size=1, max_size=6), min_size=1, max_size=5)


def own_archs(data):
    return measure.own_archs(fatbin.kernel_targets(data), fatbin.declared_targets(data))


def fat_binaries(data):
    return [frozenset(found.targets) for found in fatbin.fat_binaries(data, b"fatbin")]


def measure_environment(where):
    return measure.build_of(survey_environment(where).torch, where)


@given(sets=target_sets)
def test_fat_binaries_are_read_back(library, sets):
    assert list(fat_binaries(library(*map(" ".join, sets)))) == sets


@given(sets=target_sets, cut=st.integers(0, 2000), noise=st.binary(max_size=80))
def test_a_cut_or_a_false_start_invents_nothing(library, sets, cut, noise):
    data = library(*map(" ".join, sets))
    found = list(fat_binaries(data[:cut]))
    assert found == sets[: len(found)]
    false_start = b"\x50\xed\x55\xba\x01\x00\x10\x00" + b"\xff" * 8 + noise
    assert list(fat_binaries(false_start + data)) == sets


@given(st.binary(max_size=300))
def test_a_damaged_library_has_no_constant(noise):
    assert returned_constant(b"\x7fELF\x02\x01" + noise, "version") is None


@pytest.fixture(scope="module")
def compiled(library, tmp_path_factory):
    """A real library with torch's code in nvcc's sections, and someone else's among its data."""
    contents = {
        ".nv_fatbin": library("sm_80 compute_80"),
        "__nv_relfatbin": library("sm_90"),
        ".rodata": library(flags="sm_70 sm_80 sm_90"),
        ".data": library("sm_70", flags="compute_80"),
    }
    source = "".join(
        f'__attribute__((section("{name}"))) {"" if name == ".data" else "const"} '
        f"unsigned char part{number}[] = {{{','.join(map(str, data))}}};\n"
        for number, (name, data) in enumerate(contents.items())
    )
    return shared_library(source, tmp_path_factory.mktemp("compiled") / "library.so").read_bytes()


def test_only_the_sections_for_kernels_and_constants_are_searched(compiled):
    assert set(fat_binaries(compiled)) == {frozenset({"sm_80", "compute_80"}), frozenset({"sm_90"})}
    assert own_archs(compiled) == (("8.0", "9.0"), ())


def test_a_library_without_a_section_table_is_searched_whole(compiled):
    without_table = compiled[: int.from_bytes(compiled[40:48], "little")]
    assert len(list(fat_binaries(without_table))) == 3


@given(at=st.integers(1, 2000), noise=st.binary(min_size=1, max_size=16))
def test_a_damaged_section_table_leads_nowhere_outside_the_file(compiled, at, noise):
    data = compiled[:-at] + noise + compiled[-at:][len(noise) :]
    assert all(0 <= start <= end <= len(data) for start, end in spans(data, b"fatbin"))
    assert set(own_archs(data)[0]) <= {"7.0", "8.0", "9.0"}
    assert returned_constant(data, "version") is None


def test_linked_libraries_and_special_kernels_do_not_count(library):
    own = "sm_37 sm_70 compute_37"
    data = library(*["sm_35 sm_61 sm_75 compute_75"] * 5, own, "sm_90a", flags=own)
    assert own_archs(data) == (("3.7", "7.0"), ("3.7",))


def test_a_target_that_was_pruned_away_does_not_count(library):
    assert own_archs(library("sm_90a", flags="sm_80 sm_90a compute_90")) == (("9.0a",), ())


def test_without_flags_the_commonest_targets_count(library):
    assert own_archs(library("sm_35", *["sm_80 sm_100f"] * 2)) == (("8.0", "10.0f"), ())


def test_a_wheel_from_the_future_is_read(make_wheel):
    build = measure_wheel(make_wheel())
    assert (build.label, build.sass, build.ptx) == ("3.0.0+cu140", ("9.0", "13.0"), ("13.0",))
    assert (build.cudnn, build.cudnn_package) == ("9.40.1", "nvidia-cudnn-cu14")
    assert measure_wheel(make_wheel("3.0.0+cpu", None)).cuda == "cpu"


def test_files_that_are_no_torch_wheel_are_refused(make_wheel, tmp_path):
    cut, other = tmp_path / "cut.whl", tmp_path / "other.whl"
    cut.write_bytes(make_wheel().read_bytes()[:200])
    zipfile.ZipFile(other, "w").close()
    for path, complaint in [
        (cut, "cannot be read as a wheel"),
        (other, "not a wheel"),
        (tmp_path / "absent.whl", "no such file"),
        (make_wheel(targets=""), "no GPU code was found"),
    ]:
        with pytest.raises(InputError, match=complaint):
            measure_wheel(path)


def test_an_environment_is_read_without_importing_torch(make_wheel, tmp_path):
    home = tmp_path / "env"
    venv.create(home, symlinks=True)
    python = str(home / "bin/python")
    with pytest.raises(NoTorchError):
        measure_environment(python)
    site = next(home.glob("lib/python*/site-packages"))
    with zipfile.ZipFile(make_wheel()) as wheel:
        wheel.extractall(site)
    (site / "nvidia_cudnn_cu14-9.41.0.2.dist-info").mkdir()
    for where in (python, home, site, site / "torch"):
        build = measure_environment(str(where))
        assert (build.sass, build.cudnn, build.source) == (("9.0", "13.0"), "9.41.0", "wheel")

    (home / "conda-meta").mkdir()
    (home / "conda-meta/cudnn-9.1.0.70-h0_0.json").write_text("{}")
    (home / "conda-meta/pytorch-3.0.0-cuda140_0.json").write_text(
        json.dumps({"channel": "https://conda.test/conda-forge/linux-64", "depends": ["cudnn >=9"]})
    )
    build = measure_environment(python)
    assert (build.label, build.cudnn) == ("3.0.0+cu140 (conda, conda-forge)", "9.1.0")


@pytest.mark.parametrize("where", ["/no/such/python", "/bin/true"])
def test_what_is_no_interpreter_is_refused(where):
    with pytest.raises(InputError, match="Give a Python 3 interpreter"):
        measure_environment(where)


def test_refresh_adds_a_row_that_the_catalogue_then_serves(make_wheel, tmp_path):
    command = [
        sys.executable,
        "-m",
        "torch_matrix.catalog.refresh",
        make_wheel(),
        "--into",
        tmp_path,
    ]
    assert subprocess.check_output(command, text=True).startswith("3.0.0+cu140: new")
    build = load(tmp_path).find_build("3.0.0", "14.0")
    assert (build.measured, build.sass, build.pythons) == (True, ("9.0", "13.0"), ("3.12",))


def test_refresh_corrects_a_row_and_keeps_what_a_wheel_cannot_tell(make_wheel, tmp_path):
    measured = measure_wheel(make_wheel("1.7.1+cu110", "11.0", "sm_80"))
    assert "sass 3.7;5.0;6.0;7.0;7.5;8.0 -> 8.0" in record(measured, tmp_path)
    assert record(measured, tmp_path) == []
    build = load(tmp_path).find_build("1.7.1", "11.0")
    assert (build.sass, build.torchvision, build.default) == (("8.0",), "0.8.2", False)


def test_refresh_takes_up_new_releases_only(tmp_path):
    assert unmeasured(load(), ["9.0.0", "2.1.2", "1.0.0"]) == ["9.0.0"]
    with pytest.raises(InputError, match="not on the default index"):
        refresh(["1.8.2"], tmp_path)


@pytest.mark.real
@pytest.mark.parametrize("release", ["1.6.0", "1.7.1"])
def test_the_binaries_agree_with_torch_itself_and_with_the_catalogue(torch_python, release):
    python = str(torch_python(release))
    ask = "import torch; print(torch.backends.cudnn.version(), torch._C._cuda_getArchFlags())"
    cudnn, *archs = subprocess.check_output([python, "-c", ask], text=True).split()
    for build in (measure_environment(python), load().find_build(release)):
        assert (build.sass, build.ptx) == split_arch_list(archs)
        assert build.cudnn == cudnn_from_int(int(cudnn))
