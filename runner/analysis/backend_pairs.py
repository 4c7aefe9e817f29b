"""Whether the container matters, judged by environments that differ only in their backend."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from runner.analysis.endings import mark
from runner.store.results import MEASURED, Result, Run
from runner.versions import minor, release

#: Settings that belong to the backend, only choose where cells run, or give way to what loaded.
_IGNORED = frozenset(
    {"name", "gpu", "backend", "image", "interpreter", "shm_size", "memory", "network", "mounts"}
    | {"torch", "cuda", "python"}
)


@dataclass(frozen=True)
class BackendVerdict:
    #: How many pairs of cells were compared.
    pairs: int
    #: The pairs that ended differently: the container's cell, then the local one.
    differences: tuple[tuple[Result, Result], ...]

    @property
    def verdict(self) -> str:
        if not self.differences:
            pairs = "1 pair" if self.pairs == 1 else f"{self.pairs} pairs"
            return f"The container does not matter: the same outcomes in {pairs} of cells"
        inside = self.differences[0][0]
        cases = list(dict.fromkeys(cell.case for cell, _ in self.differences))
        names = ", ".join(cases[:3]) + (f" and {len(cases) - 3} more" if cases[3:] else "")
        return (
            f"{inside.backend.capitalize()} and local differ on {names} "
            f"({len(self.differences)} of {self.pairs} pairs of cells)"
        )


def twins(run: Run) -> list[list[str]]:
    """All environments, grouped with those that differ from them only by backend."""
    samples: dict[str, Result] = {}
    for cell in run.cells:
        if cell.status in MEASURED or cell.env not in samples:
            samples[cell.env] = cell
    groups: dict[str, list[str]] = {}
    for env, cell in samples.items():
        settings = run.environments[env].settings if env in run.environments else {}
        key = {"torch": release(cell.torch), "cuda": cell.cuda, "python": minor(cell.python)}
        key |= {name: value for name, value in settings.items() if name not in _IGNORED}
        groups.setdefault(json.dumps(key, sort_keys=True, default=str), []).append(env)
    return list(groups.values())


def compare_backends(run: Run) -> BackendVerdict | None:
    """None where no cell was measured both in a container and outside one."""
    pairs = list(_pairs(run))
    if not pairs:
        return None
    return BackendVerdict(len(pairs), tuple(p for p in pairs if mark(p[0]) != mark(p[1])))


def _pairs(run: Run) -> Iterator[tuple[Result, Result]]:
    if len({cell.backend for cell in run.cells}) < 2:
        return
    group_of = {env: number for number, group in enumerate(twins(run)) for env in group}
    sides: dict[tuple[object, ...], tuple[list[Result], list[Result]]] = {}
    for cell in run.cells:
        if cell.status in MEASURED and cell.status != "flaky":
            key = group_of[cell.env], *cell.place[1:]
            sides.setdefault(key, ([], []))[cell.backend == "local"].append(cell)
    for inside, outside in sides.values():
        yield from product(inside, outside)
