"""Reads pixi's manifest, as the conda environment that it describes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.conda_file import CondaFile, conda_file_of
from torch_matrix.spec.declared.pipfile import add_package_table
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.document import Document, suggest, table_at, toml_tables


def pixi_tables(path: Path) -> dict[str, Any]:
    """Return the manifest in a pixi.toml, or in a pyproject.toml that has conda packages."""
    if path.name == "pixi.toml":
        return toml_tables(path)
    tables = table_at(toml_tables(path), "tool", "pixi") if path.name == "pyproject.toml" else {}
    return tables if set(table_at(tables, "dependencies")) - {"python"} else {}


def pixi_choices(tables: dict[str, Any]) -> list[str]:
    """Return the names that may follow the file in brackets: its environments and features."""
    return [*table_at(tables, "environments"), *table_at(tables, "feature")]


def read_pixi(path: Path, names: Sequence[str], pip: Requirements) -> CondaFile:
    """Return the conda packages for Linux, and add those from PyPI to `pip`."""
    tables = pixi_tables(path)
    for name in names:
        if name not in (known := pixi_choices(tables)):
            raise InputError(f"{path} has no environment or feature {name!r}", suggest(name, known))
    features = [feature for name in names or ["default"] for feature in _features(tables, name)]
    parts = [tables, *(table_at(tables, "feature", feature) for feature in features)]
    parts += [table_at(p, "target", os) for p in parts for os in ("unix", "linux", "linux-64")]

    workspace = table_at(tables, "workspace") or table_at(tables, "project")
    listed = [channel for part in [*parts, workspace] for channel in part.get("channels", [])]
    channels = [one["channel"] if isinstance(one, dict) else one for one in listed]
    specs: dict[str, str] = {}
    variables: dict[str, str] = {}
    for part in parts:
        specs |= {name: _spec(name, on) for name, on in part.get("dependencies", {}).items()}
        variables |= table_at(part, "activation", "env")
        add_package_table(part.get("pypi-dependencies", {}), path, pip, pip.packages)
    keys = {
        "channels": list(dict.fromkeys(channels)),
        "dependencies": list(specs.values()),
        "variables": {name: text for name, text in variables.items() if "$" not in text},
    }
    if unset := [name for name in variables if "$" in variables[name]]:
        pip.notes.append(f"{path.name}: {', '.join(unset)} needs pixi's shell, and is not set.")
    return conda_file_of(Document(path, keys), pip)


def _features(tables: dict[str, Any], name: str) -> list[str]:
    environment = table_at(tables, "environments").get(name, [name])
    return list(environment.get("features", []) if isinstance(environment, dict) else environment)


def _spec(name: str, value: Any) -> str:
    keys = value if isinstance(value, dict) else {"version": value}
    channel = f"{keys['channel']}::" if "channel" in keys else ""
    version = keys.get("version", "*").replace(" ", "")
    if "build" in keys:
        return f"{channel}{name} {version} {keys['build']}"
    return f"{channel}{name}" if version == "*" else f"{channel}{name} {version}"
