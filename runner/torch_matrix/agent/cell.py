"""One running cell: its process, its deadline and its output."""

import marshal
import os
import shutil
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from . import artifacts, channel, commands, leftovers, paths, processes
from .editable import VIEW_VARIABLE
from .forking import process
from .forking.preload import Preload
from .forking.trial import ForkTrial
from .observation import Observation, Observer
from .output import Output
from .protocol import KEPT, Done, Request, View
from .step_limit import StepLimit

#: Seconds between SIGTERM at the deadline and SIGKILL.
GRACE = 2.0
_HERE = os.path.dirname(os.path.abspath(__file__))


class RunningCell:
    """The server's handle on one cell. `start` forks the process that runs the command."""

    def __init__(self, root: str, request: Request, source: Any, plan: View) -> None:
        """`source` is the agent's `Overlays` or `Copies`."""
        self.request, self._plan = request, plan
        self._output = Output(request.patterns)
        self._root, self._views = root, source
        self._found_changed = source.changed
        self._scratch = os.path.join(root, "cells", str(request.id))
        os.makedirs(os.path.join(self._scratch, "tmp"))
        self._observer = Observer(self._scratch)
        self._fork = ForkTrial(self._scratch)
        self._view = source.make(request, self._scratch)
        self._least_free = sys.maxsize
        self._oom_kills = processes.oom_kills()
        self._code, self._peak_memory, self.ended_at = 0, 0, 0.0
        self._timed_out = False
        #: Set once a process has reached the step limit; and the status with which it was ended.
        self._step_limit: Optional[StepLimit] = None
        self._stopped_with: Optional[int] = None
        #: When it was paused; None while it runs.
        self.paused_at: Optional[float] = None
        self.questions: Optional[channel.Questions] = None
        if request.job:
            self.questions = channel.Questions(os.path.join(self._scratch, "trace"), request.job)

    @property
    def awaits_runner(self) -> bool:
        """Whether its last message is unanswered, so that the runner expects no other."""
        return self.paused_at is not None or bool(self.questions and self.questions.asker)

    def start(self, preload: Optional[Preload], leave_server: Callable[[], None]) -> None:
        """With `preload`, the command runs in the fork itself if it can."""
        self.pipe, writer = os.pipe()
        self._began = time.monotonic()
        self._deadline = self._began + self.request.timeout
        self.next_check = min(self._began + 0.1, self._deadline)
        # A long prelude may have to run again, and would then cost more than a fork can save.
        self._longest_prelude = 2 + preload.seconds if preload else 0
        self.pid = os.fork()
        if self.pid == 0:
            try:
                if self._try_to_prepare(writer):
                    leave_server()
                    self._run_command(preload)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(127)
        os.close(writer)
        os.set_blocking(self.pipe, False)
        self._crowding = processes.Crowding(self.pid)

    def _try_to_prepare(self, writer: int) -> bool:
        """Return whether the process is ready. If not, the fault is not the command's."""
        try:
            self._prepare_process(writer)
        except Exception as error:
            traceback.print_exc()
            self._save("setup_error", f"{type(error).__name__}: {error}")
            return False
        return True

    def _prepare_process(self, writer: int) -> None:
        request, view = self.request, self._view.prefix
        os.setpgid(0, 0)
        leftovers.mark_descendants()
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        os.close(writer)
        os.close(self.pipe)
        self._view.enter()
        os.chdir(view + request.folder)
        if request.helper:
            script = next((w for w in request.command if w.endswith(".py")), "")
            helper = os.path.join(os.path.dirname(script), "matrix_case.py")
            if not os.path.lexists(helper):
                shutil.copyfile(os.path.join(_HERE, "matrix_case.py"), helper)

        os.environ.update(TMPDIR=os.path.join(self._scratch, "tmp"), PWD=view + request.folder)
        if "_matrix_editable" in sys.modules:
            os.environ[VIEW_VARIABLE] = view
        os.environ.update(request.variables)
        if self.questions:
            self.questions.close()
            os.environ.update({channel.VARIABLE: self.questions.folder, VIEW_VARIABLE: view})
        if request.free_port and "MASTER_PORT" not in os.environ:
            os.environ["MASTER_PORT"] = _free_port()
        projects = [view + project for project in request.projects]
        self._observer.prepare(
            view + request.folder,
            projects,
            request.skip_tests,
            steps=request.steps,
            cuda_on_cpu=request.cuda_on_cpu,
            check_loss=request.check_loss,
        )

    def _run_command(self, preload: Optional[Preload]) -> None:
        command = commands.with_runner(self._command())
        arguments = commands.python_arguments(command)
        if preload and arguments:
            own_folders = [os.path.join(self._scratch, name) for name in ("tmp", "probes")]
            process.try_to_run(arguments, preload, self._fork, own_folders)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        if command[0] == "python":
            os.execv(sys.executable, [sys.executable, *command[1:]])
        try:
            os.execvp(command[0], command)
        except OSError as error:
            self._save("start_error", error.strerror)

    def _command(self) -> List[str]:
        """Return the request's command, or write its files and return the one that runs them."""
        files = self.request.files
        if not files:
            return self.request.command
        os.chdir(os.path.join(self._scratch, "tmp"))
        for name, text in files:
            with open(name, "w", encoding="utf-8") as stream:
                stream.write(text)
        return ["python", files[0][0]]

    def reply(self, text: Optional[str], reply_id: int) -> None:
        """Answer its question, or with None end it."""
        assert self.questions is not None
        self.request = self.request._replace(id=reply_id)
        if text is None:
            self.questions.close()
            self.questions = None
            if not self.ended_at:
                processes.kill(self.pid)
        else:
            self.questions.answer(text)

    def read_output(self) -> bool:
        try:
            data = os.read(self.pipe, 1 << 16)
        except BlockingIOError:
            return False
        self._output.add(data)
        if not data:
            self._close_pipe()
        return bool(data)

    def _close_pipe(self) -> None:
        if self.pipe >= 0:
            os.close(self.pipe)
            self.pipe = -1

    def check(self) -> None:
        """Keep the deadline, and note what a process that dies without a word could not tell."""
        now = time.monotonic()
        family = [self.pid, *processes.descendants(self.pid)[:64]]
        self._observer.look_at(family, has_gpu=bool(self.request.gpus))
        self._note_free_space()
        if self._observer.has_reached_limit and self._stopped_with is None and not self._timed_out:
            self._step_limit = self._step_limit or StepLimit(now - self._began)
            self._stopped_with = self._step_limit.exit_status(self._observer.events_so_far, family)
        if self._stopped_with is not None:
            processes.kill(self.pid)
        elif self._fork.is_open and self._is_prelude_too_long(now) and self._fork.drop():
            processes.kill(self.pid)
            self._deadline = now + GRACE
        elif now >= self._deadline:
            if self._timed_out:
                processes.kill(self.pid)
            else:
                processes.signal_group(self.pid, signal.SIGTERM)
            self._timed_out, self._deadline = True, now + GRACE
        elif self.request.may_pause and self._crowding.is_bad() and not self._fork.is_open:
            self.paused_at = now
            processes.signal_family(self.pid, signal.SIGSTOP)
        self.next_check = min(now + (0.1 if now - self._began < 20 else 0.5), self._deadline)

    def _is_prelude_too_long(self, now: float) -> bool:
        own_seconds = now - self._began - processes.seconds_waited(self.pid)
        return own_seconds >= self._longest_prelude or now >= self._deadline

    def resume(self, reply_id: int) -> None:
        """Go on after a pause, which does not count as the cell's time."""
        assert self.paused_at is not None
        pause, self.paused_at = time.monotonic() - self.paused_at, None
        self._began += pause
        self._deadline += pause
        if self.ended_at:
            self.ended_at = time.monotonic()
        self.request = self.request._replace(id=reply_id, may_pause=False)
        processes.signal_family(self.pid, signal.SIGCONT)

    def _note_free_space(self) -> None:
        with suppress(OSError):
            self._least_free = min(self._least_free, shutil.disk_usage(self._root).free)

    def end(self, code: int, peak_memory: int) -> None:
        """Note that the cell's own process is over, and kill the rest of its group."""
        self._code, self._peak_memory, self.ended_at = code, peak_memory, time.monotonic()
        if self._step_limit and self._stopped_with is not None and code == -signal.SIGKILL:
            self._code = self._stopped_with
            self._peak_memory = max(peak_memory, self._step_limit.peak_memory)
        processes.signal_group(self.pid, signal.SIGKILL)

    def discard_if_dropped(self) -> str:
        """Remove every trace of an ended fork that was not kept, and return why; else ""."""
        if not self._fork.drop():
            return ""
        reason = self._fork.reason or "it did not import torch soon"
        self._close_pipe()
        if self.questions:
            self.questions.close()
        self._views.release(self._view)
        paths.remove(self._scratch)
        return reason

    def finish(self) -> Done:
        """Gather the reply, and remove the cell's files."""
        for _ in range(32):  # More than a pipe holds; a stray child may still be writing.
            if self.pipe < 0 or not self.read_output():
                break
        self._close_pipe()
        if self.questions:
            self.questions.close()
        self._note_free_space()
        seen, was_forked = self._observation(), self._fork.is_kept
        setup_error, start_error = self._load("setup_error"), self._load("start_error")
        held_back, (kept, dropped) = self._view.stand_ins_read(), self._set_files_aside()
        self._views.release(self._view)
        paths.remove(self._scratch)
        return Done(
            id=self.request.id,
            code=self._code,
            seconds=self.ended_at - self._began,
            peak_memory=self._peak_memory,
            timed_out=self._timed_out,
            out_of_memory=self._code != 0 and processes.oom_kills() > self._oom_kills,
            least_free_bytes=self._least_free,
            log=self._readable(self._output.log()),
            notes=self._output.notes(),
            seen=seen,
            forked=was_forked,
            setup_error=setup_error or "",
            start_error=start_error or "",
            held_back=held_back,
            found_changed=self._found_changed,
            left_changed=self._views.changed,
            kept=kept,
            dropped=dropped,
            stopped=self._stopped_with is not None,
        )

    def _save(self, name: str, value: Any) -> None:
        with open(os.path.join(self._scratch, name), "wb") as stream:
            marshal.dump(value, stream)

    def _load(self, name: str) -> Any:
        with suppress(OSError, ValueError, EOFError):  # noqa: SIM117
            with open(os.path.join(self._scratch, name), "rb") as stream:
                return marshal.loads(stream.read())
        return None

    def _observation(self) -> Observation:
        seen = self._observer.result(self.pid)
        return seen._replace(
            errors=[error._replace(text=self._readable(error.text)) for error in seen.errors],
            tests=seen.tests
            and [t._replace(message=self._readable(t.message)) for t in seen.tests],
            deprecations=[w._replace(message=self._readable(w.message)) for w in seen.deprecations],
            exit_text=self._readable(seen.exit_text),
            libraries=self._original_paths(set(seen.libraries)),
            torch_files=self._original_paths(set(seen.torch_files)),
        )

    def _readable(self, text: str) -> str:
        """Show paths as the user knows them."""
        view = self._view.prefix
        return text.replace(view + self.request.folder + "/", "").replace(view + "/", "/")

    def _original_paths(self, files: Set[str]) -> List[str]:
        """Return the paths outside the view, and leave out the agent's own files."""
        view = self._view.prefix + "/"
        outside = (path[len(view) - 1 :] if path.startswith(view) else path for path in files)
        return sorted(path for path in outside if not path.startswith(self._root + "/"))

    def _set_files_aside(self) -> Tuple[Dict[str, str], List[str]]:
        """Return `Done.kept` and `Done.dropped`."""
        written, folder = self._view.written(), f"{KEPT}/{self.request.id}"
        if self.request.keep is None:
            return {}, []
        target = os.path.join(self._root, folder)
        kept, dropped = artifacts.set_aside(written, self.request, self._plan.links_out, target)
        return dict.fromkeys(kept, folder), dropped


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return str(probe.getsockname()[1])
