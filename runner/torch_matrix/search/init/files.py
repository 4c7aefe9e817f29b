"""Writes a search's best environment down: a matrix file, and its pins."""

import json
import shlex
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.search.init.pins import Resolved
from torch_matrix.search.init.result import InitResult
from torch_matrix.spec.matrix_file import Spec
from torch_matrix.util.files import write_atomically
from torch_matrix.util.redact import HIDDEN, Redactor, public_variables
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name
from torch_matrix.uv import Sources

MATRIX, PINS = "matrix.yaml", "matrix-pins.txt"


def check_free(folder: Path, copies: Path) -> None:
    """Raise unless the files are absent, or just as an earlier search left them."""
    for name in (MATRIX, "matrix.yml", PINS):
        path, copy = folder / name, copies / name
        is_ours = path.is_file() and copy.is_file() and path.read_bytes() == copy.read_bytes()
        if (path.exists() or path.is_symlink()) and not is_ours:
            raise InputError(f"{path} exists already", "Move it away, or run it: matrix run.")


def write_files(folder: Path, copies: Path, texts: dict[str, str]) -> list[str]:
    check_free(folder, copies)  # A search takes minutes.
    for name, text in texts.items():
        write_atomically(copies / name, text)
        write_atomically(folder / name, text)
    return [str(folder / name) for name in texts]


def pins_text(resolved: Resolved, sources: Sources) -> str:
    choice = resolved.choice
    lines = [
        f"# Every package of the environment, for Python {choice.python}: pip install -r {PINS}"
    ]
    if choice.unbuilt:
        names = ", ".join(map(package_name, choice.unbuilt))
        lines.append(f"# For {names}, install torch first, and give pip --no-build-isolation.")
    lines += [f"--find-links {link}" for link in sources.links]
    lines += [f"--extra-index-url {index}" for index in sources.indexes]
    for name, pin in resolved.pins.items():
        want, others = choice.want(name), resolved.dependents.get(name, [])
        why = want.origin if want and want.origin else others and f"via {', '.join(others[:4])}"
        lines.append(f"{pin:<31}  # {one_line(why, 100)}" if why else pin)
    return "\n".join([*lines, ""])


def matrix_text(
    found: InitResult, resolved: Resolved, spec: Spec, case: Case, steps: int | None
) -> str:
    """Return the matrix file. `steps` is the limit that the command ran under."""
    choice, hide = resolved.choice, Redactor(spec.variables, case.secrets)
    ending = (
        found.verdict.removesuffix(":") if found.missing_path else f"{found.verdict} {found.error}"
    )
    lines = [
        f"# Written by `matrix init`. {one_line(ending, 300)}",
        "matrix:",
        f"  torch: [{choice.torch}]",
        f'  python: ["{choice.python}"]',
        f"  backend: [{found.backend}]",
        f"  requirements: {PINS}",
        "",
    ]
    if choice.install:
        lines.append(f"install: {json.dumps(choice.install)}")
    if choice.on_path:
        lines.append("project: .                # puts this folder on PYTHONPATH")
    variables = public_variables({n: v for n, v in spec.file.env.items() if v is not None})
    if public := {name: value for name, value in variables.items() if HIDDEN not in value}:
        lines.append(f"env: {_quoted(public)}")
    if secret := sorted(variables.keys() - public.keys()):
        lines.append(f"# Set these secrets yourself: {', '.join(secret)}")
    if spec.file.timeout:
        lines.append(f"timeout: {spec.file.timeout:g}")
    command = hide.command(case.file.run)
    remark = "" if command == case.file.run else f"    # put the secret in place of {HIDDEN}"
    lines += [
        "cases:",
        f"  - name: {_quoted(case.name)}",
        f"    run: {_quoted(shlex.join(command))}{remark}",
    ]
    if steps:
        lines.append(f"    steps: {steps}              # take this out to let it train to its end")
    if choice.cuda_on_cpu:
        lines.append("    cuda_on_cpu: true     # in the CPU column, its CUDA calls go to the CPU")
    return "\n".join([*lines, ""])


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
