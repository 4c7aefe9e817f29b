"""A built environment that something is installed on, and the tasks that are run inside it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torch_matrix import catalog
from torch_matrix.agent import installing
from torch_matrix.analysis.error_text import reason_in
from torch_matrix.backends.base import Backend, Channel
from torch_matrix.backends.launch import Launch, Layers
from torch_matrix.errors import BuildError, HostError, MatrixError
from torch_matrix.install.resolutions import Resolutions
from torch_matrix.model.build import Build
from torch_matrix.model.device import Gpu
from torch_matrix.model.environment import Environment
from torch_matrix.model.platform import platform_of
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import Report
from torch_matrix.util.redact import Redactor
from torch_matrix.uv import Python


@dataclass(frozen=True)
class Package:
    version: str
    requires: list[str]
    extras: list[str]
    compiled_by_uv: bool = False
    #: The build took it from an index, or from a URL. It did not come with the base.
    is_ours: bool = False
    is_from_url: bool = False

    @property
    def has_valid_version(self) -> bool:
        try:
            Version(self.version)
        except InvalidVersion:
            return False
        return True


@dataclass(frozen=True)
class Facts:
    """What an environment says about itself."""

    python: str
    machine: str
    glibc: str
    #: The CUDA that its torch was built for, and the release of its nvcc; "" for none.
    cuda: str
    nvcc: str
    packages: dict[str, Package]


@dataclass
class Target:
    """An environment on one host, with all that the steps of an install share."""

    backend: Backend
    env: Environment
    settings: Settings
    resolutions: Resolutions
    report: Report
    cancel: Cancel
    #: The GPUs that its cells will run on.
    gpus: Sequence[Gpu] = ()

    @cached_property
    def facts(self) -> Facts:
        answer = self.run({})
        packages: dict[str, Package] = {}
        images_own = answer.pop("images_own")
        for found in answer.pop("packages"):
            if found["Name"] and found["Version"]:
                name, version = canonicalize_name(found["Name"][0]), found["Version"][0]
                is_added = found["by_uv"] and f"{name}=={version}" not in images_own
                package = Package(
                    version,
                    found["Requires-Dist"],
                    found["Provides-Extra"],
                    found["compiled"],
                    is_ours=is_added and not found["from_url"],
                    is_from_url=is_added and found["from_url"],
                )
                packages.setdefault(name, package)
        return Facts(**answer, packages=packages)

    @property
    def python(self) -> Python:
        """Return the Python that packages are chosen for."""
        if program := self.backend.python(self.env):
            return Python(str(program))
        facts = self.facts
        return Python.on_linux(facts.python.rstrip("+"), facts.machine, facts.glibc)

    @cached_property
    def wheel_build(self) -> Build | None:
        """Return the published wheel that its torch is, if that is known."""
        build, torch = self.env.build, self.facts.packages.get("torch")
        if build and self.env.installs_torch:
            return build if build.source == "wheel" else None
        release, _, variant = torch.version.partition("+") if torch else ("", "", "")
        if not re.fullmatch(r"cpu|cu\d+", variant):
            return None
        builds = catalog.load().for_machine(platform_of("linux", self.facts.machine))
        return builds.find_build(release, variant)

    @cached_property
    def key(self) -> str:
        """Return a digest that is equal for environments in which an install does the same."""
        facts, env = self.facts, self.env
        versions = {name: package.version for name, package in facts.packages.items()}
        system = facts.python, facts.machine, facts.glibc, facts.cuda, facts.nvcc
        # Two builds of one release may differ in their C++ ABI.
        origin = env.build.label if env.build else "", env.image, env.interpreter
        own = self.backend.contents(env) if env.is_users_own else self.settings.base_image
        return digest(env.backend, system, origin, own, versions, self.settings.indexes)

    def run(
        self,
        task: dict[str, Any],
        files: Mapping[str, Path | bytes] | None = None,
        layers: Layers | None = None,
        gpus: Sequence[Gpu] = (),
    ) -> dict[str, Any]:
        """Run a task of `agent/installing.py`, and return its answer."""
        files = {**(files or {}), installing.TASK_FILE: json.dumps(task).encode()}
        # A compiler needs more than a case may be allowed.
        env = replace(self.env, memory=None, limits={}) if task else self.env
        launch = Launch(env, gpus=gpus, layers=layers or Layers(), module="installing", files=files)
        channel = start_with_layers(self.backend, launch)
        with closing(channel), self.cancel.calling(channel.close):
            for line in channel.lines():
                if line.startswith(installing.START) and line.rstrip().endswith(b"}}"):
                    return dict(json.loads(line)["answer"])
        self.cancel.check()
        self.backend.check()
        log = Redactor(env.set_variables)(channel.errors())
        raise BuildError(
            f"Python stopped during the install in {env.name}: {reason_in(log)}", log=log
        )


def start_with_layers(backend: Backend, launch: Launch) -> Channel:
    """Start an agent. An engine that cannot mount the layers gets a copy of them."""
    if not launch.env.kind.uses_engine or not launch.layers.sites:
        return backend.start(launch)
    if not backend.is_remote:
        try:
            return backend.start(launch)
        except HostError:
            raise
        except MatrixError:
            pass  # It is local, and yet does not see this disk, as from within a container.
    return backend.start(replace(launch, layers=replace(launch.layers, are_copied=True)))
