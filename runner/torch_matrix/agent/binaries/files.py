"""Finds the shared libraries that a Python can import, and the packages that they belong to."""

import csv
import json
import os
import re
from contextlib import suppress
from itertools import islice
from typing import Collection, Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple
from urllib.parse import unquote, urlsplit

_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dll|pyd)")
_METADATA = re.compile(r".+\.(dist|egg)-info|EGG-INFO")
#: A folder of source may hold a data set. So many of a folder's entries are looked at, and so many
#: levels of folders with no code are entered.
_MOST_ENTRIES, _MOST_LEVELS_WITHOUT_CODE = 2000, 2


class Package(NamedTuple):
    """An installed distribution."""

    name: str
    version: str
    requires: List[str]
    #: The folder, wheel or repository that it was installed from; "" for an index.
    origin: str
    is_editable: bool
    #: Its `.dist-info` or `.egg-info`.
    info: str


def import_folders(path: Sequence[str]) -> List[str]:
    """Return the folders of `sys.path` and those that they lead to, less the standard library."""
    folders = [os.path.realpath(folder) for folder in path if folder]
    for site in list(folders):
        for name in _listed(site):
            if name.endswith((".pth", ".egg-link")):
                lines = read(os.path.join(site, name)).splitlines()
                paths = lines if name.endswith(".pth") else lines[:1]
                folders += [os.path.realpath(os.path.join(site, line)) for line in paths if line]
            elif name.endswith(".dist-info"):
                origin, is_editable = _origin(os.path.join(site, name))
                folders += [os.path.realpath(origin)] if is_editable else []
    return [
        folder
        for number, folder in enumerate(folders)
        if folder not in folders[:number]
        and os.path.isdir(folder)
        and not os.path.exists(os.path.join(folder, "os.py"))
        and os.path.basename(folder) != "lib-dynload"
    ]


def library_files(folders: Sequence[str], leave_out: Collection[str] = ()) -> Dict[str, str]:
    """Return the path of each library, and the folder that it is under. Links count once."""
    found: Dict[str, str] = {}
    seen: Set[str] = set()
    for folder in folders:
        names = _listed(folder)
        is_site = folder.endswith("-packages") or any(n.endswith(".dist-info") for n in names)
        seen.update(os.path.realpath(os.path.join(folder, name)) for name in ("", *leave_out))
        found.update(dict.fromkeys(_walk(folder, is_site, seen, 0), folder))
    return found


def conda_libraries(prefix: str) -> List[str]:
    """Return the libraries that conda keeps outside `site-packages`."""
    folder = os.path.join(prefix, "lib")
    paths = (os.path.join(folder, name) for name in _listed(folder) if _LIBRARY.fullmatch(name))
    return [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]


def _walk(folder: str, is_site: bool, seen: Set[str], levels_without_code: int) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing if is_site else islice(listing, _MOST_ENTRIES))
    except OSError:
        return
    names = [entry.name for entry in entries]
    if not is_site:
        if "pyvenv.cfg" in names or "conda-meta" in names:
            return
        has_code = any(name.endswith((".py", ".so")) for name in names)
        levels_without_code = 0 if has_code else levels_without_code + 1
    for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
        is_library = _LIBRARY.fullmatch(entry.name) and os.path.isfile(entry.path)
        if not is_library and not (entry.name != "__pycache__" and _is_folder(entry)):
            continue
        real = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        if real in seen:
            continue
        may_be_imported = entry.name.isidentifier() and entry.name != "build"
        if is_library:
            seen.add(real)
            yield entry.path
        elif is_site or (may_be_imported and levels_without_code < _MOST_LEVELS_WITHOUT_CODE):
            seen.add(real)
            yield from _walk(entry.path, is_site, seen, levels_without_code)


def _is_folder(entry: "os.DirEntry[str]") -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def packages_in(folders: Sequence[str]) -> List[Package]:
    """Return the installed packages. Of two with one name, the first hides the other."""
    found: Dict[str, Package] = {}
    for folder in folders:
        for info in (os.path.join(folder, n) for n in _listed(folder) if _METADATA.fullmatch(n)):
            text = read(f"{info}/METADATA") or read(f"{info}/PKG-INFO") or read(info)
            head = text.partition("\n\n")[0]
            names, versions = _fields("Name", head), _fields("Version", head)
            if not names:  # An interrupted install leaves a folder without metadata.
                continue
            origin, is_editable = _origin(info)
            if info.endswith(".egg-info") and os.path.exists(os.path.join(folder, "setup.py")):
                origin, is_editable = folder, True
            requires = _fields("Requires-Dist", head)
            requires = requires or read(f"{info}/requires.txt").partition("\n[")[0].splitlines()
            name, version = re.sub(r"[-_.]+", "-", names[0]).lower(), "".join(versions[:1])
            found.setdefault(name, Package(name, version, requires, origin, is_editable, info))
    return list(found.values())


def owners(paths: Collection[str], packages: Sequence[Package]) -> Dict[str, Package]:
    """Return the package of each file: the one that lists it, or else the folder that holds it."""
    listed: Dict[str, Package] = {}
    folders: Dict[str, Package] = {}
    for package in packages:
        site = os.path.dirname(package.info)
        rows = [row for row in read(f"{package.info}/RECORD").splitlines() if ".so" in row]
        listed.update((os.path.join(site, row[0]), package) for row in csv.reader(rows))
        tops = [*read(f"{package.info}/top_level.txt").split(), package.name.replace("-", "_")]
        folders.update((os.path.join(site, top), package) for top in tops)
        if package.is_editable:
            folders[os.path.realpath(package.origin)] = package
    found = {}
    for path in paths:
        above = [folder for folder in folders if path.startswith((folder + "/", folder + "."))]
        if path in listed or above:
            found[path] = listed.get(path) or folders[max(above, key=len)]
    return found


def _origin(info: str) -> Tuple[str, bool]:
    """Return what pip was given to install a package, and whether it is editable."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        record = json.loads(read(f"{info}/direct_url.json"))
        url, repository = re.sub(r"//[^/@]*:[^/@]*@", "//", record["url"]), record.get("vcs_info")
        if repository:
            url = re.sub(r"^(https?://)[^/@]*@", r"\1", url)
            return f"{repository['vcs']}+{url}@{repository['commit_id']}", False
        if url.startswith("file:"):
            return unquote(urlsplit(url).path), bool(record.get("dir_info", {}).get("editable"))
        return os.path.basename(urlsplit(url).path), False
    return "", False


def _fields(name: str, head: str) -> List[str]:
    return re.findall(rf"(?m)^{name}: *(.*\S)", head)


def _listed(folder: str) -> List[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def read(path: str) -> str:
    """Return a file's text, or "" if there is none."""
    try:
        with open(path, encoding="utf-8", errors="replace") as stream:
            return stream.read()
    except OSError:
        return ""
