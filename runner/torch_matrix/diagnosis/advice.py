"""Fits a hypothesis's remedy to the platform, and adds the command that installs the cure."""

import shlex
from dataclasses import replace

from torch_matrix.catalog import companion_requirement, install_line
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.hypotheses import Hypothesis, Versions
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.util.versions import axis_requirement, minor

_OF_THE_BUILD = ("arch_unsupported", "driver_too_old", "cpu_only_build")


def with_advice(hypothesis: Hypothesis, e: Evidence) -> Hypothesis:
    cause, cures = hypothesis.cause, [c for c in hypothesis.experiment.cures if _suits_gpu(c, e)]
    platforms = [row for name, row in read_table("platforms.yaml").items() if e.setup.is_on(name)]
    fitted = next((row[cause] for row in platforms if cause in row), "")
    changes = ", or ".join(_in_words(cure) for cure in cures)
    parts = [hypothesis.remedy, f"Releases to try: {changes}." if changes else "", fitted]
    install = ""
    if cures and not e.setup.is_foreign:
        install = _command(cures[0], e)
    elif cause in _OF_THE_BUILD and (e.setup.arch or cause != "arch_unsupported"):
        better = None if hypothesis.remedy else e.setup.better_build()
        if cause == "cpu_only_build" and e.setup.may_be_cpu:
            better = better or e.setup.build  # No CUDA is stated, so it is one with CUDA.
        install = _torch_command(better, {}, e) if better else ""
    remedy = " ".join(filter(None, parts)) or read_table("causes.yaml")[cause]["remedy"]
    if (build := e.setup.build) and build.known and build.source == "wheel":
        # PyTorch Geometric's advice names a page of wheels, one for each series of torch.
        remedy = remedy.replace("TORCH+CUDA", f"{minor(build.torch)}.0+{build.variant}")
    return replace(hypothesis, remedy=remedy, install=install)


def _suits_gpu(cure: Versions, e: Evidence) -> bool:
    build = e.setup.closest_build(cure["torch"]) if "torch" in cure else None
    return not (build and e.setup.lacks_code(build))


def _in_words(cure: Versions) -> str:
    return " with ".join(
        f"the latest {name}" if version == "latest" else f"{name} {version}"
        for name, version in cure.items()
    )


def _command(cure: Versions, e: Evidence) -> str:
    """Return the command for a cure. Packages that are built with torch come from its index."""
    build = e.setup.closest_build(cure["torch"]) if "torch" in cure else e.setup.build
    if build and build.known and set(cure) <= {"torch", *COMPANIONS}:
        return _torch_command(build, cure, e)
    words = [name if v == "latest" else axis_requirement(name, v) for name, v in cure.items()]
    return shlex.join(["pip", "install", *(["-U"] if "latest" in cure.values() else []), *words])


def _torch_command(build: Build, cure: Versions, e: Evidence) -> str:
    """Return the command that installs a build, with the companions that the reporter has."""
    if build.source == "conda":
        return " ".join([install_line(build), *(name for name in COMPANIONS if name in cure)])
    # The default index has only CPU builds for Windows, and to pip 2.5.1+cpu satisfies ==2.5.1.
    tagged = any("+cu" in line.lower for line in e.facts.lines("torch")) and cure
    if tagged or e.setup.is_on("windows") or e.facts.value("cuda") == "cpu":
        build = replace(build, default=False)
    hosted = e.setup.is_on("kaggle") or e.setup.is_on("colab")
    names = [name for name in COMPANIONS if hosted or name in cure or e.facts.get(name)]
    return " ".join([install_line(build), *(companion_requirement(build, n) or n for n in names)])
