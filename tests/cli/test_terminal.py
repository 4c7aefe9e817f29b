"""What a person at a terminal sees, through a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import time
from contextlib import contextmanager

from tests.support.project import COMMAND


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.screen = descriptor, ""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text not in self.screen:
            assert time.monotonic() < deadline, self.screen
            if select.select([self.descriptor], [], [], 0.1)[0]:
                self.screen += os.read(self.descriptor, 1 << 16).decode(errors="replace")


@contextmanager
def at_a_terminal(project, *arguments):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", "--wait", *COMMAND, *arguments],
        cwd=project.folder,
        env={**os.environ, **project.variables, "TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    try:
        yield Terminal(ours), process
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_progress_is_live_and_ctrl_c_ends_it(project, plain):
    project.case("a", "pass")
    project.case("b", "raise ValueError('[bold]as typed')")
    project.case("c", "import time; time.sleep(600)")
    project.matrix(plain)
    with at_a_terminal(project, "run", "--gpu", "none", "--jobs", "1") as (terminal, process):
        terminal.wait_for("2 of 3 cells")
        assert "[bold]as typed" in terminal.screen and "] pass" not in terminal.screen
        terminal.type("\x03")
        terminal.wait_for("Finished cells are kept")
        assert process.wait(30) == 130
    assert len(project.cells()) == 2


def test_a_shell_is_interactive_and_start_up_files_cannot_change_its_python(project, torch_env):
    project.write(".bashrc", "PATH=/usr/bin:/bin")
    project.variables |= {"HOME": str(project.folder), "SHELL": "/bin/bash"}
    project.matrix(torch_env)
    with at_a_terminal(project, "shell", "torch1.7*") as (terminal, process):
        terminal.type("python -c 'import os, torch; print(torch.__version__, os.isatty(0))'\n")
        terminal.wait_for("1.7.1 True")
        terminal.type("exit 5\n")
        assert process.wait(30) == 5
