"""Joins a call that does not go wrong alone with the calls around it, into one call. Pure."""

import re
from collections.abc import Sequence

from torch_matrix.agent.tracing.text import within_modes
from torch_matrix.search.trace.messages import Neighbour, Packed, RecordedCall

#: More would not fit into a reproducer.
MOST_NEIGHBOURS = 8


def nearest(target: Neighbour, calls: Sequence[Neighbour]) -> list[Neighbour]:
    """Return the calls that are linked to `target` by tensors, the closest first."""
    found = [target]
    by_distance = sorted(calls, key=lambda call: abs(call.order - target.order))
    for one in found:
        known = {call.order for call in found}
        found += [c for c in by_distance if c.order not in known and _tensors(c) & _tensors(one)]
    return found[1 : MOST_NEIGHBOURS + 1]


def _tensors(call: Neighbour) -> set[int]:
    return {*call.reads.values(), *call.writes.values()}


def joined(target: Neighbour, others: Sequence[Neighbour]) -> RecordedCall:
    """Return one call that makes all of these. `out` has the results that none of them reads."""
    calls = sorted([target, *others], key=lambda call: call.order)
    program = _Program(any(call.is_in_place for call in calls))
    for call in calls:
        program.add(call)
    ends = ", ".join(program.unread.values()) or "None"
    return RecordedCall(
        module=f"torch.nn.ModuleList([{', '.join(program.modules)}])" if program.modules else "",
        body=[*program.lines, f"out = {ends}"],
        tensors=program.tensors,
        grad=True,
        autocast=[],
        switches=target.call.switches,
        options=[],
        neighbours=[str(call.place) for call in calls if call is not target],
    )


class _Program:
    def __init__(self, has_in_place_calls: bool) -> None:
        self._has_in_place_calls = has_in_place_calls
        self.lines: list[str] = []
        self.modules: list[str] = []
        self.tensors: list[Packed] = []
        #: By a tensor's number: its source, and that again while no later call has read it.
        self._sources: dict[int, str] = {}
        self.unread: dict[int, str] = {}
        self._inputs = self._calls = 0

    def add(self, neighbour: Neighbour) -> None:
        call, result = neighbour.call, f"y{self._calls}"
        self._calls += 1
        names = {"out": result, "m": f"m[{len(self.modules)}]"}
        for tensor in call.tensors:
            if tensor.name in neighbour.reads:
                names[tensor.name] = self._read(neighbour, tensor)
            else:
                name = f"m.{len(self.modules)}.{tensor.name.removeprefix('m.')}"
                self.tensors.append(tensor.model_copy(update={"name": name}))
        if call.module:
            self.modules.append(call.module)
        body = list(call.body)
        if neighbour.is_in_place:  # Alone it works on a copy. Here the others must see its change.
            body[0] = body[0].replace(".clone()", "", 1)
        variable = re.compile(r"(?<![\w.'])(x\d+|out|m)\b(?!=)")
        body = [variable.sub(lambda found: names[found[0]], line) for line in body]
        self.lines += within_modes(body, call.grad, call.autocast)
        for label, number in neighbour.writes.items():
            self._sources[number] = self.unread[number] = result + label.removeprefix("out")

    def _read(self, neighbour: Neighbour, tensor: Packed) -> str:
        """Return the source of an input. One that none of the calls made is an input of all."""
        number = neighbour.reads[tensor.name]
        self.unread.pop(number, None)
        if number not in self._sources:
            name = source = f"x{self._inputs}"
            self._inputs += 1
            self.tensors.append(tensor.model_copy(update={"name": name}))
            if self._has_in_place_calls and tensor.name not in neighbour.leaves:
                source = f"{name}_copy"  # autograd lets no call change a leaf.
                self.lines.append(f"{source} = {name}.clone()")
            self._sources[number] = source
        return self._sources[number]
