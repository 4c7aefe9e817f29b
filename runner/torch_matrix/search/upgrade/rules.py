"""The known changes between releases: those of rules.yaml, and ruff's for NumPy's names."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from torch_matrix.diagnosis.known_packages import known_packages, package_of
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import run_program

#: What the tracer calls each operator.
OPERATORS = {"/": "div", "/=": "div", "//": "floor_divide"}
_RUFF = ("check", "--isolated", "--no-cache", "--exit-zero", "--select=NPY001,NPY201")


@dataclass(frozen=True, eq=False)
class Rule:
    """One change. With neither `error` nor `silent`, it is that the name in `find` is gone."""

    #: A dotted name, which may end in `*`; a `.method`; an operator; or `*` for any call.
    find: str = ""
    #: A regular expression for the error, and whether the call may give another result instead.
    error: str = ""
    silent: bool = False
    #: The release of torch that made the change, or another package's name and release.
    since: str = ""
    says: str = ""
    advice: str = ""
    #: The condition under which its edit is safe. Such an edit is never put into the patch.
    unsafe: str = ""
    #: Its edit is wrong for a line that also gets other numbers than tensors of integers.
    only_integers: bool = False

    #: The name's new place, or an expression for it. A final `*` stands for its last part.
    moved: str = ""
    #: Edits of a call: its function's new name, a keyword to add, to drop or to rename, and an
    #: argument to insert after a `first` one that is this text.
    rename: str = ""
    add: str = ""
    drop: str = ""
    keyword: tuple[str, ...] = ()
    first: str = ""
    insert: str = ""
    #: A keyword, and the expression for its new value, in which `{value}` stands for the old one.
    value: tuple[str, ...] = ()
    #: The expression to put in its place. In braces stand `left` and `right` of an operator, or
    #: the `call`, its `function`, the `self` of a method and the parameters that it `takes`.
    to: str = ""
    takes: str | None = None
    #: For a parameter that must be a literal: the text that stands for each value.
    spell: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the name that the tracer gives its calls."""
        return OPERATORS.get(self.find) or self.find.rpartition(".")[2]

    @property
    def is_removal(self) -> bool:
        return bool(self.find) and not self.says

    @property
    def has_edit(self) -> bool:
        of_arguments = self.add, self.drop, self.keyword, self.insert, self.value
        return any((self.moved, self.rename, self.to, *of_arguments))

    @property
    def renamed(self) -> str:
        """Return the whole name that `rename` gives a function."""
        return self.find.removesuffix(self.name) + self.rename

    def new_name(self, name: str) -> str:
        """Return where a name is now that is, or lies in, the one that moved."""
        return self.moved.replace("*", self.name) + name.removeprefix(self.find)


@cache
def known_rules() -> list[Rule]:
    rules = []
    for row in yaml.safe_load(Path(__file__).with_name("rules.yaml").read_bytes()):
        names = row.get("find", "")
        rules += [Rule(**row | {"find": n}) for n in ([names] if isinstance(names, str) else names)]
    return rules


def rules_for_error(error: str) -> list[Rule]:
    return [rule for rule in known_rules() if rule.error and re.search(rule.error, error)]


def rules_for_change(call_name: str) -> list[Rule]:
    return [rule for rule in known_rules() if rule.silent and rule.name == call_name]


def rules_for_name(name: str) -> list[Rule]:
    """Return the rules for a name that is gone, or that lies in a module that has moved."""
    own = [
        rule
        for rule in known_rules()
        if rule.is_removal
        and (name == rule.find or (rule.moved and name.startswith(f"{rule.find}.")))
    ]
    return own or ([rule] if (rule := numpy_rules([name]).get(name)) else [])


def numpy_rules(names: Iterable[str]) -> dict[str, Rule]:
    """Return what ruff knows of those of the names that NumPy has removed."""
    asked = tuple(sorted({name for name in names if re.fullmatch(r"numpy\.\w+", name)}))
    return _ask_ruff(asked) if asked else {}


@cache
def _ask_ruff(names: tuple[str, ...]) -> dict[str, Rule]:
    command = [sys.executable, "-m", "ruff", *_RUFF, "--output-format=json", "-"]
    source = "\n".join(["import numpy", *names, ""])
    rules = {}
    for found in json.loads(run_program(command, "ruff failed", Cancel(), stdin=source)):
        name = names[found["location"]["row"] - 2]
        edits = (found["fix"] or {}).get("edits", [])
        # An edit of the first line adds an import, and the new name then lacks its module.
        texts = [edit["content"] for edit in edits if edit["location"]["row"] > 1]
        is_whole = len(texts) == 1 and all(e["content"].count("from ") == 0 for e in edits)
        since = "NumPy 1.24" if found["code"] == "NPY001" else "NumPy 2.0"
        advice = found["message"].partition(". ")[2].removesuffix(".")
        rules[name] = Rule(name, since=since, advice=advice, moved=texts[0] if is_whole else "")
    return rules


def removed_in(name: str) -> str:
    """Return the release that removed a name or its module, as `Rule.since`; "" if unknown."""
    parts = name.split(".")
    package = known_packages().get(package_of(parts[0]))
    for length in range(len(parts), 1, -1):
        if package and (version := package.lifetime(".".join(parts[:length]))[1]):
            return version if package.name == "torch" else f"{package.name} {version}"
    return next((r.since for r in known_rules() if r.is_removal and r.find == name), "")
