"""Judges whether a build can run on a GPU, and finds the nearest one that can."""

from dataclasses import dataclass
from typing import Literal

from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.cuda_names import parse_arch, sm_name
from torch_matrix.catalog.model import Cudnn, Toolkit
from torch_matrix.catalog.tables import load
from torch_matrix.model.build import Build
from torch_matrix.util.versions import minor, numbers

#: `partial` is said of an environment: its torch has code for the GPU, and another library has not.
Verdict = Literal[
    "native", "partial", "jit", "unsupported", "driver_too_old", "cpu_only", "unknown"
]

#: Jetson modules, which share no machine code with the other GPUs of their major version.
_JETSON = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}
#: The CUDA of the ptxas that a series' Triton uses for Blackwell, whatever torch's own CUDA is.
#: Later series know every such GPU. https://github.com/triton-lang/triton/issues/7964
_TRITON_CUDA = {"2.7": "12.8", "2.8": "12.8", "2.9": "12.8", "2.10": "12.9", "2.11": "12.9"}


@dataclass(frozen=True)
class Judgement:
    """Says whether a build can run on a GPU, and why."""

    verdict: Verdict
    reason: str


def sass_serves(code: str, arch: str) -> bool:
    """Return whether machine code runs on a GPU: its own or, without an `a`, a later minor."""
    built, gpu = numbers(code), numbers(arch)
    if code.endswith("a") or built in _JETSON or gpu in _JETSON:
        return built == gpu
    return built[0] == gpu[0] and built <= gpu


def ptx_serves(code: str, arch: str) -> bool:
    """Return whether PTX compiles for a GPU: any later one, unless an `a` or `f` limits it."""
    return sass_serves(code, arch) if code[-1] in "af" else numbers(code) <= numbers(arch)


def driver_reaches(driver: str, least: str) -> bool:
    """Return whether `driver` is at least `least`, as far as it is given: 440 may be 440.33."""
    have = numbers(driver)
    return have >= numbers(least)[: len(have)]


def judge(build: Build, arch: str, driver: str = "", catalog: Catalog | None = None) -> Judgement:
    """Judge whether `build` can run on a GPU, which is not whether a script will pass."""
    catalog = catalog or load()
    if build.cuda == "cpu":
        return Judgement("cpu_only", f"torch {build.label} is built without CUDA.")
    gpu = parse_arch(arch)
    if gpu is None:
        return Judgement("unknown", "The GPU's compute capability is not known.")
    toolkit = catalog.find_toolkit(build.cuda)
    found = _judge_code(build, gpu, toolkit)
    found = _judge_cudnn(found, build, gpu, catalog.find_cudnn(build.cudnn))
    if found.verdict == "native" and (limit := compiler_limit(build, gpu, catalog)):
        found = _with_sentence(found, limit)
    if found.verdict == "unsupported" or toolkit is None:
        return found
    found = _judge_driver(found, build, driver, toolkit)
    least = first_driver_for(gpu, catalog)
    if found.verdict != "driver_too_old" and not driver_reaches(driver, least):
        reason = f"A GPU with {sm_name(gpu)} needs driver {least} or later, not {driver}."
        return Judgement("driver_too_old", reason)
    return found


def first_driver_for(arch: str, catalog: Catalog) -> str:
    """Return the branch of the driver that came with the first CUDA for a GPU's generation."""
    for toolkit in catalog.toolkits:
        if toolkit.max_arch and numbers(toolkit.max_arch)[0] >= numbers(arch)[0]:
            return toolkit.driver.partition(".")[0]
    return ""


def _judge_code(build: Build, arch: str, toolkit: Toolkit | None) -> Judgement:
    torch, gpu = f"torch {build.label}", sm_name(arch)
    if not build.sass and not build.ptx:
        if toolkit and numbers(arch) < numbers(toolkit.min_arch):
            oldest = sm_name(toolkit.min_arch)
            return Judgement("unsupported", f"CUDA {build.cuda} supports no GPU before {oldest}.")
        return Judgement("unknown", f"The catalogue does not say which GPUs {torch} has code for.")
    if arch in build.fails_on:
        detail = f": {build.note}" if build.note else ""
        return Judgement("unsupported", f"{torch} is known to fail on {gpu}{detail}.")
    if sass := [code for code in build.sass if sass_serves(code, arch)]:
        best = max(sass, key=numbers)
        also = "" if numbers(best) == numbers(arch) else f", which also runs on {gpu}"
        return Judgement("native", f"{torch} has machine code for {sm_name(best)}{also}.")
    if ptx := [code for code in build.ptx if ptx_serves(code, arch)]:
        return Judgement(
            "jit",
            f"{torch} has no machine code for {gpu}, so the driver must compile its PTX for "
            f"{max(ptx, key=numbers)} at first use, which can take from minutes to an hour.",
        )
    have = " ".join(sm_name(code) for code in build.sass) or "none"
    return Judgement(
        "unsupported",
        f"{torch} has no machine code for {gpu} (it has {have}) and no PTX "
        f"{'that serves it' if build.ptx else 'to fall back on'}.",
    )


def _judge_cudnn(found: Judgement, build: Build, arch: str, cudnn: Cudnn | None) -> Judgement:
    if cudnn is None or found.verdict == "unsupported":
        return found
    if numbers(arch) < numbers(cudnn.min_arch):
        return Judgement(
            "unsupported",
            f"torch {build.label} uses cuDNN {build.cudnn}, which supports no GPU before "
            f"{sm_name(cudnn.min_arch)}.",
        )
    # cuDNN's machine code serves later minors as torch's does, and from 9.0 it has PTX too.
    beyond = cudnn.max_arch and numbers(arch)[0] > numbers(cudnn.max_arch)[0]
    if beyond and numbers(build.cudnn) < (9,):
        return _with_sentence(
            found,
            f"Its cuDNN {build.cudnn} supports no GPU after {sm_name(cudnn.max_arch)}, so "
            "convolutions and RNNs may fail or give wrong numbers.",
        )
    return found


def _judge_driver(found: Judgement, build: Build, driver: str, toolkit: Toolkit) -> Judgement:
    if driver_reaches(driver, toolkit.driver):
        return found
    if not driver_reaches(driver, toolkit.least_driver):
        least = toolkit.driver if found.verdict == "jit" else toolkit.least_driver
        return Judgement(
            "driver_too_old", f"CUDA {build.cuda} needs driver {least} or later, not {driver}."
        )
    if found.verdict == "jit":
        return Judgement(
            "driver_too_old",
            f"torch {build.label} runs here only through PTX, and compiling PTX from CUDA "
            f"{build.cuda} needs driver {toolkit.driver} or later, not {driver}.",
        )
    return _with_sentence(
        found, f"Driver {driver} runs CUDA {build.cuda} through minor-version compatibility."
    )


def compiler_limit(build: Build, arch: str, catalog: Catalog) -> str:
    """Return why kernels that are compiled at run time may fail on a GPU; "" if they will not."""
    compilers = {"it": build.cuda, "its Triton": _TRITON_CUDA.get(minor(build.torch), "")}
    for owner, cuda in compilers.items():
        if is_newer_than_toolkit(arch, catalog.find_toolkit(cuda)):
            return (
                "But kernels that are compiled at run time, as by torch.compile, may fail: "
                f"{owner} has the compiler of CUDA {cuda}, which does not know {sm_name(arch)}."
            )
    return ""


def _with_sentence(found: Judgement, sentence: str) -> Judgement:
    return Judgement(found.verdict, f"{found.reason} {sentence}")


def working_builds(catalog: Catalog, arch: str, driver: str = "") -> list[Build]:
    """Return every build with machine code for the GPU that the driver can run, oldest first."""
    return [b for b in catalog.all_builds if judge(b, arch, driver, catalog).verdict == "native"]


def smallest_change(catalog: Catalog, build: Build, arch: str, driver: str = "") -> Build | None:
    """Return the nearest build that runs natively. None if `build` does, or if none does.

    Projects pin torch, so another CUDA comes before another release, and a patch of the same
    series before another series. A conda user is sent to a wheel only for a nearer release.
    """
    if judge(build, arch, driver, catalog).verdict == "native":
        return None
    have = (*numbers(build.torch), 0, 0)[:3]
    series = sorted({numbers(release)[:2] for release in catalog.releases()} | {have[:2]})

    def distance(other: Build) -> tuple[float, ...]:
        version = (*numbers(other.torch), 0, 0)[:3]
        steps = series.index(version[:2]) - series.index(have[:2])
        return (
            abs(steps),
            version < have,
            abs(version[2] - have[2]) if steps == 0 else version[2] * steps,
            other.source != build.source,
            is_newer_than_toolkit(arch, catalog.find_toolkit(other.cuda)),
            other.channel != build.channel,
            not other.default,
            abs(_cuda_number(other) - _cuda_number(build)),
        )

    released = set(catalog.releases())
    others = [
        other
        for other in catalog.all_builds
        if other.torch in released and other.source in ("wheel", build.source)
    ]
    for other in sorted(others, key=distance):
        if judge(other, arch, driver, catalog).verdict == "native":
            return other
    return None


def is_newer_than_toolkit(arch: str, toolkit: Toolkit | None) -> bool:
    """Return whether a GPU came out after a CUDA release, whose compiler then refuses it."""
    gpu = parse_arch(arch)
    if not gpu or not toolkit or not toolkit.max_arch:
        return False
    return gpu in toolkit.lacks or numbers(gpu) > numbers(toolkit.max_arch)


def _cuda_number(build: Build) -> float:
    major, minor = (*numbers(build.cuda), 0, 0)[:2]
    return major + minor / 10
