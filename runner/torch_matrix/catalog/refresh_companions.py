"""`python -m torch_matrix.catalog.refresh_companions`: records each release's torch.

pip reads the metadata of each wheel, without downloading it.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torch_matrix.catalog.companions import TABLE, Fit, read_fits
from torch_matrix.catalog.refresh import pip
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.util.files import write_csv
from torch_matrix.util.versions import minor


class Followed(NamedTuple):
    """Says which releases of a package are recorded."""

    oldest: str
    #: Whether patches differ in their torch. If not, a series gets the row of its newest patch.
    by_patch: bool = False


FOLLOWED = {
    "accelerate": Followed("0.30"),
    "bitsandbytes": Followed("0.43"),
    "diffusers": Followed("0.27"),
    "peft": Followed("0.10"),
    "pytorch-lightning": Followed("2.0"),
    "torch": Followed("2.0", by_patch=True),  # for the triton that it pins
    "torchaudio": Followed("2.9", by_patch=True),  # wheels.csv has the earlier ones
    "torchcodec": Followed("0.11"),  # its table goes back to the first release
    "torchtext": Followed("0.12", by_patch=True),
    "torchvision": Followed("0.25", by_patch=True),
    "transformers": Followed("4.36"),
    "vllm": Followed("0.2", by_patch=True),
    "xformers": Followed("0.0.16", by_patch=True),
}
PYTHONS = ("3.12", "3.10", "3.8")
_PLATFORMS = ("linux", "manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(24, 40)))
#: A row of a README's table: | `0.7` | `2.8` | or | `0.12` | `>=2.11` |
_TABLE_ROW = re.compile(r"^\| *`([\d.]+)` *\| *`(>=)?([\d.]+)` *\|", re.MULTILINE)


def refresh_companions(
    packages: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None,
    table: Annotated[Path, typer.Option(help="The file that is read and written.")] = TABLE,
) -> None:
    """Add a row for each release that has none."""
    if unknown := set(packages or ()) - set(FOLLOWED):
        raise InputError(
            f"no rows are kept for {', '.join(sorted(unknown))}", f"Use {', '.join(FOLLOWED)}."
        )
    fits = set(read_fits(table)) if table.exists() else set()
    for package in packages or FOLLOWED:
        for name, release in releases_of(package).items():
            if not any(_is_row_of(fit, package, name) for fit in fits):
                found = set(fits_in(_metadata(package, release), name))
                print(f"{package} {release}: {len(found - fits)} new", flush=True)
                # A later table may correct an earlier one. triton has a row for each torch.
                replaced = {fit[:2] for fit in found if fit.package != "triton"}
                fits = {fit for fit in fits if fit[:2] not in replaced} | found
                _write(fits, table)


def fits_in(metadata: dict[str, Any], name: str) -> Iterator[Fit]:
    """Yield what a release's metadata says about torch. `name` is the release or its series."""
    package = canonicalize_name(metadata.get("name", ""))
    required = [Requirement(text) for text in metadata.get("requires_dist", ())]
    if package == "torch":
        for pin in (s for r in required if r.name == "triton" for s in r.specifier):
            yield Fit("triton", minor(pin.version), f"=={name}", "torch")
        return
    torch = [r for r in required if r.name == "torch" and r.specifier]
    linux = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
    for extra in ("", "torch"):
        for found in torch:
            if found.marker is None or found.marker.evaluate(linux | {"extra": extra}):
                # An extra's upper bound is the newest torch that was tested, and is not enforced.
                kept = [str(s) for s in found.specifier if not extra or s.operator == ">="]
                allowed = str(SpecifierSet(",".join(kept)))
                yield Fit(package, name, allowed, "extra" if extra else "requires")
                return
    table = _TABLE_ROW.findall(metadata.get("description", ""))
    if package and name not in (row[0] for row in table):
        yield Fit(package, name, "", "requires")
    for release, at_least, series in table:
        yield Fit(package, release, f">={series}" if at_least else f"=={series}.*", "readme")


def _is_row_of(fit: Fit, package: str, name: str) -> bool:
    if package == "torch":
        return (fit.package, fit.torch) == ("triton", f"=={name}")
    return (fit.package, fit.version) == (package, name)


def releases_of(package: str) -> dict[str, str]:
    """Return the release to read for each row's name."""
    followed = FOLLOWED[package]
    listings = (pip_for(python, "index", "versions", package) for python in PYTHONS)
    lines = re.findall(r"Available versions: (.*)", "".join(listings))
    versions = {version for line in lines for version in line.split(", ")}
    return {
        version if followed.by_patch else minor(version): version
        for version in sorted(versions, key=Version)
        if Version(version) >= Version(followed.oldest)
    }


def _metadata(package: str, release: str) -> dict[str, Any]:
    """Return the metadata of a release's wheel for the newest Python that has one."""
    command = "install --dry-run --quiet --no-deps --ignore-installed --use-feature=fast-deps"
    for python in PYTHONS:
        if report := pip_for(python, *command.split(), "--report=-", f"{package}=={release}"):
            return dict(json.loads(report)["install"][0]["metadata"])
    return {}


def pip_for(python: str, *arguments: str) -> str:
    """Run pip over the Linux wheels for one Python. Return "" if there is no such wheel."""
    platforms = [f"--platform={platform}_x86_64" for platform in _PLATFORMS]
    try:
        return pip(*arguments, "--only-binary=:all:", f"--python-version={python}", *platforms)
    except MatrixError as error:
        if "No matching distribution" in error.remedy:
            return ""
        raise


def _write(fits: set[Fit], table: Path) -> None:
    in_order = sorted(fits, key=lambda fit: (fit.package, Version(fit.version), fit.torch))
    write_csv(table, [Fit._fields, *in_order])


if __name__ == "__main__":
    try:
        typer.run(refresh_companions)
    except MatrixError as error:
        print(f"refresh: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
