"""Reads the CSV files that ship in data/, and a user's own on top of them."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.cuda_names import parse_arch, parse_cuda, sort_archs, variant_of
from torch_matrix.catalog.model import Cudnn, GpuModel, Toolkit
from torch_matrix.errors import InputError
from torch_matrix.model.build import Build
from torch_matrix.model.platform import X86

DATA = Path(__file__).parent / "data"
TABLES = ("wheels.csv", "conda.csv", "cuda.csv", "cudnn.csv", "gpus.csv")

_T = TypeVar("_T")
_DOTTED = r"\d+(\.\d+)*"
_NAME = r"[A-Za-z0-9][\w.-]*"


def load(extra: Path | None = None, machine: str = X86) -> Catalog:
    """Load a platform's catalogue, with the rows in `extra` or else in MATRIX_CATALOG on top."""
    name = extra or os.environ.get("MATRIX_CATALOG")
    if not name:
        return with_tables({}, machine=machine)
    folder = Path(name).expanduser().absolute()
    paths = [folder / table for table in TABLES if (folder / table).is_file()]
    if not paths:
        raise InputError(
            f"{folder} is not a folder with catalogue tables",
            f"It should hold one or more of {', '.join(TABLES)}.",
        )
    return with_tables(
        {path.name: path.read_text("utf-8-sig", "replace") for path in paths}, folder, machine
    )


def join_tables(sets: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Join the tables of several runs. A second `gpus.csv` becomes `2/gpus.csv`, and wins."""
    distinct = dict.fromkeys((Path(key).name, text) for own in sets for key, text in own.items())
    joined: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for name, text in distinct:
        seen[name] += 1
        joined[name if seen[name] == 1 else f"{seen[name]}/{name}"] = text
    return joined


def are_valid_tables(own: object) -> bool:
    """Return whether `with_tables` can read what a stored run or report gives as its tables."""
    if not isinstance(own, dict) or not all(isinstance(text, str) for text in own.values()):
        return False
    if not all(re.sub(r"^\d+/", "", key) in TABLES for key in own):
        return False
    try:
        with_tables(own)
    except (InputError, ValueError):
        return False
    return True


def with_tables(own: Mapping[str, str], folder: Path = Path(), machine: str = X86) -> Catalog:
    """Return the shipped catalogue with a user's tables on top. Errors name `folder`."""
    return _load(tuple(own.items()), folder, machine)


def shipped_wheels(machine: str) -> Path:
    """Return the file that lists a platform's wheels."""
    return DATA / "wheels.csv" if machine == X86 else DATA / machine / "wheels.csv"


@cache
def _load(own_tables: tuple[tuple[str, str], ...], folder: Path, machine: str) -> Catalog:
    shipped = [shipped_wheels(machine), DATA / "cuda.csv", DATA / "cudnn.csv", DATA / "gpus.csv"]
    if machine == X86:
        shipped.append(DATA / "conda.csv")
    files = {path: path.read_text("utf-8") for path in shipped}
    files |= {folder / name: text for name, text in own_tables}
    wheels = _table(files, "wheels.csv", _wheel, lambda row: (row.torch, row.variant))
    conda = _table(files, "conda.csv", _conda, lambda row: (row.torch, row.channel, row.variant))
    defaults = {build.torch: build for build in wheels if build.default}
    return Catalog(
        [replace(b, default=defaults.get(b.torch) is b, machine=machine) for b in wheels + conda],
        _table(files, "cuda.csv", _toolkit, lambda row: row.cuda),
        _table(files, "cudnn.csv", _cudnn, lambda row: row.cudnn),
        _table(files, "gpus.csv", _gpu, lambda row: row.name.lower()),
        dict(own_tables),
        machine,
        partial(_load, own_tables, folder),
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
    files: Mapping[Path, str], name: str, parse: Callable[[_Row], _T], key: Callable[[_T], Hashable]
) -> list[_T]:
    """Read each file of this name. A later row replaces one with the same key."""
    rows: dict[Hashable, _T] = {}
    for path in (path for path in files if path.name == name):
        reader = csv.reader(io.StringIO(files[path]))
        try:
            columns = [column.strip() for column in next(reader, [])]
            if DATA not in path.parents:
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
        lacks=row.archs("lacks"),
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
        machine=row.text("platform", "aarch64"),
    )
