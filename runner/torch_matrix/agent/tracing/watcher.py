"""Knows where each call comes from, and reports the script's steps and results."""

import itertools
import multiprocessing
import os
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from typing import Any, Callable, Dict, Iterator, List, Optional, Set, Tuple

import torch

from ..probes.step_count import StepCount
from . import link, settings, tensors
from .calls import Call, HiddenCall, ReadCall, StepCall
from .describe import describe

AGENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + "/"
TORCH = os.path.dirname(torch.__file__) + "/"
#: Of each loss, and of each line that reads a value.
MOST_POINTS = 100_000
#: So many calls that raise are sent as they do. A script may catch errors by the thousand.
_MOST_ERRORS = 8


class _Thread(threading.local):
    def __init__(self) -> None:
        #: Calls are torch's own or the tracer's, and pass unseen.
        self.is_inside = False
        self.modules: List[Any] = []


thread = _Thread()


@contextmanager
def inside(is_inside: bool = True) -> Iterator[None]:
    before, thread.is_inside = thread.is_inside, is_inside
    try:
        yield
    finally:
        thread.is_inside = before


def hook(function: Callable[..., None]) -> Callable[..., None]:
    """Return a hook for autograd whose own calls pass unseen."""

    def unseen(*arguments: Any) -> None:
        with inside():
            function(*arguments)

    return unseen


class CallSite:
    """The calls of one function from one line outside torch."""

    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        #: For the watcher's own use.
        self.seen: Set[Any] = set()


def _plain_path(path: str) -> str:
    return path[len(link.VIEW) :] if path.startswith(link.VIEW + "/") else path


def plain_path(frame: Any) -> str:
    """Return the file of a frame's code, as the user knows it."""
    return _plain_path(os.path.abspath(frame.f_code.co_filename))


def in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:2000]


def _is_custom(module: Any) -> bool:
    return not type(module).__module__.startswith("torch.")


def _process_name() -> str:
    """Return a name that the same process has in every run."""
    rank = os.environ.get("RANK", "")
    if not rank and torch.distributed.is_available() and torch.distributed.is_initialized():
        rank = str(torch.distributed.get_rank())
    if torch.utils.data.get_worker_info() is not None:
        name = f"DataLoader worker {multiprocessing.current_process().name}"
        return f"{name} of rank {rank}" if rank else name
    if rank:
        return f"rank {rank}"
    name = multiprocessing.current_process().name
    return "" if name == "MainProcess" else name


class Watcher:
    """Lets every call run as it is. Subclasses do more in `handle`."""

    def __init__(self, job: Dict[str, Any]) -> None:
        self.job = job
        #: The step that is under way. Optimizers end steps; without one, backward passes do.
        self.step = 1
        #: How often an optimizer has moved its weights.
        self.moves = 0
        self._count = StepCount()
        self._errors_left = _MOST_ERRORS
        self.has_optimizer = False
        self.has_scaler = False
        #: Set while torch runs the user's own backward functions or optimizer.
        self.phase = ""
        self._sites: Dict[Any, CallSite] = {}
        self._named_sites: Dict[str, CallSite] = {}
        self._is_ours: Dict[Any, bool] = {}
        self._points: List[Tuple[str, int, float]] = []
        self._counts: Dict[str, int] = {}
        self._told: Set[str] = set()
        #: The ids of the weights that have had a gradient at a step.
        self._trained: Set[int] = set()
        self._step_began = time.perf_counter()

    def on_call(self, call: Call) -> Any:
        frame = self._outside_torch()
        key = (frame.f_code, frame.f_lineno, call.path)
        site = self._sites.get(key)
        if site is None:
            name = f"{_plain_path(frame.f_code.co_filename)}:{frame.f_lineno} {call.name}"
            site = self._sites[key] = self._named_sites.setdefault(name, CallSite(name))
        site.count += 1
        if isinstance(call, HiddenCall):
            self.tell_once("hidden", call.path)
        try:
            result = self.handle(call, site)
        except Exception as error:
            if self.job["mode"] in ("watch", "record") and self._errors_left:
                self._send_error(call, site, error)
            raise
        if isinstance(call, StepCall):
            self.after_move(call.parameters())
        elif isinstance(call, ReadCall) and not self._is_ours_frame(sys._getframe(3)):
            self._read(call.args[0], site.name)
        return result

    def _send_error(self, call: Call, site: CallSite, error: Exception) -> None:
        """Send a call that raises, which spares the runs that would look for it."""
        self._errors_left -= 1
        # A GPU may report the error of an earlier call.
        if not torch.cuda._initialized and call.phase == "forward" and not self.phase:
            with suppress(Exception):
                described = describe(call, is_whole=True)[0]
                self.send(raised=in_words(error), place=self.place(call, site), captured=described)

    def handle(self, call: Call, site: CallSite) -> Any:
        """Run the call, and return its result."""
        return call.run()

    def on_backward(self, roots: Any, run: Callable[[], Any], is_loss: bool) -> Any:
        """Run a backward pass. The user's own backward functions are watched within it."""
        if is_loss:
            for root in tensors.tensors_in(roots)[:1]:
                self._read(root, "loss")
        before, self.phase = self.phase, "backward"
        try:
            with inside(False):
                result = run()
        finally:
            self.phase = before
        self.after_backward(result)
        if is_loss and not self.has_optimizer:
            self.end_step()
        return result

    def after_backward(self, gradients: Any) -> None:
        """`gradients` are what `torch.autograd.grad` returned."""

    def after_move(self, parameters: List[Any]) -> None:
        """An optimizer has moved its weights. A step ends once each optimizer has had its turn."""
        began = time.perf_counter()
        self.moves += 1
        with suppress(RuntimeError):
            self.check_parameters(tensors.tensors_in(parameters))
        for parameter in parameters:
            self._note_training(parameter)
        self._step_began += time.perf_counter() - began
        self._count.add(id(parameters[0]) if parameters else 0)
        while self.step <= self._count.steps - (not self._count.is_step_complete):
            self.end_step()

    def _note_training(self, parameter: Any) -> None:
        """With the job's `jitter`, a weight is moved by rounding after its first step."""
        if parameter.grad is None:
            if id(parameter) in self._trained:
                self.tell_once("idle", "")
        elif id(parameter) not in self._trained:
            self._trained.add(id(parameter))
            if "jitter" in self.job and tensors.is_plain(parameter):
                parameter.data.copy_(tensors.moved(parameter.data, *self.job["jitter"]))
                self.tell_once("jittered", "")

    def end_step(self) -> None:
        self._send_points(step=self.step, seconds=time.perf_counter() - self._step_began)
        self.step += 1
        self._step_began = time.perf_counter()

    def check_parameters(self, parameters: List[Any]) -> None:
        sums: Dict[Any, List[Any]] = {}
        for parameter in parameters:
            sums.setdefault(parameter.device, []).append(tensors.real(parameter).sum().float())
        if not all(tensors.is_finite(torch.stack(group)) for group in sums.values()):
            for parameter in parameters:
                if not tensors.is_finite(parameter):
                    self.on_bad_result(parameter, "the weights")
                    return

    def _read(self, tensor: Any, name: str) -> None:
        """Keep one number for a value that leaves torch."""
        self._counts[name] = self._counts.get(name, 0) + 1
        if not tensors.is_plain(tensor) or not tensor.numel():
            return
        if torch.utils.data.get_worker_info() is not None:
            return
        self.tell_once("readers", str(os.getpid()))
        try:
            values = tensors.real(tensor)
            number = (values if values.numel() == 1 else values.abs().mean()).item()
        except RuntimeError:  # A GPU's earlier error. The script meets it for itself.
            return
        if self._counts[name] <= MOST_POINTS:
            self._points.append((name, self.step, number))
        if number * 0 != 0:
            self.on_bad_result(tensor, "the loss" if name == "loss" else "a value that is read")
        if len(self._points) >= 500:
            self._send_points()

    def on_bad_result(self, tensor: Any, what: str) -> None:
        """A result holds a NaN or an infinity."""
        if what not in self._told:
            self._told.add(what)
            self.send(bad=what, step=self.step)

    def _send_points(self, **more: Any) -> None:
        points, self._points = self._points, []
        self.send(points=points, **more)

    def finish(self) -> None:
        if self._points:
            with inside():
                self._send_points()

    def send(self, **message: Any) -> Any:
        return link.ask(dict(message, process=_process_name()))

    def tell_once(self, topic: str, text: str) -> None:
        if topic + text not in self._told:
            self._told.add(topic + text)
            self.send(topic=topic, text=text)

    def place(self, call: Call, site: CallSite) -> Dict[str, Any]:
        """Return where the running call is: in the code, in the model and in the run."""
        callers = traceback.walk_stack(self._outside_torch())
        return dict(
            self.place_in_code(call.name, callers, thread.modules),
            site=site.name,
            number=site.count,
            phase=self.phase or call.phase,
            inputs=[tensors.outline(tensor) for tensor in call.inputs()[:8]],
            autocast=settings.autocast(),
            owners=[type(module).__name__ for module in thread.modules if _is_custom(module)],
        )

    def place_in_code(
        self, name: str, callers: Iterator[Tuple[Any, int]], modules: List[Any]
    ) -> Dict[str, Any]:
        """Return the part of a place that needs no watched call.

        `callers` are frames with their lines, the nearest first. `modules` are those that are
        running, the outermost first.
        """
        nearest = user = next(callers)
        for frame, line in itertools.chain([nearest], callers):
            if self.is_users(frame.f_code.co_filename):
                user = frame, line
                break
        library = ""
        if user[0] is not nearest[0]:
            file = nearest[0].f_code.co_filename.rpartition("-packages/")[2]
            library = f"{_plain_path(file)}:{nearest[1]}"
        return {
            "process": _process_name(),
            "name": name,
            "step": self.step,
            "file": plain_path(user[0]),
            "line": user[1] or 0,
            "library": library,
            "module": _module_path(modules),
        }

    def is_users(self, file: str) -> bool:
        if "-packages/" in file or file.startswith((AGENT, "<")):
            return False
        path = _plain_path(os.path.abspath(file))
        return any(path.startswith(root.rstrip("/") + "/") for root in self.job["projects"])

    def _outside_torch(self) -> Any:
        frame: Any = sys._getframe(2)
        while frame.f_back and self._is_ours_frame(frame):
            frame = frame.f_back
        return frame

    def _is_ours_frame(self, frame: Any) -> bool:
        file = frame.f_code.co_filename
        is_ours: Optional[bool] = self._is_ours.get(file)
        if is_ours is None:
            is_ours = self._is_ours[file] = file.startswith((AGENT, TORCH))
            self.has_scaler = self.has_scaler or file.endswith("amp/grad_scaler.py")
        return is_ours


def _module_path(modules: List[Any]) -> str:
    """Return the name, within the outermost module, of the innermost one that is running."""
    if not modules:
        return ""
    outer, inner = getattr(modules[0], "_orig_mod", modules[0]), modules[-1]
    name = _names_in(outer).get(id(inner), type(inner).__name__)
    return f"{type(outer).__name__}.{name}".rstrip(".")


def _names_in(model: Any) -> Dict[int, str]:
    return {id(module): name for name, module in model.named_modules()}
