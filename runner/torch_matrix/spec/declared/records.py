"""What the reader of projects returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix.errors import InputError
from torch_matrix.util.versions import package_name


@dataclass(frozen=True)
class Dependency:
    """A requirement that the project states itself."""

    #: With its extras and its marker.
    requirement: str
    #: A path from the project's folder.
    file: str
    #: 0 where no line spells it out, as when setup.py computes it.
    line: int = 0

    @property
    def name(self) -> str:
        return package_name(self.requirement)

    @property
    def specifier(self) -> SpecifierSet:
        return Requirement(self.requirement).specifier

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Metadata:
    """What a Python package says of itself, in setup.cfg or through its build backend."""

    name: str = ""
    python: str = ""
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    tests_require: list[str] = field(default_factory=list)
    #: The modules, other than torch, that setup.py imports though its build does not require them.
    imports: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OwnEnvironment:
    """A file that describes a whole environment, with the keys that go beside its `from`."""

    #: `conda`, `lock` or `dockerfile`.
    kind: str
    #: With any extras: `uv.lock[test]`.
    file: str
    context: str = ""
    target: str = ""

    def as_keys(self) -> dict[str, Any]:
        keys = {"from": self.file, "context": self.context, "target": self.target}
        return {key: value for key, value in keys.items() if value}


@dataclass
class Declared:
    """All that a project's files say about the environment that it needs."""

    folder: Path
    #: Its package's name, if it has one.
    name: str = ""
    #: The Pythons that it supports, as a specifier, and where it says so.
    python: str = ""
    python_file: str = ""
    python_line: int = 0
    #: The one that its authors use, as in `.python-version`.
    chosen_python: str = ""

    #: What it needs to run, torch included.
    dependencies: list[Dependency] = field(default_factory=list)
    #: What each extra of its package adds.
    extras: dict[str, list[Dependency]] = field(default_factory=dict)
    #: What the chosen extras, groups and lists add for its tests.
    test_dependencies: list[Dependency] = field(default_factory=list)
    #: The requirements on torch in tox's environments.
    tested_torches: list[str] = field(default_factory=list)

    is_package: bool = False
    chosen_extras: list[str] = field(default_factory=list)
    #: The values of these two keys of a matrix file.
    requirements: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    environments: list[OwnEnvironment] = field(default_factory=list)

    read: list[str] = field(default_factory=list)
    #: A file -> why nothing was taken from it.
    unread: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: What is wrong with the lists that it cannot do without. They are under `unread` too.
    errors: list[InputError] = field(default_factory=list)

    @property
    def install(self) -> str:
        """Return the value for `install`; "" if the project is no package."""
        extras = f"[{','.join(self.chosen_extras)}]" if self.chosen_extras else ""
        return f".{extras}" if self.is_package else ""

    def as_keys(self) -> dict[str, Any]:
        """Return the top-level keys of a matrix file that install what it needs."""
        keys = {key: getattr(self, key) for key in ("install", "requirements", "packages")}
        return {key: value for key, value in keys.items() if value}

    def summary(self) -> list[str]:
        """Say which files were read and which were not."""
        lines = [f"Read {', '.join(self.read)}."] if self.read else []
        for why in dict.fromkeys(self.unread.values()):
            names = [name for name in self.unread if self.unread[name] == why]
            more = f" and {len(names) - 8} more" if names[8:] else ""
            lines.append(f"Not read: {', '.join(names[:8])}{more} ({why}).")
        return [*lines, *self.notes]
