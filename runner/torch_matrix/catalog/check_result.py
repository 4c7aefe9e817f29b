"""The answer of `matrix check`, as data and as text."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from torch_matrix.agent.binaries.survey import Library
from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.checked_libraries import CheckedLibrary, check_libraries, library_rows
from torch_matrix.catalog.cuda_names import sm_name
from torch_matrix.catalog.install import install_line
from torch_matrix.catalog.libraries import judge_libraries, with_libraries, without_torch
from torch_matrix.catalog.rules import (
    Judgement,
    Verdict,
    compiler_limit,
    driver_reaches,
    first_driver_for,
    judge,
    smallest_change,
    working_builds,
)
from torch_matrix.model.build import Build
from torch_matrix.model.platform import X86
from torch_matrix.util.versions import numbers

if TYPE_CHECKING:
    from torch_matrix.catalog.installed import Mismatch

_WORST_FIRST = ("cpu_only", "unsupported", "driver_too_old", "partial", "jit", "unknown", "native")


@dataclass(frozen=True)
class CheckedBuild:
    """Describes a build of torch."""

    torch: str
    #: `10.2`, or `cpu`.
    cuda: str
    cudnn: str
    #: `wheel` or `conda`.
    source: str
    channel: str
    #: The compute capabilities that it has machine code for, and PTX for.
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    #: Whether a plain `pip install torch==V` gives it.
    default: bool
    #: Whether `sass` and `ptx` were read from its binaries.
    measured: bool
    #: The command that installs it; "" for the build that was asked about.
    install: str = ""
    platform: str = X86


@dataclass(frozen=True)
class CheckedGpu:
    """Describes a GPU. `arch` is its compute capability, and `driver` is "" if unknown."""

    name: str
    arch: str
    driver: str

    def __str__(self) -> str:
        arch = sm_name(self.arch)
        name = arch if self.name == arch else f"{self.name} ({arch})"
        return f"{name} with driver {self.driver}" if self.driver else name


@dataclass(frozen=True)
class CheckResult:
    """Holds what `matrix check` found. It predicts from the catalogue, and runs nothing."""

    _text: str = field(repr=False)
    #: None if no build was named: `builds` then lists those that run natively on `gpu`.
    verdict: Verdict | None = None
    reason: str = ""
    build: CheckedBuild | None = None
    #: Of several kinds in this machine, the one with the worst verdict. None if it has no GPU.
    gpu: CheckedGpu | None = None
    #: The nearest build that runs natively, if `build` does not.
    change: CheckedBuild | None = None
    other_gpus: tuple["CheckResult", ...] = ()
    builds: tuple[CheckedBuild, ...] = ()
    #: The installed packages that do not fit this torch. None unless an environment was read.
    mismatches: tuple["Mismatch", ...] | None = None
    #: Each library with GPU code. None unless files were read, and judged on a GPU.
    libraries: tuple[CheckedLibrary, ...] | None = None

    def __str__(self) -> str:
        return "\n\n".join([self._text, *map(str, (*self.other_gpus, *(self.mismatches or ())))])

    def to_json(self) -> str:
        """Return what `--json` prints."""
        data = self._data()
        if self.verdict and self.gpu:
            data["other_gpus"] = [other._data() for other in self.other_gpus]
        if self.mismatches is not None:
            data["mismatches"] = list(map(asdict, self.mismatches))
        return json.dumps(data, indent=2)

    def _data(self) -> dict[str, Any]:
        data = asdict(self)
        if self.verdict is None:
            return {key: data[key] for key in ("gpu", "builds")}
        if self.build:
            del data["build"]["install"]
        read = () if self.libraries is None else ("libraries",)
        return {key: data[key] for key in ("verdict", "reason", "build", "gpu", "change", *read)}


def on_gpus(
    catalog: Catalog,
    build: Build | None,
    gpus: Sequence[CheckedGpu],
    libraries: Sequence[Library] | None = None,
) -> CheckResult:
    """Judge a build and the libraries beside it on each GPU, and put the worst verdict first."""
    results = (
        _on_gpu(catalog, build, gpu, libraries) if build else _without_build(libraries or (), gpu)
        for gpu in gpus
    )
    worst, *others = sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))
    return replace(worst, other_gpus=tuple(others))


def without_gpu(catalog: Catalog, build: Build | None) -> CheckResult:
    found = Judgement("unknown", "This machine has no NVIDIA GPU, or no driver for one.")
    if build and build.cuda == "cpu":
        found = judge(build, "", catalog=catalog)
    rows = _build_rows(build) if build else [("build", "the python on PATH has no torch")]
    rows.append(("gpu", "none; name one with --gpu, as in --gpu 3080ti"))
    described = _describe(build) if build else None
    return CheckResult(_text(found, rows), found.verdict, found.reason, described)


def what_works(catalog: Catalog, gpu: CheckedGpu, like: Build) -> CheckResult:
    """List the builds that run natively and share `like`'s source, CUDA and channel."""

    def wanted(build: Build) -> bool:
        same = like.cuda in ("", build.cuda) and like.channel in ("", build.channel)
        return same and build.source == like.source

    builds = [build for build in catalog.all_builds if wanted(build)]
    working = [build for build in working_builds(catalog, gpu.arch, gpu.driver) if wanted(build)]
    kind = "wheel" if like.source == "wheel" else "conda package"
    where = "" if catalog.machine == X86 else f" for {catalog.machine}"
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
        title = f"torch {kind}s{where} that run natively on {gpu}:"
    else:
        title = f"No such {kind}{where} in the catalogue runs natively on {gpu}."
        if not driver_reaches(gpu.driver, least := first_driver_for(gpu.arch, catalog)):
            rows.append(("change", f"update the driver: this GPU needs {least} or later"))
    described = tuple(_describe(build, install_line(build)) for build in working)
    return CheckResult("\n".join([title, *_aligned(rows)]), gpu=gpu, builds=described)


def _without_build(libraries: Sequence[Library], gpu: CheckedGpu) -> CheckResult:
    """Judge the libraries of a wheel that is not torch's."""
    judged = judge_libraries(libraries, gpu.arch)
    found, checked = without_torch(judged, gpu.arch), check_libraries(libraries, gpu.arch, None)
    text = _text(found, [("gpu", str(gpu)), *library_rows(checked)])
    return CheckResult(text, found.verdict, found.reason, gpu=gpu, libraries=checked)


def _on_gpu(
    catalog: Catalog, build: Build, gpu: CheckedGpu, libraries: Sequence[Library] | None
) -> CheckResult:
    found = judge(build, gpu.arch, gpu.driver, catalog)
    rows = [*_build_rows(build), ("gpu", str(gpu))]
    change = None
    if found.verdict == "unknown":
        rows.append(("to know", "give the wheel with --wheel, or its environment with --python"))
    elif found.verdict != "native":
        if better := smallest_change(catalog, build, gpu.arch, gpu.driver):
            change = _describe(better, _replace_command(build, better))
            rows.append(("change", change.install))
            if judge(build, gpu.arch, catalog=catalog).verdict == "native":
                rows.append(("or", "keep this build and update the driver"))
        elif gpu.driver and (better := smallest_change(catalog, build, gpu.arch)):
            rows.append(("change", f"update the driver, then {_replace_command(build, better)}"))
        elif found.verdict == "driver_too_old":
            rows.append(("change", "update the driver"))
        else:
            rows.append(("change", "no build in the catalogue runs natively on this GPU"))
    elif compiler_limit(build, gpu.arch, catalog) and (later := _compiles(catalog, build, gpu)):
        rows.append(("to compile", _replace_command(build, later)))
    checked = None
    if libraries is not None:
        checked = check_libraries(libraries, gpu.arch, build)
        found = with_libraries(found, judge_libraries(libraries, gpu.arch, build.cuda), gpu.arch)
        # Where torch must change, its packages come with it, and their cures would be stale.
        rows += library_rows(checked, with_cures=change is None)
    text, described = _text(found, rows), _describe(build)
    return CheckResult(text, found.verdict, found.reason, described, gpu, change, libraries=checked)


def _compiles(catalog: Catalog, build: Build, gpu: CheckedGpu) -> Build | None:
    """Return the first wheel from `build`'s release on whose compilers know the GPU."""
    for other in working_builds(catalog, gpu.arch, gpu.driver):
        is_later = other.source == "wheel" and numbers(other.torch) >= numbers(build.torch)
        if is_later and not compiler_limit(other, gpu.arch, catalog):
            return other
    return None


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


def _text(found: Judgement, rows: list[tuple[str, str]]) -> str:
    return "\n".join([f"{found.verdict}: {found.reason}", *_aligned(rows)])


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max((len(label) for label, _ in rows), default=0)
    return [f"  {label:<{width}}  {value}" for label, value in rows]


def _describe(b: Build, install: str = "") -> CheckedBuild:
    identity = b.torch, b.cuda, b.cudnn, b.source, b.channel
    return CheckedBuild(*identity, b.sass, b.ptx, b.default, b.measured, install, b.machine)
