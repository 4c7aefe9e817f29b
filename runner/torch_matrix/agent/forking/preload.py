"""Imports torch in the server, and records what a cell needs to repeat that import quickly."""

import gc
import logging
import os
import sys
import time
import warnings
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from typing import Any, Dict, Iterator, List, NamedTuple, Set, Tuple

from ..paths import is_within
from ..probes import loaded

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
#: GNU OpenMP's own 300,000 take milliseconds, which a thread of another cell spends waiting. Far
#: fewer would put the threads to sleep between any two small operations.
_BRIEF_SPINS = 10000


class Warned(NamedTuple):
    """A warning that the import gave, with the arguments of `warnings.warn_explicit`."""

    message: Any
    category: Any
    filename: str
    lineno: int
    module: str


class Package:
    """An installed package that came with torch, or torch itself."""

    def __init__(self) -> None:
        self.modules: Dict[str, Any] = {}
        self.warnings: List[Warned] = []
        #: The warning filters that it added, and whether each went to the end of the list.
        self.filters: List[Tuple[Any, bool]] = []
        #: Whether it is the same imported before torch as imported by torch.
        self.may_come_first = False


class Preload:
    """The import of torch."""

    def __init__(self, spins_briefly: bool = False) -> None:
        before, began = set(sys.modules), time.monotonic()
        gc.disable()  # Collections take a good part of the import, and free next to nothing.
        with _brief_spins(spins_briefly), _Recording() as recording:
            import torch  # noqa: F401
        self.seconds = time.monotonic() - began
        self.path, self.finders = list(sys.path), list(sys.meta_path)
        #: Every top-level name that was imported, or looked for in vain.
        self.names = recording.names | {_top(name) for name in sys.modules}
        self.packages = _packages(before)
        for owner, warned in recording.warnings:
            self.packages.get(owner, self.packages["torch"]).warnings.append(warned)
        for owner, item, append in recording.filters:
            self.packages.get(owner, self.packages["torch"]).filters.append((item, append))
        #: The functions and classes of each module that a prelude can reach, to see patches by.
        self.callables = {
            name: {key: value for key, value in vars(module).items() if callable(value)}
            for name, module in list(sys.modules.items())
            if isinstance(module, type(sys)) and _top(name) not in ("torch", __name__.split(".")[0])
        }
        self.loggers: List[Any] = list(logging.root.manager.loggerDict.values())
        if hasattr(gc, "freeze"):
            gc.freeze()
        gc.enable()


@contextmanager
def _brief_spins(wanted: bool) -> Iterator[None]:
    """Shorten the time that OpenMP's idle threads spin, unless the user has chosen it.

    OpenMP reads the variable as it loads, so no cell has to see it. The number of threads stays,
    and with it every result.
    """
    if not wanted or "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = str(_BRIEF_SPINS)
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]


def is_standard(file: str) -> bool:
    """Whether a module's file is a part of Python itself."""
    return is_within(file, _STANDARD_LIBRARY) and "-packages/" not in file


def _top(name: str) -> str:
    return name.partition(".")[0]


def _packages(before: Set[str]) -> Dict[str, Package]:
    packages = {"torch": Package()}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None) if "." not in name else None
        if file and name not in before and name != "__mp_main__" and not is_standard(file):
            packages[name] = Package()
    for name, module in sys.modules.items():
        if _top(name) in packages:
            packages[_top(name)].modules[name] = module
    for name, package in packages.items():
        package.may_come_first = not _shares_mkl() if name == "numpy" else _is_pure(package)
    return packages


def _is_pure(package: Package) -> bool:
    loaders = (
        getattr(module, "__dict__", {}).get("__loader__") for module in package.modules.values()
    )
    return not any(isinstance(loader, ExtensionFileLoader) for loader in loaders)


def _shares_mkl() -> bool:
    """Whichever of NumPy and torch is imported first picks MKL's threading.

    https://github.com/pytorch/pytorch/issues/37377
    """
    return "mkl" in sys.modules or any("/libmkl_rt" in p for p in loaded.mapped_code(os.getpid()))


class _Recording:
    """Notes the names that are looked for, the warnings and the filters, and then undoes those."""

    def __init__(self) -> None:
        self.names: Set[str] = set()
        #: Each with the package whose import made it.
        self.warnings: List[Tuple[str, Warned]] = []
        self.filters: List[Tuple[str, Any, bool]] = []
        self._catcher = warnings.catch_warnings()
        self._add_filter = vars(warnings)["_add_filter"]

    def __enter__(self) -> "_Recording":
        self._catcher.__enter__()
        warnings.simplefilter("always")
        vars(warnings).update(showwarning=self._show, _add_filter=self._note_filter)
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *exception: Any) -> None:
        sys.meta_path.remove(self)
        self.filters = [added for added in self.filters if added[1] in warnings.filters]
        vars(warnings).update(_add_filter=self._add_filter)
        self._catcher.__exit__(*exception)
        # As it exits, Python goes by the filters that it last used, which would be the recording's.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the recording has ended")
            warnings.warn_explicit("the recording has ended", UserWarning, __file__, 0)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self.names.add(_top(name))

    def _show(self, message: Any, category: Any, filename: str, lineno: int, *_: Any) -> None:
        modules = (
            f.f_globals.get("__name__") for f in _frames() if f.f_code.co_filename == filename
        )
        warned = Warned(message, category, filename, lineno, next(modules, None) or filename)
        self.warnings.append((_package_being_imported(), warned))

    def _note_filter(self, *item: Any, append: bool) -> None:
        self.filters.append((_package_being_imported(), item, append))
        self._add_filter(*item, append=append)


def _frames() -> List[Any]:
    """Return the stack, innermost first."""
    frames = [sys._getframe(1)]
    while frames[-1].f_back:
        frames.append(frames[-1].f_back)
    return frames


def _package_being_imported() -> str:
    modules = (f for f in _frames() if f.f_code.co_name == "<module>")
    return _top(next(modules).f_globals.get("__name__", ""))
