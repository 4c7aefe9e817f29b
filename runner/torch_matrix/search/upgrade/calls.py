"""Asks both sides about single calls: which differ, and whether an edit gives the old result."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from torch_matrix.search.trace import compare, symptoms
from torch_matrix.search.trace.compare import Gap
from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.trace.side import Replayed, TracedSide
from torch_matrix.search.trace.symptoms import Reference, ReplayTrial, Symptom
from torch_matrix.search.upgrade.rules import Rule
from torch_matrix.util.files import digest

Calls = Sequence[tuple[Place, RecordedCall]]
#: A call whose result differs between the sides.
Change = tuple[Place, RecordedCall, Gap]

#: These have several right answers, as where values tie or a vector may have either sign.
_WITH_INDICES = ("sort", "topk", "max", "min", "median", "mode", "kthvalue")
_NOT_UNIQUE = (
    *_WITH_INDICES, "argsort", "argmax", "argmin", "unique", "svd", "qr", "eig", "eigh", "symeig",
    "lu", "setitem", "scatter", "index_put", "put", "index_copy", "type",
)  # fmt: skip
_FUNCTIONS = ("function", "builtin_function_or_method", "method_descriptor")
_MOST_CHECKED = 8


class CallJudge:
    """Replays calls on both sides. With `on_cpu`, both leave the GPU out of it."""

    def __init__(self, old: TracedSide, new: TracedSide, on_cpu: bool) -> None:
        self._old, self._new = old, new
        self._trial: ReplayTrial = {"cpu": True} if on_cpu else {}
        self._known: dict[str, Symptom | None] = {}

    def changed(self, calls: Calls) -> Iterator[Change]:
        """Yield the calls whose result surely has changed, whatever then becomes of it."""
        for place, call in calls:
            if place.phase == "optimizer" or place.name.rstrip("_") in _NOT_UNIQUE:
                continue
            found = self._difference(call, None)
            gap = found.gap if found and not found.right_side else None
            if gap and (
                gap.kind in ("shape", "dtype") or (gap.kind, gap.label[0]) == ("value", "o")
            ):
                yield place, call, gap

    def suspects(self, calls: Calls) -> Iterator[Change]:
        """Yield the calls that differ in any way. Only a run can show that one matters."""
        for place, call in calls:
            for backward in ("wave", "real") if call.has_gradients else ("wave",):
                if (found := self._difference(call, backward)) and found.gap:
                    yield place, call, found.gap
                    break

    def _difference(self, call: RecordedCall, backward: str | None) -> Symptom | None:
        key = digest(call.model_dump_json(), backward)
        if key not in self._known:
            trial = self._trial | {"backward": backward}
            self._known[key] = symptoms.difference(self._new, Reference(self._old), call, trial)
        return self._known[key]

    def fails_only_in_new(self, call: RecordedCall) -> bool:
        return "error" in self._new.replay(call, {}) and "error" not in self._on_old(call)

    def _on_old(self, call: RecordedCall) -> Replayed:
        trial = self._trial | {"backward": "wave"}
        answer = self._old.replay(call, trial)
        if "error" in answer:  # An earlier call may have given the old side other strides.
            answer = self._old.replay(call, trial | {"standard": [t.name for t in call.tensors]})
        return answer

    def is_function_in_old(self, name: str) -> bool:
        owner, _, last = name.rpartition(".")
        source = owner if owner == "torch.Tensor" else f"__import__({owner!r}, fromlist=['_'])"
        body = [f"out = type({source}.{last}).__name__"]
        question = RecordedCall(
            module="", body=body, tensors=[], grad=False, autocast=[], switches={}, options=[]
        )
        answer = self._old.replay(question, {})
        return answer.get("results", {}).get("out", {}).get("value") in _FUNCTIONS

    def refutes(self, rule: Rule, calls: Iterable[RecordedCall]) -> bool:
        """Whether a call, edited by a rule, fails to give the old results and gradients."""
        for call in list(calls)[:_MOST_CHECKED]:
            edited, theirs = _edited(call, rule), self._on_old(call)
            if edited is None or "error" in theirs:
                return True
            ours = self._new.replay(edited, self._trial | {"backward": "wave"})
            if "error" in ours or not _agree(call, ours, theirs):
                return True
        return False


def _edited(call: RecordedCall, rule: Rule) -> RecordedCall | None:
    from torch_matrix.search.upgrade.edits import Code

    with suppress(ValueError):
        code = Code("\n".join(["import torch", call.module, *call.body, ""]).encode())
        if edits := code.edits(rule, None):
            _, module, *body = code.edited(edits[-1:]).decode().splitlines()
            return call.model_copy(update={"module": module, "body": body})
    return None


def _agree(call: RecordedCall, ours: Replayed, theirs: Replayed) -> bool:
    # An empty result stood for one that was not asked for, as the vectors of `symeig`.
    wanted = {label: r for label, r in theirs["results"].items() if r.get("shape") != [0]}
    if not wanted.keys() <= ours["results"].keys():
        return False
    return bool(theirs["random"]) or not compare.gaps_beyond_rounding(call, ours["results"], wanted)


def is_of_integers(call: RecordedCall) -> bool:
    inputs = [tensor for tensor in call.tensors if tensor.name.startswith("x")]
    return bool(inputs) and not any(compare.is_floating(tensor.dtype) for tensor in inputs)


def is_tie(place: Place, gap: Gap) -> bool:
    """Whether a call gives the same values and other indices. A gap in the values comes first."""
    return place.name in _WITH_INDICES and (gap.label, gap.kind) == ("out[1]", "value")


def gap_in_words(gap: Gap) -> str:
    """Return what a call gives now, and what it gave."""
    what = "its gradient" if gap.phase == "backward" else "it"
    if gap.kind in ("value", "not_finite"):
        digits = 6 if f"{gap.ours:.6g}" != f"{gap.theirs:.6g}" else 12
        return f"{what} gives {gap.ours:.{digits}g} where it gave {gap.theirs:.{digits}g}"
    return f"{what} gives {gap.ours} where it gave {gap.theirs}".replace("torch.", "")
