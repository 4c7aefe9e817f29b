"""The deprecation warnings of a run, once for each line of the user's code."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.wording import some
from torch_matrix.model.result import Deprecation, Result


@dataclass(frozen=True)
class DeprecatedUse:
    """One warning at one line, with the cells that had it."""

    warning: Deprecation
    cells: list[Result]

    @property
    def environments(self) -> str:
        return some(list(dict.fromkeys(cell.env for cell in self.cells)), 3)


def deprecated_uses(cells: Iterable[Result]) -> list[DeprecatedUse]:
    """Return the uses in the order of their files and lines."""
    pairs = ((warning, cell) for cell in cells for warning in cell.deprecations)
    groups = grouped(pairs, lambda pair: pair[0].key)
    return [
        DeprecatedUse(own[0][0], [cell for _, cell in own]) for _, own in sorted(groups.items())
    ]
