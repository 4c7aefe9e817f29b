"""Turns a wheel into an editable install: its Python files stay the user's own.

Working from a plain wheel suits every build backend, and builds that ran on another host.
"""

import json
import os
import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from torch_matrix.install.source import Source

_SITE, _GENERATED = "site", "generated"


def find_sources(wheel: zipfile.ZipFile, source: Source) -> tuple[dict[str, str], dict[str, str]]:
    """Return the folder of each top-level name, and the file that each plain copy is of.

    A name that the build renamed or generated has no folder, and is imported from the wheel.
    """
    by_name = defaultdict(list)
    for file, path in source.files.items():
        if path.is_relative_to(source.folder) and path.is_file():
            by_name[path.name].append(file)
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for member in wheel.namelist():
        for file in by_name[os.path.basename(member)]:
            has_its_path = f"/{file}".endswith(f"/{member}")
            if has_its_path and wheel.read(member) == source.files[file].read_bytes():
                found[top_name(member)][file.removesuffix(member)].append(member)
    sources: dict[str, str] = {}
    copies: dict[str, str] = {}
    for name, folders in found.items():
        modules = Counter(
            folder
            for folder in sorted(folders, key=len)
            for member in folders[folder]
            if member.endswith(".py") and (source.root / folder).is_relative_to(source.folder)
        )
        if modules and name.isidentifier():
            sources[name] = folder = modules.most_common(1)[0][0]
            copies |= {member: folder + member for member in folders[folder]}
    return sources, copies


def top_name(path: str) -> str:
    """Return `pkg` for `pkg/ops.py`, and `tool` for `tool.py`."""
    return path.partition("/")[0].removesuffix(".py")


def split(
    installed: Path, sources: Mapping[str, str], copies: Collection[str], source: Source
) -> None:
    """Take out of an installed wheel what is imported from the source, or belongs beside it."""
    site = site_of(installed)
    for path in [path for path in site.rglob("*") if path.is_file()]:
        member = str(path.relative_to(site))
        folder = sources.get(top_name(member))
        if folder is not None and member not in copies:
            place = installed / _GENERATED / folder / member
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, place)
    for name in sources:
        shutil.rmtree(site / name, ignore_errors=True)
        (site / f"{name}.py").unlink(missing_ok=True)
    origin = {"url": source.folder.as_uri(), "dir_info": {"editable": True}}
    for path in site.glob("*.dist-info/direct_url.json"):
        path.unlink()  # It may be a hard link into uv's cache.
        path.write_text(json.dumps(origin))


def site_of(installed: Path) -> Path:
    return installed / _SITE


def names_left_in(installed: Path) -> list[str]:
    """Return the top-level names whose Python files `split` has left in the wheel's folder."""
    site = site_of(installed)
    names = {top_name(str(path.relative_to(site))) for path in site.rglob("*.py")}
    return sorted(filter(str.isidentifier, names))


def generated_files(installed: Path, source: Source) -> dict[Path, Path]:
    """Return each built file by its place among the user's files."""
    top, site = installed / _GENERATED, site_of(installed)
    files = {source.root / p.relative_to(top): p for p in top.rglob("*") if p.is_file()}
    for path in site.rglob("*.so"):
        # The user's own build of it, for some other torch, would be found first.
        if (place := source.folder / path.relative_to(site)).exists():
            files[place] = path
    return files
