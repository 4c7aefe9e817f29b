"""Decides what a cell's copy of the project is made of, in a container and on this machine."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from torch_matrix.model.environment import Mount
from torch_matrix.project.project import MOST_BYTES, SECRET, Project
from torch_matrix.util import shipped_files
from torch_matrix.util.paths import ancestors, is_within, outermost

#: In a container, mounted data has its real path under this folder.
_DATA = "/matrix-data"
#: The most files that a container gets a mount of their own for.
_MOST_SINGLE_FILES = 200


@dataclass
class CopyPlan:
    """Keys are paths in the project, as the runner's machine has them."""

    #: The files and empty folders to copy, and where each is read from.
    files: dict[str, Path] = field(default_factory=dict)
    #: The symbolic links to make, and where they lead.
    links: dict[str, str] = field(default_factory=dict)
    #: The files that get a stand-in, under the name by which the user could bring them.
    held_back: dict[str, list[str]] = field(default_factory=dict)
    #: What the links need.
    mounts: list[Mount] = field(default_factory=list)


def plan_for_container(
    projects: Sequence[Project], mounts: Sequence[Mount], may_mount: bool
) -> CopyPlan:
    """Copy what fits, link to the rest in read-only mounts, and hold credentials back.

    Each mounted file has a link of its own. So its folder is a real one, which `os.walk` enters
    and a cell can write to.
    """
    plan = _plain_plan(
        projects, {str(mount.source): mount.target for mount in _shown(projects, mounts)}
    )
    for project in projects:
        data = _mount_data(plan, project) if may_mount else list(project.copy.data)
        if sum(project.copy.data[path] for path in data) <= MOST_BYTES:
            plan.files |= {path: Path(path) for path in data}
            data = []
        for path in data:
            _hold_back(plan, project.top_entry(path), path, project, mounts)
        for path, why in project.copy.left_out.items():
            if why == SECRET:
                _hold_back(plan, path, path, project, mounts)
            elif os.path.basename(path) == ".git":
                plan.held_back[path] = [f"{path}/HEAD"]
            elif target := _in_mounts(path, mounts):
                plan.links[path] = target
    return _without_what_links_cover(plan, projects, mounts)


def plan_for_this_machine(projects: Sequence[Project], mounts: Sequence[Mount]) -> CopyPlan:
    """Copy what fits, credentials and git's state too, and link to all else that a shell sees."""
    plan = _plain_plan(projects, {str(m.source): str(m.source) for m in _shown(projects, mounts)})
    for project in projects:
        plan.links |= {path: path for path in project.copy.data}
        for path, why in project.copy.left_out.items():
            if why == SECRET and os.path.exists(path):
                plan.files[path] = Path(path)
            elif os.path.basename(path) == ".git":
                _copy_git_state(plan, path)
            else:
                plan.links[path] = path
        if project.checkout:
            plan.files |= project.checkout.files
    roots = [str(project.root) for project in projects]
    above = {folder for root in outermost(roots) for folder in ["/", *ancestors(root)[1:]]}
    for folder in sorted(above):
        with suppress(OSError):
            beside = {os.path.join(folder, name) for name in os.listdir(folder)} - above
            plan.links |= {path: path for path in sorted(beside.difference(roots))}
    return _without_what_links_cover(plan, projects, mounts)


def _plain_plan(projects: Sequence[Project], links: dict[str, str]) -> CopyPlan:
    plan = CopyPlan(links=links)
    for project in projects:
        plan.files |= project.copy.files
        plan.links |= project.checkout.links if project.checkout else {}
    return plan


def _shown(projects: Sequence[Project], mounts: Sequence[Mount]) -> list[Mount]:
    """Return the user's mounts that get a link in their usual place. Others are in the copy."""
    roots = [project.root for project in projects]
    return [
        mount
        for mount in mounts
        if not any(root.is_relative_to(mount.source) for root in roots)
        and (mount.writable or not any(mount.source.is_relative_to(root) for root in roots))
    ]


def _without_what_links_cover(
    plan: CopyPlan, projects: Sequence[Project], mounts: Sequence[Mount]
) -> CopyPlan:
    for source in (str(mount.source) for mount in _shown(projects, mounts)):
        inside = f"{source}/"
        plan.files = {p: file for p, file in plan.files.items() if not is_within(p, source)}
        plan.links = {p: to for p, to in plan.links.items() if not p.startswith(inside)}
        plan.held_back = {p: x for p, x in plan.held_back.items() if not is_within(p, source)}
    return plan


def _mount_data(plan: CopyPlan, project: Project) -> list[str]:
    """Link to the project's data in mounts of the folders that hold it. Return what is left."""
    sources: set[str] = set()
    left, singles = [], 0
    for path in project.copy.data:
        real = project.copy.real_path(path)
        links = (link for link in ancestors(path)[1:] if link in project.copy.links)
        source = project.copy.real_path(next(links, project.top_entry(path)))
        if not is_within(real, source):  # The file itself is a link that leads elsewhere.
            source, singles = real, singles + 1
            if singles > _MOST_SINGLE_FILES:
                left.append(path)
                continue
        if source not in sources and not os.path.exists(source):  # As on a node without the disk.
            left.append(path)
            continue
        sources.add(source)
        plan.links[path] = _DATA + real
    mounts = [Mount(Path(source), _DATA + source) for source in outermost(sources)]
    for real in outermost(map(project.copy.real_path, project.copy.left_out)):
        if any(real != source and is_within(real, source) for source in sources):
            # Any harmless folder covers a folder.
            cover = shipped_files.AGENT if os.path.isdir(real) else Path(os.devnull)
            mounts.append(Mount(cover, _DATA + real))
    plan.mounts += [mount for mount in mounts if mount not in plan.mounts]
    return left


def _hold_back(
    plan: CopyPlan, name: str, path: str, project: Project, mounts: Sequence[Mount]
) -> None:
    """Give a file a stand-in, unless the user has mounted it."""
    if target := _in_mounts(path, mounts) or _in_mounts(project.copy.real_path(path), mounts):
        plan.links[path] = target
    else:
        plan.held_back.setdefault(name, []).append(path)


def _in_mounts(path: str, mounts: Sequence[Mount]) -> str:
    """Return where the user's mounts put a path, or ""."""
    for mount in mounts:
        if is_within(path, str(mount.source)):
            return mount.target + path.removeprefix(str(mount.source))
    return ""


def _copy_git_state(plan: CopyPlan, git: str) -> None:
    """Copy what git changes, so that no cell moves the user's branch. Objects never change."""
    for folder, inner, names in os.walk(git):
        for name in {"objects", "worktrees"}.intersection(inner):
            inner.remove(name)
            plan.links[f"{folder}/{name}"] = f"{folder}/{name}"
        paths = [folder, *(f"{folder}/{name}" for name in names if not name.endswith(".lock"))]
        plan.files |= {p: Path(p) for p in paths if os.path.isdir(p) or os.path.isfile(p)}
