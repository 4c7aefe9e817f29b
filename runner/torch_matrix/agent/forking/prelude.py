"""Hides torch from a fork until its command imports it, and drops the fork if that is too late."""

import logging
import operator
import os
import sys
import warnings
from functools import partial
from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from ..probes import imports
from . import effects, source
from .preload import Package, Preload
from .submodules import HiddenSubmodules
from .trial import ForkTrial

#: pytest and the probes replace these, and typing_extensions those of `typing`.
#: torch calls none as it starts.
_MAY_BE_REPLACED = frozenset(
    """sys.exit sys.excepthook sys.unraisablehook threading.excepthook pdb.set_trace
    warnings.showwarning warnings._showwarnmsg_impl
    typing._check_generic typing._collect_parameters typing._collect_type_vars""".split()  # noqa: SIM905
)
_exit = os._exit


class Prelude:
    """Stands first among Python's finders, and hands out the modules that the server imported."""

    def __init__(self, preload: Preload, trial: ForkTrial, own_folders: Sequence[str]) -> None:
        """`own_folders` are thrown away with the fork, so the prelude may write to them."""
        self._preload, self._trial = preload, trial
        self._own = [*map(os.path.realpath, own_folders), os.path.realpath("/proc/self/fd/1")]
        self._hidden = dict(preload.packages)
        self._streams = sys.stdout, sys.stderr
        self._is_watching = self._is_searching = False
        # Unlike a function, it can be pointed elsewhere. An audit hook can never be removed.
        self._hook: Any = partial(self._audit)
        self._unaudited: List[Tuple[Any, str, Any]] = []
        #: The entries of `sys.path` that are known to hide nothing from torch.
        self._checked = set(preload.path)

    def skip(self) -> None:
        """Go on as if the command had just imported torch."""
        if _modules_in(sys.path[0]) & source.HARMLESS_MODULES:
            self._drop("a file beside it is named like a standard module")
        self._check_path()
        self._hand_over()

    def watch(self) -> None:
        """Hide torch and what came with it. The probes must start after this."""
        for package in self._hidden.values():
            for name in package.modules:
                del sys.modules[name]
        imports.add_finder()
        self._submodules = HiddenSubmodules(self._drop)
        sys.meta_path.insert(0, self)
        for module, name in effects.UNAUDITED:
            if hasattr(sys.modules.get(module), name):
                plain = getattr(sys.modules[module], name)
                self._unaudited.append((sys.modules[module], name, plain))
                setattr(sys.modules[module], name, partial(self._call_unaudited, plain))
        self._is_watching = True
        sys.addaudithook(self._hook)

    def _drop(self, reason: str) -> None:
        """End the fork at once. The server sees that it was not kept."""
        self._is_watching = False
        try:
            self._trial.explain(reason)
        finally:
            _exit(1)

    def _audit(self, event: str, arguments: Sequence[Any]) -> None:
        if event in effects.HARMLESS or not self._is_watching:
            return
        try:
            if not effects.is_harmless(event, arguments, self._own):
                self._drop(effects.describe(event, arguments))
            if event == "import":
                self._check_path()
        except Exception:  # As where a test has replaced a function of `os`.
            self._drop(f"its {event} could not be checked")

    def _call_unaudited(
        self, function: Callable[..., Any], *arguments: Any, **keywords: Any
    ) -> Any:
        if self._is_watching:
            self._drop(f"it called {function.__name__}")
        return function(*arguments, **keywords)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Return a hidden package's real spec, with a loader that only shows the package again."""
        if name not in self._hidden or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = _first_spec(name, None, [f for f in sys.meta_path if f is not imports.Finder])
        finally:
            self._is_searching = False
        known = self._hidden[name].modules[name].__spec__
        if not (spec and known and spec.origin == known.origin):
            self._drop(f"it finds another {name}")
        if type(spec.loader) is not type(known.loader):
            self._drop(f"it loads {name} in its own way")
        spec.loader.exec_module = partial(self._load, name)
        return spec

    def _load(self, name: str, placeholder: Any) -> None:
        """Python's import returns whatever stands in `sys.modules` after this."""
        try:
            is_plain_import = sys._getframe(1).f_code.co_name == "_load_unlocked"
            if not is_plain_import or sys.modules.pop(name) is not placeholder:
                self._drop(f"it loads {name} in its own way")
            if name == "torch":
                self._end()
            elif self._hidden[name].may_come_first:
                self._show(self._hidden.pop(name))
            else:
                self._drop(f"it imported {name} before torch")
        except Exception as error:
            self._drop(f"{name} could not be handed over: {type(error).__name__}")

    def _end(self) -> None:
        self._is_watching = False
        self._hook.__setstate__((operator.is_, (), None, None))
        sys.meta_path.remove(self)
        self._submodules.show_all()
        for module, name, plain in self._unaudited:
            setattr(module, name, plain)
        self._check_path()
        self._check_for_patches()
        if self._has_other_finders():
            self._drop("it has an import hook for what torch loads")
        if any(
            name in sys.modules for package in self._hidden.values() for name in package.modules
        ):
            self._drop("it has replaced a module that torch imports")
        self._hand_over()
        imports.notice_imported()

    def _hand_over(self) -> None:
        for name in sorted(self._hidden, key=lambda name: name == "torch"):
            self._show(self._hidden.pop(name))
        self._renew_loggers()
        if not self._trial.keep():
            self._drop("it did not import torch soon")

    def _show(self, package: Package) -> None:
        """Put a package's modules in place, and do to the warnings what its import did."""
        sys.modules.update(package.modules)
        registries: Dict[str, Any] = {}
        try:
            for warned in package.warnings:
                warnings.warn_explicit(*warned, registries.setdefault(warned.module, {}))
        except Warning:  # Only the real import can tell what comes of this error.
            self._drop("it makes an error of a warning that torch gives as it starts")
        for item, append in package.filters:
            vars(warnings)["_add_filter"](*item, append=append)

    def _renew_loggers(self) -> None:
        """A handler writes to the stream that it found, which pytest may have replaced by now."""
        for logger in self._preload.loggers:
            if getattr(logger, "disabled", False):  # By a configuration that it came after.
                self._drop("it has disabled torch's loggers")
            for handler in getattr(logger, "handlers", ()):
                for old, new in zip(self._streams, (sys.stdout, sys.stderr)):
                    if isinstance(handler, logging.StreamHandler) and handler.stream is old:
                        vars(handler)["stream"] = new

    def _check_path(self) -> None:
        """Drop the fork if `sys.path` now gives other modules than the server got."""
        if not self._checked.issuperset(sys.path):
            for entry in set(sys.path) - self._checked:
                if os.path.isfile(entry) or _modules_in(entry or ".") & self._preload.names:
                    self._drop("its path has a module that torch would import")
                self._checked.add(entry)
        kept = [entry for entry in sys.path if entry in self._preload.path]
        if list(dict.fromkeys(kept)) != list(dict.fromkeys(self._preload.path)):
            self._drop("it has changed sys.path")

    def _check_for_patches(self) -> None:
        """Drop the fork if a module's function or class is not the one that torch's import saw."""
        hidden = {name for package in self._hidden.values() for name in package.modules}
        for name, callables in self._preload.callables.items():
            if name in hidden or name in ("__main__", "__mp_main__"):
                continue
            now = getattr(sys.modules.get(name), "__dict__", {})
            for key, value in callables.items():
                if now.get(key) is not value and f"{name}.{key}" not in _MAY_BE_REPLACED:
                    self._drop(f"it has replaced {name}.{key}")

    def _has_other_finders(self) -> bool:
        """Whether an import hook of the prelude's wants one of the hidden modules."""
        new = [f for f in sys.meta_path if f not in (*self._preload.finders, imports.Finder)]
        for package in self._hidden.values() if new else ():
            for name in package.modules:
                parent = getattr(package.modules.get(name.rpartition(".")[0]), "__dict__", {})
                if _first_spec(name, parent.get("__path__"), new):
                    return True
        return False


def _first_spec(name: str, path: Optional[List[str]], finders: Iterable[Any]) -> Any:
    return next(filter(None, (finder.find_spec(name, path, None) for finder in finders)), None)


def _modules_in(folder: str) -> Set[str]:
    return {
        name.partition(".")[0]
        for name in (os.listdir(folder) if os.path.isdir(folder) else ())
        if name.endswith((".py", ".pyc", ".so"))
        or os.path.exists(os.path.join(folder, name, "__init__.py"))
    } - {"__main__"}
