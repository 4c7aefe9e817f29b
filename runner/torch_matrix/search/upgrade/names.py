"""Tells what the names in a file stand for, going by its imports."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator


def parse(data: bytes) -> ast.Module | None:
    """Return a file's syntax tree, or None if this Python cannot read it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(data)
        except (SyntaxError, ValueError, RecursionError):
            return None


def imported_by(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """Yield each name that a statement binds, what that stands for, and what it imports."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            name = f"{node.module}.{alias.name}"
            yield alias.asname or alias.name, name, name


def aliases_in(nodes: Iterable[ast.AST]) -> dict[str, str]:
    return {local: name for node in nodes for local, name, _ in imported_by(node)}


def shorthands_in(tree: ast.Module) -> dict[str, str]:
    """Return the variables that only ever stand for one imported name: `pick = random.sample`."""
    nodes = list(ast.walk(tree))
    aliases = aliases_in(nodes)
    bound = Counter(n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)
    bound.update([*aliases, *(node.arg for node in nodes if isinstance(node, ast.arg))])
    bound.update(node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {
        target.id: name
        for node in nodes
        if isinstance(node, ast.Assign) and (name := qualified(_dotted(node.value), aliases))
        for target in node.targets
        if isinstance(target, ast.Name) and bound[target.id] == 1
    }


def qualified(dotted: str, aliases: dict[str, str]) -> str:
    """Return `numpy.float` for `np.float`, and "" for a name that was not imported."""
    first, dot, rest = dotted.partition(".")
    return aliases[first] + dot + rest if first in aliases else ""


def names_in(tree: ast.Module) -> Iterator[tuple[int, str, bool]]:
    """Yield the line of each use of an imported name, the name, and whether it is called."""
    aliases = aliases_in(ast.walk(tree))
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((node.lineno, name, False) for _, _, name in imported_by(node))
        elif isinstance(node, ast.Attribute) and (name := qualified(_dotted(node), aliases)):
            yield node.lineno, name, node in called


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
