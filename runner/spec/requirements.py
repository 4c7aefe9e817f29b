"""A project's requirements file, read into checked requirements."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import InputError
from runner.redact import has_credentials
from runner.spec.document import read_text
from runner.spec.fields import requirement


@dataclass
class Requirements:
    packages: list[str] = field(default_factory=list)
    #: The pages of `--find-links`.
    links: list[str] = field(default_factory=list)
    #: Lines that were left out, and why.
    notes: list[str] = field(default_factory=list)


def read_requirements(path: Path, found: Requirements, within: tuple[Path, ...] = ()) -> None:
    if path.resolve() in within:
        raise InputError(f"{path} includes itself")
    held = ""
    for number, raw in enumerate([*read_text(path).splitlines(), ""], 1):
        held += re.sub(r"(^|\s)#.*", "", raw)
        if held.endswith("\\"):
            held = held[:-1]
            continue
        line, held = re.sub(r"\s--hash[= ]\S+", "", held).strip(), ""
        option = re.fullmatch(r"(--[\w-]+|-\w)[ =]*(.*)", line)
        flag, value = option.groups() if option else ("", line)
        where = f"{path.name}:{number}"
        if flag in ("-r", "--requirement"):
            read_requirements(path.parent / value, found, (*within, path.resolve()))
        elif flag in ("-f", "--find-links") and _is_plain_url(value):
            found.links.append(value)
        elif flag in ("", "-e", "--editable") and re.fullmatch(r"\./?(\[.*\])?", value):
            found.notes.append(f"{where}: the project is not installed; `project:` imports it.")
        elif flag:
            found.notes.append(f"{where}: {flag} is left out; indexes are site settings.")
        elif line:
            try:
                found.packages.append(requirement(line))
            except ValueError as error:
                message, _, remedy = str(error).partition("\n")
                raise InputError(f"{path}:{number}: {message}", remedy) from None


def _is_plain_url(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[\w./:%+~-]+", text)) and not has_credentials(text)
