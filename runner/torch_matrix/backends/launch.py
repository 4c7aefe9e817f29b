"""Describes how an agent is started: its files, its variables and its view of the project."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch_matrix.agent import layered, protocol
from torch_matrix.agent.editable import VIEW_VARIABLE
from torch_matrix.backends.overlays import OverlayPlan
from torch_matrix.model.device import Gpu
from torch_matrix.model.environment import Environment, Mount
from torch_matrix.project.listing import SAMPLE, TOO_MANY, is_within
from torch_matrix.project.project import TOO_LARGE, Project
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
#: Where the broken link leads that stands for a file which was left out.
_LEFT_OUT = "/left-out-by-matrix"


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
    #: How cells see the projects without a copy; None if they get one.
    overlays: OverlayPlan | None = None
    #: For a shell: names under the root for folders of the projects, in place of their full paths.
    names: Sequence[tuple[Path, str]] = ()
    layers: Layers = field(default_factory=Layers)
    #: The module of `torch_matrix.agent` that is started, and further files for it.
    module: str = "guardian"
    files: Mapping[str, Path | bytes] = field(default_factory=dict)

    @property
    def mounts(self) -> list[Mount]:
        """Return the folders of this machine that a container gets."""
        shared = () if self.layers.are_copied else (*self.layers.sites, *self.layers.tools)
        return [*self.env.mounts, *(Mount(folder, str(folder)) for folder in shared)]

    def staged(self) -> dict[str, Path | bytes]:
        """Return the files to put under the agent's root."""
        files = dict(self.files)
        for project in () if self.overlays else self.projects:
            for path, source in project.copy.files.items():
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
            files |= dict.fromkeys(self._staged_names(path), source)
        sites = list(map(str, layers.sites))
        if layers.are_copied:
            sites = [f"layers/{number}" for number in range(len(sites))]
            for name, site in zip(sites, layers.sites, strict=True):
                files |= {f"{name}/{path.relative_to(site)}": path for path in site.rglob("*")}
        sources = {name: [str(at), self._outside_cells(at)] for name, at in layers.sources.items()}
        return files | {layered.FILE: json.dumps({"sites": sites, "sources": sources}).encode()}

    def _outside_cells(self, folder: Path) -> str:
        """Return where a process has a source folder if it does not know its cell's view."""
        if self.overlays:
            return f"view{folder}"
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
            limits=self.env.limits,
            gpus={gpu.uuid: gpu.cuda_name for gpu in self.gpus},
            watched={str(project.root): project.watched_folders for project in self.projects},
            overlays=self.overlays.folders if self.overlays else [],
            links=self.overlays.links if self.overlays else self._links_in_copy(),
            generated=list(map(str, self.layers.generated)),
            writable=writable if self.env.kind.uses_engine else [],
            may_change_environment=(
                self.env.kind.is_container or not self.env.is_users_own or bool(self.layers.sites)
            ),
        )

    def _links_in_copy(self) -> dict[str, str]:
        """Return links that show mounts in their usual place, and stand for data that stays out.

        Without the second kind, a script that globs its data would find none, and might pass.
        """
        left_out = {p: why for project in self.projects for p, why in project.copy.left_out.items()}
        links = {}
        for mount in self.env.mounts:
            source = str(mount.source)
            is_outside = not any(is_within(source, str(p.root)) for p in self.projects)
            if is_outside or any(is_within(p, source) or is_within(source, p) for p in left_out):
                links[source] = mount.target if self.env.kind.is_container else source
        mounted, counts = list(links), Counter[str]()
        for path, why in left_out.items():
            counts[os.path.dirname(path)] += 1
            is_shown = why in (TOO_LARGE, TOO_MANY) and counts[os.path.dirname(path)] <= SAMPLE
            is_mounted = any(is_within(path, source) for source in mounted)
            if is_shown and not is_mounted and not os.path.isdir(path):
                links[path] = _LEFT_OUT
        return links
