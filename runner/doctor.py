"""Examines this machine for `matrix doctor`. An error stops every run; a warning only some."""

import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from runner.backends.docker.container import Container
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

_ROOM_FOR_A_FEW = 20 << 30


@dataclass(frozen=True)
class Finding:
    severity: Literal["ok", "warning", "error"]
    subject: str
    message: str
    remedy: str = ""


def examine(settings: Settings) -> Iterator[Finding]:
    settings = replace(settings, stall_timeout=min(settings.stall_timeout, 10))
    gpus, complaint = probe_gpus()
    yield _system()
    yield (disk := _disk(settings))
    if disk.severity != "error":
        yield from _sources(settings)
    for gpu in gpus:
        words = f"{gpu.name}, capability {gpu.arch}, {show_size(gpu.memory)}, driver {gpu.driver}"
        yield Finding("ok", f"GPU {gpu.index}", words)
    if complaint or not gpus:
        remedy = "Cases run on the CPU, and `gpus:` predicts the rest. A GPU needs NVIDIA's driver."
        if "mismatch" in complaint.lower():
            remedy = "The driver was updated under the running kernel. Restart the machine."
        lead = "not all answer" if gpus else "none found"
        yield Finding("warning", "GPU", f"{lead} ({complaint})" if complaint else lead, remedy)
    try:
        yield from _docker(Engine(), settings, gpus)
    except MatrixError as error:
        yield Finding("warning", "Docker", error.message, error.remedy)


def _system() -> Finding:
    words = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    if sys.platform == "linux" and platform.machine() == "x86_64":
        return Finding("ok", "system", words)
    remedy = "CUDA builds and old releases need Linux on x86-64; list such a machine under `hosts`."
    return Finding("warning", "system", words, remedy)


def _disk(settings: Settings) -> Finding:
    try:
        free = shutil.disk_usage(settings.cache("wheels")).free
    except OSError as error:
        words = f"cannot write to {settings.cache_dir}: {error.strerror}"
        return Finding("error", "cache", words, "Set MATRIX_CACHE_DIR.")
    words = f"{settings.cache_dir}, {show_size(free)} free"
    if free >= _ROOM_FOR_A_FEW:
        return Finding("ok", "cache", words)
    remedy = "An environment takes 3 to 8 GiB. Run `matrix clean`, or set MATRIX_CACHE_DIR."
    return Finding("warning", "cache", words, remedy)


def _sources(settings: Settings) -> Iterator[Finding]:
    try:
        arguments = ["pip", "compile", "-", "--no-deps", "--refresh", "--python", sys.executable]
        run_uv(arguments, "cannot be reached", settings, Cancel(), links=(), stdin="setuptools")
        yield Finding("ok", "package index", "answers")
    except MatrixError as error:
        yield Finding("warning", "package index", error.message, error.remedy)
    try:
        conda.newest_micromamba(settings, conda.subdir())
        yield Finding("ok", "conda-forge", "answers; old Pythons come from there")
    except MatrixError as error:
        yield Finding("warning", "conda-forge", error.message, error.remedy)


def _docker(engine: Engine, settings: Settings, gpus: list[Gpu]) -> Iterator[Finding]:
    yield Finding("ok", "Docker", f"engine {engine.info['ServerVersion']} on {engine.name}")
    base = settings.base_image
    if not engine.image(base):
        try:
            with engine.talking(f"find {base} in its registry"):
                engine.api.inspect_distribution(base)
            yield Finding("ok", "base image", f"{base} can be pulled")
        except MatrixError as error:
            remedy = "Set MATRIX_BASE_IMAGE to a glibc image that this engine has or can reach."
            yield Finding("warning", "base image", error.message, remedy)
        return
    yield Finding("ok", "base image", f"{base} is here")
    if gpus and engine.is_local:
        yield _gpu_in_docker(engine, settings, gpus)


def _gpu_in_docker(engine: Engine, settings: Settings, gpus: list[Gpu]) -> Finding:
    for attachment in attachments(engine, gpus, settings.gpu_attachment):
        config = {
            "Image": settings.base_image,
            "Entrypoint": ["ls", "/dev/nvidiactl"],
            "HostConfig": {**attachment.host_config, "NetworkMode": "none"},
        }
        try:
            with closing(Container(engine, config, {}).start()) as container:
                if any(container.lines()):
                    return Finding("ok", "GPU in Docker", f"attached by {attachment.way}")
        except MatrixError:
            continue
    remedy = "Install the NVIDIA container toolkit and restart Docker, or use `backend: local`."
    return Finding("warning", "GPU in Docker", "no way of attaching it works", remedy)
