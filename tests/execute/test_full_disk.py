"""A disk that fills gives a clear message, and never a `fail`."""

import subprocess

import pytest

RUN = ("run", "--gpu", "none")


@pytest.mark.real
def test_the_disk_of_the_results_fills(project, plain, small_disk):
    project.case("a", "print('x' * 200_000)", params={"n": list(range(8))})
    project.matrix(plain)
    assert "is full" in project.call(*RUN, "--out", small_disk / "out", status=3).stderr
    assert {cell["status"] for cell in project.cells(small_disk / "out")} == {"pass"}
    subprocess.run(["mount", "-o", "remount,size=9m", small_disk], check=True)
    project.call(*RUN, "--out", small_disk / "out", status=0)
    assert len(project.cells(small_disk / "out")) == 8


@pytest.mark.real
@pytest.mark.parametrize(
    "code",
    [
        "open('big', 'wb').write(bytes(2**22))",
        "import os; os.write(os.open('big', os.O_CREAT | os.O_WRONLY), bytes(2**22)); os.abort()",
        "import tempfile\nwith tempfile.TemporaryFile() as big: big.write(bytes(2**22))",
    ],
)
def test_the_disk_of_a_cell_fills(project, plain, small_disk, code):
    subprocess.run(["mount", "-o", "remount,size=3m", small_disk], check=True)
    project.case("a", code)
    project.matrix(plain)
    project.call(*RUN, status=3, TMPDIR=str(small_disk))
    assert [(c["status"], "is full" in c["message"]) for c in project.cells()] == [("error", True)]


@pytest.mark.real
def test_the_disk_of_the_cache_fills(project, small_disk, old_wheels):
    project.case("a", "")
    project.matrix({"torch": "2.1.2", "backend": "local"})
    done = project.call(*RUN, status=3, MATRIX_CACHE_DIR=str(small_disk))
    assert "may not fit" in done.stderr
    [cell] = project.cells()
    assert (cell["status"], "disk is full" in cell["message"]) == ("unavailable", True), cell
