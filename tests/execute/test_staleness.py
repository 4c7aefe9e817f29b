"""A pass is reused only while what it loaded and was given is unchanged."""

import os
import resource
import signal

import pytest

from tests.support.compiler import shared_library
from tests.support.project import wait_until

RUN = ("run", "--gpu", "none")


def newly_run(project, *arguments, **variables):
    before = len(project.stored())
    project.call(*RUN, *arguments, **variables)
    return {cell["case"] for cell in project.stored()[before:]}


def test_a_change_in_the_project_reruns_the_cases_that_read_it(project, torch_env):
    project.case("other", "SIZE = 1")
    project.case("imports", "import torch, other")
    project.case("child", "import os; assert not os.system('cat ../data.txt')")
    project.case("in_c", "import ctypes; assert ctypes.CDLL(None).fopen(b'../data.txt', b'r')")
    project.case("package", "import sys; sys.path.append('..'); import lib.a", params={"n": [1]})
    for name in ("data.txt", "README.md", "cases/lib/__init__.py", "cases/lib/a.py"):
        project.write(name, "")
    project.matrix(torch_env)
    project.call(*RUN, "--repeat", 2, status=0)
    for name in ("README.md", "run.log", "data.txt", "cases/other.py"):
        project.write(name, "SIZE = 2")
    assert newly_run(project) == {"other", "imports", "child", "in_c"}
    project.write("cases/lib/a.py", "SIZE = 2")
    assert newly_run(project) == {"package"}


def test_what_is_loaded_from_outside_counts(project, plain, tmp_path):
    module, tool, data = (tmp_path / name for name in ("extra.py", "tool.sh", "data.txt"))
    for path in (module, tool, data):
        path.write_text("")
    library = tmp_path / "libextra.so"
    shared_library("int one(void) { return 1; }", library)
    project.case("module", f"import sys; sys.path.append({str(tmp_path)!r}); import extra")
    project.case("library", f"import ctypes; ctypes.CDLL({str(library)!r})")
    project.case("tool", f"import subprocess; subprocess.run(['sh', {str(tool)!r}])")
    project.case("data", f"open({str(data)!r})")
    project.case("none", "")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert newly_run(project) == set()
    for path in (module, tool, data):
        path.write_text("# edited")
    shared_library("int two(void) { return 2; }", library)
    assert newly_run(project) == {"module", "library", "tool", "data"}


def test_path_limits_and_new_files_count(project, plain):
    project.case("a", "import os; assert not os.path.exists('../override.ini')")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert newly_run(project, PATH=f"/opt/x:{os.environ['PATH']}") == {"a"}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[0] - 1, limits[1]))
    try:
        assert newly_run(project) == {"a"}
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "0 run, 1 reused. Reused results are" in project.call(*RUN, status=0).stdout
    project.write("override.ini", "")
    project.call(*RUN, status=1)


def test_the_table_drops_a_stale_pass_that_was_not_selected(project, plain):
    project.case("a", "open('../data.txt')")
    project.case("b", "")
    project.write("data.txt", "1")
    project.matrix(plain)
    project.call(*RUN, status=0)
    project.write("data.txt", "2")
    project.call(*RUN, "--case", "b", status=0)
    assert list(project.by_case()) == ["b"]


def test_a_file_edited_while_its_cell_ran_is_not_trusted(project, plain):
    data = project.write("data.txt", "1")
    project.case("a", f"import os; open('../data.txt').read(); os.system('echo 2 > {data}')")
    project.matrix(plain)
    assert newly_run(project) == newly_run(project) == {"a"}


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
    assert newly_run(project) == {"c_waits"}
    assert newly_run(project) == {"a_fails"}
