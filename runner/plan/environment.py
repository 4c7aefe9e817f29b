"""An environment: one torch, on one Python, in one backend."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.catalog import Build
from runner.files import show_size
from runner.redact import public_variables


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True, eq=False)
class Environment:
    name: str
    backend: str
    #: The torch that is installed; with an image or an interpreter, the one that must be there.
    build: Build | None = None
    #: CUDA was named, so a build with another one is refused and not only reported.
    exact_cuda: bool = False
    python: str = ""
    #: A cuDNN to put in place of the build's own.
    cudnn: str = ""
    packages: tuple[str, ...] = ()
    #: `packages` is a whole set of pins, to be installed as it is, without resolving.
    frozen: bool = False
    #: `--find-links` pages from requirements files.
    links: tuple[str, ...] = ()
    image: str = ""
    interpreter: str = ""
    template: Path | None = None
    #: None unsets a variable.
    variables: dict[str, str | None] = field(default_factory=dict)
    shm_size: int | None = None
    memory: int | None = None
    network: bool = False
    mounts: tuple[Mount, ...] = ()
    #: Soft limits by name, such as `nofile`; -1 is no limit.
    limits: dict[str, int] = field(default_factory=dict)
    #: The GPUs that it is meant for; empty for all.
    gpus: tuple[str, ...] = ()
    #: Why it does not exist, where it does not.
    missing: str = ""

    @property
    def is_given(self) -> bool:
        """Its torch comes with the user's own image or interpreter."""
        return bool(self.image or self.interpreter)

    @property
    def torch(self) -> str:
        return self.build.torch if self.build else ""

    @property
    def cuda(self) -> str:
        return self.build.cuda if self.build and (self.exact_cuda or not self.is_given) else ""

    @property
    def set_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if value is not None}

    def settings(self) -> dict[str, Any]:
        """What sets it apart, under the keys of matrix.yaml and fit to publish."""
        conda = self.build if self.build and self.build.source == "conda" else None
        everything = {
            "torch": self.torch,
            "cuda": self.cuda,
            "cudnn": self.cudnn,
            "python": self.python,
            "source": conda and conda.source,
            "channel": conda and conda.channel,
            "packages": list(self.packages),
            "image": self.image,
            "interpreter": self.interpreter,
            "template": self.template and self.template.name,
            "env": dict.fromkeys(self.variables) | public_variables(self.set_variables),
            "shm_size": self.shm_size and show_size(self.shm_size),
            "memory": self.memory and show_size(self.memory),
            "network": self.network,
            "mounts": [mount.target for mount in self.mounts],
            "limits": self.limits,
        }
        return {key: value for key, value in everything.items() if value}
