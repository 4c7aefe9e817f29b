"""Which torch an environment gets where nothing pins it."""

import pytest

from tests.support.planning import expanded
from torch_matrix.catalog import load

NEWEST = load().releases()[-1]


def from_requirements(folder, text):
    (folder / "r.txt").write_text(text)
    found = expanded(folder, "include: {from: r.txt}")
    [env] = found.environments
    assert not env.missing
    return env, [note for note in found.notes if note.startswith("r.txt gets")]


@pytest.mark.parametrize(
    "text",
    [
        "torchaudio>=2.1",
        "torchvision>=0.16\ntorchaudio",
        "torchvision==0.29.2",
        "torchaudio==2.11.1",
        "--index-url https://h.test/whl/cpu\ntorch\ntorchvision>=0.20",
    ],
)
def test_a_file_that_allows_the_newest_torch_gets_it(tmp_path, text):
    env, notes = from_requirements(tmp_path, text)
    assert (env.torch, notes) == (NEWEST, [])


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("torchvision<0.29", "2.13.0+cu130"),
        ("torchvision>=0.20\ntorchvision<0.22", "2.6.0+cu124"),
        ("torch<2.14\ntorchaudio>2.11.0", "2.13.0+cu130"),
        ("--index-url https://h.test/whl/cu126\ntorchaudio>=2.1", "2.14.1+cu126"),
        ("--index-url https://h.test/whl/cu130\ntorch", "2.14.1+cu130"),
    ],
)
def test_an_older_torch_is_the_newest_that_fits_and_is_named(tmp_path, text, label):
    env, [note] = from_requirements(tmp_path, text)
    assert env.build.label == label
    assert env.torch in note and NEWEST in note


def test_latest_with_a_cuda_that_has_ended_is_its_last_release_and_says_so(tmp_path):
    found = expanded(tmp_path, "matrix: {torch: latest, cuda: [12.6, 13.2]}")
    assert [env.build.label for env in found.environments] == ["2.14.1+cu126", f"{NEWEST}+cu132"]
    [note] = found.notes
    assert "With CUDA 12.6, `latest` is torch 2.14.1" in note
