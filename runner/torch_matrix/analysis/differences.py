"""What differs between two environments as they really ran, the likeliest cause first."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from torch_matrix.agent.variables import is_secret, relevant
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import Stack
from torch_matrix.util.files import show_size
from torch_matrix.util.redact import HIDDEN, without_credentials

#: `inherited` is a variable that nobody asked for and that is not known to affect torch.
Kind = Literal["build", "library", "package", "variable", "setting", "limit", "fact", "inherited"]

ABSENT = "none"
_NOISE = re.compile(
    r"_|HOSTNAME|HOST|HOME|USER|USERNAME|LOGNAME|MAIL|PATH|PWD|OLDPWD|SHELL|SHLVL|TERM\w*|COLORTERM"
    r"|COLUMNS|LINES|PS\d|LS_COLORS|LESS\w*|PAGER|EDITOR|VISUAL|DISPLAY|TMUX\w*|STY|WINDOW\w*"
    r"|(SSH|XDG|DBUS|SUDO|VSCODE|PYTEST|CONDA|_CE|UV|PIP|BASH_FUNC)_.*|VIRTUAL_ENV\w*"
    r"|PYTHONNOUSERSITE|PYTHONUNBUFFERED|PYTHONFAULTHANDLER"
)
#: The runner sets these for each cell, whatever was asked.
_OURS = re.compile(r"(CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|MATRIX_(DEVICE|PARAMS)")
_INSTALLERS = frozenset({"pip", "wheel", "uv"})
_WITH_TORCH = re.compile(r"nvidia-.*|cuda-.*|(pytorch-)?triton|torchvision|torchaudio")
_NUMERIC = re.compile(r"numpy|scipy|mkl.*|intel-openmp|pillow|.*torch.*|apex|xformers|flash-attn")
_FAMILY = re.compile(r"lib(?:stdc\+\+|[A-Za-z]+)")


@dataclass(frozen=True)
class Side:
    """Holds one environment of a diff, with what it really loaded."""

    env: Environment
    stack: Stack
    #: All that its processes start with. They may hold secrets.
    variables: Mapping[str, str] = field(repr=False)

    @property
    def in_container(self) -> bool:
        return self.env.kind.is_container

    @property
    def has_network(self) -> bool:
        return self.env.network or not self.in_container

    @property
    def torch(self) -> str:
        """Return the version loaded or, if it fails to import, the one installed."""
        return str(self.stack.get("torch") or self.stack.get("packages", {}).get("torch", ""))

    @property
    def packages(self) -> dict[str, str]:
        """Return the installed packages, without torch itself and the installers."""
        found = self.stack.get("packages", {})
        return {n: v for n, v in found.items() if n != "torch" and n not in _INSTALLERS}


@dataclass(frozen=True)
class Difference:
    """Names one thing that differs between two environments."""

    #: The setting's or the package's own name.
    name: str
    kind: Kind
    #: Each side's value, fit to publish.
    shown: tuple[str, str] = field(compare=False)


def comes_with_torch(package: str) -> bool:
    return bool(_WITH_TORCH.fullmatch(package))


def differences(a: Side, b: Side) -> list[Difference]:
    return sorted(
        [*_facts(a, b), *_libraries(a, b), *_packages(a, b), *_variables(a, b)], key=_rank
    )


def _rank(difference: Difference) -> int:
    name, kind = difference.name, difference.kind
    likeliest_first = (
        name in ("torch", "cuda") and kind == "build",
        name == "cudnn" or (kind == "library" and name.startswith(("libcu", "libnccl"))),
        kind == "variable" and name.startswith("LD_"),
        name == "shm_size",
        kind == "variable" and not re.fullmatch(r"LANG|LC_\w+|TZ", name),
        kind == "package" and bool(_NUMERIC.fullmatch(name) or comes_with_torch(name)),
        kind == "build" or name in ("memory", "tf32", "threads", "driver"),
        kind == "library",
        kind == "package",
        kind in ("setting", "limit", "variable"),
        kind == "fact",
        True,
    )
    return likeliest_first.index(True)


def _facts(a: Side, b: Side) -> Iterator[Difference]:
    ours, theirs = _readings(a), _readings(b)
    for (name, kind), value in ours.items():
        other = theirs.get((name, kind), value)
        if name == "torch" and _same_release(value, other):
            continue
        if value != other:
            yield Difference(name, kind, (value, other))


def _same_release(a: str, b: str) -> bool:
    """Compare versions without `+cu101`, which is listed as a difference in CUDA."""
    return len({re.sub(r"\+(cu\d+|cpu)$", "", version) for version in (a, b)}) == 1


def _readings(side: Side) -> dict[tuple[str, Kind], str]:
    """Return a side's facts and settings, without those that could not be read."""
    stack = side.stack
    found: dict[tuple[str, Kind], str] = {("torch", "build"): side.torch or ABSENT}
    found |= {(name, "build"): stack[name] for name in ("cuda", "python") if name in stack}
    for name in ("cudnn", "driver", "glibc", "kernel", "cpu", "cpus"):
        if name in stack:
            found[name, "fact"] = str(stack[name])
    if "tf32" in stack:
        found["tf32", "fact"] = ", ".join(n for n, on in stack["tf32"].items() if on) or "off"
    found |= {(n, "setting"): show_size(stack[n]) for n in ("shm_size", "memory") if n in stack}
    if "threads" in stack:
        found["threads", "setting"] = str(stack["threads"])
    found["network", "setting"] = "on" if side.has_network else "off"
    if side.in_container:
        mounts = (f"{m.source}:{m.target}{':rw' if m.writable else ''}" for m in side.env.mounts)
        found["mounts", "setting"] = ", ".join(sorted(mounts)) or ABSENT
    for name, limit in stack.get("limits", {}).items():
        found[name, "limit"] = "unlimited" if limit < 0 else str(limit)
    return found


def _libraries(a: Side, b: Side) -> Iterator[Difference]:
    ours, theirs = _families(a), _families(b)
    for family in sorted(ours.keys() | theirs.keys()):
        mine, other = ours.get(family, {}), theirs.get(family, {})
        if mine.keys() != other.keys():
            yield Difference(family, "library", (_own_files(mine, other), _own_files(other, mine)))


def _families(side: Side) -> dict[str, dict[str, str]]:
    """Return each library's files, by names that do not depend on where Python is."""
    families: dict[str, dict[str, str]] = {}
    for path in side.stack.get("libraries", ()):
        name = PurePosixPath(path).name
        _, packaged, inside = path.rpartition("-packages/")
        if family := _FAMILY.match(name):
            key, shown = (inside, inside) if packaged else (name, path)
            if name == "libcuda.so.1" and "driver" in side.stack:  # As a container may be given it.
                key = f"libcuda.so.{side.stack['driver']}"
            families.setdefault(family[0], {})[key] = shown
    return families


def _own_files(mine: dict[str, str], other: dict[str, str]) -> str:
    """Name the files that only one side has; first the system's, which may shadow a wheel's."""
    own = [path for key, path in mine.items() if key not in other] or list(mine.values())
    first = min(own, key=lambda path: (not path.startswith("/"), path), default=ABSENT)
    return f"{first} and {len(own) - 1} more" if own[1:] else first


def _packages(a: Side, b: Side) -> Iterator[Difference]:
    ours, theirs = a.packages, b.packages
    # Two versions of one package come before a package that one side lacks.
    for name in sorted(ours.keys() | theirs.keys(), key=lambda n: ((n in ours) ^ (n in theirs), n)):
        shown = ours.get(name, ABSENT), theirs.get(name, ABSENT)
        if shown[0] != shown[1]:
            yield Difference(name, "package", shown)


def _variables(a: Side, b: Side) -> Iterator[Difference]:
    for name in sorted(a.variables.keys() | b.variables.keys()):
        values = a.variables.get(name), b.variables.get(name)
        asked = name in a.env.variables or name in b.env.variables
        if values[0] == values[1] or _OURS.fullmatch(name):
            continue
        if asked or _affects_torch(name):
            yield Difference(name, "variable", (_shown(name, a), _shown(name, b)))
        elif not _NOISE.fullmatch(name):
            yield Difference(name, "inherited", (_shown(name, a), _shown(name, b)))


def _affects_torch(name: str) -> bool:
    return bool(relevant({name: ""})) or name == "PYTHONPATH"


def is_public(name: str, side: Side) -> bool:
    """Return whether a value may be shown. Any variable of a user's shell may be a secret."""
    return (name in side.env.variables or _affects_torch(name)) and not is_secret(name)


def _shown(name: str, side: Side) -> str:
    if name not in side.variables:
        return "unset"
    return without_credentials(side.variables[name]) if is_public(name, side) else HIDDEN
