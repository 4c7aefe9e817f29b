"""Examines this machine for `matrix doctor`. An error stops every run; a warning only some."""

import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from runner.backends.docker.container import output_of
from runner.backends.docker.engine import Engine
from runner.backends.docker.gpus import attachments
from runner.backends.hardware import probe_gpus
from runner.build import conda
from runner.build.wheels import run_uv
from runner.errors import MatrixError
from runner.model.device import Gpu
from runner.settings import Settings
from runner.util.cancel import Cancel
from runner.util.files import show_size

_ENOUGH_DISK = 20 << 30


@dataclass(frozen=True)
class Check:
    """Reports the state of one thing that runs depend on."""

    severity: Literal["ok", "warning", "error"]
    subject: str
    message: str
    remedy: str = ""


def examine(settings: Settings) -> Iterator[Check]:
    settings = replace(settings, stall_timeout=min(settings.stall_timeout, 10))
    gpus, nvml_error = probe_gpus()
    yield _system()
    yield (disk := _disk(settings))
    if disk.severity != "error":
        yield from _sources(settings)
    for gpu in gpus:
        message = f"{gpu.name}, capability {gpu.arch}, {show_size(gpu.memory)}, driver {gpu.driver}"
        yield Check("ok", f"GPU {gpu.index}", message)
    if nvml_error or not gpus:
        remedy = "Cases run on the CPU, and `gpus:` predicts the rest. A GPU needs NVIDIA's driver."
        if "mismatch" in nvml_error.lower():
            remedy = "The driver was updated under the running kernel. Restart the machine."
        lead = "some do not respond" if gpus else "none found"
        yield Check("warning", "GPU", f"{lead} ({nvml_error})" if nvml_error else lead, remedy)
    try:
        yield from _docker(Engine(), settings, gpus)
    except MatrixError as error:
        yield Check("warning", "Docker", error.message, error.remedy)


def _system() -> Check:
    message = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    if sys.platform == "linux" and platform.machine() == "x86_64":
        return Check("ok", "system", message)
    remedy = "CUDA builds and old releases need Linux on x86-64; list such a machine under `hosts`."
    return Check("warning", "system", message, remedy)


def _disk(settings: Settings) -> Check:
    try:
        free = shutil.disk_usage(settings.cache("wheels")).free
    except OSError as error:
        message = f"cannot write to {settings.cache_dir}: {error.strerror}"
        return Check("error", "cache", message, "Set MATRIX_CACHE_DIR.")
    message = f"{settings.cache_dir}, {show_size(free)} free"
    if free >= _ENOUGH_DISK:
        return Check("ok", "cache", message)
    remedy = "An environment takes 3 to 8 GiB. Run `matrix clean`, or set MATRIX_CACHE_DIR."
    return Check("warning", "cache", message, remedy)


def _sources(settings: Settings) -> Iterator[Check]:
    try:
        arguments = ["pip", "compile", "-", "--no-deps", "--refresh", "--python", sys.executable]
        run_uv(arguments, "cannot be reached", settings, Cancel(), links=(), stdin="setuptools")
        yield Check("ok", "package index", "reachable")
    except MatrixError as error:
        yield Check("warning", "package index", error.message, error.remedy)
    try:
        conda.newest_micromamba(settings, conda.subdir())
        yield Check("ok", "conda-forge", "reachable; old Pythons come from there")
    except MatrixError as error:
        yield Check("warning", "conda-forge", error.message, error.remedy)


def _docker(engine: Engine, settings: Settings, gpus: list[Gpu]) -> Iterator[Check]:
    yield Check("ok", "Docker", f"engine {engine.info['ServerVersion']} on {engine.name}")
    base = settings.base_image
    if not engine.image(base):
        try:
            with engine.talking(f"find {base} in its registry"):
                engine.api.inspect_distribution(base)
            yield Check("ok", "base image", f"{base} can be pulled")
        except MatrixError as error:
            remedy = "Set MATRIX_BASE_IMAGE to a glibc image that this engine has or can reach."
            yield Check("warning", "base image", error.message, remedy)
        return
    yield Check("ok", "base image", f"{base} is here")
    if gpus and engine.is_local:
        yield _gpu_in_docker(engine, settings, gpus)


def _gpu_in_docker(engine: Engine, settings: Settings, gpus: list[Gpu]) -> Check:
    for attachment in attachments(engine, gpus, settings.gpu_attachment):
        config = {
            "Image": settings.base_image,
            "Entrypoint": ["ls", "/dev/nvidiactl"],
            "HostConfig": {**attachment.host_config, "NetworkMode": "none"},
        }
        if output_of(engine, config):
            return Check("ok", "GPU in Docker", f"attached by {attachment.method}")
    remedy = "Install the NVIDIA container toolkit and restart Docker, or use `backend: local`."
    return Check("warning", "GPU in Docker", "it cannot be attached to a container", remedy)
