"""The steps of a trace for a script that uses `torch.compile`, and what it says of them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch_matrix.search.trace import compare, remedies
from torch_matrix.search.trace.answer import Answer
from torch_matrix.search.trace.compiled import (
    GRADIENT,
    LOSS,
    VALUES,
    CompiledSearch,
    diverges,
    go_eager,
)
from torch_matrix.search.trace.compiled_reproducer import find_pass, passes_in, reproduce
from torch_matrix.search.trace.compiled_setting import Part
from torch_matrix.search.trace.result import CompilerFault, Workaround
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.watched import Watched
from torch_matrix.search.trace.wording import UNSEEN
from torch_matrix.trials.options import Progress
from torch_matrix.util.text import counted, one_line

_MEASURED = {LOSS: "the loss", GRADIENT: "the size of the gradient", VALUES: "a value that is read"}
#: A reproducer's results may be off by this share of the largest, or more in half precision.
_LEAST_TOLERANCE = 1e-3
_STAYS = "The script goes wrong without compiling too, so its compiled code was run eagerly."
_RAN_EAGERLY = "The compiled code was run eagerly, to see its calls."


class CompiledTrace:
    """Checks the compiled code of each side's run, and fills in `answer` if that explains it."""

    def __init__(self, answer: Answer, progress: Progress) -> None:
        self._answer, self._result, self._progress = answer, answer.result, progress
        #: What was found short of an answer, for whichever answer follows.
        self._notes: list[str] = []
        self._doubt = ""
        #: The sides now run eagerly, so the runs that were given no longer stand for them.
        self.went_eager = False

    def run(self, runs: Sequence[tuple[TracedSide, Watched]]) -> bool:
        """Return whether there is an answer."""
        self.went_eager, searches = False, []
        for side, ours in runs:
            hangs = ours.fails and ours.outcome.status == "timeout"
            if ours.topics["compiled"] and not side.compiling and not hangs:
                self._progress.note(f"Running the compiled code eagerly in {side.name}.")
                searches.append(CompiledSearch(side, ours))
        if not searches:
            return False
        self._notes, self._doubt = [], ""
        is_answered = self._judge(runs, searches)
        if is_answered or self.went_eager:
            self._result.notes[:] = [n for n in self._result.notes if not n.startswith(UNSEEN)]
        return is_answered

    def finish(self) -> None:
        """Add what was found to the answer. With a gap that is open, that is not `nothing`."""
        if self._doubt and self._result.verdict == "nothing":
            self._answer.conclude("unexplained", self._doubt)
        elif self._doubt:
            self._result.notes.append(self._doubt)
        self._result.notes += self._notes

    def _judge(
        self, runs: Sequence[tuple[TracedSide, Watched]], searches: list[CompiledSearch]
    ) -> bool:
        sides = [side for side, _ in runs]
        has_trouble = any(run.trouble_step < math.inf for _, run in runs)
        for search in searches:
            if search.effect and search.effect.measure and has_trouble:
                self._notes.append(_about_fault(search))  # The other side's trouble comes first.
            elif search.effect and self._report(search, sides, searches):
                return True
        for search in searches:
            if search.ours.trouble_step < math.inf and not search.stays:
                self._report_chance(search)
                return True
        for search in searches:
            if not search.stays and not search.effect:
                self._notes.append(_about_no_effect(search))
        is_wanted = len(sides) == 2 or searches[0].stays or searches[0].ours.first_bad_step
        is_alike = all(one.stays or one.eager.trouble_step == math.inf for one in searches)
        if is_wanted and is_alike:
            self.went_eager = True
            for search in searches:
                go_eager(search.side)
            self._notes.append(_STAYS if any(one.stays for one in searches) else _RAN_EAGERLY)
        return False

    def _report_chance(self, search: CompiledSearch) -> None:
        self._answer.conclude(
            "unexplained",
            f"{_about_fault(search)} One eager run does not.",
            "That is no proof against the compiler: it also comes and goes with rounding or with "
            "the random draws, which differ under Inductor.",
        )

    def _report(
        self, search: CompiledSearch, sides: list[TracedSide], searches: list[CompiledSearch]
    ) -> bool:
        """Narrow an effect of compiling. Return whether it was proved, and so is the answer."""
        assert search.effect is not None
        answer, side, ours = self._answer, search.side, search.ours
        ending = ours.outcome.message if ours.fails and not diverges(ours) else ""
        remedy = ending and remedies.known_remedy(ours.outcome, side.plain.stack.get("torch", ""))
        self._notes += [f"Known remedy, not tried: {remedy}"] if remedy else []
        if ending and lacks_a_tool(ending):
            why = "It works eagerly. The environment lacks a tool that compiling needs."
            answer.conclude("unexplained", _about_fault(search), why)
            return True
        self._progress.note("Looking for the smallest module that must stay eager.")
        stage, parts = search.stage(), search.smallest_parts()
        self._progress.note("Writing a reproducer.")
        tolerance = max(_LEAST_TOLERANCE, compare.tolerance(search.epsilon))
        calls = [
            (call, None if call.name in search.drawing else tolerance)
            for call in search.calls_of(parts)
        ]
        found = reproduce(side, calls, ending)
        if not parts or not (found or search.is_sure):
            self._doubt = _about_doubt(search, parts)
            return False
        blamed = ""
        if found and stage in ("AOTAutograd", "Inductor"):
            self._progress.note("Running PyTorch's compiler bisector.")
            blamed = find_pass(side, found[0], stage)
        place = parts[0].place.model_copy(update={"step": search.effect.step})
        answer.conclude(
            "differs" if search.effect.measure else "fault",
            _about_fault(search),
            "Compiling causes it: eager runs do not have it, also with weights moved by rounding."
            if search.has_control
            else "Compiling causes it: repeated eager runs do not have it.",
            f"The stage is {stage}{f', in {blamed}' if blamed else ''}."
            if stage
            else "The stage could not be told.",
            place=place,
        )
        self._result.compiled = CompilerFault(stage, blamed, [part.name for part in parts])
        self._result.workaround = _workaround(search, parts)
        self._result.is_scripts_own = "Unsupported" in ending  # `fullgraph` met a graph break.
        answer.reproducer = found[0] if found else None
        for other in (one for one in sides if one is not side):
            self._compare_with(other, any(s.side is other and s.effect for s in searches))
        if not found:
            self._notes.append("No reproducer: no compiled call went wrong in a script of its own.")
        elif found[1].definitions:
            self._notes.append("The reproducer holds source code of yours.")
        if search.seconds_left <= 0:
            self._notes.append("The timeout was spent on compiling, so a smaller part may do.")
        return True

    def _compare_with(self, other: TracedSide, is_affected: bool) -> None:
        if is_affected:
            self._result.sentences.append(f"Compiled and eager runs differ in {other.name} too.")
            return
        self._result.sentences.append(f"Compiling was not seen to do so in {other.name}.")
        if (reproducer := self._answer.reproducer) and passes_in(other, reproducer):
            self._answer.reproducer = replace(reproducer, passes=other.name)


def lacks_a_tool(error: str) -> bool:
    """Return whether an error is that of a missing C++ compiler, or the like."""
    from torch_matrix.diagnosis.diagnosis import diagnose_text

    verdict = diagnose_text(error).verdict
    return verdict is not None and verdict.cause == "missing_tool"


def _about_fault(search: CompiledSearch) -> str:
    effect, ours, name = search.effect, search.ours, search.side.name
    if effect and effect.measure:
        by = f"{effect.gap * 100:.2g}% off" if effect.gap < 0.995 else "far off"
        what = _MEASURED[effect.measure]
        return f"Under torch.compile in {name}, {what} is {by} eager code's in step {effect.step}."
    if not diverges(ours):
        error = one_line(ours.outcome.message, 300).rstrip(".")
        return f"Under torch.compile in {name}, the script fails: {error}."
    return f"Under torch.compile in {name}, training gets a NaN in step {ours.trouble_step}."


def _about_no_effect(search: CompiledSearch) -> str:
    name, eager = search.side.name, search.eager
    if eager.trouble_step < math.inf or not eager.points:
        return f"The compiled code could not be compared with eager code in {name}."
    over = f", over {counted(eager.steps, 'step')}" if eager.steps else ""
    draws = ", given the same random draws" if search.drawing else ""
    return f"In {name}, compiled and eager code agree to rounding{draws}{over}."


def _about_doubt(search: CompiledSearch, parts: list[Part]) -> str:
    names = ", ".join(part.place.name for part in parts)
    closes = f" Keeping {names} eager closes the gap." if parts else ""
    chance = "other random draws" if search.drawing else "rounding"
    return f"{_about_fault(search)}{closes} No call was seen to be wrong, so it may be {chance}."


def _workaround(search: CompiledSearch, parts: list[Part]) -> Workaround:
    regions, lines = search.eager.topics["regions"], []
    for part in parts:
        name = part.place.name
        if part.name in regions:
            lines.append(f"# Do not compile {name}.")
        else:
            kind = f"torch.nn.{name}" if part.name.startswith("torch.nn.modules.") else name
            lines.append(f"{kind}.forward = torch.compiler.disable({kind}.forward)")
    names = " and ".join(part.place.name for part in parts)
    is_whole = set(regions) <= {part.name for part in parts}
    rest = "" if is_whole else ", and compile the rest"
    rest += " without fullgraph" if rest and search.eager.topics["fullgraph"] else ""
    return Workaround(
        f"Keep {names} eager{rest}", "module", parts[0].place.name, lines, [], None, None
    )
