"""Collects what a report states, and chooses between statements that differ."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

from torch_matrix.diagnosis.text import Line
from torch_matrix.diagnosis.values import build_cuda, gibibytes, normalise
from torch_matrix.util.versions import in_series

#: The size that remedies ask for.
_ADVISED_SHM_GIB = 8


class Trust(IntEnum):
    """Ranks how directly a line describes the environment that failed."""

    OTHER_SETUP = 0  # another set-up: one that works, or one that a README asks for
    TAGGED = 1  # an image's tag, which later installs override
    REQUESTED = 2  # an install command
    WRITTEN = 3  # the reporter's own words
    LISTED = 4  # a package listing, or a path
    CORRECTED = 5  # a follow-up that replaces an earlier statement
    PRINTED = 6  # the running process


@dataclass(frozen=True)
class Fact:
    value: str
    line: Line
    trust: Trust
    #: The torch version that this was stated together with, if any.
    of_torch: str = ""


class ReportedFacts:
    """Holds every statement of a report, and picks the most trusted for each fact."""

    def __init__(self, other_setup: range = range(0)) -> None:
        #: The numbers of the lines that describe an environment that works.
        self._other_setup = other_setup
        self._stated: dict[str, dict[tuple[str, Trust, str], Fact]] = defaultdict(dict)

    def add(self, name: str, text: str, line: Line, trust: Trust, of_torch: str = "") -> bool:
        """Record a statement. Return False if the fact cannot have this value."""
        value = normalise(name, text)
        if not value:
            return False
        if line.number in self._other_setup:
            trust = Trust.OTHER_SETUP
        key = value, trust, of_torch
        if key not in self._stated[name] or line.number < self._stated[name][key].line.number:
            self._stated[name][key] = Fact(value, line, trust, of_torch)
        if name in ("torch", "torchvision", "torchaudio") and (cuda := build_cuda(text)):
            if name == "torch":
                self.add("cuda", cuda, line, trust, value)
            else:
                self.add(f"{name}_cuda", cuda, line, trust)
        if name == "shm_size" and gibibytes(value) >= _ADVISED_SHM_GIB:
            self.add("large_shm", "yes", line, trust)
        return True

    def add_groups(self, match: re.Match[str], line: Line, trust: Trust) -> None:
        groups = {name: text for name, text in match.groupdict().items() if text}
        torch = normalise("torch", groups.get("torch", ""))
        for name, text in groups.items():
            self.add(name, text, line, trust, torch if name in ("cuda", "cudnn") else "")

    def all(self, name: str) -> list[Fact]:
        """Return the statements of a fact: the most trusted first, and of those the earliest."""
        return sorted(self._stated[name].values(), key=lambda f: (-f.trust, f.line.number))

    def get(self, name: str) -> Fact | None:
        """Return the statement of a fact that is believed, if there is one."""
        stated = [fact for fact in self.all(name) if fact.trust > Trust.OTHER_SETUP]
        if name != "torch" and any(fact.of_torch for fact in stated):
            torch = self.value("torch")
            stated = [f for f in stated if not f.of_torch or same_release(f.of_torch, torch)]
        if not stated or (name == "cudnn" and self.value("cuda") == "cpu"):
            return None
        # "1.4" in the title and "1.4.0" further down are one statement.
        finer = (fact for fact in stated if fact.value.startswith(f"{stated[0].value}."))
        return next(finer, stated[0])

    def value(self, name: str) -> str:
        fact = self.get(name)
        return fact.value if fact else ""

    def lines(self, *names: str) -> tuple[Line, ...]:
        return tuple(fact.line for name in names if (fact := self.get(name)))


def same_release(one: str, other: str) -> bool:
    return in_series(one, other) or in_series(other, one)
