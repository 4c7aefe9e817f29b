"""An environment: a base, the layers of packages on it, and the settings that it runs with."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch_matrix.model.backend import BackendKind, backend_kind
from torch_matrix.model.build import Build
from torch_matrix.util.files import show_size
from torch_matrix.util.redact import public_variables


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
    #: The stage to build, and the values of the Dockerfile's arguments.
    target: str = ""
    args: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Conda:
    """The conda packages of an environment.yml, with torch among them unless it is a wheel."""

    channels: tuple[str, ...]
    specs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Base:
    """Where an environment's Python and torch come from."""

    #: The torch that is installed; with an image or an interpreter, the one that must be there.
    build: Build | None = None
    #: CUDA was named, so a build with another one is refused and not only reported.
    exact_cuda: bool = False
    python: str = ""


@dataclass(frozen=True)
class Published(Base):
    """A published build of torch, which matrix installs from a wheel or from conda."""

    #: A cuDNN to put in place of the build's own.
    cudnn: str = ""
    conda: Conda | None = None


@dataclass(frozen=True)
class Image(Base):
    """The user's image, by name or from a Dockerfile. Packages can be added to it."""

    name: str = ""
    #: The Python to use inside it.
    interpreter: str = ""
    dockerfile: FromFile | None = None


@dataclass(frozen=True)
class ImageFile(Base):
    """The user's Apptainer file or folder, which is used as it is."""

    path: str
    interpreter: str = ""


@dataclass(frozen=True)
class Interpreter(Base):
    """A Python of this machine, which is used as it is."""

    path: str


@dataclass(frozen=True)
class Packages:
    """What the matrix file asks for on top of the base. It is built into the image or prefix."""

    requirements: tuple[str, ...] = ()
    #: Requirements that are only a URL, and so have no name.
    urls: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    #: A lock file's pins, which hold unless torch or `requirements` needs another version.
    locked: tuple[str, ...] = ()
    #: `requirements` is a whole set, to be installed as it is, without dependencies.
    frozen: bool = False
    #: The value, as it was written, of each package that is an axis. `requirements` has its pin.
    axes: dict[str, str] = field(default_factory=dict)
    #: `--find-links` pages and further package indexes, from requirements files.
    links: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    #: The bounds, among `constraints` and the conda specs, that matrix added to the user's file.
    added: tuple[str, ...] = ()
    #: Debian packages for its image.
    apt: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layer:
    """Packages that a search lays over a built environment, in place of its own versions."""

    requirements: tuple[str, ...]
    #: Nothing is resolved: just these pins are installed, and `removed` is taken away.
    is_exact: bool = False
    removed: tuple[str, ...] = ()
    #: All but torch is resolved anew, and the project's and torch's own bounds hold.
    is_whole: bool = False
    #: A time. A whole layer takes only what had been uploaded before it.
    before: str = ""

    def describe(self) -> list[str]:
        words = [*self.requirements, *(f"without {name}" for name in self.removed)]
        if self.is_exact:
            words.append("without their dependencies")
        return [*words, f"before {self.before}"] if self.before else words


@dataclass(frozen=True, eq=False)
class Environment:
    """What is installed, and the backend and settings that it runs with."""

    name: str
    backend: str

    # What is installed, from the bottom up.
    base: Base = Published()
    packages: Packages = field(default_factory=Packages)
    template: Path | None = None
    install: Install | None = None
    layers: tuple[Layer, ...] = ()

    # How it is run.
    #: None unsets a variable.
    variables: dict[str, str | None] = field(default_factory=dict)
    shm_size: int | None = None
    memory: int | None = None
    network: bool = False
    mounts: tuple[Mount, ...] = ()
    #: Soft limits by name, such as `nofile`; -1 is no limit.
    limits: dict[str, int] = field(default_factory=dict)

    # Its place in the matrix.
    from_file: FromFile | None = None
    #: As `EnvironmentInfo.identity`.
    identity: str = ""
    #: The GPUs that it is meant for; empty for all.
    gpus: tuple[str, ...] = ()
    #: Why it does not exist, where it does not.
    missing: str = ""

    def with_base(self, **changes: Any) -> "Environment":
        return replace(self, base=replace(self.base, **changes))

    def with_packages(self, **changes: Any) -> "Environment":
        return replace(self, packages=replace(self.packages, **changes))

    def with_layer(self, name: str, layer: Layer) -> "Environment":
        return replace(self, name=name, layers=(*self.layers, layer))

    @cached_property
    def without_layers(self) -> "Environment":
        return replace(self, layers=()) if self.layers else self

    @property
    def kind(self) -> BackendKind:
        return backend_kind(self.backend)

    @property
    def is_users_own(self) -> bool:
        """Return whether its torch comes with the user's image or interpreter."""
        return not isinstance(self.base, Published)

    @property
    def is_from_image(self) -> bool:
        return isinstance(self.base, Image | ImageFile)

    @property
    def is_only_python(self) -> bool:
        """Return whether it has no torch, as the one in which a build backend is asked."""
        return not (self.is_users_own or self.build or self.conda)

    @property
    def installs_torch(self) -> bool:
        """Return whether matrix installs `build`: on its own base, or over a Dockerfile's torch."""
        return self.build is not None and (not self.is_users_own or self.dockerfile is not None)

    @property
    def build(self) -> Build | None:
        return self.base.build

    @property
    def torch(self) -> str:
        return self.build.torch if self.build else ""

    @property
    def cuda(self) -> str:
        is_known = self.base.exact_cuda or not self.is_users_own
        return self.build.cuda if self.build and is_known else ""

    @property
    def cudnn(self) -> str:
        return self.base.cudnn if isinstance(self.base, Published) else ""

    @property
    def python(self) -> str:
        return self.base.python

    @property
    def conda(self) -> Conda | None:
        return self.base.conda if isinstance(self.base, Published) else None

    @property
    def dockerfile(self) -> FromFile | None:
        return self.base.dockerfile if isinstance(self.base, Image) else None

    @property
    def image(self) -> str:
        """Return the name or path of the image that it is made from."""
        if isinstance(self.base, ImageFile):
            return self.base.path
        return self.base.name if isinstance(self.base, Image) else ""

    @property
    def interpreter(self) -> str:
        """Return the Python that it is made from; with an image, the one to use inside it."""
        if isinstance(self.base, Interpreter):
            return self.base.path
        return self.base.interpreter if isinstance(self.base, Image | ImageFile) else ""

    @property
    def package_axes(self) -> dict[str, str]:
        return self.packages.axes

    @property
    def set_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if value is not None}

    def settings(self) -> dict[str, Any]:
        """Return what sets it apart, under the keys of matrix.yaml and without secrets."""
        conda = self.build if self.build and self.build.source == "conda" else None
        packages = self.packages
        locked = () if self.from_file else packages.locked
        everything = {
            "torch": self.torch,
            "cuda": self.cuda,
            "cudnn": self.cudnn,
            "python": self.python,
            "source": "conda" if conda else "",
            "channel": conda.channel if conda else "",
            "from": self.from_file.name if self.from_file else "",
            "target": self.from_file.target if self.from_file else "",
            "args": public_variables(self.from_file.args) if self.from_file else {},
            "packages": [*packages.requirements, *packages.urls, *locked],
            "constraints": list(packages.constraints),
            "package_axes": packages.axes,
            "install": str(self.install or ""),
            "apt": list(packages.apt),
            "image": self.image,
            "interpreter": self.interpreter,
            "template": self.template.name if self.template else "",
            "env": dict.fromkeys(self.variables) | public_variables(self.set_variables),
            "shm_size": show_size(self.shm_size) if self.shm_size else "",
            "memory": show_size(self.memory) if self.memory else "",
            "network": self.network,
            "mounts": [mount.target for mount in self.mounts],
            "limits": self.limits,
            "layer": [word for layer in self.layers for word in layer.describe()],
        }
        return {key: value for key, value in everything.items() if value}
