import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.catalog import gpu_matches, load


@pytest.mark.parametrize(
    ("text", "name", "arch"),
    [
        ("3080ti", "NVIDIA GeForce RTX 3080 Ti", "8.6"),
        ("rtx3050", "NVIDIA GeForce RTX 3050", "8.6"),
        ("2070s", "NVIDIA GeForce RTX 2070 SUPER", "7.5"),
        ("rtx4070tisuper", "NVIDIA GeForce RTX 4070 Ti SUPER", "8.9"),
        ("GeForce GTX 1070", "NVIDIA GeForce GTX 1070", "6.1"),
        ("v100", "Tesla V100", "7.0"),
        ("Tesla V100-PCIE-32GB", "Tesla V100-PCIE-32GB", "7.0"),
        ("a10", "NVIDIA A10", "8.6"),
        ("h100 sxm", "NVIDIA H100 80GB HBM3", "9.0"),
        ("titanxp", "NVIDIA TITAN Xp", "6.1"),
        ("RTX 6000", "Quadro RTX 6000", "7.5"),
        ("rtx6000ada", "NVIDIA RTX 6000 Ada Generation", "8.9"),
        ("RTX 3070 Laptop GPU", "RTX 3070 Laptop GPU", "8.6"),
        ("gb300", "NVIDIA GB300", "10.3"),
        ("Thor", "NVIDIA Thor", "11.0"),
        ("Jetson AGX Thor", "Jetson AGX Thor", "11.0"),
        ("RTX PRO 4000", "NVIDIA RTX PRO 4000 Blackwell", "12.0"),
        ("RTX 4000", "Quadro RTX 4000", "7.5"),
        ("SM_86", "sm_86", "8.6"),
        ("13.0", "sm_130", "13.0"),
    ],
)
def test_names_are_found_as_people_type_them(text, name, arch):
    model = load().find_gpu(text)
    assert (model.name, model.arch) == (name, arch)


@pytest.mark.parametrize("text", ["", "nvidia", "ti", "rtx 3085", "Radeon RX 580", "A1"])
def test_an_unknown_name_is_not_guessed(text):
    assert load().find_gpu(text) is None


@pytest.mark.parametrize(
    ("wanted", "name", "matches"),
    [
        ("3080", "NVIDIA GeForce RTX 3080 Laptop GPU", True),
        ("3080", "NVIDIA GeForce RTX 3080 Ti", False),
        ("3080ti", "NVIDIA GeForce RTX 3080", False),
        ("A10", "NVIDIA A100-SXM4-40GB", False),
        ("A10", "NVIDIA A10G", False),
        ("A100 80GB", "NVIDIA A100-SXM4-80GB", True),
        ("A100 80GB", "NVIDIA A100-SXM4-40GB", False),
        ("H20", "NVIDIA H200", False),
        ("6090ti", "NVIDIA GeForce RTX 6090 Ti", True),
        ("R100", "NVIDIA R100 288GB HBM4", True),
        ("Orin", "Orin", True),
        ("sm_86", "anything", True),
        ("sm_80", "anything", False),
        ("", "", False),
    ],
)
def test_a_real_gpu_matches_only_its_own_product(wanted, name, matches):
    assert gpu_matches(wanted, name, "8.6") is matches


def test_every_listed_gpu_is_found_without_its_maker_and_matches_no_other_architecture():
    catalog = load()
    for model in catalog.gpus:
        typed = model.name.removeprefix("NVIDIA ").lower()
        assert catalog.find_gpu(typed) == model
        matched = {gpu.arch for gpu in catalog.gpus if gpu_matches(typed, gpu.name, gpu.arch)}
        assert matched == {model.arch}


@given(st.lists(st.sampled_from(["rtx", "3080", "ti", "a", "100", "80gb", " ", "-", "é", "sm_"])))
def test_whatever_is_found_has_a_name_that_finds_it_again(parts):
    model = load().find_gpu("".join(parts))
    assert model is None or load().find_gpu(model.name).arch == model.arch
