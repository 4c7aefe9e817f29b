"""Examines this machine for `matrix doctor`. An error stops every run; a warning only some."""

import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.disk import free_for_images
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.pull import pull
from torch_matrix.backends.docker.remote_gpus import engine_gpus
from torch_matrix.backends.hardware import ask_cuda, probe_gpus
from torch_matrix.backends.launch import Launch
from torch_matrix.build import conda
from torch_matrix.build.downloads import remote_size
from torch_matrix.errors import BuildError, HostError, MatrixError
from torch_matrix.executors.full_gpus import describe_full
from torch_matrix.model.environment import Environment, Image
from torch_matrix.model.platform import ARM, X86, this_platform
from torch_matrix.settings import Settings
from torch_matrix.util.build_logs import remedy_for
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import show_size
from torch_matrix.util.text import one_line
from torch_matrix.uv import PackageRequest, Python, Sources, Uv

_IN_CONTAINER = "GPU in Docker"
_ENOUGH_DISK = 20 << 30


@dataclass(frozen=True)
class Check:
    """Reports the state of one thing that runs depend on."""

    severity: Literal["ok", "warning", "error"]
    subject: str
    message: str
    remedy: str = ""


@dataclass(frozen=True)
class Skipped:
    """Names a check that could not be made."""

    subject: str
    reason: str


def examine(settings: Settings) -> Iterator[Check | Skipped]:
    yield _system()
    yield (disk := _cache(settings))
    if disk.severity == "error":
        yield Skipped("package index and conda-forge", "the cache cannot be written")
    else:
        yield from _sources(replace(settings, stall_timeout=min(settings.stall_timeout, 10)))
    yield from _gpus()
    engine = Engine()
    try:
        yield from _engine(engine, settings)
        if disk.severity == "error":
            yield Skipped(_IN_CONTAINER, "the cache cannot be written")
        else:
            yield _cuda_in_container(engine, settings)
    except MatrixError as error:
        yield Check("warning", "Docker", error.message, error.remedy)
        yield Skipped(_IN_CONTAINER, "no engine works")


def _system() -> Check:
    system = "WSL2" if "wsl2" in platform.release().lower() else platform.system()
    message = f"{system} on {platform.machine()}, Python {platform.python_version()}"
    if this_platform() == X86:
        return Check("ok", "system", message)
    if this_platform() == ARM:
        remedy = "torch before 1.8 has no build for Arm, and before 2.11 its default has no CUDA."
    else:
        remedy = "A Mac has no CUDA. For a GPU, list a Linux machine under `hosts`."
    return Check("warning", "system", message, remedy)


def _cache(settings: Settings) -> Check:
    try:
        free = shutil.disk_usage(settings.cache("wheels")).free
    except OSError as error:
        message = f"cannot write to {settings.cache_dir}: {error.strerror}"
        return Check("error", "cache", message, "Set MATRIX_CACHE_DIR.")
    return _room("cache", settings.cache_dir, free, "Run `matrix clean`, or set MATRIX_CACHE_DIR.")


def _room(subject: str, folder: Path, free: int, remedy: str) -> Check:
    message = f"{folder}, {show_size(free)} free"
    if free >= _ENOUGH_DISK:
        return Check("ok", subject, message)
    return Check("warning", subject, message, f"An environment takes 3 to 8 GiB. {remedy}")


def _gpus() -> Iterator[Check | Skipped]:
    gpus, nvml_error = probe_gpus()
    for gpu in gpus:
        message = f"{gpu.name}, capability {gpu.arch}, {show_size(gpu.memory)}, driver {gpu.driver}"
        warning = describe_full([gpu])
        yield Check("warning" if warning else "ok", f"GPU {gpu.index}", message, warning)
    if nvml_error or not gpus:
        remedy = "Cases run on the CPU, and `gpus:` predicts the rest. A GPU needs NVIDIA's driver."
        if "mismatch" in nvml_error.lower():
            remedy = "The driver was updated under the running kernel. Restart the machine."
        lead = "some do not respond" if gpus else "none found"
        yield Check("warning", "GPU", f"{lead} ({nvml_error})" if nvml_error else lead, remedy)
    yield _cuda_here() if gpus else Skipped("CUDA", "there is no GPU")


def _sources(settings: Settings) -> Iterator[Check]:
    try:
        uv = Uv(settings, Cancel(), asks_again=True)
        uv.versions(PackageRequest(("setuptools",), no_deps=True), Python(), Sources())
        yield Check("ok", "package index", "reachable")
    except MatrixError as error:
        yield Check("warning", "package index", f"cannot be reached: {error.message}", error.remedy)
    try:
        file = conda.micromamba_file(settings, conda.subdir())
        if not remote_size(file, settings):
            raise MatrixError(f"could not reach conda-forge for {file.name}", remedy_for("timeout"))
        yield Check("ok", "conda-forge", "reachable; old Pythons come from there")
    except MatrixError as error:
        yield Check("warning", "conda-forge", error.message, error.remedy)


def _cuda_here() -> Check:
    found = ask_cuda()
    if "problem" not in found:
        return Check("ok", "CUDA", f"starts on {found['gpu']}")
    remedy = "nvidia-smi can work while CUDA does not. Check /dev/nvidia-uvm, or restart."
    return Check("warning", "CUDA", f"does not start: {found['problem']}", remedy)


def _engine(engine: Engine, settings: Settings) -> Iterator[Check | Skipped]:
    rootless = ", rootless" if engine.has_security_option("rootless") else ""
    kind = "Podman" if engine.is_podman else "engine"
    yield Check("ok", "Docker", f"{kind} {engine.info['ServerVersion']} on {engine.name}{rootless}")
    if disk := free_for_images(engine):
        yield _room("images", *disk, "Run `matrix clean`.")
    else:
        yield Skipped("images", "the engine's disk cannot be seen from here")
    base = settings.base_image
    if engine.image(base):
        yield Check("ok", "base image", f"{base} is here")
        return
    try:
        pull(engine, base, lambda _: None, Cancel())
        yield Check("ok", "base image", f"{base} has been pulled")
    except HostError:
        raise
    except MatrixError as error:
        remedy = "Set MATRIX_BASE_IMAGE to a glibc image that this engine has or can reach."
        yield Check("warning", "base image", error.message, remedy)


def _cuda_in_container(engine: Engine, settings: Settings) -> Check | Skipped:
    """Start CUDA on each of the engine's GPUs, attached as a run would attach it."""
    gpus = engine_gpus(engine, settings)
    if not gpus:
        return Skipped(_IN_CONTAINER, "the engine's machine has no GPU")
    if not engine.image(settings.base_image):
        return Skipped(_IN_CONTAINER, "there is no base image")
    backend = DockerBackend(engine, settings)
    try:
        image = backend.images.with_python(Cancel())
    except BuildError as error:
        return Skipped(_IN_CONTAINER, f"no image with Python could be built: {error.message}")
    env = Environment("doctor", "docker", Image(image))
    remedy = (
        "Install the NVIDIA container toolkit; for Podman, also run `nvidia-ctk cdi generate "
        "--output /etc/cdi/nvidia.yaml`. Or use `backend: local`."
    )
    for gpu in gpus:
        try:
            with closing(backend.start(Launch(env, gpus=[gpu], module="driver"))) as container:
                answers = [line for line in container.lines() if line.startswith(b"{")]
                found = json.loads(answers[-1]) if answers else {"problem": container.errors()}
        except MatrixError as error:
            found = {"problem": error.message}
        if "problem" in found:
            message = f"CUDA does not start on GPU {gpu.index}: {one_line(found['problem'], 400)}"
            return Check("warning", _IN_CONTAINER, message, remedy)
    return Check("ok", _IN_CONTAINER, f"CUDA starts; attached by {backend.attached_by}")
