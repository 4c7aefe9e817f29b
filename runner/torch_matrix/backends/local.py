"""Runs cells in a virtualenv made by uv, a conda prefix, or an interpreter of the user's."""

import glob
import os
import resource
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from torch_matrix.agent.variables import relevant
from torch_matrix.backends.base import Backend, Channel
from torch_matrix.backends.hardware import probe_gpus, usable_cpus
from torch_matrix.backends.launch import Launch
from torch_matrix.backends.process import ProcessChannel, merged, stage
from torch_matrix.backends.room import reserve_guess, room_of
from torch_matrix.build import conda
from torch_matrix.build.downloads import locked
from torch_matrix.build.fingerprint import local_fingerprint
from torch_matrix.build.interpreter import installed_digest
from torch_matrix.build.needs import local_needs
from torch_matrix.build.recipe import disk_needed, recipe_for
from torch_matrix.build.unhashed import all_pages
from torch_matrix.build.unpacked import link_files
from torch_matrix.build.wheels import Downloader, gather_wheels
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError
from torch_matrix.model.environment import Environment, Interpreter
from torch_matrix.settings import Settings
from torch_matrix.util import shipped_files
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import Report, run_program
from torch_matrix.util.versions import numbers
from torch_matrix.uv import File, Python, Sources, Uv

#: Written last. A folder without it is the remains of a build that did not end.
READY = ".matrix-ready"
# These would let the user's own packages into an environment that was built to be exact.
_LEAKING_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONUSERBASE", "CONDA_PREFIX")
#: Fails for a Python that lacks a module, or the header that torch.compile and extensions include.
_IS_WHOLE_PYTHON = (
    "import ctypes, lzma, ssl, sys, sysconfig; "
    "open(sysconfig.get_paths()['include'] + '/Python.h').close(); print(sys.executable)"
)
_LIMITS = ("AS", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "STACK")


class LocalBackend(Backend):
    """Runs agents as plain processes of this machine, with no isolation."""

    def __init__(self, settings: Settings, keeps_wheels: bool = False) -> None:
        """`keeps_wheels` is for a run that also builds images, which need the wheels whole."""
        self.settings, self._keeps_wheels = settings, keeps_wheels

    def prefix(self, env: Environment) -> Path:
        key = local_fingerprint(env, self.settings)
        return self.settings.cache_dir / "environments" / f"torch{env.torch}-{key}"

    def python(self, env: Environment) -> Path:
        if isinstance(env.base, Interpreter):
            return Path(env.interpreter)
        return self.prefix(env) / "bin/python"

    def parts(self, env: Environment) -> list[str | Path]:
        if isinstance(env.base, Interpreter):
            return [Path(env.interpreter)]  # It may be one of ours.
        return [self.prefix(env), f"pythons/{env.python}"]

    def identity(self, env: Environment) -> str:
        variables, contents = merged(self.inherited(env), env.variables), self.contents(env)
        return contents and digest(relevant(variables), contents, _inherited_state(variables))

    def contents(self, env: Environment) -> str:
        if isinstance(env.base, Interpreter):
            variables = merged(self.inherited(env), env.variables)
            return installed_digest(env.interpreter, variables.get("PYTHONPATH", ""))
        ready = self.prefix(env) / READY  # A later build may get newer packages.
        return digest(ready, ready.stat().st_mtime_ns) if ready.exists() else ""

    def is_built(self, env: Environment) -> bool:
        if isinstance(env.base, Interpreter):
            return os.path.isfile(env.interpreter) and os.access(env.interpreter, os.X_OK)
        return _is_ready(self.prefix(env))

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        if isinstance(env.base, Interpreter):
            raise BuildError(f"there is no interpreter at {env.interpreter}")
        self.settings.cache("environments")
        with Hold(self.settings, *self.parts(env)):
            _build_once(self.prefix(env), lambda: self._install(env, report, cancel), cancel)

    def _install(self, env: Environment, report: Report, cancel: Cancel) -> None:
        recipe, prefix = recipe_for(env, self.settings), self.prefix(env)
        python = str(self.python(env))
        if recipe.conda_specs or env.conda:
            reserve_guess(disk_needed(env), None, self.settings, report, cancel)
            report("installing conda packages")
            specs = [f"python={recipe.python}" if recipe.python else "python", *recipe.conda_specs]
            conda.create_prefix(prefix, recipe.conda_channels, specs, self.settings, cancel)
        else:
            base = self._base_python(recipe.python, report, cancel)
            Uv(self.settings, cancel).make_virtualenv(base, prefix)

        if env.is_only_python:
            return
        if recipe.steps:
            self._install_packages(env, report, cancel)
        if numbers(env.torch) < (2,):
            script = str(shipped_files.AGENT / "exec_stack.py")
            run_program([python, "-I", script], "could not prepare torch for this glibc", cancel)
        report("importing torch")  # This also compiles what every cell will import.
        unset = dict.fromkeys(["PYTHONDONTWRITEBYTECODE", "LD_PRELOAD", "LD_LIBRARY_PATH"])
        clean = merged(self.inherited(env), unset)
        run_program([python, "-I", "-c", "import torch"], "torch does not import", cancel, clean)

    def _install_packages(self, env: Environment, report: Report, cancel: Cancel) -> None:
        python, packages = Python(str(self.python(env))), env.packages

        def make_room(wheels: Sequence[File]) -> None:
            room_of(self.settings).reserve(*local_needs(wheels, self.settings), report, cancel)

        downloader = Downloader(
            env, python, self.settings, cancel, report, self._keeps_wheels, make_room
        )
        with closing(downloader):
            if env.conda:  # Resolving would not see what conda installed, and would fetch torch.
                sources = Sources(all_pages(env, self.settings), packages.indexes)
            else:
                wheels = gather_wheels(downloader)
                folders = tuple(path.parent.as_uri() for path in wheels.paths)
                sources = Sources((*folders, *packages.links), packages.indexes)
                if wheels.complete:
                    sources = Sources(folders, no_index=True)
            report("installing")
            for step in recipe_for(env, self.settings).steps:
                Uv(self.settings, cancel).install(step, python, sources)
                link_files(self.prefix(env), self.settings)

    def _base_python(self, version: str, report: Report, cancel: Cancel) -> str:
        """Return a Python of this version: the machine's own, else conda-forge's."""
        prefix = self.settings.cache("pythons") / version
        if not _is_ready(prefix):
            try:
                found = Uv(self.settings, cancel).find_python(version)
                # The real program: a version manager's shim answers differently in each folder.
                return run_program([found, "-I", "-c", _IS_WHOLE_PYTHON], "", cancel).strip()
            except BuildError:
                report(f"fetching Python {version}")
        specs = [f"python={version}"]
        _build_once(
            prefix,
            lambda: conda.create_prefix(prefix, ["conda-forge"], specs, self.settings, cancel),
            cancel,
        )
        return str(prefix / "bin/python")

    def inherited(self, env: Environment) -> dict[str, str]:
        """Return this machine's variables, with a built environment activated."""
        if isinstance(env.base, Interpreter):
            return dict(os.environ)
        prefix = self.prefix(env)
        own = {
            "PATH": f"{prefix}/bin:{os.environ.get('PATH', os.defpath)}",
            "VIRTUAL_ENV": str(prefix),
            "PYTHONNOUSERSITE": "1",
        }
        return merged(os.environ, dict.fromkeys(_LEAKING_VARIABLES) | own)

    def _variables(self, launch: Launch, root: Path) -> dict[str, str]:
        inherited = self.inherited(launch.env)
        variables = launch.variables(str(root), inherited)
        if not launch.gpus and probe_gpus()[0]:
            # Not "", which scripts that read it as numbers cannot parse.
            variables["CUDA_VISIBLE_DEVICES"] = "-1"
        return merged(inherited, variables)

    def start(self, launch: Launch) -> Channel:
        root = stage(launch.staged())
        command = [str(self.python(launch.env)), *launch.agent_arguments(str(root.path))]
        return ProcessChannel(command, self._variables(launch, root.path), root)

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        root = stage(launch.staged())
        variables = self._variables(launch, root.path)
        variables["PATH"] = f"{self.python(launch.env).parent}:{variables.get('PATH', '')}"
        if launch.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.cuda_name for gpu in launch.gpus)
        if not command:
            # Start-up files are skipped: those of conda and pyenv put another Python first.
            command = ["bash", "--norc"] if shutil.which("bash") else ["sh"]
            variables.pop("ENV", None)
        try:
            return subprocess.call(command, env=variables)
        finally:
            root.remove()

    def check(self) -> None:
        """Do nothing: this machine is always reachable."""


def _inherited_state(variables: dict[str, str]) -> object:
    """Return what else a local process inherits: programs, libraries, limits and processors."""
    libraries = [
        sorted(glob.glob("*.so*", root_dir=folder))
        for folder in variables.get("LD_LIBRARY_PATH", "").split(":")
        if folder
    ]
    limits = {n: resource.getrlimit(getattr(resource, f"RLIMIT_{n}"))[0] for n in _LIMITS}
    return variables.get("PATH"), variables.get("PYTHONPATH"), libraries, limits, usable_cpus()


def _is_ready(prefix: Path) -> bool:
    return (prefix / READY).exists() and (prefix / "bin/python").exists()


def _build_once(prefix: Path, make: Callable[[], None], cancel: Cancel) -> None:
    with locked(prefix, cancel):
        if _is_ready(prefix):
            return
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            make()
            (prefix / READY).touch()
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
