"""The user's interpreter, and an environment built to have the same Python, torch and packages."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torch_matrix.analysis.differences import Side
from torch_matrix.build.interpreter import current_python
from torch_matrix.build.recipe import recipe_for
from torch_matrix.build.unhashed import all_pages
from torch_matrix.catalog import Catalog
from torch_matrix.errors import BuildError, InputError
from torch_matrix.model.environment import Environment, Interpreter
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import Settings
from torch_matrix.spec.fields import requirement
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.versions import minor
from torch_matrix.uv import PackageRequest, Python, Sources, Uv
from torch_matrix.workspace import Workspace


def current_interpreter(given: str) -> Environment:
    """Return the user's Python. Its path is not resolved, since a virtualenv's is a link."""
    if name := given or current_python():
        path = Path(name).expanduser()
        if found := shutil.which(str(path / "bin/python" if path.is_dir() else path)):
            return Environment("current", "local", Interpreter(os.path.abspath(found)))
    raise InputError(
        f"there is no interpreter at {given}" if given else "there is no `python` on PATH",
        "Give --python a Python that has torch, or its virtualenv.",
    )


def same_build(side: Side, backend: str, python: str, catalog: Catalog) -> Environment:
    """Return the published build nearest to a side's torch, on `python` if it has one."""
    env = side.env
    if env.build and not env.is_users_own and not env.conda:
        has = not env.build.pythons or minor(python) in env.build.pythons
        return Environment("", backend, env.base).with_base(
            cudnn="", python=python if has else env.python
        )
    try:
        version = Version(side.torch)
    except InvalidVersion:
        why = side.stack.get("import_error", "its version is not known")
        raise BuildError(f"{env.interpreter or env.name} has no torch to match: {why}") from None
    cuda = minor(side.stack.get("cuda", ""))
    for wanted in ((cuda, python), ("", python), (cuda, ""), ("", "")):
        found = environment_for(
            version.base_version, backend, catalog, cuda=wanted[0], python=wanted[1]
        )
        if not found.missing:
            return found
    raise BuildError(f"no published build matches torch {version}: {found.missing}")


def twin_of(side: Side, backend: str, workspace: Workspace) -> Environment:
    """Return an environment with a side's torch, and those of its packages that the index has."""
    twin = same_build(side, backend, minor(side.stack["python"]), workspace.catalog)
    packages = installable(side.packages, twin, workspace.settings)
    # It stands for the container that a user would start, so its /dev/shm is Docker's default.
    shm_size = side.env.shm_size or (64 << 20 if backend == "docker" else None)
    env = replace(side.env, name="twin", backend=backend, base=twin.base, shm_size=shm_size)
    return env.with_packages(requirements=pins(packages), frozen=True)


def pins(packages: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}=={version}" for name, version in sorted(packages.items()))


def installable(
    packages: Mapping[str, str], env: Environment, settings: Settings
) -> dict[str, str]:
    """Return the packages that have a wheel for the environment's Python."""

    sources = Sources(all_pages(env, settings), env.packages.indexes)

    def resolve(requirements: tuple[str, ...]) -> None:
        request = PackageRequest(requirements, no_deps=True, only_wheels=True)
        Uv(settings, Cancel()).versions(request, Python(version=env.python), sources)

    def among(names: list[str]) -> list[str]:
        try:
            if names:
                resolve(pins({name: packages[name] for name in names}))
        except BuildError:
            half = len(names) // 2
            return among(names[:half]) + among(names[half:]) if half else []
        return names

    if packages:
        # Else an index that is out of reach would be asked about each package in turn.
        resolve(recipe_for(env, settings).torch[:1] or ("pip",))
    names = [name for name, version in packages.items() if _is_pin(name, version)]
    return {name: packages[name] for name in among(names)}


def _is_pin(name: str, version: str) -> bool:
    """Check a name and a version, which come from a folder's name and go into a Dockerfile."""
    try:
        requirement(f"{name}=={Version(version)}")
    except ValueError:
        return False
    return True
