"""Describes how an agent is started: its files, its variables and its view of the project."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torch_matrix.agent import layered, protocol
from torch_matrix.agent.editable import VIEW_VARIABLE
from torch_matrix.backends.copies import CopyPlan, plan_for_container, plan_for_this_machine
from torch_matrix.backends.overlays import guards_for, warning_without_guards
from torch_matrix.model.device import Gpu
from torch_matrix.model.environment import Environment, Mount
from torch_matrix.project import left_out
from torch_matrix.project.project import Project
from torch_matrix.util import shipped_files

_AGENT = "_matrix_agent"
_BOOTSTRAP = (
    "import sys; sys.path[: 1 if sys.path[0] == '' else 0] = [sys.argv[1]]; "
    "from {}.{} import main; main()"
)
_LAYERED = (
    "import os, sys; sys.path[: 1 if sys.path[0] == '' else 0] = "
    f"[os.environ['{layered.ROOT_VARIABLE}']]; from {_AGENT}.layered import main; main()"
)


@dataclass(frozen=True)
class Layers:
    """What is installed on top of an environment, and kept in this machine's cache."""

    #: Folders of packages. The first one wins.
    sites: Sequence[Path] = ()
    #: For each top-level name that is imported from the user's source, the folder that holds it.
    sources: Mapping[str, Path] = field(default_factory=dict)
    #: What a build made for those folders: each file's place there, and where it is kept.
    generated: Mapping[Path, Path] = field(default_factory=dict)
    #: Other folders that a container needs, such as a compiler's.
    tools: Sequence[Path] = ()
    #: The engine does not see this machine's disk, so the sites are sent to it.
    are_copied: bool = False


@dataclass(frozen=True)
class Launch:
    """Holds all that a backend needs to start one agent."""

    env: Environment
    projects: Sequence[Project] = ()
    gpus: Sequence[Gpu] = ()
    #: Whether the agent imports torch, to fork cells from.
    preload: bool = True
    #: Folders of the projects to put on PYTHONPATH.
    python_path: Sequence[Path] = ()
    #: The paths that cells see through an overlay; none if they get a copy.
    overlays: Sequence[str] = ()
    #: Its forks share the processors with other cells, so their idle threads should soon sleep.
    spins_briefly: bool = False
    #: The engine sees this machine's disk, so data that is too large to copy can be mounted.
    may_mount_data: bool = True
    #: For a shell: names under the root for folders of the projects, in place of their full paths.
    names: Sequence[tuple[Path, str]] = ()
    layers: Layers = field(default_factory=Layers)
    #: The module of `torch_matrix.agent` that is started, and further files for it.
    module: str = "guardian"
    files: Mapping[str, Path | bytes] = field(default_factory=dict)

    @property
    def mounts(self) -> list[Mount]:
        """Return the folders of this machine that a container gets."""
        sites = map(Mount, self.layers.sites, self._site_paths())
        tools = (Mount(folder, str(folder)) for folder in self.layers.tools)
        layers = [] if self.layers.are_copied else [*sites, *tools]
        return [*self.env.mounts, *layers, *self.copies.mounts]

    def _site_paths(self) -> list[str]:
        """Return where the agent finds each folder of packages: from its root, or absolute."""
        sites = self.layers.sites
        if self.layers.are_copied:
            return [f"layers/{number}/site-packages" for number in range(len(sites))]
        if self.env.kind.is_container:  # The cache may be under /root, which its user cannot enter.
            return [f"/matrix-layers/{number}/site-packages" for number in range(len(sites))]
        return list(map(str, sites))

    @cached_property
    def copies(self) -> CopyPlan:
        """What is staged of the projects. Beneath an overlay that is just a commit's changes."""
        if self.names:
            return CopyPlan({k: v for p in self.projects for k, v in p.listed_copy.files.items()})
        if self.env.kind.is_container:
            return plan_for_container(self.projects, self.env.mounts, self.may_mount_data)
        if not self.overlays:
            return plan_for_this_machine(self.projects, self.env.mounts)
        plan = CopyPlan()
        for checkout in (project.checkout for project in self.projects if project.checkout):
            plan.files |= checkout.files
            plan.links |= checkout.links
        return plan

    def notes(self) -> list[str]:
        """Return what the user should know of the cells' view. Raise if none can be had."""
        if self.env.kind.is_container:
            return [note for project in self.projects for note in left_out.notes(project)]
        if self.overlays or self._guarded():
            return []
        return [warning_without_guards(self.env.mounts)]

    def _guarded(self) -> Sequence[str]:
        if self.overlays or self.env.kind.is_container or self.names or not self.projects:
            return ()
        return guards_for(self.projects, self.env.mounts)

    def staged(self) -> dict[str, Path | bytes]:
        """Return the files to put under the agent's root."""
        files = dict(self.files)
        for path, source in self.copies.files.items():
            files |= dict.fromkeys(self._staged_names(Path(path)), source)
        files |= self._layer_files()
        for module in shipped_files.AGENT.rglob("*.py"):
            files[f"{_AGENT}/{module.relative_to(shipped_files.AGENT)}"] = module
        return files | {protocol.SETUP_FILE: protocol.encode(self._setup())}

    def agent_arguments(self, root: str) -> list[str]:
        """Return what follows `python`."""
        arguments = ["-c", _BOOTSTRAP.format(_AGENT, self.module), root]
        return self.within_layers(["python", *arguments]) if self.layers.sites else arguments

    def within_layers(self, command: Sequence[str]) -> list[str]:
        """Return what follows `python` to run a command with the layers installed."""
        return ["-c", _LAYERED, *command]

    def variables(self, root: str, inherited: Mapping[str, str]) -> dict[str, str | None]:
        """Return the variables to set over those `inherited`. None unsets one."""
        variables: dict[str, str | None] = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
        variables |= self.env.variables
        if self.python_path:
            folders = [
                str(path) if self.overlays else f"{root}/{self._staged_names(path)[0]}"
                for path in self.python_path
            ]
            others = variables.get("PYTHONPATH", inherited.get("PYTHONPATH"))
            variables["PYTHONPATH"] = ":".join([*folders, *([others] if others else [])])
        if self.gpus:
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
            # The agent turns these into the numbers that they have where it runs.
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in self.gpus)
        variables["MATRIX_DEVICE"] = "cuda" if self.gpus else "cpu"
        if self.layers.sites:
            variables[layered.ROOT_VARIABLE] = root
            variables[VIEW_VARIABLE] = None  # It is set where a cell has started matrix.
        return variables

    def _layer_files(self) -> dict[str, Path | bytes]:
        layers = self.layers
        if not layers.sites:
            return {}
        files: dict[str, Path | bytes] = {}
        for path, source in layers.generated.items():
            files |= dict.fromkeys(self._staged_names(self._place_of(path)), source)
        sites = self._site_paths()
        if layers.are_copied:
            for name, site in zip(sites, layers.sites, strict=True):
                files |= {f"{name}/{path.relative_to(site)}": path for path in site.rglob("*")}
        places = {name: self._place_of(folder) for name, folder in layers.sources.items()}
        sources = {name: [str(at), self._outside_cells(at)] for name, at in places.items()}
        return files | {layered.FILE: json.dumps({"sites": sites, "sources": sources}).encode()}

    def _place_of(self, path: Path) -> Path:
        """Return where cells see a path of a build's source."""
        for project in self.projects:
            path = project.place_of(path)
        return path

    def _outside_cells(self, folder: Path) -> str:
        """Return where a process has a source folder if it does not know its cell's view."""
        if self.overlays:
            return str(folder)
        is_local_shell = self.names and not self.env.kind.is_container
        if is_local_shell and not self.layers.generated:
            return str(folder)
        return self._staged_names(folder)[0]

    def _staged_names(self, path: Path) -> list[str]:
        if not self.names:
            return [f"{protocol.COPIES}{path}"]
        return [str(n / path.relative_to(top)) for top, n in self.names if path.is_relative_to(top)]

    def _setup(self) -> protocol.Setup:
        writable = [mount.target for mount in self.env.mounts if mount.writable]
        return protocol.Setup(
            preload=self.preload,
            spins_briefly=self.spins_briefly,
            limits=self.env.limits,
            gpus={gpu.uuid: gpu.cuda_name for gpu in self.gpus},
            view=self._view(),
            writable=writable if self.env.kind.uses_engine else [],
            may_change_environment=(
                self.env.kind.is_container or not self.env.is_users_own or bool(self.layers.sites)
            ),
        )

    def _view(self) -> protocol.View:
        checkouts = [project.checkout for project in self.projects if project.checkout]
        generated = [str(self._place_of(path)) for path in self.layers.generated]
        return protocol.View(
            overlays=self.overlays,
            guarded=self._guarded(),
            spared=[str(mount.source.resolve()) for mount in self._writable_beside_projects()],
            links=self.copies.links,
            links_out={k: v for project in self.projects for k, v in project.links.items()},
            held_back=self.copies.held_back,
            added=[*self.copies.files, *generated] if self.overlays else [],
            removed=[path for checkout in checkouts for path in checkout.removed],
            shows_commit=bool(checkouts) and not self.env.kind.is_container,
        )

    def _writable_beside_projects(self) -> list[Mount]:
        """Return the writable mounts, less any that would lay a whole project open."""
        roots = [project.root for project in self.projects]
        writable = (mount for mount in self.env.mounts if mount.writable)
        return [m for m in writable if not any(root.is_relative_to(m.source) for root in roots)]
