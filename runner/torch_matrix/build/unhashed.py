"""Finds the wheels that PyTorch's index lists with no hash: nightlies, and builds before 1.11.

Each time that uv resolves, it would download such a wheel to hash it, with no progress shown. So
matrix downloads it once, and gives uv the file in place of the page.
"""

import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from torch_matrix import catalog
from torch_matrix.build.index_pages import ReleaseFile, read_page
from torch_matrix.build.recipe import recipe_for
from torch_matrix.build.unpacked import cached_wheel
from torch_matrix.errors import MatrixError
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.versions import minor
from torch_matrix.uv import File

#: An environment is resolved several times in a run, and one page may list thousands of files.
_read_pages: dict[str, list[ReleaseFile]] = {}


def wheels_without_hashes(env: Environment, settings: Settings) -> list[File]:
    """Return the pinned wheels for which PyTorch's pages give no hash.

    Those that torch itself pins, as a nightly does its triton, are among them once torch is here.
    """
    files = [file for page in _own_pages(env, settings) for file in _files_on(page, settings)]
    files = [file for file in files if not file.has_hash and _fits(file, env)]
    steps = recipe_for(env, settings).steps
    found = _pinned(files, (t for step in steps for t in (*step.requirements, *step.constraints)))
    if "torch" not in found:
        return []
    if torch := cached_wheel(found["torch"], env, settings):
        found |= _pinned(files, _requirements_of(torch))
    return list(found.values())


def with_local_wheels(
    env: Environment, settings: Settings, fetch: Callable[[Sequence[File]], list[Path]]
) -> list[str]:
    """Fetch the wheels that have no hash, and return the links with their folders in place."""
    fetch(wheels_without_hashes(env, settings))
    wheels = wheels_without_hashes(env, settings)  # Now with those that torch pins.
    urls = {wheel.url for wheel in wheels}
    other_pages = [
        page
        for page in _own_pages(env, settings)
        if not any(file.url in urls for file in _files_on(page, settings))
    ]
    return [*(path.parent.as_uri() for path in fetch(wheels)), *other_pages, *env.packages.links]


def existing_pages(build: Build, settings: Settings, with_torch: bool = True) -> list[str]:
    """Return PyTorch's pages for a build, less a companion's that is missing, which stops uv."""
    needed = catalog.link_pages(build, settings.torch_index)
    pages = catalog.link_pages(build, settings.torch_index, COMPANIONS)
    return [
        page
        for page in pages
        if (with_torch and page in needed)
        or any(file.package in COMPANIONS for file in _files_on(page, settings))
    ]


def _own_pages(env: Environment, settings: Settings) -> list[str]:
    return existing_pages(env.build, settings) if env.build and env.installs_torch else []


def all_pages(env: Environment, settings: Settings) -> tuple[str, ...]:
    """Return the `--find-links` pages for an install that downloads for itself."""
    return (*_own_pages(env, settings), *env.packages.links)


def _files_on(page: str, settings: Settings) -> list[ReleaseFile]:
    if page not in _read_pages:
        try:
            _read_pages[page] = read_page(page, settings)
        except MatrixError:  # uv will fail to read it too, and say why.
            _read_pages[page] = []
    return _read_pages[page]


def _fits(file: ReleaseFile, env: Environment) -> bool:
    assert env.build is not None
    python = f"cp{minor(env.python).replace('.', '')}"
    return any(
        (tag.abi in (python, f"{python}m") or tag.interpreter == "py3")
        and (tag.platform == "any" or _is_linux_on(tag.platform, env.build.machine))
        for tag in file.tags
    )


def _is_linux_on(platform: str, machine: str) -> bool:
    return platform.startswith(("linux", "manylinux")) and platform.endswith(f"_{machine}")


def _pinned(files: Sequence[ReleaseFile], requirements: Iterable[str]) -> dict[str, File]:
    """Return the files that the requirements name with `==`, by package."""
    pins = set()
    for text in requirements:
        with suppress(InvalidRequirement):
            parsed = Requirement(text)
            pins.add((parsed.name, str(parsed.specifier)))
    chosen = (file for file in files if (file.package, f"=={file.version}") in pins)
    return {file.package: File(file.url) for file in chosen}


def _requirements_of(wheel: Path) -> list[str]:
    with suppress(zipfile.BadZipFile, FileNotFoundError), zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(".dist-info/METADATA"):
                return message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
    return []  # uv says what is wrong with it.
