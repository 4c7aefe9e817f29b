"""Asks the resolver about environments before anything is downloaded for them."""

import platform
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from runner.build.downloads import Download, cache_path, remote_size
from runner.build.programs import remedy_for
from runner.build.recipe import recipe_for
from runner.build.wheels import downloads_of, resolve, uses_wheel_cache
from runner.errors import BuildError, CancelledError
from runner.model.environment import Environment
from runner.settings import Settings
from runner.util.cancel import Cancel
from runner.util.versions import minor, numbers

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8
#: A size is not worth a longer wait. The builds will say what is wrong with the index.
_SECONDS_FOR_SIZES = 20
#: In uv's report, these say that the index failed, and nothing about the combination.
_NOT_A_CONFLICT = ("not found in the", "network was disabled", "no versions of torch")


def conflicts(envs: Sequence[Environment], settings: Settings) -> dict[Environment, str]:
    """Return the environments whose requirements contradict each other, with uv's reason."""
    cancel = Cancel()

    def reason(env: Environment) -> str:
        try:
            for step in recipe_for(env, settings).later:
                resolve(env, step, _target(env), settings, cancel)
        except BuildError as error:
            log = " ".join(error.log.split())
            is_index = remedy_for(log) or any(sign in log for sign in _NOT_A_CONFLICT)
            if "No solution found" in log and not is_index:
                return log[log.find("Because") :].partition(" hint: ")[0].rstrip(".")[:600]
        return ""

    asked = [env for env in envs if uses_wheel_cache(env)]
    reasons = _in_parallel(reason, asked, cancel)
    return {env: why for env, why in zip(asked, reasons, strict=True) if why}


def wheels_to_download(envs: Sequence[Environment], settings: Settings) -> list[Download] | None:
    """Return the wheels that the cache lacks, each once. None if the index does not tell."""
    cancel = Cancel()

    def wheels(env: Environment) -> list[Download]:
        found: list[Download] = []
        with suppress(BuildError):  # The build meets it too, and reports it.
            for step in recipe_for(env, settings).steps:
                found += downloads_of(resolve(env, step, _target(env), settings, cancel))
        return found

    def with_size(download: Download) -> Download:
        cancel.check()
        return replace(download, size=download.size or remote_size(download, settings))

    timer = threading.Timer(_SECONDS_FOR_SIZES, cancel.set)
    timer.start()
    try:
        lists = _in_parallel(wheels, [env for env in envs if uses_wheel_cache(env)], cancel)
        every = dict.fromkeys(download for found in lists for download in found)
        missing = [download for download in every if not cache_path(download, settings).exists()]
        return _in_parallel(with_size, missing, cancel)
    except CancelledError:
        return None
    finally:
        timer.cancel()


def estimated_download(envs: Sequence[Environment]) -> int:
    """Estimate, without asking any index, the bytes of torch and CUDA for an empty cache."""
    builds = {(env.build, minor(env.python)) for env in envs if env.build and env.installs_torch}
    megabytes = 0
    for build, _ in builds:
        if build.cuda == "cpu":
            megabytes += 200
        elif numbers(build.torch) >= (1, 13) or numbers(build.cuda) >= (11,):
            megabytes += 2600 if numbers(build.torch) >= (2,) else 1500
        else:
            megabytes += 800
    return megabytes << 20


def _target(env: Environment) -> list[str]:
    """Return uv's flags for a Python that may not be here yet. They err towards allowing."""
    python = f"{env.python}.99" if env.python == minor(env.python) else env.python
    if not env.kind.is_container:
        return ["--python-version", python]
    machine = "aarch64" if platform.machine() in ("aarch64", "arm64") else "x86_64"
    return ["--python-version", python, "--python-platform", f"{machine}-manylinux_2_40"]


def _in_parallel(work: Callable[[T], R], items: Sequence[T], cancel: Cancel) -> list[R]:
    if not items:
        return []
    with ThreadPool(_AT_ONCE) as pool:
        try:
            return pool.map(work, items, chunksize=1)
        except BaseException:
            cancel.set()
            raise
