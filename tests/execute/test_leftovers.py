"""What a cell leaves running is dead before another cell takes its place, and no sooner."""

import os
import resource
import subprocess

import pytest

from torch_matrix.agent import leftovers

#: The lock stands for a GPU or a port. A killed process gives up its memory first, and those after.
LEAVES_A_CHILD = """
    import fcntl, os, sys, time
    held = open(os.environ["SHARED"] + "/gpu", "w")
    try: fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError: sys.exit("it is still held")
    ready, tell = os.pipe()
    if os.fork() == 0:
        {escape}
        slow_to_free = b"x" * (1 << 30)
        os.write(tell, b"x")
        time.sleep(600)
    os.close(tell)
    assert os.read(ready, 1)
    open(os.environ["SHARED"] + "/done" + os.environ["MATRIX_PARAMS"], "w")
"""
ESCAPES = {"group": "", "daemon": "os.setsid(); os.fork() and os._exit(0); os.chdir('/')"}


def verdicts(project):
    return [cell["message"] or cell["status"] for cell in project.stored()]


@pytest.mark.parametrize("escape", ESCAPES)
def test_the_next_cell_finds_free_what_a_child_held(project, torch_env, tmp_path, escape):
    code = "\n    import torch" + LEAVES_A_CHILD.format(escape=ESCAPES[escape])
    project.case("a", code, params={"n": [1, 2, 3]})
    shared = "/tmp" if torch_env["backend"] == "docker" else str(tmp_path)
    project.matrix(torch_env, env={"SHARED": shared})
    project.call("run", "--gpu", "none", "--jobs", "1")
    assert verdicts(project) == ["pass"] * 3


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_longer_cell_keeps_its_own_daemon_and_shelters_no_other(project, plain, tmp_path, escape):
    longer = """
        import glob, os, time
        asked, ask = os.pipe()
        answered, answer = os.pipe()
        if os.fork() == 0:
            os.setsid(); os.fork() and os._exit(0)
            os.write(answer, os.read(asked, 1)); os._exit(0)
        os.close(answer)
        deadline = time.time() + 20
        while len(glob.glob(os.environ["SHARED"] + "/done*")) < 3 and time.time() < deadline:
            time.sleep(0.05)
        os.write(ask, b"x")
        assert os.read(answered, 1), "my daemon was killed"
    """
    project.case("a", longer)
    project.case("b", LEAVES_A_CHILD.format(escape=ESCAPES[escape]), params={"n": [1, 2, 3]})
    project.matrix(plain, env={"SHARED": str(tmp_path)})
    project.call("run", "--gpu", "none", "--jobs", "2")
    assert verdicts(project) == ["pass"] * 4


def test_a_python_without_prlimit_tells_which_cell_a_process_is_of(monkeypatch):
    monkeypatch.delattr(resource, "prlimit")
    with subprocess.Popen(
        "cat", stdin=subprocess.PIPE, preexec_fn=leftovers.mark_descendants
    ) as cell:
        assert leftovers._cell_of(cell.pid) == cell.pid
    assert leftovers._cell_of(os.getpid()) != cell.pid
