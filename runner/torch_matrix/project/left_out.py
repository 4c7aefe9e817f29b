"""Says what stayed out of a copy, and how to bring it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch_matrix.project.listing import TOO_MANY, TOOL_FOLDER, is_within
from torch_matrix.project.project import SECRET, Project, ancestors

_MISSING = re.compile(
    r"(?i)no such file|not ?found|not exist|n't exist|missing|(can|could)( ?not|n't) |unable to"
    r"|no module|not a (file|dir)|exists\(|is_?(file|dir)\("
)
_WORD = re.compile(r"""(?<=')[^'\n]+(?=')|(?<=")[^"\n]+(?=")|[^\s'"`,:;()\[\]]+""")
_SYSTEM = ("/bin/", "/usr/", "/lib", "/etc/", "/dev/", "/proc/", "/sys/")
_MODULE = re.compile(r"No module named '(\w+)")


def summary(project: Project) -> str:
    """Return a note on the data and secrets that stay out, or ""."""
    reasons: dict[str, str] = {}
    for path, why in project.copy.left_out.items():
        if why != TOOL_FOLDER:
            name = os.path.relpath(path, project.root)
            reasons.setdefault(name if why == SECRET else name.partition("/")[0], why)
    if not reasons:
        return ""
    shown = ", ".join(f"{name} ({why})" for name, why in list(reasons.items())[:5])
    more = f", and {len(reasons) - 5} more" if len(reasons) > 5 else ""
    return f"Left out of the copy of the project: {shown}{more}. See `bring` and `mounts`."


def hint(error: str, folder: Path, projects: Sequence[Project]) -> str:
    """Return why a path that an error names was not in the copy, and how to bring it; or ""."""
    top = projects[0].root
    for path in _named_paths(error, folder, top):
        inside = [project for project in projects if is_within(path, str(project.root))]
        if inside:
            left_out = inside[0].copy.left_out
            for part in (part for part in ancestors(path) if part in left_out):
                return _for_left_out(os.path.relpath(part, top), left_out[part])
        elif _MISSING.search(error) and not is_within(str(top), path):
            return _for_outside(path, top)
    return ""


def _for_outside(path: str, top: Path) -> str:
    shared = os.path.commonpath([path, top])
    if shared == "/":
        return f"{path} is outside the project. To bring it, list it under `mounts`."
    return (
        f"{os.path.relpath(path, top)} is outside the project. To bring it, set "
        f"`project: {os.path.relpath(shared, top)}`, or list it under `mounts`."
    )


def _for_left_out(name: str, why: str) -> str:
    start = f"{name} was left out of the copy of the project: {why}. To bring it, list"
    if why in (SECRET, TOOL_FOLDER):
        return f"{start} it under `bring` in the matrix file."
    what = name if why == TOO_MANY else os.path.dirname(name) or name
    return f"{start} {what} under `mounts` in the matrix file."


def _named_paths(error: str, folder: Path, top: Path) -> Iterator[str]:
    """Yield the paths in an error that exist on this machine."""
    candidates = [os.path.join(folder, word) for word in _WORD.findall(error[:5000])]
    for module in _MODULE.findall(error):
        for above in list(top.parents)[:2]:
            candidates += [f"{above}/{module}", f"{above}/{module}.py"]
    for path in map(os.path.normpath, candidates):
        if os.path.exists(path) and not path.startswith(_SYSTEM):
            yield path
