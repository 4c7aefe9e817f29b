"""A second run does only what is new, and no way of ending a run loses a finished cell."""

import json
import os
import random
import signal
import subprocess
import time
import venv

import pytest

from tests.support.project import processes_marked, wait_until

RUN = ("run", "--gpu", "none")


def newly_run(project, *arguments, **variables):
    before = len(project.stored())
    project.call(*RUN, *arguments, **variables)
    return sorted(f"{cell['env']}:{cell['case']}" for cell in project.stored()[before:])


def test_only_what_changed_runs_again(project, plain):
    project.case("a", "", params={"n": [1]})
    project.case("b", "")
    project.matrix(plain)
    assert newly_run(project) == ["plain:a", "plain:b"]
    assert newly_run(project) == []
    project.write("cases/a/data.bin", "1")
    assert newly_run(project) == ["plain:a"]
    project.case("a", "", params={"n": [1, 2]})
    assert newly_run(project) == ["plain:a"]
    project.matrix(plain, plain | {"name": "other", "env": {"X": "1"}})
    assert newly_run(project, "--case", "b") == ["other:b"]
    assert newly_run(project, "--env", "pl*", "--case", "a[n=2]", "--rerun") == ["plain:a"]
    assert newly_run(project, "--env", "plain", "--case", "b", OMP_NUM_THREADS="3") == ["plain:b"]
    assert len(project.cells()) == 4


@pytest.mark.parametrize("way", ["pth", "hook"])
def test_editing_an_editable_package_runs_its_cases_again(project, tmp_path, way):
    venv.create(tmp_path / "venv")
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    module = tmp_path / "my lib/src/mylib/deep/a.py"
    module.parent.mkdir(parents=True)
    for path in (module, module.parent.with_name("__init__.py")):
        path.write_text("")
    if way == "pth":
        (site / "mylib.pth").write_text(str(tmp_path / "my lib/src"))
    else:
        origin = {"url": (tmp_path / "my lib").as_uri(), "dir_info": {"editable": True}}
        (site / "mylib-1.dist-info").mkdir()
        (site / "mylib-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    project.case("a", "")
    project.matrix({"name": "mine", "interpreter": str(tmp_path / "venv")})
    assert (newly_run(project), newly_run(project)) == (["mine:a"], [])
    module.write_text("edited = True")
    assert newly_run(project) == ["mine:a"]


def test_the_report_shows_the_current_matrix(project, plain):
    project.case("a", "")
    gone = project.case("b", "1 / 0")
    project.matrix(plain, gpus="V100")
    project.call(*RUN, status=1)
    gone.unlink()
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert [(cell["case"], cell["gpu"]) for cell in project.cells()] == [("a", "cpu")]
    project.case("a", "1 / 0")
    project.call(*RUN, status=1)
    project.case("a", "")
    project.call(*RUN, status=0)
    assert [cell["status"] for cell in project.cells()] == ["pass"]


def test_a_results_file_that_was_cut_short(project, plain):
    project.case("a", "", params={"n": [1, 2, 3]})
    project.matrix(plain)
    project.call(*RUN, status=0)
    path = project.folder / "reports/results.jsonl"
    path.write_bytes(path.read_bytes()[:-40])
    (project.folder / "reports/run.json").write_text("{")
    assert len(project.cells()) == 2
    done = project.call(*RUN, status=0)
    assert "cut short" in done.stderr and "1 run, 2 reused" in done.stdout
    assert len(project.cells()) == 3


def test_a_folder_of_a_later_release_is_left_alone(project, plain):
    project.case("a", "")
    project.matrix(plain)
    path = project.write("reports/results.jsonl", '{"format_version": 99}\n')
    assert "Upgrade matrix" in project.call(*RUN, status=2).stderr
    assert path.read_text() == '{"format_version": 99}\n'


@pytest.mark.parametrize("name", ["results.jsonl", "run.json", "report.html"])
def test_a_users_own_file_is_never_replaced(project, plain, name):
    project.case("a", "")
    project.matrix(plain)
    path = project.write(f"reports/{name}", '{"loss": 0.3}\n')
    assert "not written by matrix" in project.call(*RUN, status=2).stderr
    assert list(path.parent.iterdir()) == [path] and path.read_text() == '{"loss": 0.3}\n'


def test_a_folder_that_keeps_only_its_page_is_still_ours(project, plain):
    project.case("a", "import os; os.getenv('mode')")
    project.matrix(plain)
    project.call(*RUN, status=0)
    for name in ("results.jsonl", "run.json"):
        (project.folder / "reports" / name).unlink()
    assert newly_run(project) == newly_run(project, mode="x") == ["plain:a"]


def test_two_runs_in_one_folder(project, plain):
    project.case("a", "import time; time.sleep(60)")
    project.matrix(plain)
    first = project.start(*RUN)
    wait_until((project.folder / "reports/run.json").exists)
    assert "another run is using" in project.call(*RUN, status=3).stderr
    first.terminate()
    first.communicate()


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
    project.case("b", stubborn + "subprocess.run(['sleep', '600'], start_new_session=True)")
    project.matrix(torch_env, env={"MATRIX_TEST_MARK": tmp_path.name})
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    process = project.start(*RUN, "--jobs", "1", TMPDIR=str(scratch))
    wait_until(lambda: any(p.name() == "sleep" for p in processes_marked(tmp_path.name)))
    process.send_signal(how)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == (-how if how == signal.SIGKILL else 130), errors
    wait_until(lambda: not processes_marked(tmp_path.name), 10)
    wait_until(lambda: not containers_of(request, torch_env, process.pid), 10)
    wait_until(lambda: not any(scratch.iterdir()), 10)
    assert [cell["status"] for cell in project.cells()] == ["pass", "pass"]
    project.case("b", "")
    assert "1 run, 2 reused" in project.call(*RUN, status=0).stdout


def test_ending_a_run_at_any_moment(project, torch_env, request, tmp_path):
    project.case("a", "import time, torch; time.sleep(0.1)", params={"n": list(range(30))})
    project.matrix(torch_env, env={"MATRIX_TEST_MARK": tmp_path.name})
    chance, pids = random.Random(0), []
    for how in (signal.SIGKILL, signal.SIGINT) * 3:
        process = project.start(*RUN)
        time.sleep(chance.uniform(0.4, 2.5))
        process.send_signal(how)
        assert "/runner/execute/" not in process.communicate(timeout=60)[1]
        pids.append(process.pid)
    project.call(*RUN, "--rerun", "--case", "a[n=0]", status=0)
    project.call(*RUN, status=0)
    assert [cell["status"] for cell in project.stored()] in (["pass"] * 30, ["pass"] * 31)
    wait_until(lambda: not processes_marked(tmp_path.name), 10)
    assert [c for pid in pids for c in containers_of(request, torch_env, pid)] == []


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(command, check=False).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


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


def test_a_variable_that_the_script_reads_is_part_of_its_key(project, plain):
    project.case("a", "import os\nassert os.environ.get('MY_SWITCH') != 'bad'")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert newly_run(project, UNRELATED="1") == []
    project.call(*RUN, status=1, MY_SWITCH="bad")


def test_excluded_and_reordered_cells(project, plain):
    project.case("a", "", params={"x": [3, "3"], "y": [1]})
    project.case("b", "")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert len(project.cells()) == 3
    project.case("a", "", params={"y": [1], "x": [3, "3"]})
    project.matrix(plain, exclude={"case": "b"})
    project.call(*RUN, status=0)
    assert [cell["case"] for cell in project.cells()] == ["a", "a"]
