"""Adds up the time of each site's calls, forward and backward."""

import functools
import time
from typing import Any, Callable, Dict, List, Optional

from .calls import Call, OptimizerCall
from .tensors import wait_for_gpu
from .watcher import CallSite, Watcher, hook, inside


def _now() -> float:
    wait_for_gpu()
    return time.perf_counter()


class CallTimer(Watcher):
    """A site's first call is kept apart, since it may load libraries or choose a kernel."""

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        #: By site and phase: its place, its calls, the first one's seconds and the others'.
        self._totals: Dict[str, List[Any]] = {}
        self._entered: Optional[str] = None
        self._since = 0.0

    def handle(self, call: Call, site: CallSite) -> Any:
        if site.name not in self._totals:
            place = self.place(call, site)
            self._totals[site.name] = [place, 0, 0.0, 0.0]
            self._totals[site.name + " backward"] = [dict(place, phase="backward"), 0, 0.0, 0.0]
        began = _now()
        result = call.run()
        self._add(site.name, _now() - began)
        if not isinstance(call, OptimizerCall):
            for tensor in call.outputs(result):
                if tensor.grad_fn is not None:
                    tensor.register_hook(
                        hook(functools.partial(self._enter, site.name + " backward"))
                    )
        return result

    def _add(self, key: str, seconds: float) -> None:
        total = self._totals[key]
        total[3 if total[1] else 2] += seconds
        total[1] += 1

    def _enter(self, key: Optional[str], gradient: Any = None) -> None:
        """A call's backward lasts until a gradient reaches the result of another."""
        if self._entered:
            self._add(self._entered, _now() - self._since)
        self._entered, self._since = key, _now()

    def on_backward(self, roots: Any, run: Callable[[], Any], is_loss: bool) -> Any:
        def timed() -> Any:
            result = run()
            self._enter(None)
            return result

        return super().on_backward(roots, timed, is_loss)

    def check_parameters(self, parameters: List[Any]) -> None:
        pass

    def finish(self) -> None:
        super().finish()
        with inside():
            self.send(times=[total for total in self._totals.values() if total[1]])
