"""Reads a project's requirements file as pip does."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import InputError
from runner.spec.document import read_text
from runner.spec.fields import requirement
from runner.util.redact import has_credentials


@dataclass
class Requirements:
    packages: list[str] = field(default_factory=list)
    #: The pages of `--find-links`.
    links: list[str] = field(default_factory=list)
    #: Lines that were left out, and why.
    notes: list[str] = field(default_factory=list)


def read_requirements(path: Path, found: Requirements, within: tuple[Path, ...] = ()) -> None:
    """Add the contents of a file, and of the files that it includes, to `found`."""
    import pip_requirements_parser as pip

    if path.resolve() in within:
        raise InputError(f"{path} includes itself")
    parse_line = pip.get_line_parser()
    for line in pip.preprocess(read_text(path).expandtabs(1)):
        if isinstance(line, pip.CommentLine):
            continue
        where = f"{path.name}:{line.line_number}"
        try:
            package, options, words = parse_line(line.line)
        except (pip.OptionParsingError, ValueError):  # Perhaps an option that only uv has.
            package, options, words = parse_line("")
            if not line.line.startswith("-"):
                package = line.line
        if re.fullmatch(r"\./?(\[.*\])?", package or "".join(options.editables)):
            found.notes.append(f"{where}: the project is not installed; `project:` imports it.")
        elif package:
            try:
                found.packages.append(requirement(package))
            except ValueError as error:
                message, _, remedy = str(error).partition("\n")
                raise InputError(f"{path}:{line.line_number}: {message}", remedy) from None
        elif options.requirements:
            name = " ".join([options.requirements[0].lstrip("="), *words])
            read_requirements(path.parent / name, found, (*within, path.resolve()))
        elif options.find_links and all(map(_is_plain_url, options.find_links)):
            found.links += options.find_links
        else:
            flag = re.findall(r"--[\w-]*|-\w?", line.line)[0]  # Its value may hold a password.
            found.notes.append(f"{where}: {flag} is left out; indexes are site settings.")


def _is_plain_url(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[\w./:%+~-]+", text)) and not has_credentials(text)
