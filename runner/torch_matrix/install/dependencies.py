"""Installs requirements, and builds inside the environment those that uv cannot build alone."""

import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from torch_matrix.agent.installing import compiled_by_uv
from torch_matrix.build.downloads import Download, fetch
from torch_matrix.build.wheels import run_uv
from torch_matrix.errors import BuildError, CompileError
from torch_matrix.install import failures
from torch_matrix.install.packages import (
    Resolution,
    conflict,
    install_packages,
    make_once,
    torch_pins,
    uv_flags,
)
from torch_matrix.install.source import Source
from torch_matrix.install.target import Package, Target
from torch_matrix.install.wheel import wheel_for
from torch_matrix.util.files import digest
from torch_matrix.util.programs import run_program
from torch_matrix.util.versions import package_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_UNBUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+(?:==| @ )[^`]+)`")


def unbuilt_requirement(error: BuildError) -> str:
    """Return the package, as `name==version` or `name @ URL`, that uv failed to build; or ""."""
    found = _UNBUILT.search(" ".join(error.log.split()))
    return found[1] if found else ""


def install_requirements(
    target: Target,
    what: str,
    requirements: Sequence[str],
    held: Sequence[str],
    own: Mapping[str, Package],
    layer: Resolution | None = None,
) -> Path:
    """Return a folder with all that `requirements` need beyond the environment."""
    wheels: dict[str, Path] = {}
    while True:
        wanted = [_without_url(text, wheels) for text in requirements]
        try:
            folder = install_packages(target, wanted, held, list(wheels.values()), own, layer)
        except BuildError as error:
            pin = unbuilt_requirement(error)
            if not pin or package_name(pin) in wheels:
                raise conflict(error, target, what) from None
        else:
            pin = next(iter(_built_elsewhere(folder, target, wheels)), "")
            if not pin:
                return folder
        wheels[package_name(pin)] = _build_package(pin, target)


def build_tools(target: Target, name: str, requirements: Sequence[str]) -> Path:
    """Return a folder with what a build needs. Cells never see it, so only torch is held."""
    return install_requirements(
        target, f"the build of {name}", requirements, torch_pins(target), {}
    )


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


def _build_package(pin: str, target: Target) -> Path:
    name = package_name(pin)
    target.report(f"fetching the source of {name}")
    found = _locate(pin, target)
    if "directory" in found:
        source = Source.of_project(Path(found["directory"]["path"]).resolve())
    else:
        cache = target.settings.cache("installs") / f"source-{digest(str(found))}"
        (root,) = make_once(cache, target, partial(_unpack, found, target)).iterdir()
        files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
        files = {file: path for file, path in files.items() if not file.startswith(".git/")}
        origin = found.get("vcs") or found.get("archive") or {}
        source = Source(name, root, root / origin.get("subdirectory", ""), files)
    try:
        tools = partial(build_tools, target, name)
        return Path(wheel_for(source, target, tools, is_editable=False).path)
    except CompileError as error:
        if failures.compiler_error(error.log):
            raise
        raise BuildError(error.message, log=error.log) from None  # It says nothing about torch.


def _locate(pin: str, target: Target) -> dict[str, Any]:
    """Return the package's entry in a lock file. uv is given its metadata, so it builds nothing."""
    name, _, version = pin.partition("==")
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        version = version if " @ " not in name and version else "0"
        config.write(f'[[dependency-metadata]]\nname="{package_name(pin)}"\nversion="{version}"\n')
        config.flush()
        arguments = ["pip", "compile", "-", "--quiet", "--no-deps", "--format", "pylock.toml"]
        lock = run_uv(
            [*arguments, "--config-file", config.name, *uv_flags(target)],
            f"could not find the source of {pin}",
            target.settings,
            target.cancel,
            links=target.env.packages.links,
            stdin=pin,
        )
    return dict(tomllib.loads(lock)["packages"][0])


def _unpack(found: dict[str, Any], target: Target, folder: Path) -> None:
    """Put a package's source into one folder within `folder`."""
    failure = f"could not fetch the source of {found['name']}"
    if vcs := found.get("vcs"):
        git = ["git", "-C", str(folder / "source")]
        for command in (
            ["git", "clone", "--quiet", "--", vcs["url"], str(folder / "source")],
            [*git, "checkout", "--quiet", vcs["commit-id"]],
            [*git, "submodule", "update", "--quiet", "--init", "--recursive"],
        ):
            run_program(command, failure, target.cancel)
        return
    file = found.get("sdist") or found.get("archive")
    if file is None:
        raise BuildError(f"{failure}: the index has none")
    if "path" in file or file["url"].startswith("file:"):
        archive = Path(file.get("path") or unquote(urlsplit(file["url"]).path))
    else:
        download = Download(file["url"], file.get("hashes", {}).get("sha256", ""))
        archive = fetch(download, target.settings, target.cancel, lambda _: None)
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
