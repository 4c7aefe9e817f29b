"""Lays packages over what a backend has built: updates, the user's project, a search's layers."""

import json
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from torch_matrix.agent.layered import hidden_by
from torch_matrix.backends.base import Backend, Channel
from torch_matrix.backends.docker.backend import SHELL, python_command
from torch_matrix.backends.launch import Launch, Layers
from torch_matrix.backends.room import room_of
from torch_matrix.build.dockerfile import gets_compiler, render_dockerfile
from torch_matrix.build.fingerprint import environment_fingerprint
from torch_matrix.build.recipe import last_request
from torch_matrix.cache.holds import Hold
from torch_matrix.cache.stays import Stay
from torch_matrix.errors import BuildError, CompileError, HostError, MatrixError
from torch_matrix.install import editable, layers
from torch_matrix.install.dependencies import add_packages, add_packages_once
from torch_matrix.install.folders import no_packages
from torch_matrix.install.graph import PackageGraph, visible_packages
from torch_matrix.install.project import check_extras, install_project, metadata_of
from torch_matrix.install.resolutions import Resolutions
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
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name
from torch_matrix.uv import Python, Uv, failed_build_in

_NEEDS_TORCH = re.compile(r"torch(?![\w.-])")
#: The folders of the cache that an install may take anything from.
_USED_BY_INSTALLS = ("installs", "compilers")


@dataclass
class _Record:
    """How an environment was last installed. It spares the next run from asking the environment."""

    #: Requirements of `packages` that could be built only once torch was there.
    deferred: list[str] = field(default_factory=list)
    needs_compiler: bool = False
    #: The backend's `contents` that the rest was laid over; "" until it is.
    contents: str = ""
    #: The folders of the dependencies and of the updates, the first uppermost.
    sites: list[str] = field(default_factory=list)
    #: Why an earlier resolution had to serve; "" if the index answered.
    outdated: str = ""
    #: The folder of the project.
    project: str = ""
    wheel: Wheel | None = None

    @property
    def folders(self) -> list[Path]:
        return [Path(folder) for folder in (*self.sites, self.project) if folder]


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
    """Wraps a backend. An environment with nothing to lay over it passes straight through."""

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
        self._fingerprint = cache(
            lambda env: environment_fingerprint(env, settings, render_dockerfile(env, settings))
        )
        self._facts: dict[str, Facts] = {}
        self._resolutions = Resolutions(settings)
        self._updated: set[Environment] = set()
        #: These go through `build` in this run, even if another has built their base by then.
        self._to_build: set[Environment] = set()
        self._notes: dict[Environment, str] = {}
        self._room = room_of(settings)
        self._stays: dict[Environment, Stay] = {}
        self._adding_stay = threading.Lock()

    def stay(self, env: Environment) -> Stay:
        """Return what holds an environment in the cache. Those that only add layers share it."""
        env = env.without_layers
        with self._adding_stay:
            if env not in self._stays:
                hold = Hold(self._settings)
                self._stays[env] = self._room.stays.add(hold, partial(self._forget, env))
            return self._stays[env]

    def release(self) -> None:
        """Let go of every environment, so that any run may remove it."""
        for stay in list(self._stays.values()):
            stay.hold.release()

    def _forget(self, dropped: Environment) -> None:
        for env in [env for env in list(self.installed) if env.without_layers is dropped]:
            del self.installed[env]
        self._updated.discard(dropped)

    def _has_base(self, env: Environment, base: Environment) -> bool:
        """Return whether the inner backend has built it. If so, it stays until it is released."""
        stay = self.stay(env)
        stay.hold.keep(*self.inner.parts(base))
        stay.is_built = self.inner.is_built(base)
        return stay.is_built

    def _note_use(self, env: Environment) -> None:
        hold = self.stay(env).hold
        hold.use(*hold.names)

    def identity(self, env: Environment) -> str:
        """Return a digest that changes with all that is installed; "" until it is."""
        env = env.without_layers  # What those ask for is a part of the environment's own digest.
        found = self._find(env)
        if not found and (env.install or env in self._to_build):
            return ""
        found = found or Installed(env)
        built = self.inner.identity(found.base)
        return digest(built, found.digest) if built else ""

    def is_built(self, env: Environment) -> bool:
        with self.stay(env).using():
            if env.layers or env in self._to_build:
                return env in self.installed
            if found := self._find(env):
                return self._has_base(env, found.base)
            is_plain = env.install is None and not self._read(env).deferred
            return is_plain and self._has_base(env, env)

    def update(self, env: Environment, anew: bool, cancel: Cancel) -> list[str]:
        """Resolve a built environment again if that was not done today, or with `anew`.

        What has changed becomes a layer, so nothing is built again. Return notes for the user.
        """
        self._resolutions.choose(anew)
        with self.stay(env).using():
            if self.is_built(env):  # A stored result that is taken depends on it too.
                self._note_use(env)
            return self._update(env, cancel)

    def _update(self, env: Environment, cancel: Cancel) -> list[str]:
        if env in self._updated or not self._has_layers(env):
            return []
        self._updated.add(env)
        if not self.is_built(env):
            self._to_build.add(env)
            self.installed.pop(env, None)
            return []
        record = self._read(env)
        if (
            self._find(env)
            and not record.outdated
            and self._resolutions.is_current(self._path(env))
        ):
            return []
        try:
            self.build(env, lambda _: None, cancel)
        except HostError:
            raise
        except MatrixError:  # Its build meets this again, and the cells say why.
            cancel.check()
            self._to_build.add(env)
            self.installed.pop(env, None)
        return [self._notes.pop(env)] if env in self._notes else []

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        """Build and install. A project that does not compile is kept as the `failure`."""
        with self.stay(env).using(), self._room.building():
            self._build(env, report, cancel)
            self._note_use(env)

    def _build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        if env.layers:
            self.installed[env] = self._build_layers(env, report, cancel)
            return
        self._updated.add(env)
        record = self._read(env)
        while True:
            base = self._build_base(env, record, report, cancel)
            if not self._has_layers(env):
                return
            began = time.monotonic()
            try:
                with Hold(self._settings, *_USED_BY_INSTALLS):
                    self._install(env, base, record, report, cancel)
                    self.stay(env).hold.keep(*record.folders)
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
            if record.outdated:
                self._notes[env] = (
                    f"{env.name} keeps the packages of its last resolution, since the index is "
                    f"out of reach: {one_line(record.outdated, 200)}"
                )
            return

    def _has_layers(self, env: Environment) -> bool:
        if env.install or self._read(env).deferred:
            return True
        return layers.may_have_updates(last_request(env, self._settings))

    def _build_layers(self, env: Environment, report: Report, cancel: Cancel) -> Installed:
        under = env.without_layers
        if not self.is_built(under) or self._installed(under).failure:
            self.build(under, report, cancel)
        found = self._installed(under)
        if found.failure:
            return found
        target, sites = self._target(found.base, report, cancel), found.layers.sites
        report("installing packages")
        with Hold(self._settings, *_USED_BY_INSTALLS):
            for layer in env.layers:
                beneath = visible_packages(target.facts, sites)
                wanted = layers.for_search(layer, target, beneath, found.project)
                if (
                    layer.is_whole and not layer.before
                ):  # What it leaves open is the newest of today.
                    resolve = partial(add_packages, wanted, target)
                    sites = [
                        self._resolutions.daily(wanted.key(target), resolve, cancel)[0],
                        *sites,
                    ]
                else:
                    sites = [add_packages_once(wanted, target), *sites]
            self.stay(env).hold.keep(*sites)
        return replace(found, layers=replace(found.layers, sites=sites))

    def packages(self, env: Environment, cancel: Cancel) -> PackageGraph:
        """Return what the cells of a built environment find installed."""
        found = self._installed(env)
        target = self._target(found.base, lambda _: None, cancel)
        return visible_packages(target.facts, found.layers.sites)

    def resolves_for(self, env: Environment, cancel: Cancel) -> Python:
        """Return the Python for which the packages of a built environment are chosen."""
        return self._target(self.base(env), lambda _: None, cancel).python

    def project_of(self, env: Environment) -> str:
        """Return the name of the user's own package in a built environment, or ""."""
        return self._installed(env).project

    def does_not_compile(self, env: Environment) -> bool:
        """Return whether the user's project failed to build. Then no layer is laid either."""
        return self._installed(env).failure is not None

    def names_from_wheel(self, env: Environment) -> list[str]:
        """Return the project's top-level Python names that are not imported from its source."""
        folder = self._read(env.without_layers).project
        return editable.names_left_in(Path(folder)) if env.install and folder else []

    def _target(self, base: Environment, report: Report, cancel: Cancel) -> Target:
        """Return a built environment to install on. It is asked about itself once in a run."""
        target = Target(
            self.inner, base, self._settings, self._resolutions, report, cancel, self._gpus()
        )
        key = digest(self.inner.contents(base), base.interpreter, base.variables)
        if key not in self._facts:
            self._facts[key] = target.facts
        target.facts = self._facts[key]
        return target

    def target(self, env: Environment, report: Report, cancel: Cancel) -> Target:
        """Return a built environment, to run the tasks of an install in."""
        return self._target(self.base(env), report, cancel)

    def _installed(self, env: Environment) -> Installed:
        return self._find(env) or Installed(env)

    def _build_base(
        self, env: Environment, record: _Record, report: Report, cancel: Cancel
    ) -> Environment:
        """Build the environment, without those of its packages that need it for their own build."""
        while not self._has_base(env, base := _base_of(env, record)):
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
                blamed = self._compiled_for_another_torch(base, cancel)
                if not blamed:
                    self._has_base(env, base)  # A pull of its base may have changed its name.
                    break
            record.deferred += blamed
            self._write(env, _Record(record.deferred, record.needs_compiler))
        return base

    def _compiled_for_another_torch(self, env: Environment, cancel: Cancel) -> list[str]:
        """Return the packages that need torch, and that uv compiled in the build of an image.

        uv builds in isolation, with a torch of its own choice. Elsewhere no-torch.txt stops that.
        """
        requirements = env.packages.requirements
        may_compile = env.is_from_image or env.packages.apt or env.template or gets_compiler(env)
        if not (env.kind.is_container and requirements and may_compile):
            return []
        packages = self._target(_at_rest(env), lambda _: None, cancel).facts.packages
        names = {
            name
            for name, package in packages.items()
            if package.compiled_by_uv and any(map(_NEEDS_TORCH.match, package.requires))
        }
        return [text for text in requirements if package_name(text) in names]

    def _install(
        self, env: Environment, base: Environment, record: _Record, report: Report, cancel: Cancel
    ) -> None:
        """Lay the updates over `base`, then the project and what it needs. Fill in the record."""
        record.contents = self.inner.contents(base)
        updates, record.outdated = self._updates(_at_rest(base), report, cancel)
        sites = [updates]
        if env.install or record.deferred:
            target = self._target(base, report, cancel)
            requirements, what, own = list(record.deferred), " and ".join(record.deferred), {}
            if env.install:
                record.wheel, folder = install_project(self._source(env.install.folder), target)
                check_extras(record.wheel, env.install.extras)
                metadata = metadata_of(record.wheel)
                record.project, what = str(folder), metadata["Name"]
                lists = (
                    metadata.get_all("Requires-Dist", []),
                    metadata.get_all("Provides-Extra", []),
                )
                own = {package_name(what): Package(metadata["Version"], *lists)}
                requirements.append(f"{what}[{','.join(env.install.extras)}]")
            report("installing the dependencies")
            beneath = visible_packages(target.facts, sites)
            wanted = layers.project_needs(target, beneath, what, requirements, own)
            resolve = partial(add_packages, wanted, target)
            folder, outdated = self._resolutions.daily(wanted.key(target), resolve, cancel)
            sites, record.outdated = [folder, *sites], record.outdated or outdated
        record.sites = [str(site) for site in sites if hidden_by(str(site))]

    def _updates(self, base: Environment, report: Report, cancel: Cancel) -> tuple[Path, str]:
        """Return the folder of what is newer than the build, and why it may be out of date."""
        built, none = (
            last_request(base, self._settings),
            no_packages(self._settings.cache("installs")),
        )
        if not layers.may_have_updates(built):
            return none, ""

        def resolve(uv: Uv) -> Path:
            target = self._target(base, report, cancel)
            wanted = layers.updates(target, visible_packages(target.facts, ()))
            return add_packages(wanted, target, uv)

        key = digest(self.inner.contents(base), asdict(built), base.interpreter, base.package_axes)
        return self._resolutions.daily(key, resolve, cancel, built=none)

    def _find(self, env: Environment) -> Installed | None:
        """Return the environment as it was installed, if all that it was made of is the same."""
        is_known = env in self.installed or env in self._to_build
        if not is_known and (record := self._read(env)).contents:
            self.stay(env).hold.keep(*record.folders, *self.inner.parts(_base_of(env, record)))
            holds = all(folder.is_dir() for folder in record.folders)
            holds = holds and record.contents == self.inner.contents(_base_of(env, record))
            if holds and env.install and record.wheel:
                holds = record.wheel.holds(self._source(env.install.folder), env)
            if holds:
                self.installed[env] = self._from_record(env, record)
        return self.installed.get(env)

    def _path(self, env: Environment) -> Path:
        settings, recipe = self._settings, self._fingerprint(env)
        folder = env.install.folder if env.install else None
        archs = sorted({gpu.arch for gpu in self._gpus()})
        key = digest(recipe, folder, self._host, archs, settings.indexes)
        return settings.cache_dir / "installs" / f"environment-{key}.json"

    def _read(self, env: Environment) -> _Record:
        with suppress(OSError, ValueError, TypeError):
            record = json.loads(self._path(env).read_bytes())
            return _Record(**record | {"wheel": record["wheel"] and Wheel(**record["wheel"])})
        return _Record()

    def _write(self, env: Environment, record: _Record) -> None:
        self._settings.cache("installs")
        write_atomically(self._path(env), json.dumps(asdict(record)))

    def _from_record(self, env: Environment, record: _Record) -> Installed:
        base, sites, wheel = _base_of(env, record), list(map(Path, record.sites)), record.wheel
        names = [site.name for site in sites]
        if env.install is None or wheel is None:
            return Installed(base, Layers(sites), " ".join(names))
        source, folder = self._source(env.install.folder), Path(record.project)
        laid = Layers(
            sites=[editable.site_of(folder), *sites],
            sources={name: source.root / at for name, at in wheel.sources.items()},
            generated=editable.generated_files(folder, source),
        )
        tops = [at + name for name, at in wheel.sources.items()]
        starts = tuple(top + end for top in tops for end in ("/", ".py"))
        code = source.digest_of(name for name in source.files if name.startswith(starts))
        name = package_name(Path(wheel.path).name.partition("-")[0])
        return Installed(base, laid, digest(wheel.path, names, code), project=name)

    def projects(self, env: Environment, seen: Sequence[Project]) -> list[Project]:
        """Return what a cell needs beyond the projects `seen`, to import the installed one."""
        if env.install is None or any(
            str(project.place_of(env.install.folder)) in project.listing.folders for project in seen
        ):
            return []
        return [self._project(env.install.folder)]

    def base(self, env: Environment) -> Environment:
        """Return what the inner backend has built for an environment."""
        return self._installed(env).base

    def notes(self, env: Environment) -> list[str]:
        own = self._notes.pop(env.without_layers, "")
        return [*self.inner.notes(self.base(env)), *filter(None, [own])]

    def image(self, env: Environment) -> Path | None:
        return self.inner.image(self.base(env))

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
        found = self._find(launch.env)
        self._note_use(launch.env)
        return replace(launch, env=found.base, layers=found.layers) if found else launch


#: Start-up files are skipped: those of conda and pyenv put another Python first.
_LOCAL_SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh"


def _base_of(env: Environment, record: _Record) -> Environment:
    if not record.deferred and not record.needs_compiler:
        return env
    packages = tuple(text for text in env.packages.requirements if text not in record.deferred)
    apt = (*env.packages.apt, *IMAGE_COMPILER) if record.needs_compiler else env.packages.apt
    return env.with_packages(requirements=packages, apt=apt)


def _at_rest(env: Environment) -> Environment:
    """Return an environment without the settings of a run, under which Python may not start."""
    variables = env.variables if env.is_from_image else {}  # An entry point may read them.
    return replace(env, variables=variables, memory=None, mounts=(), limits={})


def _packages_to_defer(error: BuildError, env: Environment) -> list[str]:
    """Return the packages that uv could not build, or that need one which it could not."""
    failed = failed_build_in(error)
    names = set(map(package_name, [failed.pin, *failed.dependents])) if failed else set()
    return [text for text in env.packages.requirements if package_name(text) in names]
