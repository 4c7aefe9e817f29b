"""`matrix bisect --git`, on real repositories."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import torch_matrix
from tests.support.packages import write_package
from torch_matrix import InputError


def git(folder, *arguments):
    user = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", *user, *arguments], cwd=folder, text=True).strip()


def commit(project, **files):
    for name, text in files.items():
        project.write(f"{name}.py", text)
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", f"Change {', '.join(files)}")
    return git(project.folder, "rev-parse", "HEAD")


def bisect(good, bad="HEAD", case="check.py", **keys):
    return torch_matrix.bisect(case, good=good, bad=bad, git=True, gpu="none", **keys)


def state(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "reports" not in p.parts)
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture
def repository(project, library, plain):
    git(project.folder, "init", "-qb", "main")
    project.matrix(plain)
    project.write(".gitignore", "reports\ndata\n")
    return project


def test_the_commit_is_named_and_the_checkout_is_not_touched(repository):
    commits = [commit(repository, model=f"SIZE = {size}") for size in range(8)]
    repository.write("data/limit", "5")
    repository.write("check.py", "import model; assert model.SIZE < int(open('data/limit').read())")
    before = state(repository.folder)
    found = bisect(commits[0][:7])
    assert (found.good, found.bad, found.confirmed) == (commits[4], commits[5], True)
    assert f"check broke in commit {commits[5][:10]}" in found.verdict
    assert found.pin == commits[4] and "Change model" in found.notes[0]
    assert state(repository.folder) == before


def test_a_merge_is_searched_within_with_a_case_that_came_later(repository):
    start = commit(repository, model="OK = True")
    git(repository.folder, "checkout", "-qb", "feature")
    good, bad = commit(repository, a=""), commit(repository, model="raise OSError('no')")
    commit(repository, model="raise OSError('no.\\nA later commit says why.')")
    git(repository.folder, "checkout", "-q", "main")
    commit(repository, c="")
    git(repository.folder, "merge", "-q", "--no-edit", "feature")
    commit(repository, check="import model; assert model.OK")
    found = bisect(start, repeat=1)
    assert (found.good, found.bad) == (good, bad)


def test_each_commit_of_an_installed_project_is_imported(project, library, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    git(project.folder, "init", "-q")
    write_package(project, top="src/")
    commits = [commit(project, **{"src/pkg/core": f"ANSWER = {n}"}) for n in (1, 2)]
    project.write("check.py", "from pkg.core import ANSWER; print('final loss', ANSWER)")
    found = bisect(commits[0], value="loss", repeat=1)
    assert (found.good, found.bad, found.values) == (*commits, [1, 2])


def test_a_case_that_imports_the_checkout_by_its_path_gets_each_commit(repository, monkeypatch):
    first = commit(repository, **{"src/model": "OK = True"}, check="pass")
    innocent = commit(repository, check="import model; assert model.OK")
    guilty = commit(repository, **{"src/model": "OK = None"})
    monkeypatch.setenv("PYTHONPATH", str(repository.folder / "src"))
    found = bisect(first, repeat=1)
    assert (found.good, found.bad) == (innocent, guilty)


def test_a_slow_down_is_given_with_its_interval(repository):
    commits = [commit(repository, check=f"import time; time.sleep({wait})") for wait in (0, 0.2)]
    found = bisect(commits[0], slower=1.5)
    assert (found.good, found.bad, found.confirmed) == (*commits, True)
    assert 1 < found.ratio.low <= found.ratio.value <= found.ratio.high
    assert "became slower in commit" in found.verdict and "--time" in str(found)


def test_a_slow_down_is_placed_by_a_time_that_the_case_prints(repository):
    commits = [commit(repository, check=f"print('took {n} s') # {i}") for i, n in enumerate("223")]
    keys = {"value": r"step=took (\S+)", "slower": 1.5}
    found = bisect(commits[0], **keys)
    assert (found.bad, round(found.ratio.value, 6)) == (commits[2], 1.5)
    with pytest.raises(InputError, match="Swap --good and --bad"):
        bisect(commits[2], commits[0], **keys)


def test_the_next_run_removes_the_checkouts_of_a_killed_bisect_and_none_in_use(
    repository, tmp_path
):
    temp, started = tmp_path / "temp", tmp_path / "started"
    temp.mkdir()
    waits = f"import time; open({str(started)!r}, 'w'); time.sleep(100)"
    first, _ = commit(repository, check=waits), commit(repository, a="")
    repository.case("other", "pass")
    words = "check.py", "--git", "--good", first, "--bad", "HEAD", "--gpu", "none"
    with repository.start("bisect", *words, TMPDIR=str(temp)) as running:
        while not started.exists():
            assert running.poll() is None
            time.sleep(0.05)
        repository.call("run", "--gpu", "none", status=0, TMPDIR=str(temp))
        checkouts = list(temp.glob("*/*/*/.git"))
        # As a job's time limit does, this also ends the process that would clean up.
        runner = psutil.Process(running.pid)
        runner.suspend()
        for process in [*runner.children(recursive=True), runner]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert len(checkouts) == 2 and all(path.exists() for path in checkouts)
    repository.call("run", "--gpu", "none", "--rerun", status=0, TMPDIR=str(temp))
    assert not list(temp.glob("matrix-*"))


def test_bad_input(repository, monkeypatch, tmp_path):
    def refused(words, *ends):
        with pytest.raises(InputError, match=words):
            bisect(*ends)

    first, _ = commit(repository, check="pass"), commit(repository, a="")
    refused("has no commit '--all'", "--all")
    refused("are both", "main")
    git(repository.folder, "checkout", "-qb", "side", first)
    commit(repository, b="")
    refused("neither of .* is an ancestor of the other", "main")
    repository.write("check.py", "changed = True")
    refused("dirty: no commit has the uncommitted changes in check.py", first)

    git(tmp_path, "clone", "-q", "--depth", "1", repository.folder.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    refused("as it is a shallow clone\nRun `git fetch --unshallow`", first)
    (tmp_path / "check.py").touch()
    monkeypatch.chdir(tmp_path)
    refused("no repository can be read", first)
