"""Chooses the torch and the Python to move to."""

from collections.abc import Sequence

from torch_matrix.catalog import (
    Catalog,
    GpuModel,
    default_python,
    judge,
    sm_name,
    smallest_change,
    working_builds,
)
from torch_matrix.errors import InputError
from torch_matrix.model.build import Build
from torch_matrix.util.versions import minor, numbers


def build_for_gpu(catalog: Catalog, old: Build, gpu: GpuModel, driver: str) -> Build | None:
    """Return the nearest build with code for a GPU, or None if `old` has it and fits the driver."""
    if judge(old, gpu.arch, driver, catalog).verdict == "native":
        return None
    # The new side is made with uv, so it is a wheel whatever the old one is.
    wheel = Build(old.torch, cuda=old.cuda, machine=old.machine)
    if found := smallest_change(catalog, wheel, gpu.arch, driver):
        return found
    fits = f" and runs on driver {driver}" if driver else ""
    remedy = "Update the driver." if driver else "Name a release with --to."
    raise InputError(f"no known build of torch has code for {sm_name(gpu.arch)}{fits}", remedy)


def named_build(catalog: Catalog, text: str, gpus: Sequence[tuple[str, str]]) -> Build:
    """Return the build that `--to` names. Of a release's, one that fits each arch and driver."""
    build = catalog.find_build(text)
    if build is None:
        raise InputError(f"--to: there is no build of torch {text}", "See `matrix check --torch`.")
    others = [] if "+" in text else catalog.builds(build.torch)
    fitting = (
        one
        for one in [build, *others]
        if all(judge(one, arch, driver, catalog).verdict == "native" for arch, driver in gpus)
    )
    return next(fitting, build)


def check_serves(catalog: Catalog, build: Build, gpu: GpuModel, driver: str) -> None:
    """Refuse a release that was named for a GPU, and that has no code for it."""
    found = judge(build, gpu.arch, driver, catalog)
    if found.verdict not in ("native", "unknown"):
        message = f"--to {build.torch} does not serve the {gpu.name}: {found.reason}"
        raise InputError(message, "Leave out --to, to get the nearest release that does.")


def on_default_index(catalog: Catalog, build: Build, arch: str, driver: str) -> Build | None:
    """Return the first build from that release on that serves a GPU and needs no other index."""
    later = (
        b for b in working_builds(catalog, arch, driver) if numbers(b.torch) >= numbers(build.torch)
    )
    return next((one for one in later if one.default), None)


def python_for(build: Build, old: str) -> str:
    """Return the old Python if the build has it, else the nearest later one, else the newest."""
    have = sorted((p for p in build.pythons if not p.endswith("t")), key=numbers)
    later = [python for python in have if numbers(python) >= numbers(minor(old))]
    return [*later[:1], *have[-1:], default_python(build)][0]
