"""Installs what an environment lacks into a folder of its own, and never changes the environment.

uv runs on this machine, where the network and the credentials are. It is shown an empty stand-in
for each of the environment's packages, so it fetches only what is missing or too old.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from torch_matrix import catalog
from torch_matrix.agent.layered import HIDES
from torch_matrix.analysis.differences import comes_with_torch
from torch_matrix.backends.docker.wheel_index import uv_platform
from torch_matrix.build.downloads import locked
from torch_matrix.build.wheels import run_uv
from torch_matrix.errors import BuildError
from torch_matrix.install.target import Package, Target
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.util.files import digest
from torch_matrix.util.uv import flags_for_python
from torch_matrix.util.versions import package_name

_STAND_IN = "STAND-IN"


@dataclass(frozen=True)
class Resolution:
    """How the packages of a layer are chosen. They hide the versions beneath them."""

    #: What counts as installed.
    present: Mapping[str, Package]
    flags: tuple[str, ...] = ()
    #: Further packages to hide.
    removed: tuple[str, ...] = ()


def make_once(folder: Path, target: Target, make: Callable[[Path], None]) -> Path:
    """Fill a folder of the cache, unless it is there. It appears whole or not at all."""
    with locked(folder, target.cancel):
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.part")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                make(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def install_packages(
    target: Target,
    requirements: Sequence[str],
    held: Sequence[str],
    wheels: Sequence[Path],
    own: Mapping[str, Package],
    layer: Resolution | None = None,
) -> Path:
    """Return a folder with all that `requirements` need beyond the environment.

    `held` are constraints. `wheels` were built for this environment, and are used if needed.
    `own` is the user's project, which counts as installed.
    """
    built = [f"{wheel.name.partition('-')[0]} @ {wheel.as_uri()}" for wheel in wheels]
    kept = [f"{name}=={package.version}" for name, package in own.items()]
    needs = [text for package in own.values() for text in package.requires]

    def make(folder: Path) -> None:
        _write_stand_ins(folder, {**(layer.present if layer else target.facts.packages), **own})
        constraints = folder / "constraints.txt"
        constraints.write_text("\n".join([*held, *built, *kept]))
        flags = ["--constraints", constraints.as_uri(), *(layer.flags if layer else ())]
        if requirements:
            run_uv(
                ["pip", "install", "--target", folder, *uv_flags(target), *flags, "-r", "-"],
                "could not install the dependencies",
                target.settings,
                target.cancel,
                links=_pages(target, [*requirements, *needs]),
                indexes=target.env.packages.indexes,
                stdin="\n".join(requirements),
            )
        constraints.unlink()
        for mark in folder.glob(f"*.dist-info/{_STAND_IN}"):
            shutil.rmtree(mark.parent)
        if layer:
            names = [package_name(info.name.partition("-")[0]) for info in folder.glob("*-info")]
            (folder / HIDES).write_text("\n".join([*names, *layer.removed]))

    key = digest(target.key, sorted(requirements), needs, held, wheels, target.env.packages.links)
    if layer:
        versions = {name: package.version for name, package in layer.present.items()}
        key = digest(key, versions, layer.flags, layer.removed, target.env.packages.indexes)
    return make_once(target.settings.cache("installs") / f"packages-{key}", target, make)


def uv_flags(target: Target) -> list[str]:
    """Return the flags that make uv choose for the environment's Python and system."""
    if python := target.backend.python(target.env):
        return ["--python", str(python)]
    facts = target.facts
    system = f"{facts.machine}-unknown-linux-musl"
    if facts.glibc:
        system = uv_platform(facts.machine, facts.glibc)
    return flags_for_python(facts.python.rstrip("+"), system)


def _pages(target: Target, requirements: Sequence[str]) -> list[str]:
    """Return the `--find-links` pages. PyTorch's are asked only for what is built with torch."""
    env = target.env
    missing = [name for name in COMPANIONS if name not in target.facts.packages]
    names = [package_name(text) for text in requirements if _parses(text)]
    wanted = [name for name in missing if name in names]
    if not wanted or env.build is None or env.is_users_own:
        return list(env.packages.links)
    return [
        *catalog.link_pages(env.build, target.settings.torch_index, wanted),
        *env.packages.links,
    ]


def torch_pins(target: Target) -> list[str]:
    """Return constraints that keep torch, and what was installed to suit it."""
    packages, build = target.facts.packages, target.env.build
    names = [name for name in packages if name == "torch" or comes_with_torch(name)]
    pins = [f"{name}=={packages[name].version}" for name in names if _is_valid(packages[name])]
    if "torch" not in packages:
        pins.append("torch<0")
    if build is not None and not target.env.is_users_own and build.source == "wheel":
        paired = (catalog.companion_requirement(build, n) for n in COMPANIONS if n not in packages)
        pins += filter(None, paired)
    return pins


def environment_pins(target: Target, env: Environment) -> list[str]:
    """Return constraints that keep all that the matrix says about the environment."""
    packages = target.facts.packages
    axes = [name for name in map(package_name, env.package_axes) if name in packages]
    pins = [*torch_pins(target), *(f"{name}=={packages[name].version}" for name in axes)]
    asked = [one for one in map(Requirement, env.packages.requirements) if one.specifier]
    for one in asked:
        pins.append(f"{one.name}{one.specifier}" + (f"; {one.marker}" if one.marker else ""))
    if env.build is not None and not env.is_users_own:
        # As in the environment's recipe: torch's undeclared bounds hold unless the user's differ.
        bounds = catalog.pip_requirements(env.build)[1:]
        pinned = {package_name(one.name) for one in asked}
        pins += [text for text in bounds if text.startswith("numpy<") and "numpy" not in pinned]
    return pins


def conflict(error: BuildError, target: Target, what: str) -> BuildError:
    """Say plainly that the requirements cannot be met here, if that is why uv failed."""
    _, found, reason = error.message.partition("No solution found")
    if not found:
        return error
    reason = reason.partition("cause: ")[2] or reason
    torch = target.facts.packages.get("torch")
    remedy = (
        f"Installing never changes torch ({torch.version if torch else 'there is none'}) or the "
        "versions that the matrix names. Exclude this environment, or loosen the requirement."
    )
    message = f"what {what} needs cannot be installed in {target.env.name}: {reason}"
    return BuildError(message, error.remedy or remedy, error.log)


def _write_stand_ins(folder: Path, packages: Mapping[str, Package]) -> None:
    for name, package in packages.items():
        if not _is_valid(package):
            continue
        info = folder / f"{name.replace('-', '_')}-{Version(package.version)}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
        lines += [f"Provides-Extra: {extra}" for extra in package.extras]
        if name != "torch" and not comes_with_torch(name):
            lines += [f"Requires-Dist: {text}" for text in package.requires if _parses(text)]
        info.mkdir()
        (info / "METADATA").write_text("\n".join(lines) + "\n")
        (info / _STAND_IN).touch()
        (info / "RECORD").write_text(
            "".join(f"{info.name}/{file},,\n" for file in ("METADATA", "RECORD", _STAND_IN))
        )


def _is_valid(package: Package) -> bool:
    try:
        Version(package.version)
    except InvalidVersion:
        return False
    return True


def _parses(requirement: str) -> bool:
    try:
        Requirement(requirement)
    except InvalidRequirement:
        return False
    return True
