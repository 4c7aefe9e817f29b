"""A backend whose environments come with the user's project, and with packages built for them."""

import json
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from torch_matrix.backends.base import Backend, Channel, ImageDisk
from torch_matrix.backends.docker.backend import SHELL, python_command
from torch_matrix.backends.launch import Launch, Layers
from torch_matrix.build.dockerfile import gets_compiler, render_dockerfile
from torch_matrix.build.fingerprint import environment_fingerprint
from torch_matrix.errors import BuildError, CompileError
from torch_matrix.install import editable
from torch_matrix.install.dependencies import install_requirements, unbuilt_requirement
from torch_matrix.install.graph import PackageGraph
from torch_matrix.install.layer import install_layer, visible_packages
from torch_matrix.install.packages import environment_pins
from torch_matrix.install.project import check_extras, install_project, metadata_of
from torch_matrix.install.source import Source
from torch_matrix.install.target import Facts, Package, Target, start_with_layers
from torch_matrix.install.toolchain import IMAGE_COMPILER, NoCompilerInImageError
from torch_matrix.install.wheel import Wheel
from torch_matrix.model.device import Gpu
from torch_matrix.model.environment import Environment, ImageFile
from torch_matrix.project.project import Project
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, write_atomically
from torch_matrix.util.programs import Report
from torch_matrix.util.versions import package_name

_NEEDS_TORCH = re.compile(r"torch(?![\w.-])")


@dataclass
class _Record:
    """How an environment was last installed. It spares the next run from asking the environment."""

    #: Requirements of `packages` that could be built only once torch was there.
    deferred: list[str] = field(default_factory=list)
    needs_compiler: bool = False
    #: The folder of the dependencies, and that of the project; "" until they are installed.
    packages: str = ""
    project: str = ""
    wheel: Wheel | None = None


@dataclass(frozen=True)
class Installed:
    """An environment that is ready, or whose project does not build."""

    #: What the inner backend has built.
    base: Environment
    layers: Layers = field(default_factory=Layers)
    #: Changes with all that the cells could import from the project.
    digest: str = ""
    failure: CompileError | None = None
    seconds: float = 0.0
    #: The name of the user's own package.
    project: str = ""


class InstallingBackend(Backend):
    """Wraps a backend. An environment with nothing to install passes straight through."""

    def __init__(
        self,
        inner: Backend,
        settings: Settings,
        host: str = "",
        gpus: Callable[[], Sequence[Gpu]] = tuple,
    ) -> None:
        """`gpus` gives those of the host that the run uses, for which CUDA code is compiled."""
        self.inner, self._settings, self._host, self._gpus = inner, settings, host, gpus
        self.installed: dict[Environment, Installed] = {}
        self._source = cache(Source.of_project)
        self._project = cache(Project)
        self._facts: dict[str, Facts] = {}

    def identity(self, env: Environment) -> str:
        if env.layers:  # What they ask for is a part of the environment's own digest.
            return self.identity(env.without_layers)
        if env.install is None:
            return self.inner.identity(env)
        found = self._find(env)
        return digest(self.inner.identity(env), found.digest) if found else ""

    def is_built(self, env: Environment) -> bool:
        if env.layers:
            return env in self.installed
        if env not in self.installed and env.install is None and self._read(env) is None:
            return self.inner.is_built(env)
        found = self._find(env)
        return found is not None and self.inner.is_built(found.base)

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        """Build and install. A project that does not compile is kept as the `failure`."""
        if env.layers:
            self.installed[env] = self._build_layers(env, report, cancel)
            return
        record = self._read(env) or _Record()
        while True:
            base = self._build_base(env, record, report, cancel)
            if env.install is None and not record.deferred:
                return
            target = Target(self.inner, base, self._settings, report, cancel, self._gpus())
            began = time.monotonic()
            try:
                self._install(env, target, record)
            except NoCompilerInImageError:
                if record.needs_compiler or isinstance(env.base, ImageFile):
                    raise
                record.needs_compiler = True
                continue
            except CompileError as error:
                seconds = time.monotonic() - began
                files = self._source(env.install.folder) if env.install else None
                state = digest(error.message, files.digest_of(files.files) if files else "")
                self.installed[env] = Installed(base, digest=state, failure=error, seconds=seconds)
                return
            self._write(env, record)
            self.installed[env] = self._from_record(env, record)
            return

    def _build_layers(self, env: Environment, report: Report, cancel: Cancel) -> Installed:
        under = env.without_layers
        if not self.is_built(under) or self._installed(under).failure:
            self.build(under, report, cancel)
        found = self._installed(under)
        if found.failure:
            return found
        target, sites = self._target(found.base, report, cancel), found.layers.sites
        report("installing packages")
        for layer in env.layers:
            beneath = visible_packages(target.facts, sites)
            sites = [install_layer(layer, target, beneath, found.project), *sites]
        return replace(found, layers=replace(found.layers, sites=sites))

    def packages(self, env: Environment, cancel: Cancel) -> PackageGraph:
        """Return what the cells of a built environment find installed."""
        found = self._installed(env)
        target = self._target(found.base, lambda _: None, cancel)
        return visible_packages(target.facts, found.layers.sites)

    def _target(self, base: Environment, report: Report, cancel: Cancel) -> Target:
        target = Target(self.inner, base, self._settings, report, cancel, self._gpus())
        key = digest(self.inner.identity(base), environment_fingerprint(base, self._settings, ""))
        if key not in self._facts:
            self._facts[key] = target.facts
        target.facts = self._facts[key]
        return target

    def _installed(self, env: Environment) -> Installed:
        return self.installed.get(env) or Installed(env)

    def _build_base(
        self, env: Environment, record: _Record, report: Report, cancel: Cancel
    ) -> Environment:
        """Build the environment, without those of its packages that need it for their own build."""
        while not self.inner.is_built(base := _base_of(env, record)):
            try:
                self.inner.build(base, report, cancel)
            except BuildError as error:
                blamed = _packages_to_defer(error, base)
                if not blamed and record.needs_compiler:
                    message = f"{env.name} needs a C++ compiler: {error.message}"
                    raise BuildError(message, "Install g++ in the image.", error.log) from None
                if not blamed:
                    raise
            else:
                target = Target(self.inner, base, self._settings, report, cancel)
                blamed = _compiled_for_another_torch(target)
                if not blamed:
                    break
            record.deferred += blamed
            self._write(env, _Record(record.deferred, record.needs_compiler))
        return base

    def _install(self, env: Environment, target: Target, record: _Record) -> None:
        requirements, what, own = list(record.deferred), " and ".join(record.deferred), {}
        if env.install is not None:
            source, extras = self._source(env.install.folder), env.install.extras
            record.wheel, folder = install_project(source, target)
            check_extras(record.wheel, extras)
            metadata = metadata_of(record.wheel)
            record.project, what = str(folder), metadata["Name"]
            lists = metadata.get_all("Requires-Dist", []), metadata.get_all("Provides-Extra", [])
            own = {package_name(what): Package(metadata["Version"], *lists)}
            requirements.append(f"{what}[{','.join(extras)}]")
        target.report("installing the dependencies")
        held = environment_pins(target, env)
        record.packages = str(install_requirements(target, what, requirements, held, own))

    def _find(self, env: Environment) -> Installed | None:
        """Return the environment as it was installed, if all that it was made of is the same."""
        if env not in self.installed and (record := self._read(env)) and record.packages:
            folders = filter(None, (record.packages, record.project))
            holds = all(Path(folder).is_dir() for folder in folders)
            if holds and env.install and record.wheel:
                holds = record.wheel.holds(self._source(env.install.folder), env)
            if holds:
                self.installed[env] = self._from_record(env, record)
        return self.installed.get(env)

    def _path(self, env: Environment) -> Path:
        settings = self._settings
        recipe = environment_fingerprint(env, settings, render_dockerfile(env, settings))
        folder = env.install.folder if env.install else None
        archs = sorted({gpu.arch for gpu in self._gpus()})
        key = digest(recipe, folder, self.inner.identity(env), self._host, archs, settings.indexes)
        return settings.cache_dir / "installs" / f"environment-{key}.json"

    def _read(self, env: Environment) -> _Record | None:
        if env.install is None and not env.packages.requirements:
            return None
        with suppress(OSError, ValueError, TypeError):
            record = json.loads(self._path(env).read_bytes())
            return _Record(**record | {"wheel": record["wheel"] and Wheel(**record["wheel"])})
        return None

    def _write(self, env: Environment, record: _Record) -> None:
        self._settings.cache("installs")
        write_atomically(self._path(env), json.dumps(asdict(record)))

    def _from_record(self, env: Environment, record: _Record) -> Installed:
        base, packages, wheel = _base_of(env, record), Path(record.packages), record.wheel
        if env.install is None or wheel is None:
            return Installed(base, Layers([packages]))
        source, folder = self._source(env.install.folder), Path(record.project)
        layers = Layers(
            sites=[editable.site_of(folder), packages],
            sources={name: source.root / at for name, at in wheel.sources.items()},
            generated=editable.generated_files(folder, source),
        )
        tops = [at + name for name, at in wheel.sources.items()]
        starts = tuple(top + end for top in tops for end in ("/", ".py"))
        code = source.digest_of(name for name in source.files if name.startswith(starts))
        name = package_name(Path(wheel.path).name.partition("-")[0])
        return Installed(base, layers, digest(wheel.path, packages, code), project=name)

    def projects(self, env: Environment, seen: Sequence[Project]) -> list[Project]:
        """Return what a cell needs beyond the projects `seen`, to import the installed one."""
        if env.install is None or any(
            str(env.install.folder) in project.listing.folders for project in seen
        ):
            return []
        return [self._project(env.install.folder)]

    def base(self, env: Environment) -> Environment:
        """Return what the inner backend has built for an environment."""
        return self._installed(env).base

    def notes(self, env: Environment) -> list[str]:
        return self.inner.notes(self.base(env))

    def image(self, env: Environment) -> Path | None:
        return self.inner.image(self.base(env))

    def image_disk(self, sizes: Sequence[int]) -> ImageDisk | None:
        return self.inner.image_disk(sizes)

    def inherited(self, env: Environment) -> dict[str, str]:
        return self.inner.inherited(self.base(env))

    def start(self, launch: Launch) -> Channel:
        return start_with_layers(self.inner, self._with_layers(launch))

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        launch, inner = self._with_layers(launch), self.inner
        if not launch.layers.sites:
            return inner.shell(launch, command)
        if own_python := inner.python(launch.env):
            python, shell = [str(own_python)], f"unset ENV; {_LOCAL_SHELL}"
        else:
            python, shell = python_command(launch.env), SHELL
        if inner.is_remote:
            launch = replace(launch, layers=replace(launch.layers, are_copied=True))
        return inner.shell(launch, python + launch.within_layers(command or ["sh", "-c", shell]))

    def check(self) -> None:
        self.inner.check()

    def _with_layers(self, launch: Launch) -> Launch:
        found = self.installed.get(launch.env)
        return replace(launch, env=found.base, layers=found.layers) if found else launch


#: Start-up files are skipped: those of conda and pyenv put another Python first.
_LOCAL_SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh"


def _base_of(env: Environment, record: _Record) -> Environment:
    if not record.deferred and not record.needs_compiler:
        return env
    packages = tuple(text for text in env.packages.requirements if text not in record.deferred)
    apt = (*env.packages.apt, *IMAGE_COMPILER) if record.needs_compiler else env.packages.apt
    return env.with_packages(requirements=packages, apt=apt)


def _packages_to_defer(error: BuildError, env: Environment) -> list[str]:
    """Return the packages that uv could not build, or that need one which it could not."""
    pin = unbuilt_requirement(error)
    if not pin:
        return []
    dependents = re.findall(r"because `([\w.-]+)", " ".join(error.log.split()))
    names = set(map(package_name, [pin, *dependents]))
    return [text for text in env.packages.requirements if package_name(text) in names]


def _compiled_for_another_torch(target: Target) -> list[str]:
    """Return the packages that need torch, and that uv compiled in the build of an image.

    uv builds in isolation, with a torch of its own choice. Outside images no-torch.txt stops that.
    """
    env = target.env
    may_have_compiler = env.is_from_image or env.packages.apt or env.template or gets_compiler(env)
    if not (env.kind.is_container and env.packages.requirements and may_have_compiler):
        return []
    names = {
        name
        for name, package in target.facts.packages.items()
        if package.compiled_by_uv and any(map(_NEEDS_TORCH.match, package.requires))
    }
    return [text for text in env.packages.requirements if package_name(text) in names]
