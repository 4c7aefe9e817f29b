"""Makes a matrix from the command line: `matrix run --torch 2.2.2,2.6.0 -- pytest tests`."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.case_file import MOST_STEPS
from torch_matrix.spec.commands import split_variables
from torch_matrix.spec.declared.formats import split_extras
from torch_matrix.spec.document import Document, KeyPath
from torch_matrix.spec.matrix_file import MatrixFile, Spec
from torch_matrix.spec.overrides import with_overrides
from torch_matrix.spec.secrets import secrets_in_dotenv
from torch_matrix.util.redact import Redactor, secrets_in_command
from torch_matrix.util.versions import split_values

_FLAG_OF_KEY = {
    "requirements": "-r",
    "packages": "--with",
    "cases": "the command",
    "env": "the command",
}


@dataclass(frozen=True)
class Flags:
    """What the command line says in place of a matrix file, or on top of one."""

    command: Sequence[str] = ()
    torch: Sequence[str] = ()
    cuda: Sequence[str] = ()
    python: Sequence[str] = ()
    backend: Sequence[str] = ()
    packages: Sequence[str] = ()
    #: Each is `NAME=V,V`.
    vary: Sequence[str] = ()
    #: What `install` would say; `none` installs nothing of the project.
    install: str = ""
    timeout: str = ""
    #: Files of requirements, as paths from the current folder.
    requirements: Sequence[str] = ()
    #: These outrank the keys of every case.
    steps: int | None = None
    cuda_on_cpu: bool = False

    def __post_init__(self) -> None:
        steps = self.steps
        if steps is not None and (type(steps) is not int or not 1 <= steps <= MOST_STEPS):
            remedy = f"Give a number from 1 to {MOST_STEPS:,}."
            raise InputError(f"--steps cannot be {steps!r}", remedy)

    def words(self) -> list[str]:
        """Return the command line that says the same."""
        lists = {name: getattr(self, name) for name in ("torch", "cuda", "python", "backend")}
        pairs = [(f"--{name}", ",".join(values)) for name, values in lists.items()]
        pairs += [("--with", package) for package in self.packages]
        pairs += [("-r", file) for file in self.requirements]
        pairs += [("--vary", axis) for axis in self.vary]
        pairs += [("--install", self.install), ("--timeout", self.timeout)]
        pairs += [("--steps", str(self.steps or ""))]
        words = [word for pair in pairs if pair[1] for word in pair]
        words += ["--cuda-on-cpu"] if self.cuda_on_cpu else []
        return [*words, "--", *self.command] if self.command else words


class _CommandLine(Document):
    """Stands in for a file, so that errors name a flag and not a line."""

    def error(self, key_path: KeyPath, message: str, remedy: str = "") -> InputError:
        keys = [key for key in key_path if isinstance(key, str)] or ["the command line"]
        flag = _FLAG_OF_KEY.get(keys[0], f"--{keys[0]}")
        if keys[0] == "matrix" and keys[1:]:
            flag = "--vary" if keys[1] == "packages" else f"--{keys[1]}"
        if message.startswith("`"):
            message = message.partition("`: ")[2] or message
        return InputError(f"{flag}: {message}", remedy)


def check_flags(flags: Flags) -> None:
    """Raise for a flag with a bad value, before any time is spent on the project."""
    _CommandLine(Path("matrix.yaml"), _as_keys(flags, Path.cwd())).parse(MatrixFile)


def with_flags(base: Spec, flags: Flags, keeps_torch: bool = False) -> Spec:
    """Put the flags on top of a matrix.

    `--torch` replaces the torch of its entries, unless it `keeps_torch`, and a command its cases.
    """
    data = _as_keys(flags, base.folder)
    command_line = _CommandLine(base.document.path, data)
    given = command_line.parse(MatrixFile)
    keys = {key: getattr(given, key) for key in data if key != "matrix"}
    if keeps_torch and given.matrix:
        given = given.model_copy(update={"matrix": given.matrix.model_copy(update={"torch": []})})
    keys["env"] = base.file.env | given.env
    keys["requirements"] = list(dict.fromkeys([*base.file.requirements, *given.requirements]))
    if flags.packages:
        if base.file.package_axes:
            file = base.document.path
            raise InputError(f"--with cannot be added to the axes under `packages` in {file}")
        keys["packages"] = [*base.file.listed_packages, *given.listed_packages]
    spec = replace(
        base,
        file=base.file.model_copy(update=keys),
        document=base.document if base.is_from_file else command_line,
        arguments=_public_words(flags, base),
        steps=flags.steps,
        cuda_on_cpu=flags.cuda_on_cpu,
    )
    return with_overrides(spec, given, sets_install=bool(flags.install))


def _public_words(flags: Flags, spec: Spec) -> tuple[str, ...]:
    secrets = secrets_in_command(flags.words()) | secrets_in_dotenv(spec.folder)
    return tuple(Redactor(spec.variables, secrets).command(flags.words()))


def _as_keys(flags: Flags, folder: Path) -> dict[str, Any]:
    """Return the flags as the keys of a matrix file in `folder`."""
    axes = {name: list(getattr(flags, name)) for name in ("torch", "cuda", "python", "backend")}
    data: dict[str, Any] = {"matrix": axes | {"packages": dict(map(_axis, flags.vary))}}
    data["requirements"] = [_requirements_file(text, folder) for text in flags.requirements]
    if flags.command:
        data["env"], command = split_variables(flags.command)
        data["cases"] = [{"run": command}]
    if flags.packages:
        data["packages"] = list(flags.packages)
    if flags.install:
        data["install"] = "" if flags.install == "none" else flags.install
    if flags.timeout:
        data["timeout"] = flags.timeout
    return data


def _requirements_file(text: str, folder: Path) -> str:
    if not os.path.isfile(split_extras(text)[0]):
        raise InputError(f"-r {shlex.quote(text)}: there is no such file")
    return text if folder == Path.cwd() else os.path.abspath(text)


def _axis(text: str) -> tuple[str, list[str]]:
    name, equals, versions = text.partition("=")
    if not equals or versions.startswith("="):
        raise InputError(
            f"--vary {shlex.quote(text)}: this is not an axis", "Write it like numpy=1.26.4,2.1.3."
        )
    return name, split_values(versions) or [versions]
