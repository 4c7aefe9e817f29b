"""The files that a Dockerfile copies in: a template's own, and matrix's tools."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from runner.backends import conda
from runner.cancel import Cancel
from runner.errors import InputError
from runner.plan.environment import Environment
from runner.settings import Settings
from runner.spec.snapshot import Files, files_under

#: In a build's context without being in the template's folder.
_PROVIDED = ("micromamba", "ca.pem", "Dockerfile")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")


def template_files(env: Environment, dockerfile: str) -> Files:
    """What a user's template copies from its own folder."""
    files: Files = {}
    if env.template is None:
        return files
    folder = env.template.parent
    for instruction, sources in _copies(dockerfile):
        try:
            paths = [path for source in sources for path in _matches(folder, source)]
            if not paths and not any(source in _PROVIDED for source in sources):
                raise InputError(f"nothing in {folder} matches")
        except InputError as error:
            message = f"{env.template}: {instruction:.200}: {error.message}"
            raise InputError(message, error.remedy) from None
        for path in paths:
            inside = files_under(path).values() if path.is_dir() else [path]
            files |= {file.relative_to(folder).as_posix(): file for file in inside}
    return files


def _instructions(dockerfile: str) -> Iterator[tuple[str, str]]:
    """Each instruction's name and arguments, its continued lines joined as Docker does."""
    escape = "`" if re.match(r"(?i)(?:#.*=.*\n)*#\s*escape\s*=\s*`", dockerfile) else "\\"
    lines = iter(dockerfile.split("\n"))
    text = ""
    for line in map(str.rstrip, lines):
        if not line or line.lstrip().startswith("#"):
            continue
        text += line.removesuffix(escape)
        if line.endswith(escape):
            continue
        name, arguments, *_ = [*text.split(maxsplit=1), "", ""]
        yield name.upper(), arguments
        for end in re.findall(r"""(?<!\S)<<-?['"]?([A-Za-z_]\w*)""", text):
            if re.search(rf"(?m)^\s*{end}\s*$", dockerfile):  # A here-document: skip its body.
                next((line for line in lines if line.strip() == end), None)
        text = ""


def _copies(dockerfile: str) -> Iterator[tuple[str, list[str]]]:
    """Each COPY and ADD that reads the build's context, with its sources."""
    variables: dict[str, str] = {}

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2]) or (match[0] if match[3] is None else match[3])

    for name, arguments in _instructions(dockerfile):
        if name in ("ARG", "ENV"):
            pairs = re.sub(r"^(\w+)\s+([^=]*)$", r'\1="\2"', arguments)
            for key, text in re.findall(r"""(\w+)=("[^"]*"|'[^']*'|\S*)""", pairs):
                variables[key] = _VARIABLE.sub(value, text.strip("'\""))
        elif name in ("COPY", "ADD"):
            rest = re.sub(r"^(?:--\S+\s+)*", "", arguments)
            if "--from" in arguments.removesuffix(rest):
                continue
            sources = [
                _VARIABLE.sub(value, word)
                for word in _words(rest)[:-1]
                if not re.match(r"<<|\w+://|git@", word)
            ]
            if sources := [source for source in sources if "://" not in source]:
                yield " ".join([name, *arguments.split()]), sources


def _words(arguments: str) -> list[str]:
    try:
        words = json.loads(arguments)
    except (ValueError, RecursionError):
        words = None
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return words
    return [word.strip("'\"") for word in arguments.split()]


def _matches(folder: Path, source: str) -> list[Path]:
    name = posixpath.normpath(source.lstrip("/"))
    parts = name.split("/")
    if parts[0] == "..":
        raise InputError(f"{source} is outside the template's folder", f"Move it into {folder}.")
    if any("**" in part and part != "**" for part in parts):
        raise InputError("** cannot be part of a name", "Write * for any characters.")
    try:
        if re.search(r"[*?\[]", name):
            return [path for path in folder.glob(name.replace("[^", "[!")) if path.exists()]
        if (folder / name).exists():
            return [folder / name]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {source:.200}: {error}") from None
    if source in _PROVIDED:
        return []
    remedy = 'A name with a space needs the form COPY ["my file", "/opt/"].'
    if "$" in source:
        remedy = "Give the variable a value with ARG or ENV."
    raise InputError(f"{source} is not in {folder}", remedy)


def tool_files(dockerfile: str, settings: Settings, cancel: Cancel, machine: str) -> Files:
    """The programs and certificates that the shipped templates copy in."""
    import certifi

    files: Files = {}
    if "ca.pem" in dockerfile:
        files["ca.pem"] = settings.ca_bundle or Path(certifi.where())
    if "COPY micromamba" in dockerfile:
        files["micromamba"] = conda.micromamba(settings, cancel, conda.subdir("linux", machine))
    return files
