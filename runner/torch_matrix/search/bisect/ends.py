"""The errors for a bisect whose ends are not as `--good` and `--bad` say."""

from collections.abc import Mapping, Sequence

from torch_matrix.analysis.ratios import Ratio
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.result import FAILING, MEASURED, RETRIED, Result
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.subjects import Subject
from torch_matrix.util.text import one_line

#: For each subject, its result at the good end and at the bad one.
Ends = Mapping[Subject, tuple[Result, Result]]
_LEAD = "the ends are not as stated"
_SWAP = "Swap --good and --bad."


def no_failure_to_follow(candidates: Candidates, ends: Ends) -> MatrixError:
    subject, (a, b) = max(ends.items(), key=lambda end: sum(r.status in MEASURED for r in end[1]))
    noun = candidates.noun
    if a.status in FAILING and b.status == "pass":
        remedy = _SWAP
    elif "skipped" in (a.status, b.status):
        remedy = f"Give {noun}s, and a --gpu, that the case applies to."
    elif a.status == "pass":
        remedy = (
            f"Give --bad a {noun} on which it fails, or --repeat N if it fails only at times. "
            "--value NAME follows a number, and --slower FACTOR the time."
        )
    else:
        remedy = f"Give --good a {noun} on which it passes."
    return _trouble(candidates, ends) or _stated(candidates, subject, _told(a), _told(b), remedy)


def not_both_passing(candidates: Candidates, ends: Ends, flag: str) -> MatrixError:
    subject, (a, b) = next(iter(ends.items()))
    remedy = f"{flag} needs two ends that pass. Leave it out to follow a failure."
    return _trouble(candidates, ends) or _stated(candidates, subject, _told(a), _told(b), remedy)


def no_value_to_follow(
    candidates: Candidates, subject: Subject, name: str, good: Sequence[float], bad: Sequence[float]
) -> MatrixError:
    def told(numbers: Sequence[float]) -> str:
        span = dict.fromkeys(f"{number:.7g}" for number in (min(numbers), max(numbers)))
        return f"has {name} {' to '.join(span)}"

    remedy = "Give ends at which it differs."
    if len(set(good)) > 1 or len(set(bad)) > 1:
        remedy = "It differs no more between the ends than between repeats. Seed the script."
    return _stated(candidates, subject, told(good), told(bad), remedy)


def no_slowdown_to_follow(
    candidates: Candidates, subject: Subject, ratio: Ratio | None, factor: float
) -> MatrixError:
    good, bad = _named(candidates)
    if ratio is None:
        message = f"{subject.title} was not shown to take longer on {bad} than on {good}"
        return InputError(f"{_LEAD}: {message}", "Give other ends, or a case with more steps.")
    message = f"{subject.title} takes {ratio} as long on {bad} as on {good}"
    remedy = _SWAP if ratio.value < 1 else f"That is less than {factor:g}: lower --slower."
    return InputError(f"{_LEAD}: {message}", remedy)


def _named(candidates: Candidates) -> tuple[str, str]:
    good, bad = (candidates.short(candidates.names[end]) for end in (0, -1))
    return f"{good} (--good)", f"{bad} (--bad)"


def _stated(candidates: Candidates, subject: Subject, a: str, b: str, remedy: str) -> InputError:
    good, bad = _named(candidates)
    return InputError(f"{_LEAD}: {subject.title} {a} on {good} and {b} on {bad}", remedy)


def _trouble(candidates: Candidates, ends: Ends) -> MatrixError | None:
    for pair in ends.values():
        for end, result in zip((0, -1), pair, strict=True):
            if result.status in RETRIED:
                title = candidates.title(candidates.short(candidates.names[end]))
                return MatrixError(f"could not run {title}: {result.message}")
    return None


def _told(result: Result) -> str:
    if result.status == "pass":
        return "passes"
    verb = "is skipped" if result.status == "skipped" else "fails"
    return f"{verb} ({one_line(result.message, 120)})"
