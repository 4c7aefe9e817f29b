"""Hides home folders and the current user's name in what is meant to be published."""

import getpass
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from torch_matrix.model.result import Result, Run, Test
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.text import plain

STAND_IN = "USER"

#: Account names that identify nobody, and that logs are full of as ordinary words.
_GENERIC_ACCOUNTS = frozenset({
    "admin", "app", "build", "data", "default", "dev", "docker", "gpu", "max", "nvidia", "python",
    "pytorch", "root", "runner", "test", "torch", "ubuntu", "user", "worker",
})  # fmt: skip
_NAME = r"\w(?:[\w.@-]{0,62}\w)?"
# Not inside a URL or a relative path; `-I/home/me` and `file:///home/me` are paths. Each pattern
# starts with a literal, which makes the search several times faster.
_HOME = re.compile(
    r"/(?:(?<![\w.~/-]/)|(?<=-[IL]/)|(?<=file:///))"
    rf"(?:(?:[\w.-]{{1,40}}/){{0,3}}?(?:home\d*|homes|[Uu]sers)/{_NAME}|root(?![\w-]))"
)
_WINDOWS_HOME = re.compile(rf"C:\\{{1,2}}Users\\{{1,2}}{_NAME}")
_NAMED_FOLDER = re.compile(r"(pytest-of-|torchinductor_)\w(?:[\w.-]{0,62}\w)?")


class Scrubber:
    """Replaces home folders with `~` and the user's name with USER, and drops credentials."""

    def __init__(self) -> None:
        self._rules = [(_HOME, "~"), (_WINDOWS_HOME, "~"), (_NAMED_FOLDER, rf"\1{STAND_IN}")]
        with suppress(KeyError, OSError, RuntimeError):  # A uid without an account.
            if len(Path.home().parts) > 2:
                self._rules.insert(0, (re.compile(rf"{re.escape(str(Path.home()))}(?![\w-])"), "~"))
        with suppress(KeyError, OSError):
            user = getpass.getuser()
            if len(user) > 2 and user.lower() not in _GENERIC_ACCOUNTS:
                name = re.escape(user)
                self._rules.append((re.compile(rf"{name}(?<![^\W_]{name})(?![^\W_])"), STAND_IN))
        self._known: dict[str, str] = {}
        self._params: dict[str, str] = {}
        self._test_ids: dict[str, str] = {}

    def text(self, text: str) -> str:
        if text not in self._known:
            clean = without_credentials(plain(text))
            for pattern, replacement in self._rules:
                clean = pattern.sub(replacement, clean)
            self._known[text] = clean
        return self._known[text]

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(inner) for inner in value]
        return self.text(value) if isinstance(value, str) else value

    def run(self, run: Run) -> Run:
        """Scrub a run. Cells keep their order, and environments and cases their names."""
        environments = {
            name: replace(
                info,
                added_pins={self.text(pin): self.text(why) for pin, why in info.added_pins.items()},
                **{
                    field.name: self.data(getattr(info, field.name))
                    for field in fields(info)
                    if field.name in ("settings", "dockerfile", "matrix_file", "arguments")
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
            catalog=self.data(run.catalog),
            arguments=self.data(run.arguments),
            commits=run.commits,
            shards=run.shards,
        )

    def _cell(self, cell: Result, published: dict[str, str]) -> Result:
        message, signature = self.text(cell.message), self.text(cell.signature)
        params = {k: published[v] if isinstance(v, str) else v for k, v in cell.params.items()}
        tests = tuple(map(self._test, cell.tests))
        if cell.series:  # A path such as `/home/me/loss.txt 3` can read as a loss.
            values = {self.text(name): value for name, value in cell.values.items()}
            series = tuple({self.text(n): points for n, points in r.items()} for r in cell.series)
            cell = replace(cell, values=values, series=series)
        if cell.location or cell.retries:
            retries = tuple(
                replace(retry, message=self.text(retry.message), cause=self.text(retry.cause))
                for retry in cell.retries
            )
            cell = replace(cell, location=self.text(cell.location), retries=retries)
        if cell.deprecations:
            warnings = (replace(one, **self.data(vars(one))) for one in cell.deprecations)
            cell = replace(cell, deprecations=tuple(warnings))
        if cell.timing:
            cell = replace(cell, timing={self.text(n): row for n, row in cell.timing.items()})
        if (message, signature, params, tests) == (cell.message, cell.signature, cell.params, ()):
            return cell
        return replace(cell, message=message, signature=signature, params=params, tests=tests)

    def _test(self, test: Test) -> Test:
        name, message = self.test_id(test["id"]), self.text(test["message"])
        if "location" in test:
            test = test | {"location": self.text(test["location"])}
        if "retried" in test:
            test = test | {"retried": self.text(test["retried"])}
        if name == test["id"] and message == test["message"]:
            return test
        return test | {"id": name, "message": message}

    def test_id(self, name: str) -> str:
        """Scrub a test's id. Two tests never get the same one."""
        if name not in self._test_ids:
            self._test_ids[name] = self._param(name)
        return self._test_ids[name]

    def params(self, cells: Iterable[Result]) -> dict[str, str]:
        """Return what each parameter's text becomes, whatever the order of the cells."""
        values = {v for cell in cells for v in cell.params.values() if isinstance(v, str)}
        unchanged_first = sorted(values, key=lambda value: (self.text(value) != value, value))
        return {value: self._param(value) for value in unchanged_first}

    def _param(self, value: str) -> str:
        """Scrub a value, and number it if another became the same: cells must stay apart."""
        clean = candidate = self.text(value)
        number = 1
        while self._params.setdefault(candidate, value) != value:
            number += 1
            candidate = f"{clean} ({number})"
        return candidate


def are_one_signature(a: str, b: str) -> bool:
    """Return whether two signatures are the same, though either may have been scrubbed."""
    return a == b or could_stand_for(a, b) or could_stand_for(b, a)


def could_stand_for(published: str, text: str) -> bool:
    """Return whether `published` is `text` with names hidden. Each machine hides its own user."""
    if STAND_IN not in published:
        return published == text
    first, *parts = map(re.escape, published.split(STAND_IN))
    if not parts[-1]:
        parts[-1] = r"\Z"
    # Atomic groups, as Python 3.10 can spell them: a stranger's report must not make this slow.
    groups = (rf"(?=(?P<g{n}>[\w.@-]{{1,64}}?{part}))(?P=g{n})" for n, part in enumerate(parts))
    return bool(re.fullmatch(first + "".join(groups), text))
