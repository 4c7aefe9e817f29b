"""Watches the losses that a process backpropagates, without ever waiting for a GPU."""

import os
import sys
from _weakref import ref

from . import events, imports, tests
from .loss_history import MOST_KEPT, LossHistory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Optional, Tuple

_watcher: "Optional[_Watcher]" = None


def watch(torch: "Any") -> None:
    # `backward` calls this helper first, so no traceback of a backward pass shows our wrapper.
    plain, backward = torch.autograd._make_grads, torch.autograd.backward.__code__

    def _make_grads(outputs: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
        caller: Any = sys._getframe(1)
        if caller.f_code is backward or getattr(caller.f_back, "f_code", None) is backward:
            _see(torch, outputs, is_scaled=False)
        return plain(outputs, *arguments, **keywords)

    _patch(torch.autograd, "_make_grads", _make_grads)
    amp = sys.modules.get("torch.amp.grad_scaler") or sys.modules.get("torch.cuda.amp.grad_scaler")
    if amp is None:
        return
    plain_scale = amp.GradScaler.scale

    def scale(self: "Any", outputs: "Any") -> "Any":
        if self._enabled and isinstance(outputs, torch.Tensor):
            _see(torch, [outputs], is_scaled=True)  # Scaling alone may make it infinite.
        return plain_scale(self, outputs)

    _patch(amp.GradScaler, "scale", scale)


def _patch(owner: "Any", name: str, wrapper: "Callable[..., Any]") -> None:
    """Put a wrapper in place, and keep torch.compile out of it."""

    def hide_from(dynamo: "Any") -> None:
        if getattr(owner, name) is wrapper:
            setattr(owner, name, dynamo.disable(wrapper))

    setattr(owner, name, wrapper)
    imports.after_import("torch._dynamo", hide_from)


def _see(torch: "Any", outputs: "Any", is_scaled: bool) -> None:
    global _watcher
    if tests.are_running():  # A test may make a NaN on purpose.
        return
    try:
        if _watcher is None or _watcher.pid != os.getpid():
            _watcher = _Watcher(torch)
        _watcher.see(outputs, is_scaled)
    except Exception:
        pass  # Such as a tensor that holds no data. The script must not fail for our sake.


def finish() -> None:
    """Report the losses that are still on their way."""
    if _watcher is not None and _watcher.pid == os.getpid():
        try:
            _watcher.take_arrived(wait=True)
        except Exception:  # The GPU has had a fault.
            _watcher.take_arrived()
        _watcher.report()


class _Watcher:
    def __init__(self, torch: "Any") -> None:
        self.pid, self._torch, self._history = os.getpid(), torch, LossHistory()
        # The methods of the base class pass by any wrapper that the script has put on Tensor.
        self._base = torch.Tensor.__mro__[1]
        self._modes = getattr(torch._C, "_len_torch_dispatch_stack", int)
        self._is_capturing = getattr(torch._C, "_cuda_isCurrentStreamCapturing", bool)
        self._mailbox: Optional[_Mailbox] = None
        #: For each loss in the mailbox, what `LossHistory.add` takes beside it.
        self._pending: List[Tuple[bool, int, str]] = []
        self._weight: Callable[[], Any] = lambda: None
        self._scaler_saw_it, self._line = False, ""
        self._reported: Any = None

    def see(self, outputs: "Any", is_scaled: bool) -> None:
        if not self._torch.is_grad_enabled() or self._modes():
            return  # A checkpoint's pass within the real one, or a model that is being traced.
        seen_already, self._scaler_saw_it = self._scaler_saw_it, is_scaled
        if seen_already and not is_scaled:
            return
        loss = self._as_number(outputs)
        if self._weight() is None:
            self._weight = _a_weight_behind(outputs[0])
        if not self._line:
            self._line = _calling_line() or " "
        details = is_scaled, getattr(self._weight(), "_version", -1), self._line.strip()
        if not loss.is_cuda:
            self.take_arrived(wait=True)
            self._add(self._base.item(loss), details)
        elif not self._is_capturing():
            self._mailbox = self._mailbox or _Mailbox(self._torch, loss.dtype)
            self.take_arrived(wait=len(self._pending) == _Mailbox.SIZE)
            self._mailbox.post(loss)
            self._pending.append(details)

    def _as_number(self, outputs: "Any") -> "Any":
        """Return a plain tensor of no dimensions: the sum of these, without their history."""
        base, total = self._base, None
        for output in outputs:
            if type(output) is not self._torch.Tensor:
                local = getattr(output, "_local_tensor", output)  # A DTensor's own part.
                output = self._torch.Tensor._make_subclass(self._torch.Tensor, local)
            part = base.detach(output)
            if base.dim(part):
                part = base.sum(part, dtype=self._torch.float64)
            total = part if total is None else base.add(total, part)
        return total

    def take_arrived(self, wait: bool = False) -> None:
        """Take the losses that the GPU has delivered."""
        while self._pending and self._mailbox is not None:
            loss = self._mailbox.take(wait)
            if loss is None:
                return
            self._add(loss, self._pending.pop(0))

    def _add(self, loss: float, details: "Tuple[bool, int, str]") -> None:
        history = self._history
        history.add(loss, *details)
        steps = history.steps
        is_due = steps <= 2 * MOST_KEPT and not steps & (steps - 1)
        if is_due or self._reported != (history.fault, history.skipped or history.is_skipping):
            self.report()

    def report(self) -> None:
        history = self._history
        self._reported = history.fault, history.skipped or history.is_skipping
        events.send(events.Losses(history.first, *self._reported))


class _Mailbox:
    """A ring of pinned memory, into which a GPU copies each loss when it gets to it.

    That takes none of the GPU's memory, so a script that looks for a leak finds none of ours.
    """

    SIZE = 512
    #: No loss has this value, which float32 and float64 both hold exactly.
    _EMPTY = -(2.0**-125) * 1.234375

    def __init__(self, torch: "Any", dtype: "Any") -> None:
        import ctypes  # torch has imported it.

        is_double = dtype is torch.float64
        kind, dtype = (ctypes.c_double, dtype) if is_double else (ctypes.c_float, torch.float32)
        self._base, self._cuda = torch.Tensor.__mro__[1], torch.cuda
        empty = torch._C._VariableFunctions.empty
        memory = self._base.pin_memory(empty(self.SIZE, dtype=dtype, device="cpu"))
        self._slots = self._base.unbind(self._base.fill_(memory, self._EMPTY))
        self._values = (kind * self.SIZE).from_address(self._base.data_ptr(memory))
        self._posted = self._taken = 0
        self._device = None

    def post(self, loss: "Any") -> None:
        self._base.copy_(self._slots[self._posted % self.SIZE], loss, True)  # non_blocking
        self._posted += 1
        self._device = self._base.get_device(loss)

    def take(self, wait: bool) -> "Optional[float]":
        """Return the oldest loss, or None if it has not arrived."""
        slot = self._taken % self.SIZE
        if wait and self._values[slot] == self._EMPTY:
            self._cuda.synchronize(self._device)
        loss: float = self._values[slot]
        if loss == self._EMPTY:
            return None
        self._values[slot] = self._EMPTY
        self._taken += 1
        return loss


def _a_weight_behind(loss: "Any") -> "Callable[[], Any]":
    """Return a weak reference to the nearest tensor that gets a gradient from a loss."""
    nodes = [loss.grad_fn]
    for node in nodes:
        if hasattr(node, "variable"):
            return ref(node.variable)
        if node is not None and len(nodes) < 200:
            nodes += [before for before, _ in node.next_functions]
    return lambda: False


def _calling_line() -> str:
    places, frame = [], sys._getframe().f_back
    while frame is not None:
        places.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return events.users_line(places)
