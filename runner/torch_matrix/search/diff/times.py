"""Decides which cells of a diff are timed, and times them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from torch_matrix.analysis.ratios import LEAST_GAPS, LOOKS, Ratio
from torch_matrix.model.environment import Environment
from torch_matrix.search.diff.cell_runs import differ
from torch_matrix.search.diff.sampling import Pair
from torch_matrix.search.sampler import BUDGET
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer, Turns
from torch_matrix.search.trials import Trials

#: Without `--time`, only a difference of this factor, and of these seconds, counts.
_LARGE_RATIO = 1.25
_LARGE_SECONDS = 0.1


@dataclass
class Times:
    """What a diff knows about time and memory."""

    turns: dict[Subject, Turns] = field(default_factory=dict)
    #: The cells that seem to differ, and that would take too long to time unasked.
    left_out: list[Subject] = field(default_factory=list)
    #: `--time` was given.
    is_asked: bool = False

    def differences(self, measure: str = "seconds") -> dict[Subject, Ratio]:
        """Return the second side's measure over the first's, where a difference was shown."""
        return {
            subject: ratio
            for subject, turns in self.turns.items()
            if (ratio := turns.difference(measure))
            if self.is_asked or _are_far_apart(measure, *(turns.timing(n)[measure] for n in (0, 1)))
        }


def time_sides(
    trials: Trials,
    envs: tuple[Environment, Environment],
    pairs: Mapping[Subject, Pair],
    is_asked: bool,
) -> Times:
    """Time the cells that end alike: all if that `is_asked`, and else those that stand out."""
    times, left = Times(is_asked=is_asked), BUDGET
    for subject, pair in pairs.items():
        if not all(side.passes and not side.trouble for side in pair):
            continue
        if not is_asked:
            if differ(*pair) or not _stands_out(pair):
                continue
            cost = (LOOKS[0] + 1) * sum(side.results[0].seconds for side in pair)
            if cost > left or trials.workspace.executor.queue:
                times.left_out.append(subject)
                continue
            left -= cost
        times.turns[subject] = Timer(trials).measure([subject.cell(env) for env in envs])
    return times


def _stands_out(pair: Pair) -> bool:
    """Whether the runs so far hint at a difference. The first of each side was a fork."""
    for measure in LEAST_GAPS:
        for runs in (slice(1), slice(1, None)):
            a, b = ([getattr(result, measure) for result in side.results[runs]] for side in pair)
            if a and b and _are_far_apart(measure, a, b):
                return True
    return False


def _are_far_apart(measure: str, a: Sequence[float], b: Sequence[float]) -> bool:
    low, high = sorted([median(a), median(b)])
    least = _LARGE_SECONDS if measure == "seconds" else LEAST_GAPS[measure]
    return low > 0 and high > low * _LARGE_RATIO and high - low > least
