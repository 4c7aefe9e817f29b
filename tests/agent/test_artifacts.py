"""Which of a cell's files are kept."""

import glob
import os
import random

from torch_matrix.agent import artifacts
from torch_matrix.agent.protocol import Request


def set_aside(tmp_path, sizes, keep, links=None):
    """The keys of `sizes` are the paths at which a cell in /p/case wrote."""
    written = {}
    for number, (path, size) in enumerate(sizes.items()):
        written[path] = str(tmp_path / f"file{number}")
        with open(written[path], "wb") as stream:
            stream.truncate(size)
    request = Request([], "/p/case", ["/p"], 1, {}, [], keep)
    return artifacts.set_aside(written, request, links or {}, str(tmp_path / "kept"))


def test_the_smallest_files_get_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "MOST_KEPT_BYTES", 10)
    sizes = {"/p/case/a": 9, "/p/case/b": 4, "/p/case/c": 5, "/p/case/d": 50, "/p/case/e/f": 99}
    assert set_aside(tmp_path, sizes, ["e"]) == (["b", "c", "e/f"], ["d", "a"])


def test_files_outside_the_cells_folder_get_a_name_within_the_run_folder(tmp_path):
    sizes = dict.fromkeys(["/p/log", "/disk/out/x", "/other/y", "/p/case/__pycache__/a.pyc"], 1)
    kept, _ = set_aside(tmp_path, sizes, ["**"], {"/p/case/out": "/disk/out"})
    assert kept == ["_elsewhere/log", "_elsewhere/other/y", "out/x"]


def test_a_glob_names_the_files_that_pythons_own_does(tmp_path):
    names = [f"{folder}{file}" for folder in ("", "a/", "a/b/", "c/") for file in ("x.pt", "y+.z")]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    dice = random.Random(0)
    for _ in range(300):
        folders = dice.choices(["a", "b", "*", "**", "[ac]", "[!a]", "?"], k=dice.randrange(3))
        pattern = "/".join([*folders, dice.choice(["*.pt", "x.??", "y+.z", "[xy]*.*"])])
        found = glob.glob(pattern, root_dir=tmp_path, recursive=True)
        expected = {name for name in found if os.path.isfile(tmp_path / name)}
        assert set(filter(artifacts._pattern(pattern).fullmatch, names)) == expected, pattern
