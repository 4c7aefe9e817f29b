"""Finds the statements that did not run, and searches them for names that were removed."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from torch_matrix.search.upgrade import names, rules
from torch_matrix.search.upgrade.result import Remark, Unreached
from torch_matrix.search.upgrade.sources import Sources
from torch_matrix.util.versions import numbers, package_name


def unreached_in(
    sources: Sources,
    ran: Mapping[Path, set[int]],
    old: Mapping[str, str],
    new: Mapping[str, str],
) -> tuple[int, list[Unreached], list[Remark]]:
    """Return how many statements ran, those that did not, and the removed names among them.

    `old` and `new` are the versions of each side's packages, and of `python`.
    """
    count, files, uses = 0, [], []
    for path, data in sorted(sources.files.items()):
        if (tree := names.parse(data)) is None:
            continue
        spans = sorted(_statements(tree), key=lambda span: span.start)
        missed = [span for span in spans if ran.get(path, set()).isdisjoint(span)]
        count += len(spans) - len(missed)
        if missed:
            files.append(Unreached(sources.shown(path), len(missed), _joined(spans, set(missed))))
            lines = {line for span in missed for line in span}
            uses += [(path, *use) for use in names.names_in(tree) if use[0] in lines]
    of_numpy = rules.numpy_rules(name for _, _, name, _ in uses)
    found: dict[tuple[Path, int, str], Remark] = {}
    for path, line, name, is_called in sorted(uses):
        since = of_numpy[name].since if name in of_numpy else rules.removed_in(name)
        is_listed = any(name.startswith(f"{n}.") for p, at, n in found if (p, at) == (path, line))
        # `torch.fft` lives on as a module.
        if _lies_between(since, old, new) and not is_listed and (name != "torch.fft" or is_called):
            message = f"{name} was removed in {since}"
            found[path, line, name] = Remark(sources.shown(path), line, message)
    return count, files, list(found.values())


def _lies_between(since: str, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    package, _, version = since.rpartition(" ")
    name = package_name(package or "torch")
    return bool(since) and numbers(old.get(name, "")) < numbers(version) <= numbers(
        new.get(name, "")
    )


def _statements(tree: ast.Module) -> Iterator[range]:
    """Yield the lines of each statement that does something; of a block, only those of its head."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.stmt) or isinstance(node, _NO_WORK):
            continue
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_text or (isinstance(node, ast.AnnAssign) and node.value is None):
            continue
        # Before 3.10, Python compiles `while True:` and `if 0:` to nothing.
        if isinstance(node, ast.While | ast.If) and isinstance(node.test, ast.Constant):
            continue
        body = getattr(node, "body", None)
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
        last = max(body[0].lineno - 1, node.lineno) if body else node.end_lineno or node.lineno
        yield range(first, last + 1)


_NO_WORK = (ast.Global, ast.Nonlocal, ast.Pass, ast.Try)


def _joined(spans: list[range], missed: set[range]) -> list[tuple[int, int]]:
    """Return the first and the last line of each stretch in which no statement ran."""
    stretches: list[tuple[int, int]] = []
    for before, span in zip([None, *spans], spans, strict=False):
        if span in missed:
            start = stretches.pop()[0] if before in missed else span.start
            stretches.append((start, span.stop - 1))
    return stretches
