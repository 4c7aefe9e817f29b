"""Which release fits which torch: the table, its refresh, and `check` on an environment."""

import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix import check
from torch_matrix.catalog import load
from torch_matrix.catalog.companions import (
    TABLE,
    Fit,
    is_mismatch,
    read_fits,
    release_for,
    torch_wanted,
)
from torch_matrix.catalog.refresh_companions import fits_in, refresh_companions

PACKAGES = sorted({fit.package for fit in read_fits(TABLE)})


@pytest.mark.parametrize(
    ("package", "version", "torch", "mismatch"),
    [
        ("xformers", "0.0.28.post3", "2.5.1", False),
        ("xformers", "0.0.29.post1", "2.6.0", True),
        ("xformers", "0.0.29.post2", "2.6.0+cu124", False),
        ("torchvision", "0.16.0", "2.1.2", False),
        ("torchvision", "0.16", "2.2", True),
        ("torchaudio", "2.11.0", "2.12.0", False),
        ("torchcodec", "0.7.0", "2.9.0", True),
        ("transformers", "5.3.0", "2.3.0", True),
        ("transformers", "4.52.4", "2.8.0", False),
        ("triton", "3.4.0", "2.7.1", True),
        ("flash-attn", "2.8.3+cu12torch2.10cxx11abiTRUE", "2.1.0", True),
        ("flash-attn", "2.8.3", "2.1.0", False),
        ("vllm", "0.8.5", "2.7.0a0", False),
        ("vllm", "99.0", "2.7.0", False),
    ],
)
def test_what_fits(package, version, torch, mismatch):
    assert is_mismatch(torch_wanted(package, version), torch) == mismatch


@given(st.sampled_from(PACKAGES), st.sampled_from(load().releases()))
def test_a_release_that_is_offered_is_no_mismatch(package, torch):
    offered = release_for(package, torch)
    assert not offered or not is_mismatch(torch_wanted(package, offered), torch)


@pytest.mark.parametrize(
    ("metadata", "rows"),
    [
        (
            {"requires_dist": ['torch>=2.1,<2.7; extra == "torch"']},
            [("a", "1.0", ">=2.1", "extra")],
        ),
        ({"requires_dist": ['torch==2.1; extra == "dev"']}, [("a", "1.0", "", "requires")]),
        ({"description": "| `1.0` | `2.8` | `>=3.9` |"}, [("a", "1.0", "==2.8.*", "readme")]),
        (
            {"name": "torch", "requires_dist": ['triton==3.1.0; platform_system == "Linux"']},
            [("triton", "3.1", "==1.0", "torch")],
        ),
    ],
)
def test_rows_come_from_metadata(metadata, rows):
    assert list(fits_in({"name": "a"} | metadata, "1.0")) == rows


def metadata(name, version, *requires):
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    return "\n".join(["Metadata-Version: 2.1", *lines, ""])


def test_refresh_reads_wheels_with_pip(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "vllm-9.1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("vllm-9.1.dist-info/METADATA", metadata("vllm", "9.1", "torch==2.8.0"))
        wheel.writestr("vllm-9.1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    refresh_companions(["vllm"], tmp_path / "table.csv")
    assert read_fits(tmp_path / "table.csv") == [Fit("vllm", "9.1", "==2.8.0", "requires")]


def environment(folder, torch, *packages):
    (folder / "torch").mkdir()
    (folder / "torch" / "version.py").write_text(f"__version__ = '{torch}'\n")
    (folder / "interrupted-1.0.dist-info").mkdir()
    for name, version, *requires in packages:
        info = folder / f"{name}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(metadata(name, version, *requires))
    return folder


def test_check_finds_what_does_not_fit(tmp_path):
    packages = [
        ("numpy", "2.1.3"),
        ("torchcodec", "0.7.0"),
        ("xformers", "0.0.30", "torch==2.7.0"),
        ("own_tool", "1.0", "torch>=2.4", "not a requirement!"),
    ]
    result = check(python=environment(tmp_path, "2.2.2", *packages), gpu="T4")
    found = {
        item["package"]: item["install"] for item in json.loads(result.to_json())["mismatches"]
    }
    assert found == {
        "numpy": "pip install 'numpy<2'",
        "own-tool": "",
        "torchcodec": "",
        "xformers": "pip install xformers==0.0.25.post1",
    }
    assert "package_mismatch: xformers 0.0.30: it is made for torch==2.7.0" in str(result)


def test_check_accepts_what_fits(tmp_path):
    packages = [
        ("xformers", "0.0.30", "torch>=2.2"),  # compiled here
        ("torchvision", "0.17.2+cpu", "torch==2.2.2+cpu"),
        ("tool", "1.0", 'torch>=2.6; extra == "fast"'),
        ("other", "1.0", 'torch>=2.6; python_version > "3.12"', 'torch; python_version <= "3.12"'),
    ]
    assert check(python=environment(tmp_path, "2.2.2", *packages), gpu="T4").mismatches == ()
    assert "mismatches" not in check(torch="2.2.2", gpu="T4").to_json()
