"""The name and the version of a conda package, as conda's own library reads them."""

import pytest

from torch_matrix.spec.declared.conda_file import parse_spec


@pytest.mark.parametrize(
    ("text", "name", "version"),
    [
        ("numpy", "numpy", ""),
        ("libstdcxx-ng", "libstdcxx-ng", ""),
        ("numpy=1.26", "numpy", "1.26.*"),
        ("numpy = 1.2", "numpy", "1.2.*"),
        ("numpy==1.26", "numpy", "==1.26"),
        ("numpy 1.26", "numpy", "==1.26"),
        ("numpy 1.26.*", "numpy", "1.26.*"),
        ("python=3.8*", "python", "3.8.*"),
        ("python~=3.9", "python", "~=3.9"),
        ("python>=3.8, <3.10", "python", ">=3.8,<3.10"),
        ("pytorch::pytorch=1.7.1=py3.8_cuda10.2*", "pytorch", "==1.7.1"),
        ("conda-forge/linux-64::Python=3.9.1", "python", "3.9.1.*"),
        ("pytorch 2.1.0 *cpu*", "pytorch", "==2.1.0"),
        ("pytorch=*=*cpu*", "pytorch", ""),
        ("pytorch[version='>=2,<3',build=cuda*]", "pytorch", ">=2,<3"),
        ("_libgcc_mutex=0.1=main", "_libgcc_mutex", "==0.1"),
        ("x264=1!164.3095=h166bdaf_2", "x264", "==1!164.3095"),
        ("https://h.test/linux-64/pytorch-cpu-2.1.0-py_0.conda", "pytorch-cpu", "==2.1.0"),
    ],
)
def test_a_package(text, name, version):
    spec = parse_spec(text)
    assert (spec.text, spec.name, spec.version) == (text, name, version)


@pytest.mark.parametrize("text", ["", "--force", "numpy*", "numpy=", "a;b", "a $(id)", "b=>=!1"])
def test_what_is_no_package(text):
    assert parse_spec(text) is None
