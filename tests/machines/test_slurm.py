"""A one-node Slurm, used by an ordinary user."""

import signal
import time

import pytest

from tests.machines.helpers import USUAL, add_usual_cases, fake_nvml, gpu_uuid, statuses, table
from tests.support.compiler import USE_GPU
from tests.support.project import wait_until

pytestmark = pytest.mark.real

GATED = """
import os, signal, sys, time
if "{on_term}":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(int("{on_term}")))
open("{home}/started", "w").close()
while not os.path.exists("{home}/go"):
    time.sleep(0.05)
"""


@pytest.fixture
def project(user_project, slurm):
    return user_project


def own(project, name="own", **keys):
    return {"name": name, "interpreter": str(project.python), **keys}


def job_folders(project):
    return list(project.home.glob(".cache/matrix/jobs/*/*"))


def start_gated(project, slurm, on_term="", timeout=600, **settings):
    """A run whose first cell is stored, whose second waits for `go`, and whose third waits too."""
    project.case("a", "pass")
    project.case("b", GATED.format(home=project.home, on_term=on_term), timeout=timeout)
    project.case("c", "pass")
    project.matrix(own(project), slurm=settings)
    run = project.start("run", "--jobs", 1)
    wait_until(lambda: run.poll() is not None or project.stored())
    assert run.poll() is None, run.communicate()
    wait_until((project.home / "started").exists)
    (job,) = slurm.jobs("running")
    return run, job


def assert_cut_short(project, run, words):
    errors = run.communicate()[1]
    assert run.returncode == 3, errors
    assert statuses(project) == {("a", "pass"), ("b", "error"), ("c", "error")}
    assert words in project.by_case()["b"]["message"]


def test_jobs_give_the_same_table_and_a_second_run_reuses_the_passes(project, slurm):
    add_usual_cases(project)
    envs = own(project), own(project, "other", env={"OTHER": "1"})
    project.matrix(*envs)
    project.call("run", "--out", "one", status=1)

    before = slurm.jobs()
    project.matrix(*envs, slurm={"partition": "main", "time": "5m", "cpus": 2, "memory": "1g"})
    project.call("run", status=1)
    assert table(project) == table(project, "one")
    assert statuses(project) == USUAL
    assert project.log("passes") == "hello\n"
    assert not job_folders(project)
    jobs = set(slurm.jobs()) - set(before)
    assert "4 run, 6 reused" in project.call("run", "--reuse", status=1).stdout

    assert len(jobs) == 2
    for job in jobs:
        wait_until(lambda job=job: job in slurm.jobs("completed"))
        asked = slurm.call("squeue", "-h", "-t", "all", "-j", job, "--format=%u %P %l %C %m")
        assert asked.split() == ["matrix-test", "main", "5:00", "2", "1G"]


@pytest.mark.parametrize("on_term", ["", "0", "1"], ids=["dies", "exits 0", "exits 1"])
def test_a_job_cancelled_from_outside_leaves_errors_and_the_next_run_resumes(
    project, slurm, on_term
):
    run, job = start_gated(project, slurm, on_term)
    slurm.call("scancel", job)
    assert_cut_short(project, run, f"Slurm job {job} was cancelled")
    (project.home / "go").touch()
    assert "2 run, 1 reused" in project.call("run", status=0).stdout


def test_a_job_that_is_pre_empted_leaves_errors(project, slurm):
    run, _ = start_gated(project, slurm)
    urgent = ["--partition=urgent", "--cpus-per-task=4", "--output=/dev/null", "--wrap=sleep 1"]
    slurm.call("sbatch", *urgent)
    assert_cut_short(project, run, "was pre-empted")


def test_a_job_that_runs_out_of_time_leaves_errors(project, slurm):
    run, job = start_gated(project, slurm, time="2m")
    slurm.call("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    assert_cut_short(project, run, "ran out of time")


def test_time_spent_suspended_is_not_the_cases_timeout(project, slurm):
    run, job = start_gated(project, slurm, timeout=7)
    slurm.call("scontrol", "suspend", job)
    wait_until(lambda: time.time() - (project.home / "started").stat().st_mtime > 8)
    slurm.call("scontrol", "resume", job)
    run.communicate()
    assert statuses(project) == {("a", "pass"), ("b", "error"), ("c", "pass")}
    assert "suspended" in project.by_case()["b"]["message"]


def test_ctrl_c_cancels_the_jobs(project, slurm):
    run, job = start_gated(project, slurm)
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert run.returncode == 130
    wait_until(lambda: job in slurm.jobs("cancelled"))
    assert statuses(project) == {("a", "pass")}
    assert not job_folders(project)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP], ids=["killed", "hung up"])
def test_a_runner_that_was_killed_picks_its_job_up(project, slurm, how):
    run, job = start_gated(project, slurm)
    run.send_signal(how)
    run.communicate()
    before = slurm.jobs()
    again = project.start("run")
    assert any(f"Picked up Slurm job {job}" in line for line in again.stderr)
    (project.home / "go").touch()
    assert again.wait() == 0
    assert [cell["status"] for cell in project.stored()] == ["pass"] * 3
    assert sorted(slurm.jobs()) == sorted(before)
    assert not job_folders(project)


def end_with_no_runner(project, slurm):
    run, job = start_gated(project, slurm)
    run.kill()
    (project.home / "go").touch()
    wait_until(lambda: job in slurm.jobs("completed"))


def test_a_job_that_ended_with_no_runner_counts(project, slurm):
    end_with_no_runner(project, slurm)
    assert "Submitted" not in project.call("run", status=0).stderr
    assert statuses(project) == {("a", "pass"), ("b", "pass"), ("c", "pass")}


def test_a_job_does_not_count_once_the_project_is_edited(project, slurm):
    end_with_no_runner(project, slurm)
    project.case("c", "raise SystemExit(4)")
    project.call("run", status=1)
    assert statuses(project) == {("a", "pass"), ("b", "pass"), ("c", "fail")}


def test_a_refused_job_is_an_error_with_slurms_reason(project):
    project.case("a", "pass")
    project.matrix(own(project), slurm={"partition": "absent"})
    project.call("run", status=3)
    cell = project.by_case()["a"]
    assert cell["status"] == "error" and "invalid partition" in cell["message"]


def test_an_environment_that_cannot_be_made_gets_no_job(project, slurm):
    before = slurm.jobs()
    project.case("a", "pass")
    project.matrix({"interpreter": "/absent/python"}, slurm={})
    project.call("run", status=3)
    assert statuses(project) == {("a", "unavailable")}
    assert set(slurm.jobs()) <= set(before)


def test_a_job_has_the_gpus_that_slurm_gave_it_and_no_other_kind(project, slurm, fake_driver):
    v100 = ("Tesla V100-SXM2-16GB", 7, 0)
    project.variables["PYTHONPATH"] = fake_nvml(project.home / "nvml", v100, v100)
    project.variables["LD_LIBRARY_PATH"] += f":{fake_driver}"
    project.variables["TEST_GPU_UUIDS"] = f"{gpu_uuid(0)},{gpu_uuid(1)}"
    slurm.call("sbatch", "--gres=gpu:1", "--output=/dev/null", "--wrap=sleep 300")
    wait_until(lambda: slurm.jobs("running"))  # It holds the first GPU.
    project.case(
        "shows", f"{USE_GPU}; print(os.environ['CUDA_VISIBLE_DEVICES'])", needs={"gpus": 1}
    )
    kinds = {"V100": {"gres": "gpu:v100:1", "constraint": "volta"}, "A100": {}}
    project.matrix(own(project), slurm={"gpus": kinds}, gpus=["RTX 3080"])
    project.call("run", status=3)
    cells = {cell["gpu"]: cell for cell in project.stored()}
    assert {gpu: cell["status"] for gpu, cell in cells.items()} == {
        "cpu": "skipped",
        "V100": "pass",
        "A100": "error",
        "RTX 3080": "not_run",
    }
    assert (project.folder / "reports" / cells["V100"]["log"]).read_text().strip() == "1"
    assert "Slurm gave it Tesla V100" in cells["A100"]["message"]
    assert "0 run, 1 reused" in project.call("run", "--gpu", "V100", "--reuse").stdout
