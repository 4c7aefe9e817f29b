"""`python -m torch_matrix.catalog.refresh`: measures wheels, and writes the rows of wheels.csv."""

import csv
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from packaging.version import Version

from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.install import default_python
from torch_matrix.catalog.measure import build_of
from torch_matrix.catalog.surveys import read_wheel
from torch_matrix.catalog.tables import DATA, columns_of, load, shipped_wheels
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.build import Build
from torch_matrix.model.platform import ARM, X86
from torch_matrix.util.files import write_csv
from torch_matrix.util.versions import numbers

_PLATFORMS = ("manylinux1", "manylinux2014", "manylinux_2_28", "manylinux_2_34")

Row = dict[str, str]


def refresh(
    targets: Annotated[
        list[str] | None,
        typer.Argument(help="Releases to download from the default index, or wheel files."),
    ] = None,
    into: Annotated[Path, typer.Option(help="The folder whose wheels.csv is written.")] = DATA,
    arm: Annotated[bool, typer.Option(help="Download the wheels for aarch64.")] = False,
) -> None:
    """Measure torch wheels and record them. By default: each series that has no measured row."""
    own = into if into != DATA and (into / "wheels.csv").exists() else None
    catalog = load(own, ARM if arm else X86)
    for target in targets or unmeasured(catalog, _published()):
        build = _measure(catalog, target)
        changes = record(build, into)
        if not build.cudnn and build.cuda != "cpu":
            changes.append("its cuDNN version could not be read")
        print(f"{build.label}: {'; '.join(changes) or 'as listed'}", flush=True)


def unmeasured(catalog: Catalog, published: list[str]) -> list[str]:
    """Return the releases with no row, and the newest of each series with no measured row."""
    wheels = [build for build in catalog.all_builds if build.default]
    done = {numbers(build.torch)[:2] for build in wheels if build.measured}
    newest = {numbers(build.torch)[:2]: build.torch for build in wheels}
    listed = catalog.releases()
    new = [name for name in published if name not in listed and numbers(name) > numbers(listed[0])]
    if catalog.machine != X86:  # Not every old release was built for it.
        new = [name for name in new if numbers(name) > numbers(listed[-1])]
    return sorted({*new, *(newest[key] for key in newest.keys() - done)}, key=Version)


def record(build: Build, folder: Path) -> list[str]:
    """Write the build's row, keeping what a wheel cannot tell. Return the corrections."""
    shipped = shipped_wheels(build.machine or X86)
    path = shipped if folder == DATA else folder / "wheels.csv"
    rows = _rows(path)

    def is_its_row(row: Row) -> bool:
        same_default = build.default and row.get("default") == "yes" and not row.get("variant")
        return row["torch"] == build.torch and (row.get("variant") == build.variant or same_default)

    old = next(filter(is_its_row, rows + _rows(shipped)), {})
    found = {
        "torch": build.torch,
        "variant": build.variant,
        "default": "yes" if build.default else old.get("default", ""),
        "cudnn": build.cudnn or old.get("cudnn", ""),
        "cudnn_package": build.cudnn_package,
        "sass": ";".join(build.sass),
        "ptx": ";".join(build.ptx),
        "pythons": old.get("pythons") or ";".join(build.pythons),
    }
    rows = [row for row in rows if not is_its_row(row)]
    for row in rows:
        if build.default and row["torch"] == build.torch:
            row["default"] = ""
    rows.append(old | found | {"evidence": "measured"})
    rows.sort(
        key=lambda row: (Version(row["torch"]), numbers(row.get("variant", "").removeprefix("cu")))
    )
    columns = columns_of("wheels.csv")
    write_csv(path, [columns, *([row.get(column, "") for column in columns] for row in rows)])
    if not old:
        return ["new"]
    return [
        f"{column} {old.get(column) or 'none'} -> {value or 'none'}"
        for column, value in found.items()
        if old.get(column, "") != value
    ]


def _rows(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream, restval=""))


def _measure(catalog: Catalog, target: str) -> Build:
    if target.endswith(".whl"):
        return measure_wheel(Path(target))
    listed = catalog.find_build(target)
    if listed is None or not listed.default:
        raise InputError(
            f"torch {target} is not on the default index", "Download its wheel and give the file."
        )
    with tempfile.TemporaryDirectory() as folder:
        pip(
            *("download", "--no-deps", "--no-cache-dir", "--only-binary=:all:", f"--dest={folder}"),
            *(f"--platform={platform}_{catalog.machine}" for platform in _PLATFORMS),
            f"--python-version={default_python(listed)}",
            f"torch=={listed.torch}",
        )
        build = measure_wheel(next(Path(folder).glob("*.whl")))
    return replace(build, torch=listed.torch, default=True, machine=catalog.machine)


def measure_wheel(path: Path) -> Build:
    torch = read_wheel(path).torch
    if torch is None:
        raise InputError(f"{path} is not a wheel of torch: it has no torch/version.py")
    return build_of(torch, str(path))


def _published() -> list[str]:
    versions = re.search(r"Available versions: (.*)", pip("index", "versions", "torch"))
    return versions[1].split(", ") if versions else []


def pip(*arguments: str) -> str:
    """Run pip, and return what it prints. Older pips download a whole wheel for its metadata."""
    command = [sys.executable, "-m", "uv", "tool", "run", "--from=pip>=25.3", "pip", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise MatrixError(f"pip {arguments[0]} failed", done.stderr.strip()[-2000:])
    return done.stdout


if __name__ == "__main__":
    try:
        typer.run(refresh)
    except MatrixError as error:
        print(f"refresh: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
