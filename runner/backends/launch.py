"""Describes how an agent is started: its files, its variables and its view of the project."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.agent import protocol
from runner.backends.overlays import OverlayPlan
from runner.model.device import Gpu
from runner.model.environment import Environment
from runner.project.listing import SAMPLE, TOO_MANY, is_within
from runner.project.project import TOO_LARGE, Project
from runner.util import shipped_files

_AGENT = "_matrix_agent"
_BOOTSTRAP = (
    "import sys; sys.path[: 1 if sys.path[0] == '' else 0] = [sys.argv[1]]; "
    f"from {_AGENT}.guardian import main; main()"
)
#: Where the broken link leads that stands for a file which was left out.
_LEFT_OUT = "/left-out-by-matrix"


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

    def staged(self) -> dict[str, Path | bytes]:
        """Return the files to put under the agent's root."""
        files: dict[str, Path | bytes] = {}
        for project in () if self.overlays else self.projects:
            for path, source in project.copy.files.items():
                files |= dict.fromkeys(self._staged_names(Path(path)), source)
        files |= {f"{_AGENT}/{path.name}": path for path in shipped_files.AGENT.glob("*.py")}
        return files | {protocol.SETUP_FILE: protocol.encode(self._setup())}

    def agent_arguments(self, root: str) -> list[str]:
        """Return what follows `python`."""
        return ["-c", _BOOTSTRAP, root]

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
        return variables

    def _staged_names(self, path: Path) -> list[str]:
        if not self.names:
            return [f"{protocol.COPIES}{path}"]
        return [str(n / path.relative_to(top)) for top, n in self.names if path.is_relative_to(top)]

    def _setup(self) -> protocol.Setup:
        return protocol.Setup(
            preload=self.preload,
            limits=self.env.limits,
            gpus={gpu.uuid: gpu.index for gpu in self.gpus},
            watched={str(project.root): project.watched_folders for project in self.projects},
            overlays=self.overlays.folders if self.overlays else [],
            links=self.overlays.links if self.overlays else self._links_in_copy(),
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
