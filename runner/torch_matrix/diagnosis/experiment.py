"""Writes the folder of `--init`: a matrix.yaml, and a case that should show the fault."""

import shutil
from dataclasses import replace
from pathlib import Path

import yaml

from torch_matrix.catalog.companions import release_before, release_for, torch_for
from torch_matrix.diagnosis.diagnosis import Diagnosis
from torch_matrix.diagnosis.hypotheses import Experiment
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.neighbours import neighbours, unsuited_stand_in
from torch_matrix.errors import InputError
from torch_matrix.util.shipped_files import CASES
from torch_matrix.util.versions import minor

#: Each compiled package with wheels has a release for this torch, and one for the next series.
_STAND_IN_TORCH = "2.5.1"
_CANNOT_SHOW = (
    "# The report gives too little to set this fault up, so the case may pass everywhere.\n"
    "# Add the reporter's script, packages and variables."
)


def write_experiment(diagnosis: Diagnosis, folder: Path) -> Path:
    """Write the experiment, overwriting nothing, and return the matrix file's path."""
    script = _experiment(diagnosis).script
    matrix_file = folder / "matrix.yaml"
    case = folder / "cases" / ("fault.py" if script else matching_case(diagnosis))
    for path in (matrix_file, case):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already", "Give --init a new folder.")
    try:
        case.parent.mkdir(parents=True, exist_ok=True)
        if script:
            case.write_text(f"{script}\n", encoding="utf-8")
        else:
            shutil.copytree(CASES / case.name, case, ignore=shutil.ignore_patterns("__pycache__"))
        matrix_file.write_text(matrix_text(diagnosis), encoding="utf-8")
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}"
        raise InputError(message, "Give --init a folder that you can write.") from None
    return matrix_file


def matching_case(diagnosis: Diagnosis) -> str:
    """Return the shipped case that tests the verdict, or without a verdict the symptom."""
    symptoms = [hypothesis for hypothesis in diagnosis.hypotheses if hypothesis.cause == "unknown"]
    hypotheses = [diagnosis.verdict] if diagnosis.verdict else symptoms
    return next((hypothesis.case for hypothesis in hypotheses if hypothesis.case), "health")


def can_show_fault(diagnosis: Diagnosis) -> bool:
    """Return whether the experiment has one side that should fail, and one that should pass."""
    experiment, verdict = _experiment(diagnosis), diagnosis.verdict
    if experiment.script or experiment.container or (verdict and verdict.case and experiment.cures):
        return bool(experiment.cures or experiment.container)
    failing = diagnosis.evidence.setup.build or unsuited_stand_in(diagnosis)
    return bool(failing and verdict and verdict.install and verdict.case)


def matrix_text(diagnosis: Diagnosis) -> str:
    lines = [
        f"# Written by `matrix diagnose`, whose verdict was: {diagnosis.cause}.",
        "# Put the reporter's script in cases/ once you have read it.",
        *([] if can_show_fault(diagnosis) else [_CANNOT_SHOW]),
        "include:",
    ]
    experiment = _experiment(diagnosis)
    for name, why, settings in neighbours(diagnosis, experiment):
        entry = yaml.safe_dump(
            {"name": name, **settings}, default_flow_style=True, sort_keys=False, width=400
        )
        lines += [f"  # {why}", f"  - {entry.strip()}"]
    if (arch := diagnosis.facts.value("gpu_arch")) and not experiment.script:
        lines.append(f"gpus: [{arch}]")
    return "\n".join([*lines, "cases: [cases/*]", ""])


def _experiment(diagnosis: Diagnosis) -> Experiment:
    """Return the verdict's experiment, with stand-ins for releases that the report omits."""
    experiment = diagnosis.verdict.experiment if diagnosis.verdict else Experiment()
    setup = diagnosis.evidence.setup
    if diagnosis.cause == "shm_too_small":
        return Experiment(container={"shm_size": "2g"}, broken={"shm_size": "64m"})
    packages = [known_packages()[name] for name in experiment.fault]
    if not experiment.cures and not all(package.published for package in packages):
        return Experiment()  # One that is compiled on the spot always fits its torch.
    if len(packages) != 1 or not packages[0].compiled:
        return experiment
    # A package that is compiled for a later torch asks for symbols that an earlier one lacks.
    name, catalog = packages[0].name, setup.catalog
    if diagnosis.facts.get(name):
        own = torch_for(name, diagnosis.facts.value(name), catalog)
        earlier = release_before("torch", minor(own), catalog) if own else {}
        return replace(experiment, fault=experiment.fault | earlier)
    if experiment.fault[name] != "latest":
        return experiment
    torch = catalog.resolve_release(diagnosis.facts.value("torch") or _STAND_IN_TORCH)
    fitting, later = release_for(name, torch), release_for(name, setup.next_series(torch) or torch)
    if experiment.container:  # The releases fit, and the system lacks something.
        return replace(experiment, fault={name: fitting or "latest", "torch": torch})
    cures = [{name: fitting}] if fitting and later and later != fitting else []
    return Experiment(experiment.script, {name: later or "latest", "torch": torch}, cures)
