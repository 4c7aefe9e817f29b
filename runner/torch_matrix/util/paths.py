"""Compares absolute paths as text, which is far quicker than pathlib over a large project."""

from collections.abc import Iterable

from torch_matrix.agent.paths import is_within

__all__ = ["ancestors", "is_within", "outermost"]


def ancestors(path: str) -> list[str]:
    """Return an absolute path and the folders above it, but not `/`."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 1, -1)]


def outermost(paths: Iterable[str]) -> list[str]:
    """Return those of the paths that lie within no other."""
    tops: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not tops or not is_within(path, tops[-1]):
            tops.append(path)
    return tops
