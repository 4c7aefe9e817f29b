"""The user's interpreter, and an environment built to have the same Python, torch and packages."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from runner.analysis.differences import Side
from runner.backends.interpreter import current_python
from runner.backends.recipe import link_pages, recipe_for
from runner.backends.wheels import run_uv
from runner.cancel import Cancel
from runner.catalog import Catalog
from runner.errors import BuildError, InputError
from runner.experiments.setup import Setup
from runner.plan.environment import Environment
from runner.plan.expand import environment_for
from runner.settings import Settings
from runner.spec.fields import requirement
from runner.versions import minor


def current_interpreter(given: str) -> Environment:
    """Links are kept: a virtualenv's python is one."""
    if name := given or current_python():
        path = Path(name).expanduser()
        if found := shutil.which(str(path / "bin/python" if path.is_dir() else path)):
            return Environment("current", "local", interpreter=os.path.abspath(found))
    raise InputError(
        f"there is no interpreter at {given}" if given else "there is no `python` on PATH",
        "Give --python a Python that has torch, or its virtualenv.",
    )


def same_build(side: Side, backend: str, python: str, catalog: Catalog) -> Environment:
    """The published build nearest to the torch that a side loaded, on `python` if it can be."""
    env = side.env
    if env.build and not env.is_given:
        has = not env.build.pythons or minor(python) in env.build.pythons
        return Environment("", backend, env.build, env.exact_cuda, python if has else env.python)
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


def twin_of(side: Side, backend: str, setup: Setup) -> Environment:
    """Packages that the index lacks are left out; comparing the two stacks shows which."""
    twin = same_build(side, backend, minor(side.stack["python"]), setup.catalog)
    packages = installable(side.packages, twin, setup.settings)
    return replace(
        side.env,
        name="twin",
        backend=backend,
        build=twin.build,
        exact_cuda=twin.exact_cuda,
        python=twin.python,
        interpreter="",
        packages=pins(packages),
        frozen=True,
    )


def pins(packages: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}=={version}" for name, version in sorted(packages.items()))


def installable(
    packages: Mapping[str, str], env: Environment, settings: Settings
) -> dict[str, str]:
    """Those that have a wheel for the environment's Python. Raises if the index does not answer."""

    def resolve(requirements: tuple[str, ...]) -> None:
        arguments = ["pip", "compile", "-", "--quiet", "--no-deps", "--only-binary", ":all:"]
        run_uv(
            [*arguments, "--python-version", env.python],
            f"could not resolve {' '.join(requirements):.120}",
            settings,
            Cancel(),
            links=link_pages(env, settings.torch_index),
            stdin="\n".join(requirements),
        )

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
    """Both are read from a folder's name, and go into a Dockerfile."""
    try:
        requirement(f"{name}=={Version(version)}")
    except ValueError:
        return False
    return True
