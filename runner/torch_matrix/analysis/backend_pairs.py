"""Whether the container matters, judged by environments that differ only in their backend."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from torch_matrix.analysis.endings import end_alike, signature_of, state_of
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import (
    MAX_CASES,
    Contrast,
    Counts,
    chance_of_split,
    is_confirmed,
    proof_for,
    say_unconfirmed,
)
from torch_matrix.analysis.suites import Suite, is_judged_by_tests
from torch_matrix.analysis.wording import some
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.result import MEASURED, Result, Run
from torch_matrix.util.text import counted
from torch_matrix.util.versions import minor, release

#: Settings that belong to the backend, only choose where cells run, or give way to what loaded.
_IGNORED = frozenset(
    {"name", "gpu", "backend", "image", "interpreter", "shm_size", "memory", "network", "mounts"}
    | {"torch", "cuda", "python"}
)
_STEADY = MEASURED - {"flaky"}

Pair = tuple[Result, Result]


@dataclass(frozen=True)
class BackendVerdict:
    """Says whether cells end differently in a container and outside it."""

    #: How many pairs of cells were compared.
    pairs: int
    #: The pairs that ended differently: the container's cell, then the local one.
    differences: tuple[Pair, ...]
    #: The cells whose repeats decide whether the differences are chance.
    contrasts: tuple[Contrast, ...]
    #: Cases with cells that could not be compared: flaky, or measured on one side only.
    left_out: tuple[str, ...]

    @property
    def verdict(self) -> str:
        rest = f"; not compared in full: {some(self.left_out)}" if self.left_out else ""
        if not self.differences:
            pairs = counted(self.pairs, "pair")
            if self.left_out:
                return f"The container and local have the same outcomes in {pairs} of cells{rest}"
            return f"The container does not matter: the same outcomes in {pairs} of cells"
        inside = self.differences[0][0]
        cases = list(dict.fromkeys(cell.case for cell, _ in self.differences))
        verdict = (
            f"{inside.backend.capitalize()} and local differ on {some(cases)} "
            f"({len(self.differences)} of {self.pairs} pairs of cells)"
        )
        if caveat := say_unconfirmed(self.contrasts):
            verdict += f", but {caveat}"
        return verdict + rest


def twins(run: Run) -> list[list[str]]:
    """Group the environments that differ only by backend."""
    samples: dict[str, Result] = {}
    for cell in run.cells:
        if cell.status in MEASURED or cell.env not in samples:
            samples[cell.env] = cell
    groups: dict[str, list[str]] = {}
    for env, cell in samples.items():
        settings = run.settings_of(env)
        key = {"torch": release(cell.torch), "cuda": cell.cuda, "python": minor(cell.python)}
        key |= {name: value for name, value in settings.items() if name not in _IGNORED}
        groups.setdefault(json.dumps(key, sort_keys=True, default=str), []).append(env)
    return list(groups.values())


def compare_backends(run: Run) -> BackendVerdict | None:
    """Compare each container with its local twin. Return None where no pair can be compared."""
    if len({cell.backend for cell in run.cells}) < 2:
        return None
    group_of = {env: number for number, group in enumerate(twins(run)) for env in group}
    cases = grouped((c for c in run.cells if c.status != "not_run"), lambda cell: cell.case)
    compared = 0
    differences: list[Pair] = []
    contrasts: list[Contrast] = []
    left_out = []
    for case, cells in cases.items():
        if all(cell.status == "skipped" for cell in cells):
            continue
        pairs = list(_pairs(cells, group_of))
        steady = [pair for pair in pairs if all(cell.status in _STEADY for cell in pair)]
        same = sum(end_alike(a, b) and not _has_flaky_test(a) for a, b in steady)
        found = _differences([pair for pair in steady if not _fail_only_in_tests(pair)], cells)
        found += [c for pair in steady if _fail_only_in_tests(pair) for c in _test_difference(pair)]
        compared += same + len(found)
        differences += [contrast.cells for contrast in found]
        contrasts += found[:1]
        if not pairs or same + len(found) < len(pairs):
            left_out.append(case)
    if not compared:
        return None
    # A case that is still open must not hide behind those that are confirmed.
    if any(cell.status == "flaky" for cell in run.cells):
        contrasts = [c for c in contrasts if not is_confirmed([c])][:1] or contrasts
    return BackendVerdict(
        compared, tuple(differences), tuple(contrasts[:MAX_CASES]), tuple(left_out)
    )


def _pairs(cells: list[Result], group_of: dict[str, int]) -> Iterator[Pair]:
    """Pair the cells of one case, except where both are skipped."""
    for alike in grouped(cells, lambda cell: (group_of[cell.env], *cell.place[1:])).values():
        inside = [cell for cell in alike if backend_kind(cell.backend).is_container]
        outside = [cell for cell in alike if not backend_kind(cell.backend).is_container]
        for a, b in product(inside, outside):
            if (a.status, b.status) != ("skipped", "skipped"):
                yield a, b


def _has_flaky_test(cell: Result) -> bool:
    return any(outcome.status == "flaky" for outcome in Suite(cell).failures.values())


def _fail_only_in_tests(pair: Pair) -> bool:
    """Return whether either cell fails, and neither fails outside its tests."""
    if all(cell.status == "pass" for cell in pair):
        return False
    return all(map(is_judged_by_tests, pair))


def _test_difference(pair: Pair) -> list[Contrast]:
    """Return a contrast for the first test that ends differently in two suites and is steady."""
    first, second = map(Suite, pair)
    for name in first.failures | second.failures:
        a, b = first.outcome(name), second.outcome(name)
        if not a or not b or "flaky" in (a.status, b.status):
            continue
        if state_of(first, name) != state_of(second, name):
            views = first.view(name, a), second.view(name, b)
            failing, other = views if a.failed else views[::-1]
            chance = chance_of_split(Counts.of([failing]), Counts.of([other]))
            return [Contrast(views, chance, (name,))]
    return []


def _differences(pairs: list[Pair], cells: list[Result]) -> list[Contrast]:
    """Return the pairs of one case that end differently, less those that flakiness explains."""
    alike = grouped((cell for cell in cells if cell.status in MEASURED), _outcome)
    counts = {outcome: Counts.of(group) for outcome, group in alike.items()}
    found = []
    for pair in pairs:
        if end_alike(*pair):
            continue
        other, failing = (counts[outcome] for outcome in sorted(map(_outcome, pair)))
        contrast = Contrast(pair, chance_of_split(failing, other), proof=proof_for(failing, other))
        if is_confirmed([contrast]) or not (failing.flaky or other.flaky):
            found.append(contrast)
    return found


def _outcome(cell: Result) -> str:
    """Return the signature, which a flaky cell shares with failing ones; "" for a pass."""
    return "" if cell.status == "pass" else signature_of(cell)
