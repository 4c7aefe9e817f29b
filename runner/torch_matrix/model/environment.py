"""An environment: one torch, on one Python, in one backend."""

from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from torch_matrix.model.backend import BackendKind, backend_kind
from torch_matrix.model.build import Build
from torch_matrix.util.files import show_size
from torch_matrix.util.redact import public_variables


class Origin(Enum):
    """What an environment is made from."""

    #: A published build of torch, which matrix installs.
    BUILD = "build"
    #: The user's image, by name or from a Dockerfile. Packages can be added as a layer.
    IMAGE = "image"
    #: The user's Apptainer file or folder, which is used as it is.
    IMAGE_FILE = "image file"
    #: A Python of this machine, which is used as it is.
    INTERPRETER = "interpreter"


@dataclass(frozen=True)
class Mount:
    """A folder of the host that a container gets."""

    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Install:
    """A project of the user's, to be built against the environment's torch."""

    folder: Path
    extras: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.folder.name}[{','.join(self.extras)}]" if self.extras else self.folder.name


@dataclass(frozen=True, eq=False)
class FromFile:
    """The file that `from` names, as it was when the matrix was read."""

    #: As the matrix file spells it.
    name: str
    path: Path
    digest: str
    #: The folder that a Dockerfile's build reads from.
    context: Path


@dataclass(frozen=True)
class Conda:
    """The conda packages of an environment.yml, with torch among them unless it is a wheel."""

    channels: tuple[str, ...]
    specs: tuple[str, ...]


@dataclass(frozen=True)
class Layer:
    """Packages to lay over a built environment, in place of its own versions of them."""

    under: "Environment"
    requirements: tuple[str, ...]
    #: Nothing is resolved: just these pins are installed, and `removed` is taken away.
    is_exact: bool = False
    removed: tuple[str, ...] = ()
    #: A time. All but torch is resolved anew, from what had been uploaded before it.
    before: str = ""

    def describe(self) -> list[str]:
        """Return all that this layer and those under it ask for."""
        lower = self.under.layer.describe() if self.under.layer else []
        words = [*lower, *self.requirements, *(f"without {name}" for name in self.removed)]
        if self.is_exact:
            words.append("without their dependencies")
        return [*words, f"before {self.before}"] if self.before else words


@dataclass(frozen=True, eq=False)
class Environment:
    """What is installed, and the backend and settings that it runs with."""

    name: str
    backend: str
    origin: Origin = field(default=Origin.BUILD, kw_only=True)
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
    #: The value, as it was written, of each package that is an axis. `packages` has its pin.
    package_axes: dict[str, str] = field(default_factory=dict)
    install: Install | None = None
    #: Debian packages for its image.
    apt: tuple[str, ...] = ()
    #: `--find-links` pages from requirements files.
    links: tuple[str, ...] = ()
    #: Further package indexes, from the same files.
    indexes: tuple[str, ...] = field(default=(), kw_only=True)
    #: Requirements that are only a URL, and so cannot be in `packages`.
    urls: tuple[str, ...] = field(default=(), kw_only=True)
    constraints: tuple[str, ...] = field(default=(), kw_only=True)
    #: A lock file's pins, which hold unless torch or `packages` needs another version.
    locked: tuple[str, ...] = field(default=(), kw_only=True)
    from_file: FromFile | None = field(default=None, kw_only=True)
    conda: Conda | None = field(default=None, kw_only=True)
    #: The name or path of the image that it is made from.
    image: str = ""
    #: The Python that it is made from; with an image, the one to use inside it.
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
    #: What a search has put on top of it.
    layer: Layer | None = field(default=None, kw_only=True)

    def with_layer(self, name: str, layer: Layer) -> "Environment":
        return replace(self, name=name, layer=layer)

    @property
    def without_layers(self) -> "Environment":
        return self.layer.under.without_layers if self.layer else self

    @property
    def kind(self) -> BackendKind:
        return backend_kind(self.backend)

    @property
    def is_users_own(self) -> bool:
        """Return whether its torch comes with the user's image or interpreter."""
        return self.origin is not Origin.BUILD

    @property
    def is_from_image(self) -> bool:
        return self.origin in (Origin.IMAGE, Origin.IMAGE_FILE)

    @property
    def dockerfile(self) -> FromFile | None:
        """Return the user's Dockerfile, if its image is built from one."""
        return self.from_file if self.origin is Origin.IMAGE else None

    @property
    def installs_torch(self) -> bool:
        """Return whether matrix installs `build`: on its own base, or over a Dockerfile's torch."""
        return self.build is not None and (not self.is_users_own or self.dockerfile is not None)

    @property
    def own_indexes(self) -> tuple[str, ...]:
        """Return the indexes that set its build apart from others.

        Those of `requirements` do not, since environments that were built without them are kept.
        """
        return self.indexes if self.from_file else ()

    @property
    def torch(self) -> str:
        return self.build.torch if self.build else ""

    @property
    def cuda(self) -> str:
        return self.build.cuda if self.build and (self.exact_cuda or not self.is_users_own) else ""

    @property
    def set_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if value is not None}

    def settings(self) -> dict[str, Any]:
        """Return what sets it apart, under the keys of matrix.yaml and without secrets."""
        conda = self.build if self.build and self.build.source == "conda" else None
        everything = {
            "torch": self.torch,
            "cuda": self.cuda,
            "cudnn": self.cudnn,
            "python": self.python,
            "source": "conda" if conda else "",
            "channel": conda.channel if conda else "",
            "from": self.from_file.name if self.from_file else "",
            "packages": [*self.packages, *self.urls, *(() if self.from_file else self.locked)],
            "constraints": list(self.constraints),
            "package_axes": self.package_axes,
            "install": str(self.install or ""),
            "apt": list(self.apt),
            "image": self.image,
            "interpreter": self.interpreter,
            "template": self.template.name if self.template else "",
            "env": dict.fromkeys(self.variables) | public_variables(self.set_variables),
            "shm_size": show_size(self.shm_size) if self.shm_size else "",
            "memory": show_size(self.memory) if self.memory else "",
            "network": self.network,
            "mounts": [mount.target for mount in self.mounts],
            "limits": self.limits,
            "layer": self.layer.describe() if self.layer else [],
        }
        return {key: value for key, value in everything.items() if value}
