"""Writes a first matrix file: the one that fits a project, or the demo in an empty folder."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.model.platform import X86, this_platform
from torch_matrix.spec.declared import Declared
from torch_matrix.spec.document import parse_document
from torch_matrix.spec.flags import Flags, check_flags
from torch_matrix.spec.matrix_file import MatrixFile, Spec
from torch_matrix.starter import SiteLookups
from torch_matrix.starter.cases import is_empty, own_case, read_for_own_cases
from torch_matrix.starter.demo import demo_files
from torch_matrix.starter.matrix import Starter, starter_for
from torch_matrix.starter.spec_for import has_docker
from torch_matrix.trials.options import Options, Progress
from torch_matrix.workspace import Workspace

MATRIX_FILE = "matrix.yaml"
_HEADER = (
    "# Every combination of these is an environment. "
    "`matrix plan` lists them, `matrix run` runs them."
)


@dataclass(frozen=True)
class Written:
    """What `write_starter` wrote."""

    files: list[Path]
    #: Which of the project's files were read, and what was chosen.
    notes: list[str]
    #: What `matrix plan --json` says of it. The demo is not planned.
    plan: dict[str, Any] | None = None


def write_starter(folder: Path, backend: str = "", progress: Progress | None = None) -> Written:
    """Write a matrix.yaml. One that cannot be planned raises, and is not written."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", "Name a folder.")
    for name in (MATRIX_FILE, "matrix.yml"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already", "Name another folder.")
    flags = Flags(backend=[name.strip() for name in (backend or "local").split(",")])
    check_flags(flags)
    if is_empty(folder):
        # Old wheels exist only for Linux on x86-64, where they are also the smallest.
        return Written(_write(folder, demo_files(this_platform() == X86, flags.backend)), [])

    lookups = SiteLookups(flags.backend, progress)
    project = read_for_own_cases(folder, lookups)
    if project.errors:
        raise project.errors[0]
    starter = starter_for(project, flags if backend else Flags(), lookups, has_docker())
    text = "\n".join([*_environments(starter), "", *_needs(project), *_cases(project), ""])
    document = parse_document(text, folder / MATRIX_FILE)
    with Workspace(Spec(document.parse(MatrixFile), document), progress=progress) as workspace:
        plan = workspace.preview(workspace.plan("all"), Options())
    return Written(_write(folder, {MATRIX_FILE: text}), project.summary() + starter.notes, plan)


def _write(folder: Path, files: dict[str, str]) -> list[Path]:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in files]


def _environments(starter: Starter) -> list[str]:
    lines = [_HEADER]
    if starter.matrix:
        lines += ["matrix:", *(f"  {key}: {_yaml(value)}" for key, value in starter.matrix.items())]
        lines[-1] += "          # local, docker, or both to learn whether the container matters"
        lines.append("  # packages: {numpy: [1.26.4, 2.1.3]}    # any package can be an axis")
    if starter.include or starter.offered:
        lines += ["", "# Add `torch:` beside a `from` to change only that.", "include:"]
        lines += [f"  - {_yaml(keys)}" for keys in starter.include]
        lines += [f"  # - {_yaml(keys)}    # left out: {why}" for keys, why in starter.offered]
    return lines


def _needs(project: Declared) -> list[str]:
    keys = project.as_keys()
    if len(project.requirements) == 1:
        keys["requirements"] = project.requirements[0]
    return [f"{key}: {_yaml(value)}" for key, value in keys.items()]


def _cases(project: Declared) -> list[str]:
    if case := own_case(project):
        return ["cases:", f"  - {_yaml(case)}"]
    return [
        "# No tests were found. Name a command here, or give it: matrix run -- COMMAND",
        "# cases:",
        '#   - {name: train, run: "python train.py --epochs 1"}',
    ]


def _yaml(value: Any) -> str:
    """Spell a value on one line, with quotes wherever any reader of YAML would need them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    is_plain = re.fullmatch(r"\.|[A-Za-z][\w./-]{4,}|\d+\.\d+\.\d+", value) and value != "false"
    return value if is_plain else json.dumps(value, ensure_ascii=False)
