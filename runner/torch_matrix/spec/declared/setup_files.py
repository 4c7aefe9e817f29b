"""Reads setup.cfg, and setup.py through its build backend."""

import configparser
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.records import Metadata
from torch_matrix.spec.declared.requirements import Requirements, read_requirements
from torch_matrix.spec.document import read_text, suggest
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name


def read_ini(path: Path) -> configparser.RawConfigParser:
    """Return the sections of an INI file, and none if there is no such file."""
    config = configparser.RawConfigParser(
        strict=False, allow_no_value=True, inline_comment_prefixes=["#"]
    )
    try:
        config.read_file(read_text(path).splitlines() if path.is_file() else [], path.name)
    except (configparser.Error, AttributeError) as error:  # The latter for a stray indented line.
        raise InputError(f"{path}: not a valid INI file: {one_line(str(error), 200)}") from None
    return config


def setup_cfg_metadata(path: Path) -> Metadata:
    config = read_ini(path)

    def value(section: str, key: str) -> str:
        old_spelling = config.get(section, key.replace("_", "-"), fallback="")
        return (config.get(section, key, fallback=old_spelling) or "").strip()

    def listed(section: str, key: str) -> list[str]:
        text, found = value(section, key), Requirements()
        if text.startswith("file:"):
            for name in text.removeprefix("file:").split(","):
                read_requirements(path.parent / name.strip(), found)
            return found.packages
        # To setuptools, semicolons part the items of a list that is on one line.
        is_one_line = "\n" not in (config.get(section, key, fallback="") or "")
        for item in text.split(";") if is_one_line else text.splitlines():
            if item := item.strip():
                found.add(item, path.name)
        return found.packages

    section = "options.extras_require"
    names = config.options(section) if config.has_section(section) else []
    return Metadata(
        name=value("metadata", "name"),
        python=value("options", "python_requires"),
        dependencies=listed("options", "install_requires"),
        extras={canonicalize_name(name): listed(section, name) for name in names},
        tests_require=listed("options", "tests_require"),
    )


def read_setup_cfg(path: Path, extras: Sequence[str], found: Requirements) -> None:
    metadata = setup_cfg_metadata(path)
    if not metadata.dependencies and not metadata.extras:
        raise InputError(f"{path} lists no `install_requires`", "Name setup.py, if that does.")
    add_metadata(metadata, path, extras, found)


def add_metadata(
    metadata: Metadata, path: Path, extras: Sequence[str], found: Requirements
) -> None:
    """Add a package's dependencies, its named extras, and those of its extras that they name."""
    found.python = metadata.python
    for text in metadata.dependencies:
        found.add(text, path.name)
    names = list(map(canonicalize_name, extras))
    for name in names:  # It grows meanwhile.
        if name not in metadata.extras:
            raise InputError(f"{path} has no extra {name!r}", suggest(name, list(metadata.extras)))
        for text in metadata.extras[name]:
            if package_name(text) == canonicalize_name(metadata.name):
                named = sorted(map(canonicalize_name, Requirement(text).extras))
                names += [other for other in named if other not in names]
            else:
                found.add(text, path.name)
