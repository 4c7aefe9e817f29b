"""Imports the installed project from its source folder, as after `pip install -e`.

It is copied into the virtualenv, and each Python there imports it as it starts.
"""

import os
import sys
from importlib.machinery import PathFinder

#: Set for each cell: the folder under which it has the project.
VIEW_VARIABLE = "MATRIX_VIEW"


class _EditableFinder:
    def __init__(self, sources: "dict[str, list[str]]", root: str, packages: str) -> None:
        self._sources, self._root, self._packages = sources, root, packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self._sources:
            return None
        original, staged = self._sources[name]
        view = os.getenv(VIEW_VARIABLE)
        folder = view + original if view else os.path.join(self._root, staged)
        # The user's own folder, where a shell starts, lacks the compiled files.
        search = [folder if os.path.abspath(entry) == original else entry for entry in sys.path]
        search.insert(search.index(self._packages) if self._packages in search else 0, folder)
        spec = PathFinder.find_spec(name, search)
        if spec is not None and spec.submodule_search_locations is not None:
            # A namespace package would look for its parts again, and only in sys.path.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec


def add(sources: "dict[str, list[str]]", root: str, packages: str) -> None:
    """Find each top-level name in its folder, before any installed package of that name.

    A name has two folders: the user's, and the one under `root` that serves outside a cell.
    """
    if not any(isinstance(finder, _EditableFinder) for finder in sys.meta_path):
        finders: list[object] = sys.meta_path  # type: ignore[assignment]
        finders.insert(finders.index(PathFinder), _EditableFinder(sources, root, packages))
