"""Installs what an environment lacks into a folder of its own, and never changes the environment.

uv runs on this machine, where the network and the credentials are. It is shown an empty stand-in
for each of the environment's packages, so it fetches only what is missing or has to change.
"""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from torch_matrix.agent.layered import HIDES
from torch_matrix.build.downloads import locked
from torch_matrix.install.graph import PackageGraph, is_part_of_torch, packages_in
from torch_matrix.install.target import Package, Target
from torch_matrix.util.files import digest
from torch_matrix.util.programs import run_program
from torch_matrix.uv import PackageRequest, Sources, Uv

_STAND_IN = "STAND-IN"


@dataclass(frozen=True)
class Wanted:
    """What a folder of packages is to add. What it holds hides the versions beneath it."""

    #: For messages: the package or the project that needs it.
    what: str
    request: PackageRequest
    #: What counts as installed.
    present: Mapping[str, Package]
    #: Further packages to hide.
    removed: tuple[str, ...] = ()

    def key(self, target: Target) -> str:
        present = {name: asdict(package) for name, package in self.present.items()}
        sources = target.env.packages.links, target.env.packages.indexes
        return digest(target.key, asdict(self.request), present, self.removed, sources)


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


def install_folder(wanted: Wanted, sources: Sources, target: Target, uv: Uv) -> Path:
    """Return a folder with what is wanted. It is named by its content, so equal ones are one."""
    cache = target.settings.cache("installs")
    with tempfile.TemporaryDirectory(dir=cache, suffix=".part") as scratch:
        folder = Path(scratch, "site")
        folder.mkdir()
        if wanted.request.requirements:
            _write_stand_ins(folder, wanted.present)
            uv.install(wanted.request, target.python, sources, folder)
        for mark in folder.glob(f"*.dist-info/{_STAND_IN}"):
            shutil.rmtree(mark.parent)
        added = packages_in(folder)
        hidden = sorted({*added, *wanted.removed, *_no_longer_needed(wanted, added, target)})
        if not hidden:
            return no_packages(cache)
        (folder / HIDES).write_text("\n".join(hidden))
        if target.env.kind.is_container:  # An image's user is not the one whose umask this is.
            run_program(["chmod", "-R", "a+rX", folder], "could not share the packages", uv.cancel)
        records = sorted(folder.glob("*.dist-info/RECORD"))  # These have the files' hashes.
        content = [(path.parent.name, _lines_of_files(path)) for path in records]
        # A path with `site-packages` in it is what tells a library from the user's own code.
        named = cache / f"{digest(target.key, content, hidden)}-site-packages"
        with locked(named, target.cancel):
            return named if named.exists() else folder.rename(named)


def no_packages(cache: Path) -> Path:
    """Return the folder that stands for a layer with nothing in it."""
    folder = cache / "no-packages"
    folder.mkdir(exist_ok=True)
    return folder


def _lines_of_files(record: Path) -> list[str]:
    """Return a RECORD without uv's own notes, which differ from one install to the next."""
    return [line for line in record.read_text("utf-8").splitlines() if "/uv_" not in line]


def _no_longer_needed(wanted: Wanted, added: Mapping[str, Package], target: Target) -> set[str]:
    """Return what only the replaced versions needed. A new install would not have it."""
    after = PackageGraph({**wanted.present, **added}, target.facts.python)
    upgraded = set(wanted.request.upgrade)
    others = wanted.present.keys() - upgraded
    return upgraded - after.reachable([*wanted.request.requirements, *others])


def _write_stand_ins(folder: Path, packages: Mapping[str, Package]) -> None:
    for name, package in packages.items():
        if not package.has_valid_version:
            continue
        if is_part_of_torch(name):  # What it needs is left as it is, met or not.
            package = replace(package, requires=[])
        info = folder / f"{name.replace('-', '_')}-{Version(package.version)}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
        lines += [f"Provides-Extra: {extra}" for extra in package.extras]
        for text in package.requires:
            try:
                need = Requirement(text)
            except InvalidRequirement:
                continue
            if need.name in packages:  # uv would fetch it again, to see that it is the same.
                need.url = None
            lines.append(f"Requires-Dist: {need}")
        info.mkdir()
        (info / "METADATA").write_text("\n".join(lines) + "\n")
        (info / _STAND_IN).touch()
        (info / "RECORD").write_text(
            "".join(f"{info.name}/{file},,\n" for file in ("METADATA", "RECORD", _STAND_IN))
        )
