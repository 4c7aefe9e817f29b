"""Takes home folders and user names out of what is meant to be published.

A report is often made on another machine than its run, so the names are learnt from the home
folders in the run's own text, as well as from this machine.
"""

import getpass
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from runner.redact import without_credentials
from runner.report.accounts import STAND_IN, Accounts
from runner.report.text import plain
from runner.store.results import Result, Run

_NAME = r"\w(?:[\w.@-]{0,62}\w)?"
# Not inside a URL or a relative path; `-I/home/me` and `file:///home/me` are paths. Each pattern
# starts with a literal, which makes the search several times faster.
_HOME = re.compile(
    r"/(?:(?<![\w.~/-]/)|(?<=-[IL]/)|(?<=file:///))"
    rf"(?:(?:[\w.-]{{1,40}}/){{0,3}}?(?:home\d*|homes|[Uu]sers)/({_NAME})|root(?![\w-]))"
)
_WINDOWS_HOME = re.compile(rf"C:\\{{1,2}}Users\\{{1,2}}({_NAME})")
_NAMED_FOLDER = re.compile(r"(pytest-of-|torchinductor_)(\w(?:[\w.-]{0,62}\w)?)")


class Scrubber:
    def __init__(self, texts: Iterable[str]) -> None:
        names: set[str] = set()
        own, self._own_home = "", None
        with suppress(KeyError, OSError, RuntimeError):  # a uid without an account
            own = getpass.getuser()
        with suppress(RuntimeError):
            if len(Path.home().parts) > 2:
                self._own_home = re.compile(rf"{re.escape(str(Path.home()))}(?![\w-])")
        for text in map(plain, set(texts)):
            names.update(
                name or "root" for name in _HOME.findall(text) + _WINDOWS_HOME.findall(text)
            )
            names.update(match[2] for match in _NAMED_FOLDER.finditer(text))
        self._accounts = Accounts(own, names)
        self._known: dict[str, str] = {}
        self._params: dict[str, str] = {}

    def text(self, text: str) -> str:
        if text not in self._known:
            clean = without_credentials(plain(text))
            clean = self._own_home.sub("~", clean) if self._own_home else clean
            clean = _WINDOWS_HOME.sub("~", _HOME.sub("~", clean))
            self._known[text] = self._accounts.hide(_NAMED_FOLDER.sub(rf"\1{STAND_IN}", clean))
        return self._known[text]

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(inner) for inner in value]
        return self.text(value) if isinstance(value, str) else value

    def run(self, run: Run) -> Run:
        """The same cells in the same order. Environments and cases keep their names."""
        environments = {
            name: replace(
                info,
                **{
                    field.name: self.data(getattr(info, field.name))
                    for field in fields(info)
                    if field.name in ("settings", "dockerfile", "matrix_file")
                },
            )
            for name, info in run.environments.items()
        }
        published = self.params(run.cells)
        return Run(
            [self._cell(cell, published) for cell in run.cells],
            environments,
            self.data(run.stacks),
            self.text(run.matrix_file),
            self.data(run.warnings),
        )

    def _cell(self, cell: Result, published: dict[str, str]) -> Result:
        message, signature = self.text(cell.message), self.text(cell.signature)
        params = {k: published[v] if isinstance(v, str) else v for k, v in cell.params.items()}
        tests = tuple(map(self.data, cell.tests))
        if (message, signature, params, tests) == (cell.message, cell.signature, cell.params, ()):
            return cell
        return replace(cell, message=message, signature=signature, params=params, tests=tests)

    def params(self, cells: Iterable[Result]) -> dict[str, str]:
        """What each parameter's text becomes, whatever the order of the cells."""
        values = {v for cell in cells for v in cell.params.values() if isinstance(v, str)}
        unchanged_first = sorted(values, key=lambda value: (self.text(value) != value, value))
        return {value: self._param(value) for value in unchanged_first}

    def _param(self, value: str) -> str:
        """Values that differ stay different, or their cells would share one place."""
        clean = candidate = self.text(value)
        number = 1
        while self._params.setdefault(candidate, value) != value:
            number += 1
            candidate = f"{clean} ({number})"
        return candidate


def texts_of(run: Run) -> Iterator[str]:
    """Every string of a run that may hold a path."""
    for cell in run.cells:
        yield cell.message
        yield cell.signature
        yield from (value for value in cell.params.values() if isinstance(value, str))
    environments = [vars(info) for info in run.environments.values()]
    yield from _strings([environments, run.stacks, run.matrix_file, run.warnings])


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
