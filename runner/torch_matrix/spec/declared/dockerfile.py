"""Reads a Dockerfile's stages, arguments and sources. Building it is left to the engine."""

import glob
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.spec.document import read_text

_CONTINUED = re.compile(r"\\[ \t]*\n")
_HERE_DOCUMENT = re.compile(r"(?ms)<<-?[\"']?(\w+)[\"']?[^\n]*\n.*?^\s*\1$")
_HAS_PYTHON = re.compile(r"(?i)python|torch|conda|mamba|\b(pip3?|uv|poetry|pixi)\b")
#: The engine sets these itself.
_PREDEFINED = re.compile(r"(?i)(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)|\w+_proxy|BUILDKIT_\w+")


@dataclass
class Stage:
    name: str
    #: An image, or an earlier stage's name.
    base: str
    #: Its instructions, each as its keyword in upper case and the rest of its line.
    lines: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Dockerfile:
    stages: list[Stage]
    #: An argument -> whether it has a default.
    arguments: dict[str, bool]

    def stage(self, target: str) -> Stage | None:
        """Return the stage with this name, or the last one."""
        named = [stage for stage in self.stages if stage.name == target.lower() or not target]
        return named[-1] if named else None

    def lineage(self, stage: Stage) -> list[Stage]:
        """Return a stage and those that it starts from."""
        earlier = self.stages[: self.stages.index(stage)]
        parent = next((other for other in earlier if other.name == stage.base.lower()), None)
        return [stage, *(self.lineage(parent) if parent else [])]

    def better_target(self) -> str:
        """Return the last stage with a Python, if the final one shows no sign of having one."""

        def has_python(stage: Stage) -> bool:
            texts = [s.base + " ".join(rest for _, rest in s.lines) for s in self.lineage(stage)]
            return any(map(_HAS_PYTHON.search, texts))

        last = self.stages[-1]
        if has_python(last):
            return ""
        named = [stage for stage in self.stages if stage.name and has_python(stage)]
        return named[-1].name if named else ""

    def takes(self, argument: str) -> bool:
        return argument in self.arguments or bool(_PREDEFINED.fullmatch(argument))

    def unset_arguments(self, given: Collection[str]) -> list[str]:
        unset = [name for name, has_default in self.arguments.items() if not has_default]
        return [name for name in unset if name not in given and not _PREDEFINED.fullmatch(name)]

    def missing_sources(self, context: Path) -> list[str]:
        """Return what COPY and ADD name, and a context lacks."""
        missing = []
        for keyword, rest in (line for stage in self.stages for line in stage.lines):
            if keyword not in ("COPY", "ADD") or "--from=" in rest or "<<" in rest:
                continue
            words = re.findall(r'"([^"]*)"', rest) if rest.endswith("]") else rest.split()
            for word in (word.strip("'\"") for word in words[:-1]):
                is_plain = not re.search(r"^--|\$|://|^git@|\*", word)
                if is_plain and not glob.glob(word.lstrip("/") or ".", root_dir=context):
                    missing.append(word)
        return missing

    def context_within(self, path: Path, top: Path) -> Path:
        """Return the nearest folder, from the file's own up to `top`, that lacks the least."""
        folders = [folder for folder in path.parents if folder.is_relative_to(top)]
        return min(folders or [path.parent], key=lambda at: len(self.missing_sources(at)))


def read_dockerfile(path: Path) -> Dockerfile:
    text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", "\n".join([*read_text(path).splitlines(), ""]))
    if not text:
        raise InputError(f"{path} is empty")
    found = Dockerfile([], {})
    for line in _CONTINUED.sub(" ", _HERE_DOCUMENT.sub("<<", text)).splitlines():
        keyword, _, rest = " ".join(line.split()).partition(" ")
        keyword, words = keyword.upper(), [w for w in rest.split() if not w.startswith("--")]
        if keyword == "FROM" and words:
            found.stages.append(Stage(words[2].lower() if words[2:] else "", words[0]))
        elif found.stages:
            found.stages[-1].lines.append((keyword, rest))
        if keyword == "ARG":
            for name, equals in re.findall(r"""(\w+)(=?)(?:"[^"]*"|'[^']*'|\S)*""", rest):
                found.arguments[name] = bool(equals) or found.arguments.get(name, False)
    if not found.stages:
        raise InputError(f"{path} has no FROM line")
    return found
