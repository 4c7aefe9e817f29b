"""By default a pass is reused only for a sealed cell, and only while nothing has changed."""

import os
import shutil
import signal

import pytest

from tests.support.project import wait_until

RUN = ("run", "--gpu", "none")


def newly_run(project, *arguments, **variables):
    before = len(project.stored())
    project.call(*RUN, *arguments, **variables)
    return {cell["case"] for cell in project.stored()[before:]}


def change_in_place(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_local_cell_runs_again_unless_reuse_is_asked_for(project, plain, tmp_path):
    (tmp_path / "data").write_text("1")
    project.case("a", f"import os; assert not os.system('grep 1 {tmp_path}/data')")
    inside = project.write("notes.txt", "1")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert "0 run, 1 reused. Reused results are" in project.call(*RUN, "--reuse", status=0).stdout
    change_in_place(inside, "2")
    assert newly_run(project, "--reuse") == {"a"}
    assert newly_run(project, "--reuse", PATH=f"/opt/x:{os.environ['PATH']}") == {"a"}
    (tmp_path / "data").write_text("2")
    project.call(*RUN, status=1)
    assert "contradict" in project.call(*RUN, "--reuse", "--rerun", status=2).stderr


@pytest.mark.real
def test_only_a_container_with_no_network_and_no_mounts_is_sealed(project, torch_image, tmp_path):
    (tmp_path / "data").mkdir()
    image = {"image": torch_image("1.7.1")}
    project.case("a", "assert open('../size.txt').read() == '1'")
    inside = project.write("size.txt", "1")
    project.matrix(
        image | {"name": "sealed"},
        image | {"name": "online", "network": True},
        image | {"name": "mounted", "mounts": [f"{tmp_path}/data:/data"]},
    )
    project.call(*RUN, "--isolation", "fresh", status=0)
    project.call(*RUN, "--isolation", "fresh", status=0)
    assert sorted(cell["env"] for cell in project.stored()[3:]) == ["mounted", "online"]
    change_in_place(inside, "2")
    project.call(*RUN, "--isolation", "fresh", "--env", "sealed", "--repeat", 1, status=1)


def test_the_table_drops_a_stale_pass_that_was_not_selected(project, plain):
    project.case("a", "open('../data.txt')")
    project.case("b", "")
    project.write("data.txt", "1")
    project.matrix(plain)
    project.call(*RUN, status=0)
    project.write("data.txt", "2")
    project.call(*RUN, "--case", "b", status=0)
    assert list(project.by_case()) == ["b"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_unexpected_failure_runs_again_unless_a_run_resumes(project, plain, tmp_path, how):
    go = tmp_path / "go"
    project.case("a_fails", "1 / 0")
    project.case("b_known", "1 / 0", expect={"signature": "Zero"})
    project.case(
        "c_waits", f"import os, time\nwhile not os.path.exists({str(go)!r}): time.sleep(0.05)"
    )
    project.matrix(plain)
    process = project.start(*RUN)
    wait_until(lambda: len(project.stored()) == 2)
    process.send_signal(how)
    process.communicate()
    go.touch()
    shutil.copytree(project.folder / "reports", tmp_path / "copy")
    other = project.call(*RUN, "--out", tmp_path / "copy", "--repeat", 1, SEED="2")
    assert "3 run, 0 reused" in other.stdout
    assert newly_run(project) == {"c_waits"}
    assert newly_run(project, "--reuse") == {"a_fails"}
