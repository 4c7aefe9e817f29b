"""Asks the resolver about environments before anything is downloaded for them."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from torch_matrix.build.downloads import with_size
from torch_matrix.build.fingerprint import local_fingerprint
from torch_matrix.build.recipe import Step, recipe_for
from torch_matrix.build.unhashed import wheels_without_hashes
from torch_matrix.build.unpacked import cached_wheel
from torch_matrix.build.wheels import Downloader, downloads_of, resolve, uses_wheel_cache
from torch_matrix.errors import BuildError, CancelledError
from torch_matrix.model.environment import Environment
from torch_matrix.model.platform import X86
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, write_atomically
from torch_matrix.util.versions import axis_requirement, minor, numbers
from torch_matrix.uv import (
    File,
    Locked,
    Python,
    conflict_in,
    is_about_the_platform,
    is_index_trouble,
)

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8
#: A size is not worth a longer wait. The builds will say what is wrong with the index.
_SECONDS_FOR_SIZES = 20
#: A new release may end a conflict.
_SECONDS_A_CONFLICT_IS_KEPT = 24 * 3600


@dataclass(frozen=True)
class Forecast:
    """The wheels that builds will download."""

    wheels: list[File]
    #: False if some environment could not be resolved, or some wheel's size is not known.
    is_complete: bool


def conflicts(envs: Sequence[Environment], settings: Settings) -> dict[Environment, str]:
    """Return the environments whose requirements contradict each other, with uv's reason.

    These are never built, so their reasons are stored. Otherwise every run would ask the index.
    """
    cancel = Cancel()

    def reason(env: Environment) -> str:
        file = folder / digest(local_fingerprint(env, settings), asdict(target_python(env)))
        if file.exists() and time.time() - file.stat().st_mtime < _SECONDS_A_CONFLICT_IS_KEPT:
            return file.read_text("utf-8")
        if why := _conflict(env, settings, cancel):
            write_atomically(file, why)
        return why

    asked = [env for env in envs if uses_wheel_cache(env)]
    if not asked:
        return {}
    folder = settings.cache("conflicts")
    reasons = _in_parallel(reason, asked, cancel)
    return {env: why for env, why in zip(asked, reasons, strict=True) if why}


def _conflict(env: Environment, settings: Settings, cancel: Cancel) -> str:
    """Return uv's reason why the requirements contradict each other, or ""."""
    try:
        for step in recipe_for(env, settings).later:
            _resolve(env, step, settings, cancel)
    except BuildError as error:
        why = "" if is_index_trouble(error) else conflict_in(error)
        if why and not _has_typo(env, settings, cancel):
            return why.replace(f"{env.python}.99", env.python)[:600]  # See `target_python`.
    return ""


def _resolve(env: Environment, step: Step, settings: Settings, cancel: Cancel) -> list[Locked]:
    with closing(Downloader(env, target_python(env), settings, cancel)) as downloader:
        return resolve(step, downloader)


def _has_typo(env: Environment, settings: Settings, cancel: Cancel) -> bool:
    """Return whether an axis has a version that was never published, which is to be shown."""
    pins = tuple(axis_requirement(name, version) for name, version in env.package_axes.items())
    try:
        _resolve(env, Step(pins, no_deps=True), settings, cancel)
    except BuildError as error:
        return not is_about_the_platform(error)
    return False


def wheels_to_download(envs: Sequence[Environment], settings: Settings) -> Forecast | None:
    """Return the wheels that the cache lacks, each once. None if the index is too slow."""
    cancel = Cancel()
    unresolved = []

    def wheels(env: Environment) -> list[File]:
        found = wheels_without_hashes(env, settings)
        if lacking := missing(found, env):
            unresolved.append(env)  # What they need is known only once they are here.
            return lacking
        try:
            for step in recipe_for(env, settings).steps:
                found += downloads_of(_resolve(env, step, settings, cancel))
        except BuildError:  # The build meets it too, and reports it.
            unresolved.append(env)
        return missing(found, env)

    def missing(found: list[File], env: Environment) -> list[File]:
        return [download for download in found if not cached_wheel(download, env, settings)]

    def sized_file(download: File) -> File:
        cancel.check()
        return with_size(download, settings)

    timer = threading.Timer(_SECONDS_FOR_SIZES, cancel.set)
    timer.start()
    try:
        lists = _in_parallel(wheels, [env for env in envs if uses_wheel_cache(env)], cancel)
        every = dict.fromkeys(download for found in lists for download in found)
        sized = _in_parallel(sized_file, list(every), cancel)
    except CancelledError:
        return None
    finally:
        timer.cancel()
    return Forecast(sized, not unresolved and all(wheel.size for wheel in sized))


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


def target_python(env: Environment) -> Python:
    """Return the environment's Python, which may not be here yet. It errs towards allowing."""
    version = f"{env.python}.99" if env.python == minor(env.python) else env.python
    if not env.kind.is_container:
        return Python(version=version)
    return Python.on_linux(version, env.build.machine if env.build else X86, glibc="2.99")


def _in_parallel(work: Callable[[T], R], items: Sequence[T], cancel: Cancel) -> list[R]:
    if not items:
        return []
    with ThreadPool(_AT_ONCE) as pool:
        try:
            return pool.map(work, items, chunksize=1)
        except BaseException:
            cancel.set()
            raise
