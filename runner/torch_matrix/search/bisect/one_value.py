"""Lets a bisect follow a number: a run in which it has moved counts as a failure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch_matrix.analysis.wording import some
from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.model.result import Result, Status, status_of
from torch_matrix.search.bisect.releases import checked
from torch_matrix.spec.case_file import NumberPattern
from torch_matrix.util.files import digest


def with_pattern(case: Case, value: str) -> Case:
    """Return the case with the pattern of `--value NAME=PATTERN` among its `values`."""
    name, has_pattern, pattern = value.partition("=")
    if not has_pattern:
        return case
    values = case.file.values | {name: checked("--value", NumberPattern, pattern)}
    file = case.file.model_copy(update={"values": values})
    return replace(case, file=file, digest=digest(case.digest, value))


def find_value(name: str, result: Result, where: str) -> str:
    """Return the value's name as a result spells it: `loss` may be `Loss`, or the only loss."""
    if name in result.values:
        return name
    alike = [own for own in result.values if own.lower() == name.lower()]
    within = [own for own in result.values if name.lower() in re.split(r"[\W_]", own.lower())]
    if len(found := alike or within) == 1:
        return found[0]
    remedy = rf"Give its pattern, as in --value '{name}={name}: (\S+)', or under `values`."
    if result.values:
        remedy = f"It prints {some(list(result.values), 8)}. {remedy}"
    raise InputError(f"--value: {result.label} never printed {name!r} on {where}", remedy)


def numbers_of(name: str, results: Sequence[Result]) -> list[float]:
    """Return the last number of each passing run that has one."""
    numbers = []
    for result in (result for result in results if result.status == "pass"):
        ends = [run[name][-1][1] for run in result.series if run.get(name)]
        numbers += [end for end in ends or [result.values.get(name)] if end is not None]
    return numbers


@dataclass(frozen=True)
class FollowedValue:
    """A number, and what it is at the two ends."""

    name: str
    good: float
    bad: float

    def result(self, result: Result) -> Result:
        """Return `wrong` for a run that is half as far from the good end as the bad end is."""
        if result.status != "pass":
            return result
        numbers = numbers_of(self.name, [result])
        if not numbers:
            return replace(result, status="skipped", message=f"{self.name} was not printed")
        moved = [abs(number - self.good) >= abs(self.bad - self.good) / 2 for number in numbers]
        attempts: tuple[Status, ...] = tuple("wrong" if has else "pass" for has in moved)
        return replace(
            result,
            status=status_of(attempts),
            attempts=attempts,
            message=f"{self.name} is {numbers[0]:.7g}",
            signature=f"{self.name} has another value" if any(moved) else "",
        )
