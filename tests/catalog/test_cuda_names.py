import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.catalog import cudnn_from_int, parse_arch, parse_cuda, split_arch_list, variant_of


@given(st.integers(8, 99), st.integers(0, 9))
def test_every_spelling_of_a_cuda_version_reads_alike(major, minor):
    cuda = f"{major}.{minor}"
    spellings = [cuda, f"{cuda}.89", f"CU{major}{minor}", f"cuda {cuda}", f" +{variant_of(cuda)}"]
    assert {parse_cuda(text) for text in spellings} == {cuda}


@pytest.mark.parametrize("text", ["", "11", "118", "cu1", "11.10", "rocm6.1", "11.8; rm"])
def test_other_text_is_not_a_cuda_version(text):
    with pytest.raises(ValueError, match="not a CUDA version"):
        parse_cuda(text)


@given(st.integers(3, 99), st.integers(0, 9))
def test_every_spelling_of_an_architecture_reads_alike(major, minor):
    spellings = [f"{major}.{minor}", f"sm_{major}{minor}", f"SM{major}{minor}a"]
    assert {parse_arch(text) for text in spellings} == {f"{major}.{minor}"}


@pytest.mark.parametrize("text", ["", "970", "3080", "sm_8", "V100", "8.6.1"])
def test_other_text_is_not_an_architecture(text):
    assert parse_arch(text) is None


def test_an_arch_list_keeps_suffixes_and_sorts_by_number():
    names = ["sm_120", "sm_90a", "sm_70", "compute_70", "sm_100f", "8.6+PTX", "gfx90a"]
    assert split_arch_list(names) == (("7.0", "8.6", "9.0a", "10.0f", "12.0"), ("7.0", "8.6"))


@given(st.integers(7, 12), st.integers(0, 99), st.integers(0, 99))
def test_cudnn_numbers_follow_both_formulas(major, minor, patch):
    minor, scale = (minor, 10000) if major >= 9 else (minor % 10, 1000)
    assert cudnn_from_int(major * scale + minor * 100 + patch) == f"{major}.{minor}.{patch}"
