"""Compares and shortens version numbers. Words such as `cpu`, and "", are taken as well."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from packaging.version import Version

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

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
    if version in ("latest", "lowest"):  # The plan pins the lowest, once it knows the Python.
        return f"{name}>=0"  # A bound of the user's own overrides the one that torch would get.
    if re.fullmatch(r"\d+(\.\d+)?", version):
        return f"{name}=={version}.*"
    return f"{name}=={version}" if version[:1].isdigit() else f"{name}{version}"


def is_range(text: str) -> bool:
    return text.startswith(("<", ">", "~", "!", "="))


def has_lower_bound(specifier: str) -> bool:
    return bool(re.search(r">|==|~=", specifier))


def without_tags(specifier: str) -> "SpecifierSet":
    """Parse a specifier without the builds that it names, as in `==2.1.2+cu118`."""
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(re.sub(r"\+[\w.]+", "", specifier))


def split_values(text: str) -> list[str]:
    """Split the values of a flag at commas, but not within a range such as `>=2.4,<2.7`."""
    values: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if values and _narrows(part, values[-1]):
            values[-1] += f",{part}"
        else:
            values.append(part)
    return values


def _narrows(part: str, earlier: str) -> bool:
    """Return whether `part` leaves something of a range. So `>=2,<2` stays two values."""
    if not earlier.startswith(">") or not part.startswith(("<", "!")):
        return False
    low = earlier.partition(",")[0].lstrip(">= ")
    return part[0] == "!" or version_key(part.lstrip("<= ")) > version_key(low)
