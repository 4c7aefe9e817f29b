"""Reads the pylock.toml that uv resolves to, and picks the wheel that an installer would."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.tags import Tag
from packaging.utils import BuildTag, parse_wheel_filename

from torch_matrix.util.toml import tomllib

#: The glibc that each of the first names for manylinux stands for, by its minor version.
_OLD_MANYLINUX = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}


@dataclass(frozen=True)
class File:
    """A file of an index, or of this machine."""

    url: str
    #: "" where the index gives none.
    sha256: str = ""
    size: int = 0

    @property
    def name(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name

    @property
    def on_disk(self) -> Path | None:
        url = urlsplit(self.url)
        return Path(unquote(url.path)) if url.scheme == "file" else None


@dataclass(frozen=True)
class Locked:
    """A resolved package. It has a wheel on an index, or a source in one of three forms."""

    name: str
    version: str
    wheel: File | None = None
    archive: File | None = None
    #: The address of a git repository, and a commit.
    repository: tuple[str, str] | None = None
    folder: Path | None = None
    #: Where the project lies within the archive or the repository.
    subdirectory: str = ""


def read_lock(text: str) -> list[Locked]:
    return [_locked(package) for package in tomllib.loads(text).get("packages", [])]


def _locked(package: dict[str, Any]) -> Locked:
    vcs, archive = package.get("vcs"), package.get("sdist") or package.get("archive")
    return Locked(
        package["name"],
        package.get("version", ""),
        # uv lists every wheel that suits the target, in the order of their names.
        wheel=max(map(_file, package.get("wheels", [])), key=wheel_rank, default=None),
        archive=_file(archive) if archive else None,
        repository=(vcs["url"], vcs["commit-id"]) if vcs else None,
        folder=Path(package["directory"]["path"]).resolve() if "directory" in package else None,
        subdirectory=(vcs or archive or {}).get("subdirectory", ""),
    )


def _file(entry: dict[str, Any]) -> File:
    url = Path(entry["path"]).absolute().as_uri() if "path" in entry else entry["url"]
    return File(url, entry.get("hashes", {}).get("sha256", ""), entry.get("size", 0))


def wheel_rank(wheel: File) -> tuple[tuple[int, ...], BuildTag]:
    """Order the wheels of one release that suit one Python as pip does, the best last."""
    _, _, build, tags = parse_wheel_filename(wheel.name)
    return max(map(_tag_rank, tags)), build


def _tag_rank(tag: Tag) -> tuple[int, ...]:
    """Rank by: compiled, for just this Python, for the newest Python, for the newest system."""
    python = re.fullmatch(r"[a-z]+3(\d+)", tag.interpreter)
    system = [int(number) for number in re.findall(r"_(\d+)(?=_)", tag.platform)[:2]]
    if glibc := _OLD_MANYLINUX.get(tag.platform.partition("_")[0]):
        system = [2, glibc]
    return (
        tag.platform != "any",
        tag.abi not in ("none", "abi3"),
        tag.interpreter.startswith("cp"),
        int(python[1]) if python else 0,
        tag.abi == "abi3",
        *system,
    )
