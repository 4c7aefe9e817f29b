"""Turns the cells of a case into points: the axes and parameters along which they differ."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from torch_matrix.analysis.factors import Factor, Point
from torch_matrix.model.result import Result, Run, show_scalar
from torch_matrix.util.versions import minor, release, version_key

#: The value of a setting or parameter that a cell lacks.
UNSET = "unset"
#: Settings that a cell reports itself, or that only choose where it runs.
_NOT_FACTORS = frozenset({"name", "torch", "cuda", "cudnn", "python", "backend", "gpu"})
_PACKAGE_NAME = re.compile(r"[\w.-]*")


def points_of(
    cells: Sequence[Result], run: Run, on_cpu: bool, axes_only: bool = False
) -> tuple[list[Factor], list[Point]]:
    """Return the factors that vary over the cells, likeliest cause first, and each cell's point.

    `on_cpu` leaves out CUDA, cuDNN and the driver, which cannot explain a failure on the CPU.
    """
    columns: list[tuple[Factor, list[str]]] = []

    def add(factor: Factor, values: list[str]) -> None:
        if len(set(values)) > 1:
            columns.append((factor, values))

    def add_versions(name: str, values: list[str], is_package: bool = False) -> None:
        scale = sorted({v for v in values if v[:1].isdigit()}, key=lambda v: (version_key(v), v))
        factor = Factor(name, scale=tuple(scale), is_package=is_package)
        add(factor, [value or "unknown" for value in values])

    for name in dict.fromkeys(name for cell in cells if not axes_only for name in cell.params):
        shown = [show_scalar(c.params[name]) if name in c.params else UNSET for c in cells]
        numbers = {s for s, c in zip(shown, cells, strict=True) if _is_number(c.params.get(name))}
        add(Factor(name, True, tuple(sorted(numbers, key=lambda s: (float(s), s)))), shown)

    add_versions("torch", [release(cell.torch) for cell in cells])
    for name in dict.fromkeys(name for cell in cells for name in cell.packages):
        add_versions(name, [_version_of(name, cell, run) for cell in cells], is_package=True)
    add(Factor("gpu", costly=True), [cell.gpu for cell in cells])
    if on_cpu:
        builds = ["CPU" if cell.cuda == "cpu" else "CUDA" for cell in cells]
        if not _follows(builds, cells, lambda cell: release(cell.torch)):
            add(Factor("build"), builds)
    else:
        add_versions("cuda", [cell.cuda for cell in cells])
        # cuDNN that comes with its build, or a driver with its GPU, is no second explanation.
        loaded = {cell.env: cell.cudnn for cell in cells if cell.cudnn}
        cudnn = [cell.cudnn or loaded.get(cell.env, "") for cell in cells]
        if not _follows(cudnn, cells, lambda cell: (release(cell.torch), cell.cuda)):
            add_versions("cudnn", cudnn)
        drivers = [str(run.stacks.get(cell.stack, {}).get("driver") or "") for cell in cells]
        if not _follows(drivers, cells, lambda cell: cell.gpu):
            add_versions("driver", drivers)

    add_versions("python", [minor(cell.python) for cell in cells])
    add(Factor("backend"), [cell.backend for cell in cells])
    settings = {env: _flat_settings(run, env) for env in dict.fromkeys(c.env for c in cells)}
    for name in dict.fromkeys(name for flat in settings.values() for name in flat):
        values = [settings[cell.env].get(name, UNSET) for cell in cells]
        # Where each build has an image or interpreter of its own, that is only the build's name.
        if name not in ("image", "interpreter") or not _follows(values, cells, _build):
            add(Factor(name), values)

    def points() -> list[Point]:
        return list(zip(*(values for _, values in columns), strict=True)) or [()] * len(cells)

    if not axes_only and _passes_and_fails_at_one_point(cells, points()):
        add(Factor("environment"), [cell.env for cell in cells])  # nothing else tells them apart
    return [factor for factor, _ in columns], points()


def _passes_and_fails_at_one_point(cells: Sequence[Result], points: list[Point]) -> bool:
    passing: set[Point] = set()
    failing: set[Point] = set()
    for cell, point in zip(cells, points, strict=True):
        (passing if cell.status == "pass" else failing).add(point)
    return not passing.isdisjoint(failing)


def _version_of(package: str, cell: Result, run: Run) -> str:
    """Return a package's version in a cell, whether or not it is an axis there; "" if unknown."""
    if package in cell.packages:
        return cell.packages[package]
    installed = run.stacks.get(cell.stack, {}).get("packages")
    return str(installed.get(package, UNSET)) if installed else ""


def _build(cell: Result) -> tuple[str, ...]:
    return release(cell.torch), cell.cuda, minor(cell.python), cell.backend


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def _follows(values: list[str], cells: Sequence[Result], key: Callable[[Result], object]) -> bool:
    """Return whether cells with one key all have one value, where they have any."""
    seen: dict[object, str] = {}
    pairs = zip(values, cells, strict=True)
    return all(seen.setdefault(key(cell), value) == value for value, cell in pairs if value)


def _without_package_axes(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the packages that are axes, and their pins, since each is a factor of its own."""
    axes = settings.get("package_axes")
    if not axes:
        return settings
    rest = {k: v for k, v in settings.items() if k not in ("package_axes", "packages")}
    others = [pin for pin in settings.get("packages", ()) if _pinned(str(pin)) not in axes]
    return rest | {"packages": others} if others else rest


def _pinned(pin: str) -> str:
    name = _PACKAGE_NAME.match(pin)
    return name[0] if name else ""


def _flat_settings(run: Run, env: str) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in _without_package_axes(run.settings_of(env)).items():
        if isinstance(value, dict):
            flat |= {str(k): "(unset or secret)" if v is None else str(v) for k, v in value.items()}
        elif name not in _NOT_FACTORS:
            flat[name] = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return flat
