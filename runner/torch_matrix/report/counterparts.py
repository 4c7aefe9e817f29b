"""Finds each environment again in an earlier run, where a new release may have renamed it."""

import re
from collections.abc import Mapping

from torch_matrix.model.result import EnvironmentInfo
from torch_matrix.util.versions import numbers

Environments = Mapping[str, EnvironmentInfo]

_OPEN_PART = re.compile(r"\{[^{}]*\}")
#: The settings that move with a release.
_VERSIONS = ("torch", "cuda", "cudnn", "python", "package_axes")


def counterparts(now: Environments, earlier: Environments) -> dict[str, str]:
    """Return the earlier name of each environment that is not new.

    That is its own name; or that of one which was asked for in the same words, such as `latest`;
    or that of one which those words could have stood for, and which has left the matrix. The last
    serves runs of 0.1, which recorded no identity.
    """
    identities = {info.identity for info in now.values() if info.identity}
    left = [
        old for old in earlier.values() if old.name not in now and old.identity not in identities
    ]
    found = {}
    for name, info in now.items():
        if name in earlier:
            found[name] = name
        elif _OPEN_PART.search(info.identity):
            candidates = [old for old in earlier.values() if old.identity == info.identity]
            candidates = candidates or [old for old in left if _could_be(info, old.name)]
            if candidates:
                found[name] = max(candidates, key=lambda old: _likeness(info, old)).name
    return found


def _could_be(info: EnvironmentInfo, name: str) -> bool:
    """Return whether an environment could have had this name, with other versions."""
    pattern = "[^-]*".join(map(re.escape, _OPEN_PART.split(info.identity)))
    # A name may lack its CUDA, and ends in a digest where two environments would have shared it.
    return bool(re.fullmatch(pattern.replace(r"\-[^-]*", "(-[^-]*)?") + "(-[0-9a-f]{6})?", name))


def _likeness(new: EnvironmentInfo, old: EnvironmentInfo) -> tuple[object, ...]:
    """Rank an earlier environment: by its other settings, then by how near its versions are."""
    keys = (new.settings.keys() | old.settings.keys()) - set(_VERSIONS)
    differences = sum(new.settings.get(key) != old.settings.get(key) for key in keys)
    old_versions = _versions(old)
    pairs = [(version, old_versions.get(axis, "")) for axis, version in _versions(new).items()]
    return -differences, [_nearness(*pair) for pair in pairs]


def _versions(info: EnvironmentInfo) -> dict[str, str]:
    own = {axis: info.settings.get(axis, "") for axis in ("torch", "python")}
    packages = info.settings.get("package_axes")
    return own | packages if isinstance(packages, dict) else own


def _nearness(new: str, old: str) -> tuple[bool, list[int]]:
    """Rank the highest version up to `new` first, and after those the lowest above it."""
    was, now = numbers(str(old)), numbers(str(new))
    return (True, list(was)) if was <= now else (False, [-number for number in was])
