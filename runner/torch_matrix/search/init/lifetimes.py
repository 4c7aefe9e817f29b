"""Which releases have a name, or lack an error, as far as the tables know."""

import re
from functools import cache
from pathlib import Path

import yaml

from torch_matrix.catalog import Catalog
from torch_matrix.diagnosis.known_packages import known_packages, package_of
from torch_matrix.model.build import COMPANIONS
from torch_matrix.util.versions import numbers


def bound_for(name: str, catalog: Catalog) -> dict[str, str]:
    """Return `{"torch": "<2.0"}` for `torch._six.inf`; nothing for a name with no known history.

    torchvision and torchaudio move only with torch, so their bounds are given as torch's.
    """
    parts = name.split(".")
    package = known_packages().get(package_of(parts[0]))
    for length in range(len(parts), 1, -1) if package else ():
        assert package is not None
        added, removed = package.lifetime(".".join(parts[:length]))
        if not added and not removed:
            continue
        owner = package.name
        if owner in COMPANIONS:
            added, removed = (v and _first_torch_with(owner, v, catalog) for v in (added, removed))
            owner = "torch"
        bounds = [f">={added}" if added else "", f"<{removed}" if removed else ""]
        return {owner: ",".join(filter(None, bounds))}
    return {}


def _first_torch_with(companion: str, version: str, catalog: Catalog) -> str:
    builds = (b for b in catalog.all_builds if numbers(getattr(b, companion)) >= numbers(version))
    return next((build.torch for build in builds), "")


def requirement_against(error: str) -> str:
    """Return the requirement that is known to cure an error, or ""."""
    return next((row["needs"] for row in _known_errors() if re.search(row["match"], error)), "")


@cache
def _known_errors() -> list[dict[str, str]]:
    return list(yaml.safe_load(Path(__file__).with_name("known_errors.yaml").read_bytes()))
