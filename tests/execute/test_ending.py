"""No way of ending a run loses a finished cell, or leaves anything behind."""

import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from tests.support.project import processes_marked, wait_until

RUN = ("run", "--gpu", "none")


def containers_of(request, torch_env, pid):
    if torch_env["backend"] != "docker":
        return []
    everything = request.getfixturevalue("engine").api.containers(all=True)
    return [c for c in everything if c["Labels"].get("torch-matrix.owner", "").endswith(f":{pid}")]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_ended_run_keeps_its_cells_and_leaves_nothing(
    project, torch_env, request, tmp_path, how
):
    project.case("a", "import torch", params={"n": [1, 2]})
    stubborn = "import signal, subprocess, torch\nsignal.signal(15, signal.SIG_IGN)\n"
    sleeps = "subprocess.run(['sleep', '600'], start_new_session=True)"
    (tmp_path / "gate").mkdir()
    project.case("b", f"{stubborn}import os\nif not os.listdir('{tmp_path}/gate'): {sleeps}")
    gate = [f"{tmp_path}/gate:{tmp_path}/gate"] if torch_env["backend"] == "docker" else []
    project.matrix(torch_env | {"mounts": gate}, env={"MATRIX_TEST_MARK": str(tmp_path)})
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    process = project.start(*RUN, "--jobs", "1", TMPDIR=str(scratch))
    wait_until(lambda: any(p.name() == "sleep" for p in processes_marked(str(tmp_path))))
    process.send_signal(how)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == (-how if how == signal.SIGKILL else 130), errors
    wait_until(lambda: not processes_marked(str(tmp_path)), 10)
    wait_until(lambda: not containers_of(request, torch_env, process.pid), 10)
    wait_until(lambda: not any(scratch.iterdir()), 10)
    assert [cell["status"] for cell in project.cells()] == ["pass", "pass"]
    (tmp_path / "gate/go").touch()
    assert "1 run, 2 reused" in project.call(*RUN, status=0).stdout


def test_ending_a_run_at_any_moment(project, torch_env, request, tmp_path):
    project.case("a", "import time, torch; time.sleep(0.1)", params={"n": list(range(30))})
    project.matrix(torch_env, env={"MATRIX_TEST_MARK": str(tmp_path)})
    chance, pids = random.Random(0), []
    for how in (signal.SIGKILL, signal.SIGINT) * 3:
        process = project.start(*RUN, "--reuse")  # One of them may get to its end.
        time.sleep(chance.uniform(0.4, 2.5))
        process.send_signal(how)
        assert "/torch_matrix/executors/" not in process.communicate(timeout=60)[1]
        pids.append(process.pid)
    project.call(*RUN, "--rerun", "--case", "a[n=0]", status=0)
    project.call(*RUN, "--reuse", status=0)
    assert [cell["status"] for cell in project.stored()] in (["pass"] * 30, ["pass"] * 31)
    wait_until(lambda: not processes_marked(str(tmp_path)), 10)
    assert [c for pid in pids for c in containers_of(request, torch_env, pid)] == []


def test_a_run_that_is_killed_while_it_copies_the_cases(project, torch_env, request, tmp_path):
    project.case("a", "", timeout=60)
    for number in range(5000):
        project.write(f"cases/a/data/{number}", "")
    project.matrix(torch_env)
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    process = project.start(*RUN, TMPDIR=str(scratch), MATRIX_TEST_MARK=str(tmp_path))

    def made():
        return [*scratch.glob("matrix-*"), *containers_of(request, torch_env, process.pid)]

    wait_until(made)
    process.kill()
    process.communicate()
    assert project.stored() == []
    wait_until(lambda: not made() and not processes_marked(str(tmp_path)), 15)


def test_a_folder_is_removed_after_the_command_that_outlives_a_killed_runner(tmp_path):
    late = 'kill -9 $PPID; sleep 0.3; mkdir -p "$0/late"; touch "$0/../ended"'
    program = (
        "import sys; from torch_matrix.backends.cleanup import TempFolder\n"
        "folder = TempFolder(); folder.run(['sh', '-c', sys.argv[1], folder.path])"
    )
    subprocess.run(
        [sys.executable, "-c", program, late], env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    wait_until(lambda: [path.name for path in tmp_path.iterdir()] == ["ended"], 15)


def catches(pid, number):
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(caught, 16) >> (number - 1) & 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_run_that_is_interrupted_as_it_starts(project, plain, how):
    project.case("a", "import time; time.sleep(600)")
    project.matrix(plain)
    for delay in (0, 0.03, 0.1, 0.2, 0.3):
        process = project.start(*RUN)
        while not catches(process.pid, signal.SIGHUP):  # Python's own start is not ours.
            assert process.poll() is None
        assert not (project.folder / "reports").exists() or delay
        time.sleep(delay)
        process.send_signal(how)
        errors = process.communicate(timeout=30)[1]
        assert (process.returncode, "Traceback" in errors) == (130, False), errors


def test_an_interrupt_inside_exec_ends_as_any_other(project):
    """Every dataclass and named tuple is made by `exec`, so early interrupts land there."""
    probe = """
        import signal, torch_matrix.cli.app, torch_matrix.cli.main
        torch_matrix.cli.app.app = lambda **_: exec("signal.raise_signal(signal.SIGTERM)")
        torch_matrix.cli.main.main()
    """
    project.write("probe.py", textwrap.dedent(probe))
    assert subprocess.call([sys.executable, "-m", "probe"], cwd=project.folder) == 130
