"""Keeps a prelude from finding `importlib.util` after a bare `import importlib`."""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any, Callable, Dict

from .preload import is_standard

#: Standard modules that their packages do not import.
_NAMES = """concurrent.futures importlib.abc importlib.machinery importlib.metadata
    importlib.resources importlib.util logging.config logging.handlers unittest.mock urllib.error
    urllib.parse urllib.request""".split()  # noqa: SIM905


class HiddenSubmodules:
    """A finder that gives each of them back when it is imported. Any other use drops the fork."""

    def __init__(self, drop: Callable[[str], None]) -> None:
        self._drop = drop
        self._hidden = {name: sys.modules.pop(name) for name in _NAMES if name in sys.modules}
        #: For each package, its namespace and the `__getattr__` that it had.
        self._packages: Dict[str, Any] = {}
        for name in self._hidden:
            package, _, attribute = name.partition(".")
            namespace = vars(sys.modules[package])
            namespace.pop(attribute, None)
            self._packages.setdefault(package, (namespace, namespace.get("__getattr__")))
            namespace["__getattr__"] = partial(self._attribute, package)
        sys.meta_path.insert(0, self)

    def show_all(self) -> None:
        sys.meta_path.remove(self)
        for name in list(self._hidden):
            self._show(name)
        for namespace, plain in self._packages.values():
            del namespace["__getattr__"]
            namespace.update({"__getattr__": plain} if plain else {})

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        loader: Any = self
        return ModuleSpec(name, loader) if name in self._hidden else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a placeholder."""

    def exec_module(self, placeholder: Any) -> None:
        self._show(placeholder.__name__)

    def _show(self, name: str) -> Any:
        package, _, attribute = name.partition(".")
        module = sys.modules[name] = self._packages[package][0][attribute] = self._hidden.pop(name)
        return module

    def _attribute(self, package: str, attribute: str) -> Any:
        if f"{package}.{attribute}" in self._hidden:
            caller = sys._getframe(1).f_code.co_filename
            if not is_standard(caller) and not caller.startswith("<frozen "):
                self._drop(f"it uses {package}.{attribute} without importing it")
            return self._show(f"{package}.{attribute}")  # Python's own code has imported it.
        plain = self._packages[package][1]
        if plain is None:
            raise AttributeError(f"module {package!r} has no attribute {attribute!r}")
        return plain(attribute)
