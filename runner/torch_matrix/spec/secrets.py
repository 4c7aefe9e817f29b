"""Finds the secrets that a case is given: in its command, its parameters and the project's .env."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch_matrix.project.listing import list_project
from torch_matrix.util.redact import Redactor, secrets_in_command, secrets_in_value
from torch_matrix.util.secret_values import is_random, snake_case
from torch_matrix.util.text import decode

_DOTENV = re.compile(r"\.env(rc|[._-](?!example|sample|template|dist).*)?|.*\.env")
_LARGEST_DOTENV = 1 << 20
_NAMES_A_THING = re.compile(
    r"(^|_)(id|sha\d*|md5|hash|commit|rev|revision|version|name|model|dir|path|devices)$"
)

Parameters = Mapping[str, Sequence[Any]]


def secrets_in_case(command: Sequence[str], params: Parameters) -> set[str]:
    found = secrets_in_command(command)
    for name, values in params.items():
        place = f"{{{name}}}"
        for value in values:
            if isinstance(value, str):
                found |= secrets_in_command([f"--{name}={value}"])
                if any(place in word for word in command):  # As in `--token {account}`.
                    found |= secrets_in_command([word.replace(place, value) for word in command])
            elif isinstance(value, dict | list):
                found |= secrets_in_command([json.dumps(value)])
    return found


def secrets_in_dotenv(folder: Path) -> set[str]:
    """Return the secrets in `.env`, `.env.local`, `prod.env` and the like.

    They are looked for anywhere in a project's folder, and above it, where `load_dotenv` looks.
    """
    within = (Path(file) for file in list_project(str(folder)).files if ".env" in file)
    above = (path for parent in folder.parents for path in parent.glob(".env*"))
    found: set[str] = set()
    for path in {*within, *above}:
        with suppress(OSError):  # Then the case cannot read it either.
            is_small = path.is_file() and path.stat().st_size <= _LARGEST_DOTENV
            if is_small and _DOTENV.fullmatch(path.name):
                found |= _secrets_in_lines(decode(path.read_bytes(), "replace"))
    return found


def _secrets_in_lines(text: str) -> set[str]:
    from dotenv.parser import parse_stream

    found: set[str] = set()
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.error:  # A shell may still understand it.
            found |= secrets_in_command(["-c", line.original.string])
        elif line.key and line.value:
            value = line.value.strip()
            found |= secrets_in_value(line.key, value) | secrets_in_command(["-c", value])
            last = value.rpartition("/")[2] if "://" in value else value  # A webhook's own part.
            if is_random(last) and not _NAMES_A_THING.search(snake_case(line.key)):
                found.add(last)
    return found


def public_parameters(params: Parameters, hide: Redactor) -> dict[str, dict[str, str]]:
    """For each parameter, map the `repr` of each value that holds a secret to what is shown."""
    hidden: dict[str, dict[str, str]] = {}
    for name, values in params.items():
        for value in values:
            text = value if isinstance(value, str) else json.dumps(value)
            shown = hide.command([name, text])[1]
            if shown != text:
                taken = hidden.setdefault(name, {})
                # Values that differ must stay different, or their cells would be one.
                number = f" ({len(taken) + 1})" if shown in taken.values() else ""
                taken[repr(value)] = shown + number
    return hidden
