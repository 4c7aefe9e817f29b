"""Imports torch once, then starts each cell that the runner asks for and reports how it ended."""

import os
import re
import select
import signal
import time
import traceback
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

from . import gpus, leftovers, observation, owners, paths, processes, protocol, stack
from .cell import RunningCell
from .copies import Copies
from .forking import process
from .forking.preload import Preload
from .overlays import Overlays

#: A file whose presence tells the guardian that the server got as far as taking cells.
STARTED = "started"
#: Seconds that a reply waits for the processes that its cell left behind to die.
PATIENCE = 10.0


def serve(root: str, setup: protocol.Setup, requests: int, replies: int) -> None:
    """Take requests until the runner goes away, and exit."""
    try:
        processes.adopt_orphans()
        if setup.may_change_environment:
            observation.add_path_hook()
        _Server(root, setup, requests, replies).run()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class _Server:
    def __init__(self, root: str, setup: protocol.Setup, requests: int, replies: int) -> None:
        self.root, self.setup, self.requests, self.replies = root, setup, requests, replies
        preload = Preload(setup.spins_briefly) if setup.preload else None
        ready = self.describe()
        #: None where cells cannot be forks.
        self.preload: Optional[Preload] = preload if ready.stack.pop("can_fork", False) else None
        #: The folders and commands whose fork was dropped, and why. They get no second try.
        self.unforkable: Dict[Tuple[str, ...], str] = {}
        self.cells: List[RunningCell] = []
        #: Over, but not yet reported.
        self.ended: List[RunningCell] = []
        self.views = (Overlays if setup.view.overlays else Copies)(root, setup.view)
        self.unread = bytearray()
        self.began = time.time()
        self.woken, self.wake = os.pipe()
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake)
        self.on_child = signal.signal(signal.SIGCHLD, lambda *_: None)
        process.prepare_server()
        os.mkdir(os.path.join(root, STARTED))
        self.send(ready)

    def describe(self) -> protocol.Ready:
        loaded = stack.describe()
        if self.setup.gpus:
            loaded.update(gpus.describe(list(self.setup.gpus)))
        problems = loaded.pop("problem", ""), loaded.pop("gpu_problem", "")
        return protocol.Ready(loaded, loaded.pop("torch_files", []), *problems)

    def send(self, message: protocol.Message) -> None:
        data = memoryview(protocol.encode(message))
        while data:
            data = data[os.write(self.replies, data) :]

    def run(self) -> None:
        while True:
            pipes = {cell.pipe: cell for cell in self.cells if cell.pipe >= 0}
            due = [cell.next_check for cell in self.cells if cell.paused_at is None]
            due += [cell.ended_at + PATIENCE for cell in self.ended if not cell.awaits_runner]
            wait = min(due, default=time.monotonic() + 60)
            asking = [cell.questions.descriptor for cell in self.cells if cell.questions]
            watched = [self.requests, self.woken, *pipes, *asking]
            ready = select.select(watched, [], [], max(0.0, wait - time.monotonic()))[0]
            for descriptor in ready:
                if descriptor in pipes:
                    pipes[descriptor].read_output()
            if self.woken in ready:
                os.read(self.woken, 4096)
                self.reap()
            if self.woken in ready or self.ended:
                self.report_ended()
            if self.requests in ready and not self.take_requests():
                for cell in self.cells:
                    processes.kill(cell.pid)
                return
            self.check_cells()

    def check_cells(self) -> None:
        for cell in self.cells:
            question = cell.questions.take() if cell.questions else None
            if question is not None:
                self.send(protocol.Question(cell.request.id, question))
            if cell.paused_at is None and time.monotonic() >= cell.next_check:
                cell.check()
                if cell.paused_at is not None:
                    self.send(protocol.Paused(cell.request.id))

    def take_requests(self) -> bool:
        """Start what the runner has asked for. Return False once it has gone away."""
        data = os.read(self.requests, 1 << 20)
        self.unread += data
        if b"\n" not in data:
            return bool(data)
        *lines, self.unread = self.unread.split(b"\n")
        for request in (protocol.decode(bytes(line)) for line in lines if line):
            if isinstance(request, protocol.CheckGpus):
                problem = gpus.describe(list(self.setup.gpus)).get("problem", "")
                self.send(protocol.Answer(request.id, problem))
            elif isinstance(request, protocol.Resume):
                self.cell_of(request.request).resume(request.id)
                self.report_ended()
            elif isinstance(request, protocol.Reply):
                self.cell_of(request.request).reply(request.text, request.id)
                if self.ended:
                    self.report_ended()
            elif isinstance(request, protocol.Fetched):
                paths.remove(os.path.join(self.root, request.folder))
            elif isinstance(request, protocol.Request):
                self.start_cell(request)
        return bool(data)

    def cell_of(self, request_id: int) -> RunningCell:
        [cell] = [cell for cell in self.cells + self.ended if cell.request.id == request_id]
        return cell

    def start_cell(self, request: protocol.Request) -> None:
        if request.gpus:
            numbers = ",".join(self.setup.gpus[uuid] for uuid in request.gpus)
            request.variables["CUDA_VISIBLE_DEVICES"] = numbers
        is_fresh = request.fresh or _place(request) in self.unforkable
        try:
            cell = RunningCell(self.root, request, self.views, self.setup.view)
            cell.start(None if is_fresh else self.preload, self.leave)
        except (OSError, re.error) as error:  # An old Python may not know a pattern.
            self.send(protocol.Answer(request.id, str(error)))
        else:
            self.cells.append(cell)

    def leave(self) -> None:
        """Drop all that belongs to the server. Called in a new cell's process."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self.on_child or signal.SIG_DFL)
        descriptors = [self.requests, self.replies, self.woken, self.wake]
        for cell in self.cells + self.ended:
            descriptors += [cell.pipe]
            descriptors += [cell.questions.descriptor] if cell.questions else []
        for descriptor in descriptors:
            if descriptor >= 0:
                os.close(descriptor)

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
                if not pid:
                    break
                for cell in [cell for cell in self.cells if cell.pid == pid]:
                    self.cells.remove(cell)
                    cell.end(processes.return_code(status), processes.peak_bytes(usage))
                    reason = cell.discard_if_dropped()
                    if reason:
                        self.unforkable[_place(cell.request)] = reason
                        self.start_cell(cell.request)
                    else:
                        self.ended.append(cell)

    def report_ended(self) -> None:
        """Reply for ended cells, once what they left is gone: it may hold a GPU or a port."""
        dying = leftovers.kill({cell.pid for cell in self.cells}, {cell.pid for cell in self.ended})
        # One that ended just as it was paused, or asked, is reported when the runner answers.
        for cell in [cell for cell in self.ended if not cell.awaits_runner]:
            if not dying or time.monotonic() >= cell.ended_at + PATIENCE:
                self.ended.remove(cell)
                owners.hand_over(self.setup.writable, self.began)
                reason = self.unforkable.get(_place(cell.request), "")
                self.send(cell.finish()._replace(why_fresh=reason))


def _place(request: protocol.Request) -> Tuple[str, ...]:
    return (request.folder, *request.command)
