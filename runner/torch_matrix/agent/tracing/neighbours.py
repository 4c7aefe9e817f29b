"""Sends the calls just before and after one call, and which tensors they hand to each other."""

import collections
import itertools
from typing import Any, Deque, Dict, Optional

from . import tensors
from .calls import Call, OptimizerCall, SchedulerCall
from .describe import describe
from .replay import form_of
from .watcher import CallSite, Watcher

#: So many calls are sent from each side of the one that is wanted.
_MOST = 48


class NeighbourCapture(Watcher):
    """Sends each call as a `Neighbour` of `search/trace/messages.py`, from the job's `place`."""

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._numbers = itertools.count()
        self._before: Deque[Dict[str, Any]] = collections.deque(maxlen=_MOST)
        self._left_to_send = 0

    def handle(self, call: Call, site: CallSite) -> Any:
        wanted = self.job["place"]
        if self.step != wanted["step"] or isinstance(call, (OptimizerCall, SchedulerCall)):
            return call.run()
        neighbour = self._described(call, site)
        if neighbour is None:
            return call.run()
        if all(neighbour["place"][key] == wanted[key] for key in ("site", "number", "process")):
            self.send(neighbours=[*self._before, neighbour])  # It may never return.
            self._left_to_send = _MOST
        result = call.run()
        parts: Dict[str, Any] = {}
        form_of(call.args[0] if call.is_in_place else result, "out", parts)
        neighbour["writes"] = {
            label: self._number_of(part) for label, part in parts.items() if tensors.is_plain(part)
        }
        self._before.append(neighbour)
        if self._left_to_send:
            self._left_to_send -= 1
            self.send(neighbours=[neighbour])
        return result

    def _described(self, call: Call, site: CallSite) -> Optional[Dict[str, Any]]:
        try:
            described, inputs = describe(call, is_whole=False)
        except Exception:
            return None
        names = [packed["name"] for packed in described["tensors"]]
        given = {name: tensor for name, tensor in zip(names, inputs) if name.startswith("x")}
        return {
            "order": next(self._numbers),
            "place": self.place(call, site),
            "call": described,
            "is_in_place": call.is_in_place,
            "reads": {name: self._number_of(tensor) for name, tensor in given.items()},
            "leaves": [name for name, tensor in given.items() if tensor.is_leaf],
        }

    def _number_of(self, tensor: Any) -> int:
        """Return a number that no other tensor has had. An `id` is used again."""
        return int(vars(tensor).setdefault("_matrix_number", next(self._numbers)))
