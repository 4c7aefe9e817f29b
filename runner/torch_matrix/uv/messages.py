"""Reads why uv failed, on this machine or in an image's build. It says so only in English."""

import re
from typing import NamedTuple

from torch_matrix.errors import BuildError
from torch_matrix.util.redact import without_credentials

_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+(?:==| @ )[^`]+)`")
_INDEX_TROUBLE = re.compile(
    r"Failed to (fetch|download `|read `--find-links`)|network was disabled|not found in the"
    r"|no versions of torch\b|could not be queried"
)


class FailedBuild(NamedTuple):
    #: `name==version` or `name @ URL`.
    pin: str
    #: The packages through which it came to be required.
    dependents: list[str]


def failed_build_in(error: BuildError) -> FailedBuild | None:
    """Return the package that uv could not build from its source."""
    log = _flat(error)
    found = _FAILED_BUILD.search(log)
    return FailedBuild(found[1], re.findall(r"because `([\w.-]+)", log)) if found else None


def conflict_in(error: BuildError) -> str:
    """Return why the requirements cannot be met together, or "" if uv failed otherwise."""
    _, found, reason = _flat(error).partition("No solution found")
    if not found:
        return ""
    reason = reason[max(reason.find("Because"), 0) :].partition(" hint: ")[0]
    return without_credentials(reason.rstrip("."))


def needs_other_torch(conflict: str) -> bool:
    """Return whether a conflict comes from a package's bounds on torch."""
    return bool(re.search(r"depends? on torch[<>=~!]", conflict))


def is_index_trouble(error: BuildError) -> bool:
    """Return whether an index was out of reach, refused, or lacks a package altogether."""
    return bool(_INDEX_TROUBLE.search(_flat(error)))


def is_out_of_reach(error: BuildError) -> bool:
    """Return whether a download failed, which says nothing about the package."""
    return bool(re.search(r"Failed to (fetch|download `)|network was disabled", _flat(error)))


def too_new_in(error: BuildError) -> list[str]:
    """Return the packages that lack a fitting release only because of a request's `before`."""
    return re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", _flat(error))


def is_about_the_platform(error: BuildError) -> bool:
    """Return whether a version exists, though not for this Python or this system."""
    return bool(re.search(r"Python|wheels", _flat(error)))


def lacks_wheels(conflict: str) -> bool:
    """Return whether a conflict comes of missing wheels, which a build from source might avoid."""
    return "wheels" in conflict


def names_python(conflict: str) -> bool:
    """Return whether a conflict might not exist on another Python."""
    return bool(re.search(r"\bPython\b", conflict))


def _flat(error: BuildError) -> str:
    return " ".join(error.log.split())
