"""Says what a container does not get a copy of, and how to bring it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch_matrix.project.listing import TOOL_FOLDER
from torch_matrix.project.project import SECRET, Project
from torch_matrix.util.paths import ancestors, is_within

_NOT_MOUNTED = "it is too large to copy, and the engine cannot mount it from this machine"
_MISSING = re.compile(
    r"(?i)no such file|not ?found|not exist|n't exist|missing|(can|could)( ?not|n't) |unable to"
    r"|no module|not a (file|dir)|exists\(|is_?(file|dir)\("
)
_WORD = re.compile(r"""(?<=')[^'\n]+(?=')|(?<=")[^"\n]+(?=")|[^\s'"`,:;()\[\]]+""")
_SYSTEM = ("/bin/", "/usr/", "/lib", "/etc/", "/dev/", "/proc/", "/sys/")
_MODULE = re.compile(r"No module named '(\w+)")


def notes(project: Project) -> list[str]:
    """Return what the user should know about the project in a container."""
    secrets = [path for path, why in project.copy.left_out.items() if why == SECRET]
    data = {os.path.basename(project.top_entry(path)) for path in project.copy.data}
    found = []
    if secrets:
        names = _some([os.path.relpath(path, project.root) for path in secrets])
        found.append(f"Held back from containers, as credentials: {names}. See `bring`.")
    if data:
        found.append(f"Mounted read-only, being too much to copy: {_some(sorted(data))}.")
    return found


def why_needed(held_back: Sequence[str], has_failed: bool, projects: Sequence[Project]) -> str:
    """Return why a cell that read these held-back paths did not run as in a terminal, or "".

    Loggers look into `.git` and go on without it, so that counts only for a cell that has failed.
    """
    for path in held_back:
        project = next((p for p in projects if is_within(path, str(p.root))), projects[0])
        why = project.copy.left_out.get(path, _NOT_MOUNTED)
        if has_failed or why != TOOL_FOLDER:
            return _how_to_bring(os.path.relpath(path, project.root), why)
    return ""


def why_unwritable(error: str, projects: Sequence[Project]) -> str:
    """Return how to let a cell change the mounted file that its exception is about, or ""."""
    if not re.search(r"Read-only file system|readonly database|File .* cannot be opened", error):
        return ""
    names = {os.path.basename(word) for word in _WORD.findall(error)}
    for project in projects:
        for path in project.copy.data:
            if os.path.basename(path) in names:
                name = os.path.relpath(path, project.root)
                return (
                    f"{name} is too large to copy, so it is mounted read-only. To let a cell "
                    "change a copy of it, list it under `bring` in the matrix file."
                )
    return ""


def hint(error: str, folder: Path, projects: Sequence[Project]) -> str:
    """Return how to bring a tool's folder or an outside path that an error names, or ""."""
    top = projects[0].root
    for path in _named_paths(error, folder, top):
        inside = [project for project in projects if is_within(path, str(project.root))]
        if inside:
            left_out = inside[0].copy.left_out
            for part in (part for part in ancestors(path) if part in left_out):
                return _how_to_bring(os.path.relpath(part, top), left_out[part])
        elif _MISSING.search(error) and not is_within(str(top), path):
            return _for_outside(path, top)
    return ""


def _how_to_bring(name: str, why: str) -> str:
    also = ", or under `mounts` if that host has it at the same path" if why == _NOT_MOUNTED else ""
    return (
        f"{name} was held back from the container: {why}. To bring it, list it under `bring` in "
        f"the matrix file{also}."
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f", and {len(names) - 5} more" if names[5:] else "")


def _for_outside(path: str, top: Path) -> str:
    shared = os.path.commonpath([path, top])
    if shared == "/":
        return f"{path} is outside the project. To bring it, list it under `mounts`."
    return (
        f"{os.path.relpath(path, top)} is outside the project. To bring it, set "
        f"`project: {os.path.relpath(shared, top)}`, or list it under `mounts`."
    )


def _named_paths(error: str, folder: Path, top: Path) -> Iterator[str]:
    """Yield the paths in an error that exist on this machine."""
    candidates = [os.path.join(folder, word) for word in _WORD.findall(error[:5000])]
    for module in _MODULE.findall(error):
        for above in list(top.parents)[:2]:
            candidates += [f"{above}/{module}", f"{above}/{module}.py"]
    for path in map(os.path.normpath, candidates):
        if os.path.exists(path) and not path.startswith(_SYSTEM):
            yield path
