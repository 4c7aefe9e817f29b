"""Says which releases of the packages built on torch fit which torch."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.tables import DATA, load
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.util.versions import in_series, minor, numbers, release

TABLE = DATA / "companions.csv"
#: The torch in a build's local version: `+cu12torch2.6cxx11abiFALSE`, `+pt20cu118`.
_BUILT_FOR = re.compile(r"\+[\w.]*?(?:torch|pt)([12])\.?(\d{1,2})")


class Fit(NamedTuple):
    """Says which torch a release of a package, or a series of them, is made for."""

    package: str
    version: str
    #: A specifier, such as `==2.4.0` or `>=2.2`; "" if the release names none.
    torch: str
    #: Where it is stated: `requires`, `extra`, `readme`, or in the metadata of `torch`.
    source: str


def read_fits(table: Path) -> list[Fit]:
    with table.open(newline="", encoding="utf-8-sig") as stream:
        return [Fit(**row) for row in csv.DictReader(stream)]


@cache
def fits_of(package: str) -> tuple[Fit, ...]:
    """Return a package's rows, the oldest release first."""
    rows = {fit for fit in read_fits(TABLE) if fit.package == package}
    if package in COMPANIONS:
        listed = {fit.version for fit in rows}
        pairs = {(getattr(build, package), build.torch) for build in load().all_builds}
        rows |= {
            Fit(package, version, f"=={torch}", "requires")
            for version, torch in pairs
            if version and version not in listed
        }
    return tuple(sorted(rows, key=lambda fit: (Version(fit.version), fit.torch)))


def torch_wanted(package: str, version: str) -> list[str]:
    """Return the specifiers of which torch must meet one; none if the release is not known."""
    if built := _BUILT_FOR.search(version.lower()):
        return [f"=={built[1]}.{built[2]}.*"]
    version, fits = release(version), fits_of(package)
    exact = [fit.torch for fit in fits if fit.version == version]
    return exact or [
        fit.torch
        for fit in fits
        if in_series(version, fit.version) or in_series(fit.version, version)
    ]


def is_mismatch(wanted: Iterable[str], torch: str) -> bool:
    """Return whether torch is outside all that is wanted.

    Another patch of the same series is no mismatch, and a nightly or custom torch is not judged.
    """
    specifiers = [SpecifierSet(text) for text in wanted]
    if not specifiers or not numbers(torch) or Version(torch).is_prerelease:
        return False
    patches = [release(torch), *(f"{minor(torch)}.{patch}" for patch in range(4))]
    return not any(patch in specifier for specifier in specifiers for patch in patches)


def release_for(package: str, torch: str) -> str:
    """Return the newest release or series of a package that asks for this torch, or ""."""
    named = [fit for fit in fits_of(package) if fit.torch]
    fitting = [fit.version for fit in named if release(torch) in SpecifierSet(fit.torch)]
    return fitting[-1] if fitting else ""


def companion_releases(build: Build, name: str) -> list[str]:
    """Return the known releases of torchvision or torchaudio that work with a build, newest last.

    The newest ones serve every later torch, but only with the same major version of CUDA, and
    they came out after the builds for CUDA 12 had ended.
    """
    releases = {getattr(build, name)} - {""}
    if build.cuda == "cpu" or numbers(build.cuda) >= (13,):
        open_ended = (fit for fit in fits_of(name) if fit.torch.startswith(">="))
        releases |= {fit.version for fit in open_ended if build.torch in SpecifierSet(fit.torch)}
    return sorted(releases, key=Version)


def torch_for(package: str, version: str, catalog: Catalog) -> str:
    """Return the oldest torch that a release of a package asks for, or ""."""
    wanted = [SpecifierSet(text) for text in torch_wanted(package, version)]
    return next((name for name in catalog.releases() if any(name in one for one in wanted)), "")


def release_before(package: str, version: str, catalog: Catalog) -> dict[str, str]:
    """Return a package's last release before `version`, with its torch if it has only one."""
    if package == "torch":
        older = [name for name in catalog.releases() if numbers(name) < numbers(version)]
        return {"torch": older[-1]} if older else {}
    earlier = [fit for fit in fits_of(package) if numbers(fit.version) < numbers(version)]
    if earlier and earlier[-1].torch.startswith("=="):
        return {package: earlier[-1].version, "torch": earlier[-1].torch.strip("=.*")}
    return {package: f"<{version}"}
