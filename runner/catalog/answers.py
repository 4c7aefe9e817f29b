"""Writes the answers of `matrix check`, each as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from runner.catalog.catalog import Catalog
from runner.catalog.cuda_names import sm_name
from runner.catalog.install import install_line
from runner.catalog.model import GpuModel
from runner.catalog.rules import Judgement, judge, smallest_change, working_builds
from runner.model.build import Build
from runner.util.versions import numbers

_WORST_FIRST = ("cpu_only", "unsupported", "driver_too_old", "jit", "unknown", "native")
_BUILD_KEYS = ("torch", "cuda", "cudnn", "source", "channel", "sass", "ptx", "default", "measured")


@dataclass(frozen=True)
class Answer:
    text: str
    document: dict[str, Any]


def on_gpus(catalog: Catalog, build: Build, gpus: Sequence[GpuModel], driver: str) -> Answer:
    """Answer with a verdict for each GPU, the worst first and at the top of the JSON."""
    answers = sorted(
        (_on_gpu(catalog, build, gpu, driver) for gpu in gpus),
        key=lambda answer: _WORST_FIRST.index(answer.document["verdict"]),
    )
    first, *others = (answer.document for answer in answers)
    return Answer("\n\n".join(answer.text for answer in answers), {**first, "other_gpus": others})


def without_gpu(catalog: Catalog, build: Build | None) -> Answer:
    found = Judgement("unknown", "This machine has no NVIDIA GPU, or no driver for one.")
    if build and build.cuda == "cpu":
        found = judge(build, "", catalog=catalog)
    rows = _build_rows(build) if build else [("build", "the python on PATH has no torch")]
    rows.append(("gpu", "none; name one with --gpu, as in --gpu 3080ti"))
    document = {"build": build and _build_document(build), "gpu": None, "change": None}
    return Answer(_text(found, rows), {**asdict(found), **document})


def what_works(catalog: Catalog, gpu: GpuModel, driver: str, like: Build) -> Answer:
    """List the builds that run natively and share `like`'s source, CUDA and channel."""

    def wanted(build: Build) -> bool:
        same = like.cuda in ("", build.cuda) and like.channel in ("", build.channel)
        return same and build.source == like.source

    builds = [build for build in catalog.all_builds if wanted(build)]
    working = [build for build in working_builds(catalog, gpu.arch, driver) if wanted(build)]
    kind = "wheel" if like.source == "wheel" else "conda package"
    rows = []
    if any(build.default for build in working):
        rows.append(("default index", _release_ranges([b for b in builds if b.default], working)))
    for cuda in sorted({build.cuda for build in working}, key=numbers):
        rows.append(
            (f"CUDA {cuda}", _release_ranges([b for b in builds if b.cuda == cuda], working))
        )
    if working:
        newest = max(working, key=lambda b: (numbers(b.torch), b.default, numbers(b.cuda)))
        rows.append(("newest", install_line(newest)))
        title = f"torch {kind}s that run natively on {_gpu_text(gpu, driver)}:"
    else:
        title = f"No such {kind} in the catalogue runs natively on {_gpu_text(gpu, driver)}."
    return Answer(
        "\n".join([title, *_aligned(rows)]),
        {
            "gpu": _gpu_document(gpu, driver),
            "builds": [{**_build_document(b), "install": install_line(b)} for b in working],
        },
    )


def _on_gpu(catalog: Catalog, build: Build, gpu: GpuModel, driver: str) -> Answer:
    found = judge(build, gpu.arch, driver, catalog)
    rows = [*_build_rows(build), ("gpu", _gpu_text(gpu, driver))]
    change = None
    if found.verdict == "unknown":
        rows.append(("to know", "give the wheel with --wheel, or its environment with --python"))
    elif found.verdict != "native":
        if better := smallest_change(catalog, build, gpu.arch, driver):
            change = {**_build_document(better), "install": _replace_command(build, better)}
            rows.append(("change", change["install"]))
            if judge(build, gpu.arch, catalog=catalog).verdict == "native":
                rows.append(("or", "keep this build and update the driver"))
        elif driver and (better := smallest_change(catalog, build, gpu.arch)):
            rows.append(("change", f"update the driver, then {_replace_command(build, better)}"))
        elif found.verdict == "driver_too_old":
            rows.append(("change", "update the driver"))
        else:
            rows.append(("change", "no build in the catalogue runs natively on this GPU"))
    document = {"build": _build_document(build), "gpu": _gpu_document(gpu, driver)}
    return Answer(_text(found, rows), {**asdict(found), **document, "change": change})


def _replace_command(old: Build, new: Build) -> str:
    """Return the command that replaces `old`. To pip, 2.5.1+cpu satisfies `torch==2.5.1`."""
    masked = new.default and new.torch == old.torch
    return install_line(new) + (" --force-reinstall" if masked else "")


def _release_ranges(builds: list[Build], working: list[Build]) -> str:
    """Return the unbroken ranges of `builds` that work, like `1.2.0 to 1.7.1, 1.8.1`."""
    good = set(working)
    runs = [list(run) for works, run in groupby(builds, key=good.__contains__) if works]
    return ", ".join(" to ".join(dict.fromkeys([run[0].torch, run[-1].torch])) for run in runs)


def _build_rows(build: Build) -> list[tuple[str, str]]:
    cudnn = f", cuDNN {build.cudnn}" if build.cudnn else ""
    rows = [("build", f"torch {build.label}{cudnn}")]
    if build.sass or build.ptx:
        names = [*map(sm_name, build.sass), *(f"compute_{a.replace('.', '')}" for a in build.ptx)]
        how = "read from its binaries" if build.measured else "as listed, not measured"
        rows.append(("code", f"{' '.join(names)} ({how})"))
    return rows


def _gpu_text(gpu: GpuModel, driver: str) -> str:
    arch = sm_name(gpu.arch)
    name = arch if gpu.name == arch else f"{gpu.name} ({arch})"
    return f"{name} with driver {driver}" if driver else name


def _text(found: Judgement, rows: list[tuple[str, str]]) -> str:
    return "\n".join([f"{found.verdict}: {found.reason}", *_aligned(rows)])


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max((len(label) for label, _ in rows), default=0)
    return [f"  {label:<{width}}  {value}" for label, value in rows]


def _build_document(build: Build) -> dict[str, Any]:
    return {key: getattr(build, key) for key in _BUILD_KEYS}


def _gpu_document(gpu: GpuModel, driver: str) -> dict[str, Any]:
    return {"name": gpu.name, "arch": gpu.arch, "driver": driver}
