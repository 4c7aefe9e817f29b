"""Keeps a large wheel unpacked, and links its files into every environment that has it.

uv would keep its own unpacked copy, for which the wheel has to stay beside it, and which cannot be
removed wheel by wheel. So uv gets a stub: the wheel's metadata and scripts, with a .pth file that
leads to the other files. That works as it is where uv installs it to build a package from source.
In an environment, `link_files` then puts the files in the place of the .pth.
"""

import csv
import os
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from torch_matrix.build.downloads import cache_path, fetch, locked
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.versions import minor
from torch_matrix.uv import File, Python, Uv

UNPACKED = "unpacked"
#: A smaller wheel is left to uv: one more call would cost more than its second copy.
_SMALLEST = 1 << 20
_POINTER = ".matrix-stub.pth"
#: Beside the stub: the wheel's other files, and their lines of its RECORD.
_FILES, _RECORD = "files", "RECORD"


def stub_path(download: File, settings: Settings) -> Path:
    key = cache_path(download, settings).parent.name
    return settings.cache_dir / UNPACKED / key / download.name


def cached_wheel(download: File, env: Environment, settings: Settings) -> Path | None:
    """Return the wheel or stub that spares an environment's build the download, if one is here."""
    stubs = [] if env.kind.is_container else [stub_path(download, settings)]
    return next(filter(Path.exists, [*stubs, cache_path(download, settings)]), None)


def has_torch_wheel(env: Environment, settings: Settings) -> bool:
    """Return whether the cache has an environment's torch, which is found without an index."""
    if env.build is None or env.build.source != "wheel":
        return False
    version = env.torch if env.build.default else f"{env.torch}+{env.build.variant}"
    python = f"cp{minor(env.python).replace('.', '')}"
    folders = ["wheels"] if env.kind.is_container else ["wheels", UNPACKED]
    wheels = (w for at in folders for w in settings.cache_dir.glob(f"{at}/*/torch-{version}-*.whl"))
    return any(f"-{python}-" in wheel.name or "-py3-" in wheel.name for wheel in wheels)


def fetch_unpacked(
    download: File, python: Python, uv: Uv, on_progress: Callable[[int], None]
) -> Path:
    """Return what uv is to install for a wheel: its stub, or the wheel itself if it is small."""
    stub = stub_path(download, uv.settings)
    uv.settings.cache(UNPACKED)
    with locked(stub.parent, uv.cancel):
        if not stub.exists():
            wheel = fetch(download, uv.settings, uv.cancel, on_progress)
            if wheel.stat().st_size < _SMALLEST:
                return wheel
            _unpack(wheel, stub, uv, python)
    return stub


def _unpack(wheel: Path, stub: Path, uv: Uv, python: Python) -> None:
    """Make the stub's folder. It appears whole or not at all."""
    partial = stub.parent.with_suffix(".part")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        uv.unpack(wheel, python, partial / _FILES)
        left_out = _write_stub(wheel, partial / stub.name, stub.with_name(_FILES))
        _keep_only(left_out, partial)
        shutil.rmtree(stub.parent, ignore_errors=True)
        partial.rename(stub.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_stub(wheel: Path, stub: Path, files: Path) -> set[str]:
    """Write a wheel with only what an installer has to treat. Return the names that it lacks."""
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(stub, "w") as small:
        members = [member for member in whole.infolist() if not member.is_dir()]
        kept = [member for member in members if _is_for_installer(member.filename)]
        info = next(top for m in kept if (top := m.filename.split("/")[0]).endswith(".dist-info"))
        record, pointer = f"{info}/RECORD", info.removesuffix(".dist-info") + _POINTER
        for member in kept:
            if member.filename != record:
                small.writestr(member, whole.read(member), compresslevel=1)
        small.writestr(pointer, os.fsencode(files))
        lines = whole.read(record).decode().splitlines()
        own = [line for line in lines if line and _is_for_installer(_name_in(line))]
        small.writestr(record, "\n".join([*own, f"{pointer},,", ""]))
    others = [line for line in lines if line and not _is_for_installer(_name_in(line))]
    stub.with_name(_RECORD).write_text("".join(f"{line}\n" for line in others), "utf-8")
    return {member.filename for member in members} - {member.filename for member in kept}


def _is_for_installer(name: str) -> bool:
    return name.partition("/")[0].endswith((".dist-info", ".data", ".pth"))


def _name_in(line: str) -> str:
    """Return the file that a line of a RECORD is about."""
    return next(csv.reader([line]))[0]


def _keep_only(names: set[str], folder: Path) -> None:
    """Remove from the unpacked files what the stub has, and what uv has added."""
    top, wanted = str(folder / _FILES), set(map(os.path.normpath, names))
    for parent, _, files in os.walk(top, topdown=False):
        for file in files:
            if (path := os.path.join(parent, file))[len(top) + 1 :] not in wanted:
                os.unlink(path)
        if parent != top and not os.listdir(parent):
            os.rmdir(parent)


def link_files(prefix: Path, settings: Settings) -> None:
    """Complete the stubs in an environment, which is then as if the wheels had been installed."""
    for pointer in sorted(prefix.glob(f"lib/python*/site-packages/*{_POINTER}")):
        if not pointer.exists():  # conda links lib/python3.1 to lib/python3.10.
            continue
        key = Path(os.fsdecode(pointer.read_bytes())).parent.name  # The cache may have moved.
        files, site = settings.cache_dir / UNPACKED / key / _FILES, pointer.parent
        _link_tree(str(files), str(site))
        record = site / f"{pointer.name.removesuffix(_POINTER)}.dist-info/RECORD"
        own = [line for line in record.read_text("utf-8").splitlines() if _POINTER not in line]
        record.unlink()  # It may be a link to uv's copy.
        record.write_text("\n".join([*own, files.with_name(_RECORD).read_text("utf-8")]), "utf-8")
        pointer.unlink()


def _link_tree(source: str, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    with os.scandir(source) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.is_dir():
                _link_tree(entry.path, path)
                continue
            try:
                os.link(entry.path, path)
            except FileExistsError:  # Two packages have this file. The later one wins, as in pip.
                os.unlink(path)
                shutil.copy(entry.path, path)
            except OSError:  # This disk has no hard links.
                shutil.copy(entry.path, path)
