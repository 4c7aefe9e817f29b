"""Bisects a slow-down: each candidate takes turns with the good end."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from torch_matrix.analysis.ratios import Ratio, what_is_timed
from torch_matrix.analysis.release_search import find_boundary
from torch_matrix.errors import MatrixError
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.search.bisect import ends
from torch_matrix.search.bisect.answer import Bisection, RunCounts, Step, oldest_first
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisect.first_runs import first_runs
from torch_matrix.search.bisect.one_value import find_value
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer, Turns, halfway
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace

#: A cell's time includes its start, so a step that is twice as slow makes it a little less so.
_SLACK = 1.1


class TimeBisect:
    """Searches for the candidate from which a case takes `factor` times as long.

    No candidate is built ahead, since a build would disturb the measurement.
    """

    def __init__(
        self,
        workspace: Workspace,
        candidates: Candidates,
        options: Options,
        counts: RunCounts,
        factor: float,
        clock: str = "",
    ) -> None:
        """`clock` names a value of the case's that is used in place of its whole time."""
        self._workspace, self._candidates, self._options = workspace, candidates, options
        self._counts, self._factor, self._clock = counts, factor, clock
        self._good, self._bad = candidates.names[0], candidates.names[-1]
        self._timer = Timer(workspace, "bisect", options.fresh, clock)
        self._steps: dict[str, Step] = {}

    def run(self, subjects: Sequence[Subject]) -> Bisection:
        self._subject, whole = self._slower_subject(subjects)
        self._note_step(self._good, whole, 0, True)
        self._note_step(self._bad, whole, 1, False)
        # Where the ends differ by just the factor, a slow candidate would miss it half of the time.
        threshold = min(self._factor, halfway(whole.ratio))

        def is_good(name: str) -> bool | None:
            slower, turns = self._timer.is_slower(
                self._cell(self._good), self._cell(name), threshold
            )
            if turns.failed and (turns.failed[0] == 0 or turns.failed[1].status == "error"):
                title = self._candidates.title((self._good, name)[turns.failed[0]])
                raise MatrixError(f"could not time {title}: {turns.failed[1].message}")
            verdict = None if slower is None else not slower
            self._note_step(name, turns, 1, verdict)
            return verdict

        boundary = find_boundary(self._candidates.names, is_good)
        # The turns that chose the boundary are no evidence for it, so its two sides take new ones.
        last = whole
        if (boundary.good, boundary.bad) != (self._good, self._bad):
            last = self._timer.measure([self._cell(boundary.good), self._cell(boundary.bad)])
        ratio = last.difference()
        self._ratio = ratio if ratio and ratio.value > 1 else None
        self._last_bad = boundary.bad
        self._count()
        return Bisection(
            self._candidates,
            self._subject,
            boundary if self._ratio else None,
            self._ratio is not None,
            oldest_first(self._candidates, self._steps),
            value=self._clock,
            is_timed=True,
            ratio=self._ratio,
            notes=_notes(whole.ratio, last, self._ratio),
        )

    def is_good(self, env: Environment, confirm: bool) -> bool | None:
        """After the search, say whether another environment has lost the slow-down."""
        assert self._ratio is not None
        cells = self._subject.cell(env), self._cell(self._last_bad)
        slower, turns = self._timer.is_slower(*cells, halfway(self._ratio))
        self._count()
        return bool(turns.difference()) if slower and confirm else slower

    def _slower_subject(self, subjects: Sequence[Subject]) -> tuple[Subject, Turns]:
        """Return the first subject that is slower at the bad end, and its turns."""
        candidates, both = self._candidates, (self._good, self._bad)
        found = first_runs(self._workspace, candidates, both, subjects, self._options, self._counts)
        first = {s: (found[s, self._good], found[s, self._bad]) for s in subjects}
        error = ends.not_both_passing(candidates, first, "--slower")
        for subject in (s for s in subjects if all(r.status == "pass" for r in first[s])):
            if self._clock:
                for end, result in zip(both, first[subject], strict=True):
                    self._clock = self._timer.clock = find_value(self._clock, result, end)
            turns = self._timer.measure([candidates.cell(subject, end) for end in both])
            ratio = turns.difference()
            if ratio and ratio.value > 1 and ratio.high * _SLACK >= self._factor:
                return subject, turns
            error = ends.no_slowdown_to_follow(candidates, subject, ratio, self._factor)
            if turns.failed:
                error = MatrixError(f"{subject.title} fails at times: {turns.failed[1].message}")
        raise error

    def _cell(self, name: str) -> Cell:
        return self._candidates.cell(self._subject, name)

    def _note_step(self, name: str, turns: Turns, side: int, is_good: bool | None) -> None:
        if turns.failed:
            self._steps[name] = Step(name, turns.failed[1], [None])
            return
        numbers, ratio = turns.numbers(side), turns.difference()
        message = (
            f"{self._clock} is {median(numbers):.4g}" if self._clock else f"{median(numbers):.3f} s"
        )
        if side and ratio:
            message += f", {ratio} the good end's"
        result = replace(turns.results[side][0], message=message)
        self._steps[name] = Step(name, result, [is_good] * len(numbers))

    def _count(self) -> None:
        self._counts.repeats += self._timer.count
        self._timer.count = 0


def _notes(whole: Ratio, last: Turns, ratio: Ratio | None) -> list[str]:
    if ratio is None:
        return []
    notes = [] if last.clock else [what_is_timed(last.results[0][0].forked)]
    if ratio.high < whole.low:
        notes.append(f"Between the ends it is {whole}, so other changes add to it.")
    for measure, words in (("peak_memory", "memory"), ("peak_gpu_memory", "memory on the GPU")):
        if more := last.difference(measure):
            notes.append(f"Its peak {words} changes too, to {more} as much.")
    return notes
