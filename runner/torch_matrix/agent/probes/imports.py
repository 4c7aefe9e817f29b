"""Lets a probe wait for a module, without importing it."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List

_waiting: "Dict[str, List[Callable[[Any], None]]]" = {}


def after_import(name: str, action: "Callable[[Any], None]") -> None:
    """Call `action` with a module once it is imported, or now if it is."""
    if name in sys.modules:
        _call(action, sys.modules[name])
        return
    add_finder()
    _waiting.setdefault(name, []).append(action)


def add_finder() -> None:
    if not any(finder is Finder for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder)


def notice_imported() -> None:
    """Call the actions for modules that were put into `sys.modules` without being loaded."""
    for name in [name for name in _waiting if name in sys.modules]:
        for action in _waiting.pop(name, []):
            _call(action, sys.modules[name])


def _call(action: "Callable[[Any], None]", module: "Any") -> None:
    try:  # noqa: SIM105
        action(module)
    except AttributeError:
        pass  # It is the user's own module of that name.


class Finder:
    """Lets the other finders find a module, and adds the waiting actions to its loading."""

    _is_searching = False

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _waiting or cls._is_searching:
            return None
        cls._is_searching = True  # Python holds its import lock while it asks a finder.
        try:
            spec = sys.modules["_frozen_importlib"]._find_spec(name, path, target)
        finally:
            cls._is_searching = False
        if spec is None or not hasattr(spec.loader, "path"):  # Only a file has a loader to itself.
            return spec
        loader = spec.loader

        def exec_module(module: "Any") -> None:
            del loader.exec_module
            loader.exec_module(module)
            for action in _waiting.pop(name, []):
                _call(action, module)

        loader.exec_module = exec_module
        return spec
