"""Counts the steps of a process's optimizers, and holds the process at its cell's step limit.

It raises nothing there, since a script may catch any exception. It reports and then waits, and
the agent ends the whole command once every rank has got so far: see `step_limit.py`.
"""

import os
import sys
import time
from _thread import get_ident

from . import ending, events, imports, losses, tests
from .loss_history import MOST_KEPT
from .step_count import StepCount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator, List, Optional, Set

#: Set on an optimizer's `step` that is counted. torch's own wrappers copy it.
_COUNTED = "_matrix_counts"

_training: "Optional[_Training]" = None
#: The threads that are inside an optimizer's `step`, which may call that of another.
_stepping: "Set[int]" = set()
_is_compiling: "Callable[[], bool]" = bool


def watch(torch: "Any") -> None:
    """Count the steps of every class of optimizer: torch's own, and those defined later."""
    base = torch.optim.Optimizer

    def __init_subclass__(kind: "Any", **keywords: "Any") -> None:
        super(base, kind).__init_subclass__(**keywords)
        _count_steps_of(kind)

    base.__init_subclass__ = classmethod(__init_subclass__)  # type: ignore[arg-type]
    for kind in _subclasses(base):
        _count_steps_of(kind)
    losses.before_pass.append(lambda weight: _own_training().before_pass(weight))
    imports.after_import("torch._dynamo", _hide_from_compiler)


def _subclasses(kind: "Any") -> "Iterator[type]":
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _count_steps_of(kind: "Any") -> None:
    step = next(vars(owner)["step"] for owner in kind.__mro__ if "step" in vars(owner))
    if type(step) is type(counted) and not hasattr(step, _COUNTED):
        kind.step = counted(step)


def counted(plain: "Callable[..., Any]") -> "Callable[..., Any]":
    """Return an optimizer's `step` that is counted, unless it is called from within another."""

    def step(self: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
        if _is_compiling() or not _enter(self):
            return plain(self, *arguments, **keywords)
        try:
            result = plain(self, *arguments, **keywords)
        finally:
            _stepping.discard(get_ident())
        _leave(self)
        return result

    sys.modules["functools"].update_wrapper(step, plain)  # torch has imported it.
    setattr(step, _COUNTED, True)
    return step


def _hide_from_compiler(dynamo: "Any") -> None:
    """torch.compile may take a step into a graph whole. If it does not, our part runs as it is."""
    global _is_compiling, _enter, _leave
    compiler = getattr(sys.modules["torch"], "compiler", None)
    _is_compiling = getattr(compiler, "is_dynamo_compiling", None) or dynamo.is_compiling
    _enter, _leave = dynamo.disable(_before_step), dynamo.disable(_after_step)
    dynamo.eval_frame.skip_code(counted(counted).__code__)


def _before_step(optimizer: "Any") -> bool:
    """Return whether this call counts. A test's steps do not: the suite must run to its end."""
    if get_ident() in _stepping or tests.are_running():
        return False
    _own_training().before_move(_identity(optimizer))
    _stepping.add(get_ident())
    return True


def _after_step(optimizer: "Any") -> None:
    _own_training().has_optimizer = True
    _own_training().after_move(_identity(optimizer))


_enter, _leave = _before_step, _after_step


def _identity(optimizer: "Any") -> int:
    try:
        return id(optimizer.param_groups[0]["params"][0])
    except Exception:  # A wrapper need not have weights of its own.
        return id(optimizer)


def _own_training() -> "_Training":
    global _training
    if _training is None or _training.pid != os.getpid():  # A fork starts its own count.
        _training = _Training()
    return _training


class _Training:
    def __init__(self) -> None:
        self.pid, self._count, self._limit = os.getpid(), StepCount(), events.settings.steps
        #: So many steps are start-up, and are not timed: they fill caches and choose kernels.
        self._warm_up = max(self._limit // 5, 1)
        self._warm_at = self._step_seconds = 0.0
        #: For each of the first steps, how many backward passes there had been by its end.
        self._passes: List[int] = []
        #: Until an optimizer has moved: the id and the norm of a weight at the last backward pass.
        self.has_optimizer, self._weight = False, (0, 0.0)

    def before_pass(self, weight: "Any") -> None:
        """Count the steps of a loop that changes its weights by itself, and end a hopeless one."""
        if self._limit and events.settings.check_loss and losses.stay_bad():
            self._stop()  # A scaler skips every step, so the limit would never be reached.
        if self.has_optimizer or _stepping:
            return
        before, self._weight = self._weight, (id(weight), _norm_of(weight, self._limit > 0))
        if before[0] == self._weight[0] and before[1] != self._weight[1]:
            self.after_move(0)

    def before_move(self, optimizer: int) -> None:
        if 0 < self._limit <= self._count.steps and self._count.begins_a_step(optimizer):
            self._stop()  # An optimizer that was expected has sat the last step out.

    def after_move(self, optimizer: int) -> None:
        count = self._count
        is_new_step = count.begins_a_step(optimizer)
        count.add(optimizer)
        if self._limit and count.steps <= MOST_KEPT:
            self._passes[count.steps - 1 :] = [losses.passes()]
        if is_new_step:
            self._time_step()
        if is_new_step or self._limit:
            details = time.monotonic(), self._step_seconds, losses.latest(), self._passes
            report = events.send if count.steps == 1 else events.overwrite
            report(events.Stepped(count.steps, *details))
        if self._limit == 1 and is_new_step and self.has_optimizer:
            count.expect(map(_identity, losses.optimizers()))
        if count.steps == self._limit and count.is_step_complete:
            self._stop()

    def _time_step(self) -> None:
        steps = self._count.steps
        if self._limit and steps in (self._warm_up, self._limit):
            _wait_for_gpu()
        if steps == self._warm_up:
            self._warm_at = time.monotonic()
        elif steps > self._warm_up:
            self._step_seconds = (time.monotonic() - self._warm_at) / (steps - self._warm_up)

    def _stop(self) -> None:
        """Report as a process does at its exit, and wait to be ended. This does not return."""
        _wait_for_gpu()  # A kernel of the last step may have failed. That is the script's error.
        has_nan = losses.has_nan_weight()
        ending.report_end()
        _flush_files()
        _obey_sigterm()
        events.announce(events.ReachedLimit(has_nan))
        while True:
            time.sleep(3600)


def _norm_of(weight: "Any", may_wait: bool) -> float:
    """Return 0 where it cannot be had, or only by an unwanted wait for the GPU."""
    torch: Any = sys.modules["torch"]
    if type(weight) not in (torch.Tensor, torch.nn.Parameter):
        return 0.0
    if weight.is_cuda and (not may_wait or _is_capturing()):
        return 0.0
    plain = torch.Tensor.__mro__[1]  # It passes by a trace's wrappers.
    try:
        return float(plain.item(plain.norm(plain.detach(weight))))
    except RuntimeError:
        return 0.0  # Such as float16 on an old CPU.


def _wait_for_gpu() -> None:
    cuda: Any = sys.modules["torch.cuda"]
    if cuda._initialized and not _is_capturing():
        cuda.synchronize()


def _is_capturing() -> bool:
    return bool(getattr(sys.modules["torch"]._C, "_cuda_isCurrentStreamCapturing", bool)())


def _flush_files() -> None:
    """Write out what the script has printed and logged, as its exit would have."""
    import _io
    import gc

    writers = (_io.TextIOWrapper, _io.BufferedWriter)
    files: List[Any] = [sys.stdout, sys.stderr]  # Either may be the script's own tee.
    files += [thing for thing in gc.get_objects() if type(thing) in writers]
    files += [sys.__stdout__, sys.__stderr__]
    for file in files:
        try:
            if type(file) not in writers or file.writable():
                file.flush()
        except Exception:
            continue  # It is closed.


def _obey_sigterm() -> None:
    """Let a launcher end this rank at once if another fails. A handler may wait for a step."""
    signal = sys.modules["_signal"]
    try:  # noqa: SIM105
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except ValueError:
        pass  # Only the main thread may.
