"""Compares and shortens version numbers. Words such as `cpu`, and "", are taken as well."""

import re
from functools import lru_cache

from packaging.version import Version

_LOWEST = Version("0.dev0")


@lru_cache(maxsize=4096)
def _parse(text: str) -> Version | None:
    try:
        return Version(release(text))
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def numbers(version: str) -> tuple[int, ...]:
    """Return (2, 1, 2) for `2.1.2+cu121`, (10, 0) for the architecture `10.0f`, () for a word."""
    parsed = _parse(version.rstrip("ft"))  # Python's `3.13t` has such a suffix too.
    return parsed.release if parsed else ()


def version_key(version: str) -> tuple[Version, str]:
    """Return a key that sorts 1.9 before 1.10, 1.7.0a0 before 1.7.0, and words first."""
    parsed = _parse(version)
    return (parsed, "") if parsed else (_LOWEST, version)


def release(version: str) -> str:
    """Return `2.1.2` for `2.1.2+cu121`."""
    return version.partition("+")[0]


def minor(version: str) -> str:
    """Return `3.8` for `3.8.18`."""
    return ".".join(version.split(".")[:2])


def three_parts(version: str) -> str:
    """Return `9.1.0` for `9.1.0.70`."""
    return ".".join(version.split(".")[:3])


def in_series(version: str, series: str) -> bool:
    """Return whether `version` belongs to `series`: 1.10.2 is in 1.10, and not in 1.1."""
    return f"{version}.".startswith(f"{series}.")


def package_name(requirement: str) -> str:
    """Return `flash-attn` for `Flash_Attn>=2`."""
    from packaging.requirements import Requirement  # Slow to import, and `check` needs none.
    from packaging.utils import canonicalize_name

    return canonicalize_name(Requirement(requirement).name)


def axis_requirement(name: str, version: str) -> str:
    """Return the requirement for one value of an axis. `1.26` stands for the newest 1.26.x."""
    if version == "latest":
        return f"{name}>=0"  # A bound of the user's own overrides the one that torch would get.
    if re.fullmatch(r"\d+(\.\d+)?", version):
        return f"{name}=={version}.*"
    return f"{name}=={version}" if version[:1].isdigit() else f"{name}{version}"
