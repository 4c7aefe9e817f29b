"""Writes the folder of `--init`: a matrix.yaml and the shipped case that matches."""

import shutil
from pathlib import Path

import yaml

from runner.diagnose.diagnosis import Diagnosis
from runner.diagnose.neighbours import neighbours, suspect_companions
from runner.errors import InputError
from runner.util.shipped_files import CASES

_FALLBACK_CASE = "health"


def write_experiment(diagnosis: Diagnosis, folder: Path) -> Path:
    """Write the experiment, overwriting nothing, and return the matrix file's path."""
    case = matching_case(diagnosis)
    matrix_file, case_folder = folder / "matrix.yaml", folder / "cases" / case
    imports = {
        folder / "cases" / f"import-{name}.py": name for name in suspect_companions(diagnosis)
    }
    for path in (matrix_file, case_folder, *imports):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already", "Give --init a new folder.")
    text = matrix_text(diagnosis)
    try:
        shutil.copytree(CASES / case, case_folder, ignore=shutil.ignore_patterns("__pycache__"))
        for path, name in imports.items():
            path.write_text(f"import {name}\n\nprint({name}.__version__)\n", encoding="utf-8")
        with matrix_file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}",
            "Give --init a folder that you can write.",
        ) from None
    return matrix_file


def matching_case(diagnosis: Diagnosis) -> str:
    """Return the shipped case that tests the verdict, or without a verdict the symptom."""
    symptoms = [hypothesis for hypothesis in diagnosis.hypotheses if hypothesis.cause == "unknown"]
    hypotheses = [diagnosis.verdict] if diagnosis.verdict else symptoms
    return next((hypothesis.case for hypothesis in hypotheses if hypothesis.case), _FALLBACK_CASE)


def matrix_text(diagnosis: Diagnosis) -> str:
    lines = [
        f"# Written by `matrix diagnose`, whose verdict was: {diagnosis.cause}.",
        "# Put the reporter's script in cases/ once you have read it.",
        "# Each environment also runs on the CPU: a failure there is not CUDA's.",
        "include:",
    ]
    for name, why, settings in neighbours(diagnosis):
        entry = yaml.safe_dump(
            {"name": name, **settings}, default_flow_style=True, sort_keys=False, width=400
        )
        lines += [f"  # {why}", f"  - {entry.strip()}"]
    if arch := diagnosis.facts.value("gpu_arch"):
        lines.append(f"gpus: [{arch}]")
    return "\n".join([*lines, "cases: [cases/*]", ""])
