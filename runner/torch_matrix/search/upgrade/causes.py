"""Looks outside torch for the cause of losses that differ, when no call explains them."""

import ast
from collections.abc import Iterator

from torch_matrix.search.trace.reach import past
from torch_matrix.search.trace.same_inputs import loss_gaps
from torch_matrix.search.upgrade import names
from torch_matrix.search.upgrade.bench import Bench, Trial
from torch_matrix.util.versions import version_key

#: It hashes strings with SipHash13, so one PYTHONHASHSEED no longer gives the earlier order.
_NEW_HASH = "3.11"
_MOST_PLACES = 5


def causes_outside_torch(bench: Bench, last: Trial, step: int, pythons: list[str]) -> list[str]:
    """Return a note for a cause that also parts the old side from itself, by about `step`."""

    def parts(**variables: str) -> bool:
        again = bench.run_old_again(past(step), variables)
        return max(loss_gaps(again, bench.old_run.theirs).values(), default=0.0) >= least

    ours = loss_gaps(last.watched, bench.old_run.theirs)
    least = ours.get(step, 1.0) / 100  # A GPU's rounding differs from run to run.
    if parts():
        return [
            "Two runs of the old side differ too, so the losses cannot show a break. "
            "Seed what the script takes from the clock or the system, and upgrade again."
        ]
    is_hashed_alike = len({version_key(one) < version_key(_NEW_HASH) for one in pythons}) == 1
    if is_hashed_alike or not parts(PYTHONHASHSEED="4021"):
        return []
    places = [*_sets_in(bench, last)][:_MOST_PLACES]
    where = f" Sets are made at {', '.join(places)}." if places else ""
    return [
        "The losses depend on the order of a set: another PYTHONHASHSEED changes the old side's "
        f"too, and Python {_NEW_HASH} hashes otherwise. Sort the set, and upgrade again.{where}"
    ]


def _sets_in(bench: Bench, trial: Trial) -> Iterator[str]:
    """Yield the lines that have run, and that make a set which they neither sort nor count."""
    for path, lines in sorted(trial.lines.items()):
        tree = names.parse(bench.sources.files.get(path, b""))
        nodes = list(ast.walk(tree)) if tree else []
        harmless = {
            part for node in nodes if _calls(node, "sorted", "len") for part in ast.walk(node)
        }
        made = {
            node.lineno
            for node in nodes
            if isinstance(node, ast.expr) and node not in harmless
            if isinstance(node, ast.Set | ast.SetComp) or _calls(node, "set", "frozenset")
        }
        yield from (f"{bench.sources.shown(path)}:{line}" for line in sorted(made & lines))


def _calls(node: ast.AST, *functions: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in functions
