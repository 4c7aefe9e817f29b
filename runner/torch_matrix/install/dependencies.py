"""Installs requirements, and builds inside the environment those that uv cannot build alone."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from torch_matrix.agent.installing import compiled_by_uv
from torch_matrix.build.downloads import cache_path, fetch
from torch_matrix.build.unhashed import existing_pages
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError, CompileError
from torch_matrix.install import failures, layers
from torch_matrix.install.folders import Wanted, install_folder, make_once
from torch_matrix.install.source import Source
from torch_matrix.install.target import Target
from torch_matrix.install.wheel import wheel_for
from torch_matrix.model.build import COMPANIONS
from torch_matrix.util.files import digest
from torch_matrix.util.programs import run_program
from torch_matrix.util.versions import package_name
from torch_matrix.uv import Locked, Sources, Uv, conflict_in, failed_build_in


def add_packages(wanted: Wanted, target: Target, uv: Uv) -> Path:
    """Return a folder with what is wanted beyond the environment, as the indexes have it now."""
    request, sources = wanted.request, _sources(wanted, target)
    wheels: dict[str, Path] = {}
    while True:
        built = [f"{name} @ {wheel.as_uri()}" for name, wheel in wheels.items()]
        with_wheels = replace(
            request,
            requirements=tuple(_without_url(text, wheels) for text in request.requirements),
            constraints=(*request.constraints, *built),
        )
        try:
            folder = install_folder(replace(wanted, request=with_wheels), sources, target, uv)
        except BuildError as error:
            failed = failed_build_in(error)
            if failed is None or package_name(failed.pin) in wheels:
                raise _explained(error, target, wanted.what) from None
            pin = failed.pin
        else:
            pin = next(iter(_built_elsewhere(folder, target, wheels)), "")
            if not pin:
                return folder
        wheels[package_name(pin)] = _build_package(pin, sources, target)


def add_packages_once(wanted: Wanted, target: Target) -> Path:
    """Like `add_packages`, but a later run gets the same folder and asks no index."""
    resolve = partial(add_packages, wanted, target)
    return target.resolutions.once(wanted.key(target), resolve, target.cancel)


def build_tools(target: Target, name: str, requirements: Sequence[str]) -> Path:
    """Return a folder with what the build of a package needs."""
    return add_packages_once(layers.build_tools(target, name, requirements), target)


def _sources(wanted: Wanted, target: Target) -> Sources:
    """Return the environment's sources, with PyTorch's pages of the companions that may come."""
    packages, build, pages = target.env.packages, target.wheel_build, []
    if build and wanted.request.requirements and not wanted.request.no_deps:
        kept = {f"{n}=={p.version}" for n, p in wanted.present.items() if n in COMPANIONS}
        if len(kept & set(wanted.request.constraints)) < len(COMPANIONS):
            pages = existing_pages(build, target.settings, with_torch=False)
    return Sources((*pages, *packages.links), packages.indexes)


def _explained(error: BuildError, target: Target, what: str) -> BuildError:
    """Say plainly that the requirements cannot be met here, if that is why uv failed."""
    reason = conflict_in(error)
    if not reason:
        return error
    torch = target.facts.packages.get("torch")
    remedy = (
        f"Installing never changes torch ({torch.version if torch else 'there is none'}) or the "
        "versions that the matrix names. Exclude this environment, or loosen the requirement."
    )
    if len(reason) > 600:
        reason = f"{reason[:160]} ... {reason[-440:]}"
    message = f"what {what} needs cannot be installed in {target.env.name}: {reason}"
    return BuildError(message, error.remedy or remedy, error.log)


def _without_url(requirement: str, wheels: dict[str, Path]) -> str:
    start, has_url, _ = requirement.partition("@")
    return start if has_url and package_name(requirement) in wheels else requirement


def _built_elsewhere(folder: Path, target: Target, wheels: dict[str, Path]) -> list[str]:
    """Return the packages that uv compiled on this machine, where they are for an image."""
    pins = []
    for info in folder.glob("*.dist-info") if target.env.kind.is_container else ():
        name, _, version = info.stem.rpartition("-")
        if compiled_by_uv(str(info)) and canonicalize_name(name) not in wheels:
            pins.append(f"{name}=={version}")
    return pins


def _build_package(pin: str, sources: Sources, target: Target) -> Path:
    name = package_name(pin)
    target.report(f"fetching the source of {name}")
    found = Uv(target.settings, target.cancel).locate(pin, target.python, sources)
    if found.folder:
        source = Source.of_project(found.folder)
    else:
        cache = target.settings.cache("installs") / f"source-{digest(str(found))}"
        (root,) = make_once(cache, target, partial(_unpack, found, target)).iterdir()
        files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
        files = {file: path for file, path in files.items() if not file.startswith(".git/")}
        source = Source(name, root, root / found.subdirectory, files)
    try:
        tools = partial(build_tools, target, name)
        return Path(wheel_for(source, target, tools, is_editable=False).path)
    except CompileError as error:
        if failures.compiler_error(error.log):
            raise
        raise BuildError(error.message, log=error.log) from None  # It says nothing about torch.


def _unpack(found: Locked, target: Target, folder: Path) -> None:
    """Put a package's source into one folder within `folder`."""
    failure = f"could not fetch the source of {found.name}"
    if found.repository:
        url, commit = found.repository
        git = ["git", "-C", str(folder / "source")]
        for command in (
            ["git", "clone", "--quiet", "--", url, str(folder / "source")],
            [*git, "checkout", "--quiet", commit],
            [*git, "submodule", "update", "--quiet", "--init", "--recursive"],
        ):
            run_program(command, failure, target.cancel)
        return
    file = found.archive
    if file is None:
        raise BuildError(f"{failure}: the index has none")
    with Hold(target.settings, cache_path(file, target.settings)):
        _extract(fetch(file, target.settings, target.cancel, lambda _: None), folder, failure)


def _extract(archive: Path, folder: Path, failure: str) -> None:
    options: dict[str, Any] = {}
    with suppress(ImportError):  # Since Python 3.10.12, no member of a tar can leave the folder.
        from tarfile import data_filter

        options = {} if archive.suffix == ".zip" else {"filter": data_filter}
    try:
        shutil.unpack_archive(archive, folder, **options)
    except Exception as error:  # Each format has errors of its own.
        raise BuildError(f"{failure}: {error}") from None
    if len(list(folder.iterdir())) != 1:
        raise BuildError(f"{failure}: {archive.name} does not hold one folder")
