"""Reads the CSV files that ship in data/, and a user's own on top of them."""

import csv
import os
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from runner.catalog.catalog import Catalog
from runner.catalog.cuda_names import parse_arch, parse_cuda, sort_archs, variant_of
from runner.catalog.model import Build, Cudnn, GpuModel, Toolkit
from runner.errors import InputError

DATA = Path(__file__).parent / "data"
TABLES = ("wheels.csv", "conda.csv", "cuda.csv", "cudnn.csv", "gpus.csv")

_T = TypeVar("_T")
_DOTTED = r"\d+(\.\d+)*"
_NAME = r"[A-Za-z0-9][\w.-]*"


def load(extra: Path | None = None) -> Catalog:
    """Load the catalogue, adding or replacing the rows in `extra` or else in MATRIX_CATALOG."""
    folder = extra or os.environ.get("MATRIX_CATALOG")
    return _load(Path(folder).expanduser().absolute() if folder else None)


@cache
def _load(extra: Path | None) -> Catalog:
    folders = [DATA]
    if extra:
        if not any((extra / name).is_file() for name in TABLES):
            raise InputError(
                f"{extra} is not a folder with catalogue tables",
                f"It should hold one or more of {', '.join(TABLES)}.",
            )
        folders.append(extra)
    wheels = _table(folders, "wheels.csv", _wheel, lambda row: (row.torch, row.variant))
    conda = _table(folders, "conda.csv", _conda, lambda row: (row.torch, row.channel, row.variant))
    defaults = {build.torch: build for build in wheels if build.default}
    return Catalog(
        [replace(build, default=defaults.get(build.torch) is build) for build in wheels] + conda,
        _table(folders, "cuda.csv", _toolkit, lambda row: row.cuda),
        _table(folders, "cudnn.csv", _cudnn, lambda row: row.cudnn),
        _table(folders, "gpus.csv", _gpu, lambda row: row.name.lower()),
    )


class _Row:
    """Reads one line of a table, and checks each value: they end up in install commands."""

    def __init__(self, cells: dict[str, str]) -> None:
        self.cells = cells

    def text(self, column: str, shape: str = ".*", required: bool = False) -> str:
        value = self.cells.get(column, "")
        if required and not value:
            raise ValueError(f"`{column}` is missing")
        if value and not re.fullmatch(shape, value, re.ASCII):
            raise ValueError(f"`{column}` cannot be {value!r}")
        return value

    def items(self, column: str, shape: str) -> tuple[str, ...]:
        value = self.text(column, f"({shape})( *; *({shape}))*")
        return tuple(item.strip() for item in value.split(";")) if value else ()

    def archs(self, column: str) -> tuple[str, ...]:
        return sort_archs(self.items(column, r"\d+\.\d[af]?"))

    def arch(self, column: str, required: bool = False) -> str:
        value = self.text(column, required=required)
        arch = parse_arch(value)
        if value and not arch:
            raise ValueError(f"`{column}` cannot be {value!r}")
        return arch or ""


def _table(
    folders: Sequence[Path], name: str, parse: Callable[[_Row], _T], key: Callable[[_T], Hashable]
) -> list[_T]:
    """Read a table from each folder. A later row replaces one with the same key."""
    rows: dict[Hashable, _T] = {}
    for path in (folder / name for folder in folders if (folder / name).is_file()):
        with path.open(newline="", encoding="utf-8-sig") as stream:
            reader = csv.reader(stream)
            try:
                columns = [column.strip() for column in next(reader, [])]
                if path.parent != DATA:
                    _check_columns(columns, name)
                for line in filter(any, reader):
                    if len(line) > len(columns):
                        raise ValueError("more cells than columns")
                    row = parse(_Row(dict(zip(columns, map(str.strip, line), strict=False))))
                    rows.pop(key(row), None)
                    rows[key(row)] = row
            except (ValueError, csv.Error) as error:
                raise InputError(
                    f"{path}, line {reader.line_num}: {error}",
                    f"Write it like {DATA / name}; a list has `;` between its items.",
                ) from None
    return list(rows.values())


def columns_of(name: str) -> list[str]:
    with (DATA / name).open(newline="", encoding="utf-8") as stream:
        return next(csv.reader(stream))


def _check_columns(columns: list[str], name: str) -> None:
    allowed = columns_of(name)
    for column in columns:
        if column not in allowed:
            raise ValueError(f"no column is called {column!r}; there are {', '.join(allowed)}")


def _wheel(row: _Row) -> Build:
    variant = row.text("variant")
    cuda = parse_cuda(variant) if variant else ""
    return Build(
        torch=Version(row.text("torch", required=True)).public,
        variant=variant_of(cuda),
        cuda=cuda,
        cudnn=row.text("cudnn", _DOTTED),
        cudnn_package=row.text("cudnn_package", _NAME),
        sass=row.archs("sass"),
        ptx=row.archs("ptx"),
        pythons=row.items("pythons", r"\d\.\d+t?"),
        default=row.text("default", "yes|no") == "yes",
        measured=row.text("evidence") == "measured",
        torchvision=row.text("torchvision", _DOTTED),
        torchaudio=row.text("torchaudio", _DOTTED),
        fails_on=row.archs("fails_on"),
        note=row.text("note"),
    )


def _conda(row: _Row) -> Build:
    return replace(_wheel(row), source="conda", channel=row.text("channel", _NAME, required=True))


def _toolkit(row: _Row) -> Toolkit:
    return Toolkit(
        cuda=parse_cuda(row.text("cuda", required=True)),
        driver=row.text("driver", _DOTTED, required=True),
        compatible_driver=row.text("compatible_driver", _DOTTED),
        min_arch=row.arch("min_arch"),
        max_arch=row.arch("max_arch"),
    )


def _cudnn(row: _Row) -> Cudnn:
    version = row.text("cudnn", _DOTTED, required=True)
    return Cudnn(version, row.arch("min_arch"), row.arch("max_arch"))


def _gpu(row: _Row) -> GpuModel:
    return GpuModel(
        name=row.text("name", required=True),
        arch=row.arch("arch", required=True),
        family=row.text("family"),
        memory_gb=tuple(int(size) for size in row.items("memory_gb", r"\d+")),
    )
