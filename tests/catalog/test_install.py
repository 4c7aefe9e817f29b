import shlex

import pytest
from packaging.requirements import Requirement

from torch_matrix.catalog import (
    companion_requirement,
    conda_channels,
    conda_specs,
    default_python,
    install_line,
    link_pages,
    load,
    pip_requirements,
)


def find(*asked):
    return load().find_build(*asked)


def test_a_default_wheel_is_pinned_plainly_and_gets_no_pages():
    assert pip_requirements(find("1.10.2")) == ["torch==1.10.2", "numpy<2", "setuptools<70"]
    assert pip_requirements(find("2.3.0")) == ["torch==2.3.0", "numpy"]
    assert link_pages(find("1.10.2"), "https://mirror.test/whl", ["torch"]) == []


@pytest.mark.parametrize(
    ("asked", "pages"),
    [
        (("1.7.1", "10.1"), ["torch_stable.html"]),
        (("1.8.2", "10.2"), ["lts/1.8/torch_lts.html"]),
        (("2.1.2", "11.8"), ["cu118/torch/", "cu118/torchvision/"]),
        (("9.9.0", "cpu"), ["cpu/torch/", "cpu/torchvision/"]),
    ],
)
def test_other_wheels_are_tagged_and_found_under_the_index(asked, pages):
    build = find(*asked)
    assert pip_requirements(build)[0] == f"torch=={build.torch}+{build.variant}"
    found = link_pages(build, "https://mirror.test/whl/", ["torchvision", "scipy"])
    assert found == [f"https://mirror.test/whl/{page}" for page in pages]


@pytest.mark.parametrize(
    ("asked", "name", "pin"),
    [
        (("1.7.1",), "torchvision", "torchvision==0.8.2"),
        (("1.7.1", "11.0"), "torchvision", "torchvision==0.8.2+cu110"),
        (("1.7.1", "11.0"), "torchaudio", "torchaudio==0.7.2"),
        (("2.0.1", "11.8"), "torchaudio", "torchaudio==2.0.2+cu118"),
        (("2.14.1", "12.6"), "torchaudio", "torchaudio==2.11.0+cu126"),
        (("9.9.0",), "torchvision", None),
        (("1.7.1",), "scipy", None),
    ],
)
def test_companions(asked, name, pin):
    assert companion_requirement(find(*asked), name) == pin


def test_conda_builds_are_picked_by_build_string():
    lts = find("1.8.2", "10.2", "conda")
    assert conda_channels(lts) == ["pytorch-lts", "conda-forge"]
    assert conda_specs(lts)[:2] == ["pytorch=1.8.2=*cuda10.2*", "cudatoolkit=10.2"]
    assert "mkl<2024.1" in conda_specs(lts)
    assert "nvidia" in conda_channels(find("2.1.2", "12.1", "conda"))
    forge = conda_specs(find("1.10.2", "11.2", "conda", "conda-forge"), cudnn="8.2")
    assert (forge[0], forge[-1]) == ("pytorch=1.10.2=cuda112*", "cudnn=8.2")


@pytest.mark.parametrize(
    ("asked", "python"),
    [
        (("1.3.1",), "3.7"),
        (("1.7.1",), "3.8"),
        (("2.1.2",), "3.10"),
        (("9.9.0",), "3.12"),
        (("1.10.2", "cpu", "conda", "conda-forge"), "3.8"),
    ],
)
def test_default_python(asked, python):
    assert default_python(find(*asked)) == python


def test_every_wheel_has_a_python_and_a_line_that_installs_it():
    for build in (build for build in load().all_builds if build.source == "wheel"):
        words = shlex.split(install_line(build))
        assert default_python(build) in build.pythons
        assert Requirement(words[2]).specifier.contains(build.label)
        assert any(word.startswith("https:") for word in words) is not build.default


def test_no_wheel_for_cuda_12_leaves_its_companions_to_the_default_index():
    """The newest there are built for CUDA 13, and outrank the last ones for CUDA 12."""
    wheels = [b for b in load().all_builds if b.source == "wheel" and b.cuda.startswith("12.")]
    assert [build.label for build in wheels if not (build.torchvision and build.torchaudio)] == []
