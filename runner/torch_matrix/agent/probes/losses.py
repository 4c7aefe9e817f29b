"""Watches the losses that a process backpropagates, without ever waiting for a GPU."""

import os
import sys
import time
from _weakref import ref

from . import events, imports, tests
from .loss_history import MOST_KEPT, LossHistory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Optional, Tuple

    #: What `LossHistory.add` takes beside a loss.
    Details = Tuple[bool, int, str]

#: Losses stay on their GPU until there are so many, or for so many seconds. A copy takes 70 µs.
_BATCH, _SECONDS = 64, 0.2
#: A bad gradient that has not reached the weights after so many backward passes was thrown away.
_LONGEST_ACCUMULATION = 256

_watcher: "Optional[_Watcher]" = None
#: Called before each backward pass that counts, with a weight behind the loss if one is known.
before_pass: "List[Callable[[Any], None]]" = []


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
            # torch 2.3 refuses to disable the very function that it found under one of its names.
            own: Any = wrapper
            copy = type(own)(own.__code__, own.__globals__, closure=own.__closure__)
            setattr(owner, name, dynamo.disable(copy))

    setattr(owner, name, wrapper)
    imports.after_import("torch._dynamo", hide_from)


def _see(torch: "Any", outputs: "Any", is_scaled: bool) -> None:
    global _watcher
    if tests.are_running():  # A test may make a NaN on purpose.
        return
    try:
        # A fork starts its own count. None can use a GPU that its parent has used.
        if _watcher is None or (not _watcher.held and _watcher.pid != os.getpid()):
            _watcher = _Watcher(torch)
        _watcher.see(outputs, is_scaled)
    except Exception:
        pass  # Such as a tensor that holds no data. The script must not fail for our sake.


def finish() -> None:
    """Report the losses that are still on their way."""
    if _watcher is not None and _watcher.pid == os.getpid():
        try:
            _watcher.fetch(wait=True)
            _watcher.check_weights()
        except Exception:
            pass  # The GPU has had a fault.
        _watcher.report()


def passes() -> int:
    """Return how many backward passes this process has made."""
    return _watcher.passes if _watcher is not None else 0


def latest() -> "Optional[float]":
    """Return the last loss that is known. One on a GPU is known a little later."""
    return _watcher.latest if _watcher is not None else None


def stay_bad() -> bool:
    return _watcher is not None and _watcher.history.stays_bad


def optimizers() -> "List[Any]":
    import gc

    kind = sys.modules["torch"].optim.Optimizer
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kind)]


def has_nan_weight() -> bool:
    """Whether a weight that is being trained is NaN. No later loss will show it at the limit."""
    plain = sys.modules["torch"].Tensor.__mro__[1]
    trained = (w for w in _weights() if w.is_leaf and w.grad is not None and not w.is_sparse)
    try:
        return any(plain.item(plain.any(plain.ne(weight, weight))) for weight in trained)
    except Exception:
        return False  # Such as a tensor that holds no data.


def _weights() -> "List[Any]":
    torch: Any = sys.modules["torch"]
    groups = [group for one in optimizers() for group in vars(one).get("param_groups", ())]
    weights = (weight for group in groups for weight in group["params"])
    return [weight for weight in weights if type(weight) in (torch.Tensor, torch.nn.Parameter)]


class _Watcher:
    def __init__(self, torch: "Any") -> None:
        self.pid, self._torch, self.history = os.getpid(), torch, LossHistory()
        # These pass by any wrapper that the script, or a trace, has put on Tensor and torch.
        self._base, self._stack = torch.Tensor.__mro__[1], torch._C._VariableFunctions.stack
        self._modes = getattr(torch._C, "_len_torch_dispatch_stack", int)
        self._is_capturing = getattr(torch._C, "_cuda_isCurrentStreamCapturing", bool)
        #: Losses on a GPU: those that wait there, and copies on their way, each with its event.
        self.held: List[Tuple[Any, Details]] = []
        self._sent: List[Tuple[Any, Any, List[Details]]] = []
        self._fetch_at, self.passes = 0.0, 0
        self.latest: Optional[float] = None
        self._weight: Callable[[], Any] = lambda: None
        self._scaler_saw_it, self._line = False, _calling_line()
        self._reported: Any = None
        #: After a bad loss: every optimizer's weights, and the backward passes since.
        self._suspects: List[Any] = []
        self._since_bad = 0
        if hasattr(torch._C, "_cuda_memoryStats"):
            self._let_go_before(torch._C._cuda_memoryStats)

    def _let_go_before(self, plain: "Callable[[Any], Any]") -> None:
        """A script that looks for a leak of GPU memory must not find the losses that we hold."""

        def memory_stats(device: "Any") -> "Any":
            try:
                if self.held and self.pid == os.getpid() and not self._is_capturing():
                    self.fetch()
            except Exception:
                pass  # The GPU has had a fault, which the script will meet by itself.
            return plain(device)

        self._torch._C._cuda_memoryStats = memory_stats

    def see(self, outputs: "Any", is_scaled: bool) -> None:
        if not self._torch.is_grad_enabled() or self._modes():
            return  # A checkpoint's pass within the real one, or a model that is being traced.
        seen_already, self._scaler_saw_it = self._scaler_saw_it, is_scaled
        if seen_already and not is_scaled:
            return
        if self._suspects and not (outputs[0].is_cuda and self._is_capturing()):
            self._since_bad += 1
            if not self._since_bad & (self._since_bad - 1):  # After 1, 2, 4, ... passes.
                self.check_weights()
        weight = self._weight()
        if weight is None:
            self._weight = _a_weight_behind(outputs[0])
            weight = self._weight()
        for action in before_pass:
            action(weight)
        details = is_scaled, getattr(weight, "_version", -1), self._line
        if not outputs[0].is_cuda:
            self._add(self._base.item(self._as_number(outputs)), details)
            self.passes += 1
        elif not self._is_capturing():
            self.held.append((self._as_number(outputs), details))
            self.passes += 1
            is_due = len(self.held) >= _BATCH or time.monotonic() >= self._fetch_at
            if is_due or self.history.steps < 8:  # A short run may end with no chance to report.
                self.fetch()

    def _as_number(self, outputs: "Any") -> "Any":
        """Return a plain tensor of no dimensions: the sum of these, without their history."""
        torch, base, total = self._torch, self._base, None
        for output in outputs:
            # A view holds all of its base, and CUDA graphs use their outputs' memory again.
            is_own = output._base is None and "torch._inductor.cudagraph_trees" not in sys.modules
            if type(output) is not torch.Tensor:
                local = getattr(output, "_local_tensor", output)  # A DTensor's own part.
                output = torch.Tensor._make_subclass(torch.Tensor, local)
            part = base.detach(output)
            if base.dim(part) or not is_own:
                part = base.sum(part, dtype=torch.float64)
            if base.numel(output) > 1:  # It is no loss, and may be masked with -inf.
                part = base.clamp(part, -1e300, 1e300)
            total = part if total is None else base.add(total, part)
        return total

    def fetch(self, wait: bool = False) -> None:
        """Ask the GPU for the losses that it holds, and take those that it has delivered."""
        held, self.held, self._fetch_at = self.held, [], time.monotonic() + _SECONDS
        are_alike = len({(loss.dtype, loss.device) for loss, _ in held}) == 1
        for batch in [held] if are_alike else [[one] for one in held]:
            losses, cuda = self._stack([loss for loss, _ in batch]), self._torch.cuda
            copy, event = self._base.to(losses, "cpu", non_blocking=True), cuda.Event()
            event.record(cuda.current_stream(losses.device))
            self._sent.append((copy, event, [details for _, details in batch]))
        while self._sent and (wait or self._sent[0][1].query()):
            copy, event, all_details = self._sent.pop(0)
            if wait:
                event.synchronize()
            for number, loss in enumerate(self._base.tolist(copy)):
                self._add(loss, all_details[number])

    def _add(self, loss: float, details: "Details") -> None:
        history, self.latest = self.history, loss
        if loss - loss != 0 and self._suspects and not history.is_bad:
            self.check_weights()  # The last bad loss may be the cause of this one.
        history.add(loss, *details)
        if loss - loss != 0 and not details[0] and not history.is_settled:
            self._suspects, self._since_bad = self._suspects or self._all_weights(), 0
        steps = history.steps
        is_due = steps <= 2 * MOST_KEPT and not steps & (steps - 1)
        if is_due or self._reported != (history.fault, history.skipped or history.is_skipping):
            self.report()

    def _all_weights(self) -> "List[Any]":
        weights = [self._weight(), *_weights()]
        return [w for w in weights if type(w) in (self._torch.Tensor, self._torch.nn.Parameter)]

    def check_weights(self) -> None:
        """See whether a bad loss has reached any weight. Only this waits for the GPU."""
        base, suspects = self._base, self._suspects
        if self._since_bad >= _LONGEST_ACCUMULATION or self.history.is_settled:
            self._suspects = []
        # NaN stays in a product with 0, and an infinity becomes one.
        sums = (base.item(base.sum(base.mul(base.detach(weight), 0))) for weight in suspects)
        if not self.history.is_settled and any(total != 0 for total in sums):
            self.history.weights_are_bad()
            self.report()

    def report(self) -> None:
        history = self.history
        self._reported = history.fault, history.skipped or history.is_skipping
        events.send(events.Losses(history.first, *self._reported))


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
