from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.catalog import judge, load, smallest_change
from torch_matrix.catalog.tables import DATA
from torch_matrix.model.build import Build

CATALOG = load(DATA)
builds = st.sampled_from(CATALOG.all_builds)
archs = st.sampled_from(sorted({gpu.arch for gpu in CATALOG.gpus}))
drivers = st.integers(380, 620)


@pytest.mark.parametrize(
    ("asked", "arch", "driver", "verdict"),
    [
        (("1.7.1", "10.1"), "7.0", "", "native"),
        (("1.8.2", "10.2"), "8.6", "", "unsupported"),
        (("1.8.2", "10.2", "conda"), "8.6", "510.60.02", "jit"),
        (("1.5.1",), "8.6", "", "jit"),
        (("1.13.1",), "8.9", "", "native"),
        (("1.13.1",), "9.0", "", "unsupported"),
        (("1.8.0",), "7.5", "", "unsupported"),
        (("1.8.1",), "7.5", "", "native"),
        (("2.4.0", "11.8"), "3.7", "", "unsupported"),
        (("2.5.1",), "8.6", "535.104.05", "native"),
        (("2.5.1",), "8.6", "520.61.05", "driver_too_old"),
        (("1.7.1",), "7.0", "418.87", "driver_too_old"),
        (("2.7.1", "12.8"), "12.0", "535.54", "driver_too_old"),
        (("2.7.1", "12.8"), "9.0", "535.54", "native"),
        (("1.7.1",), "7.0", "440", "native"),
        (("1.7.1",), "8.6", "418.87", "unsupported"),
        (("1.13.1", "11.7", "conda"), "9.0", "470.57", "driver_too_old"),
        (("2.16.0",), "7.0", "", "unsupported"),
        (("2.16.0",), "12.1", "580.65.06", "native"),
        (("2.1.2", "cpu"), "8.0", "", "cpu_only"),
        (("1.7.0a0",), "6.1", "", "unknown"),
        (("9.9.0",), "9.0", "", "unknown"),
        (("9.9.0", "13.7"), "9.0", "550.54", "driver_too_old"),
        (("9.9.0", "13.7"), "7.0", "", "unsupported"),
    ],
)
def test_verdicts(asked, arch, driver, verdict):
    assert judge(CATALOG.find_build(*asked), arch, driver).verdict == verdict


@pytest.mark.parametrize(
    ("sass", "ptx", "arch", "verdict"),
    [
        ("8.6", "", "8.0", "unsupported"),
        ("8.0", "", "8.7", "unsupported"),
        ("8.7", "", "8.9", "unsupported"),
        ("9.0a", "", "9.0", "native"),
        ("10.0a", "", "10.3", "unsupported"),
        ("10.0f", "", "10.3", "native"),
        ("10.0f", "", "12.0", "unsupported"),
        ("", "9.0", "12.0", "jit"),
        ("", "9.0", "8.9", "unsupported"),
        ("", "9.0a", "10.0", "unsupported"),
        ("", "10.0f", "10.3", "jit"),
        ("", "10.0f", "12.0", "unsupported"),
    ],
)
def test_suffixes_and_jetson(sass, ptx, arch, verdict):
    build = Build("2.9.0", cuda="12.9", sass=tuple(sass.split()), ptx=tuple(ptx.split()))
    assert judge(build, arch).verdict == verdict


def test_a_jit_verdict_warns_when_cudnn_stops_short_of_the_gpu():
    assert "cuDNN 7.6.3 supports no GPU after" in judge(CATALOG.find_build("1.4.0"), "8.6").reason
    assert "cuDNN" not in judge(CATALOG.find_build("1.13.1"), "8.9").reason


@given(builds, archs, drivers, st.integers(0, 200))
def test_a_newer_driver_takes_nothing_away(build, arch, driver, step):
    before = judge(build, arch, f"{driver}.50").verdict
    after = judge(build, arch, f"{driver + step}.50").verdict
    assert after == before or (before, after) == ("driver_too_old", judge(build, arch).verdict)


@given(builds, archs, archs)
def test_more_machine_code_takes_nothing_away(build, arch, extra):
    order = ["cpu_only", "unsupported", "jit", "native"]
    more = replace(build, sass=(*build.sass, extra))
    assert order.index(judge(more, arch).verdict) >= order.index(judge(build, arch).verdict)


@given(builds, archs, drivers)
def test_the_smallest_change_works_and_keeps_torch_if_it_can(build, arch, driver):
    def works(other):
        return judge(other, arch, str(driver)).verdict == "native"

    change = smallest_change(CATALOG, build, arch, str(driver))
    if works(build):
        assert change is None
    elif change is None:
        assert not any(works(other) for other in CATALOG.all_builds if other.source == "wheel")
    else:
        assert works(change)
        assert change.torch == build.torch or not any(map(works, CATALOG.builds(build.torch)))


@pytest.mark.parametrize(
    ("asked", "arch", "driver", "label"),
    [
        (("1.12.1",), "8.6", "", "1.12.1+cu113"),
        (("1.8.2", "10.2", "conda"), "8.6", "", "1.8.2+cu111 (conda, pytorch-lts)"),
        (("1.4.0",), "8.6", "", "1.7.0+cu110"),
        (("2.5.1", "cpu"), "8.6", "", "2.5.1+cu124"),
        (("2.5.1",), "8.6", "470.57", "2.5.1+cu118"),
        (("2.5.1", "12.4", "conda"), "12.0", "", "2.7.0+cu128"),
        (("2.16.0",), "6.1", "", "2.14.1+cu126"),
    ],
)
def test_smallest_changes(asked, arch, driver, label):
    assert smallest_change(CATALOG, CATALOG.find_build(*asked), arch, driver).label == label
