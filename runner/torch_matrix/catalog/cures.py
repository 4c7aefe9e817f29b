"""Says which release of a package, or which rebuild, has code for a GPU."""

import csv
import shlex
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from torch_matrix.agent.binaries.survey import Library
from torch_matrix.catalog.companions import is_mismatch, release_for, torch_wanted
from torch_matrix.catalog.tables import DATA
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.util.versions import numbers, release

TABLE = DATA / "extensions.csv"


class MeasuredRelease(NamedTuple):
    """Says which GPUs the default index's wheel of a release has code for."""

    package: str
    version: str
    #: For a wheel with a library for each CUDA, the one that this row is about.
    cuda: str
    #: The compute capabilities that none of its libraries lacks, separated by `;`.
    gpus: str


@cache
def read_releases(table: Path = TABLE) -> tuple[MeasuredRelease, ...]:
    with table.open(newline="", encoding="utf-8-sig") as stream:
        return tuple(MeasuredRelease(**row) for row in csv.DictReader(stream))


def cure_for(library: Library, arch: str, torch: Build | None) -> str:
    """Return what to do so that a library's package has code for a GPU."""
    name = library.package
    fitting = release_for(name, torch.torch) if torch and name in COMPANIONS else ""
    if fitting and fitting != release(library.version):
        return f"pip install --force-reinstall --no-deps {name}=={fitting}"
    later = later_release(name, library.version, arch, torch)
    if not later:
        return _rebuild(library, arch)
    wanted = torch_wanted(name, later)
    if torch and is_mismatch(wanted, torch.torch):
        needs = f"{name} {later} has code for it, and needs torch{wanted[-1]}"
        return f"{_rebuild(library, arch)}  # or: {needs}"
    return f"pip install {name}=={later}"


def later_release(package: str, version: str, arch: str, torch: Build | None) -> str:
    """Return the next measured release that has code for a GPU, first among those for `torch`."""
    cudas = ("", torch.cuda) if torch else None
    found = [
        row.version
        for row in read_releases()
        if row.package == package
        and numbers(row.version) > numbers(version)
        and (cudas is None or row.cuda in cudas)
        and arch in row.gpus.split(";")
    ]
    if torch and (made_for_it := release_for(package, torch.torch)) in found:
        return made_for_it

    def needs_other_torch(later: str) -> bool:
        return bool(torch and is_mismatch(torch_wanted(package, later), torch.torch))

    return min(found, key=lambda later: (needs_other_torch(later), Version(later)), default="")


def _rebuild(library: Library, arch: str) -> str:
    """Return the command that compiles a package again. Its source is named only if it is known."""
    name, origin, comment = library.package, library.origin, ""
    if origin and not origin.endswith(".whl"):
        source = ["-e", origin] if library.is_editable else [origin]
        comment = "  # first remove its build folder" if origin.startswith("/") else ""
    elif library.version and not origin and "+" not in library.version:
        source = ["--no-binary", name, f"{name}=={library.version}"]
        comment = "  # or give its source, if the index has none"
    else:
        source, comment = ["SOURCE"], f"  # the folder or repository of {name}"
    flags = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation"
    return f"TORCH_CUDA_ARCH_LIST={arch} pip install {flags} {shlex.join(source)}{comment}"
