"""`python -m torch_matrix.catalog.refresh_extensions`: records the GPUs of each release."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from packaging.version import Version

from torch_matrix.agent.binaries.survey import Library
from torch_matrix.catalog.cuda_names import sort_archs
from torch_matrix.catalog.cures import TABLE, MeasuredRelease, read_releases
from torch_matrix.catalog.libraries import cudas_of, judge_libraries
from torch_matrix.catalog.refresh_companions import PYTHONS, pip_for, releases_of
from torch_matrix.catalog.surveys import read_wheel
from torch_matrix.catalog.tables import load
from torch_matrix.errors import MatrixError
from torch_matrix.util.files import write_csv

_MEASURED = ("bitsandbytes", "xformers")


def refresh_extensions(
    table: Annotated[Path, typer.Option(help="The file that is read and written.")] = TABLE,
) -> None:
    """Download and measure each release that has no row."""
    rows = set(read_releases(table))
    for package in _MEASURED:
        for version in releases_of(package).values():
            if not any(row[:2] == (package, version) for row in rows):
                rows.update(rows_for(package, version, _libraries(package, version)))
                print(f"{package} {version}", flush=True)
                write_rows(rows, table)


def rows_for(package: str, version: str, libraries: Sequence[Library]) -> Iterator[MeasuredRelease]:
    """Yield a release's rows. One with no GPU code of its own serves no GPU, and so cures none."""
    archs = sort_archs(gpu.arch for gpu in load().gpus) if libraries else ()
    for cuda in cudas_of(libraries) or [""]:
        judged = {arch: judge_libraries(libraries, arch, cuda) for arch in archs}
        served = [arch for arch in archs if not any(one.lacks_gpu for one in judged[arch])]
        yield MeasuredRelease(package, version, cuda, ";".join(served))


def write_rows(rows: set[MeasuredRelease], table: Path) -> None:
    in_order = sorted(rows, key=lambda row: (row.package, Version(row.version), row.cuda))
    write_csv(table, [MeasuredRelease._fields, *in_order])


def _libraries(package: str, version: str) -> list[Library]:
    with tempfile.TemporaryDirectory() as folder:
        command = "download", "--no-deps", "--no-cache-dir", f"--dest={folder}"
        for python in PYTHONS:
            if pip_for(python, *command, f"{package}=={version}"):
                return read_wheel(next(Path(folder).glob("*.whl"))).libraries
    return []


if __name__ == "__main__":
    try:
        typer.run(refresh_extensions)
    except MatrixError as error:
        print(f"refresh: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
