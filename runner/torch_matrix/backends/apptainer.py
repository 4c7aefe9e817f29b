"""Runs the docker backend's images under Apptainer, as an ordinary user."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from torch_matrix.backends.base import Backend, Channel
from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.backends.docker.backend import SHELL, agent_command, python_command
from torch_matrix.backends.docker.container import ROOT
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.images import Images
from torch_matrix.backends.launch import Launch
from torch_matrix.backends.process import ProcessChannel, stage
from torch_matrix.build.dockerfile import has_dockerfile
from torch_matrix.build.downloads import locked
from torch_matrix.build.fingerprint import apptainer_fingerprint
from torch_matrix.cache.holds import Hold, note_on
from torch_matrix.errors import BuildError, HostError, MatrixError
from torch_matrix.model.environment import Environment, ImageFile
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import Report, run_program

_CONTAINED = ("--containall", "--no-eval")
#: Without a network no other name resolves, and gloo looks its own up.
_NO_NETWORK = ("--net", "--network", "none", "--hostname", "localhost")
#: Best first. Root may lack capabilities that Apptainer asks for; a user may lack /dev/fuse.
_NAMESPACE_FLAGS = ((), ("--userns",), ("--userns", "--unsquash"))
#: Where --nv puts the driver.
_DRIVER_FOLDER = "/.singularity.d/libs"
#: Of Apptainer's own variables, those that cannot let the host into a container.
_KEPT = ("CACHEDIR", "TMPDIR", "CONFIGDIR", "AUTH_FILE", "DOCKER_", "NOHTTPS", "NO_HTTPS")
_SET_BY_APPTAINER = ("APPTAINER", "SINGULARITY", "PROMPT_COMMAND")
_VARIABLES = ".variables"


class ApptainerImages:
    """Finds an environment's image file, and makes it from an engine's image or a registry's."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def _docker(self) -> Images | None:
        engine = Engine()
        return Images(engine, self.settings) if engine.answers() else None

    def path(self, env: Environment) -> Path:
        """Return the image's path, named by digests of the request and of this site's build."""
        if isinstance(env.base, ImageFile):
            return Path(env.image)
        asked = apptainer_fingerprint(env, self.settings)
        folder, stem = self.settings.cache_dir / "apptainer", f"{env.torch or 'own'}-{asked}"
        if self._docker is not None:
            try:
                return folder / f"{stem}-{digest(self._docker.tag(env), self._base(env))}.sif"
            except HostError:
                self._docker = None
        copied = folder.glob(f"{stem}-*.sif")
        return max(copied, key=os.path.getmtime, default=folder / f"{stem}-pulled.sif")

    def _base(self, env: Environment) -> str:
        return self._docker.base_id(env) if self._docker else ""

    def make(self, env: Environment, report: Report, cancel: Cancel) -> None:
        if isinstance(env.base, ImageFile):
            raise BuildError(f"there is no image at {env.image}")
        folder, docker = self.settings.cache("apptainer"), self._docker
        if docker is None and _needs_engine(env):
            raise BuildError(
                f"{folder} has no image for {env.name}, and no Docker engine is here to build it",
                f"On a machine with Docker and Apptainer, run `matrix shell {env.name} --gpu none "
                "-- true` and copy that folder of its cache here. Or use `backend: local`.",
            )
        program = find_program()
        try:
            with Hold(self.settings) as hold:
                if docker and _needs_engine(env):
                    hold.use(*docker.parts(env))
                    if not docker.engine.image(docker.tag(env)):
                        docker.make(env, report, cancel)
                        hold.use(*docker.parts(env))  # A pull of the base changes the tag.
                hold.use(target := self.path(env))
                with locked(target, cancel):
                    if not target.exists():
                        self._convert(program, env, target, report, cancel)
                        note_on(f"apptainer/{target.name}", "made", self.settings).touch()
        except HostError as error:
            raise MatrixError(error.message, error.remedy) from None  # Apptainer itself is there.

    def _convert(
        self, program: str, env: Environment, target: Path, report: Report, cancel: Cancel
    ) -> None:
        scratch = target.with_suffix(".part")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            if self._docker and (has_dockerfile(env) or self._base(env)):
                report("exporting the image")
                _export(self._docker.engine, self._docker.tag(env), scratch / "image.tar", cancel)
                source = "docker-archive:image.tar"
            else:
                source = f"docker://{env.image}"
            report("making an Apptainer image")
            # The archive's path is relative, since a colon in it would be read as a tag.
            within = ["sh", "-c", 'cd "$0" && exec "$@"', str(scratch)]
            build = [*within, program, "--silent", "build", "--disable-cache"]
            failure = f"could not make an Apptainer image of {env.image or env.name}"
            if "--mksquashfs-args" in run_program([*build, "--help"], failure, cancel):
                build += ["--mksquashfs-args", "-comp gzip -Xcompression-level 1"]
            run_program([*build, "image.sif", source], failure, cancel, _apptainer_variables())
            (scratch / "image.sif").replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _needs_engine(env: Environment) -> bool:
    return has_dockerfile(env) or env.dockerfile is not None


def _export(engine: Engine, tag: str, archive: Path, cancel: Cancel) -> None:
    with engine.talking(f"export {tag}"), archive.open("wb") as stream:
        for chunk in engine.api.get_image(tag):
            cancel.check()
            stream.write(chunk)


class ApptainerBackend(Backend):
    """Runs agents under Apptainer. `files` gives a compute node the images' paths."""

    def __init__(self, settings: Settings, files: Mapping[Environment, Path] | None = None) -> None:
        self._images = ApptainerImages(settings)
        self._files = dict(files or {})
        self._flags_by_network: dict[bool, tuple[str, ...]] = {}
        self._probing = threading.Lock()

    def image(self, env: Environment) -> Path:
        return self._files.get(env) or self._images.path(env)

    def parts(self, env: Environment) -> list[str | Path]:
        return [self.image(env)]

    def identity(self, env: Environment) -> str:
        image = self.image(env)
        if not image.exists():
            return ""
        # Of a sandbox, the folders that change when a package is added, removed or replaced.
        prefixes = ("", "usr/", "usr/local/", "opt/*/")
        inside = [p for prefix in prefixes for p in image.glob(f"{prefix}lib/python3*/*-packages")]
        return digest([(s.st_size, s.st_mtime_ns) for s in map(os.stat, [image, *sorted(inside)])])

    def is_built(self, env: Environment) -> bool:
        return self.image(env).exists()

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        self._images.make(env, report, cancel)

    def check(self) -> None:
        find_program()

    def inherited(self, env: Environment) -> dict[str, str]:
        code = "import json, os; print(json.dumps(dict(os.environ)))"
        printed = self._exec(env, self._isolation_flags(env), *python_command(env), "-c", code)
        pairs = json.loads(printed.splitlines()[-1]).items()
        return {name: value for name, value in pairs if not name.startswith(_SET_BY_APPTAINER)}

    def start(self, launch: Launch) -> Channel:
        command, root = self._prepare(launch)
        command += agent_command(launch)
        return ProcessChannel(command, _apptainer_variables(), root)

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        start, root = self._prepare(launch)
        command = command or ["sh", "-c", SHELL]
        try:
            return subprocess.call([*start, *command], env=_apptainer_variables())
        finally:
            root.remove()

    def _prepare(self, launch: Launch) -> tuple[list[str], TempFolder]:
        """Stage the files, and return the command's prefix and the staged folder."""
        env, program = launch.env, find_program()
        flags = [*self._isolation_flags(env), *(["--nv"] if launch.gpus else [])]
        staged = stage(launch.staged())
        root = staged.path
        (root / _VARIABLES).write_text(_exports(launch), encoding="utf-8")
        (root / ".work").mkdir()  # Holds /tmp and the home, which would otherwise have 64 MiB.
        flags += ["--workdir", str(root / ".work"), "--pwd", ROOT, *_mount(root, ROOT, True)]
        for mount in launch.mounts:
            flags += _mount(mount.source, mount.target, mount.writable)
        enter = ["sh", "-c", f'. {ROOT}/{_VARIABLES} && exec "$@"', "sh"]
        return [program, "--silent", "exec", *flags, str(self.image(env)), *enter], staged

    def _isolation_flags(self, env: Environment) -> tuple[str, ...]:
        """Return the most isolating flags that work on this machine."""
        with self._probing:
            if env.network not in self._flags_by_network:
                self._flags_by_network[env.network] = self._probe_flags(env)
            return self._flags_by_network[env.network]

    def _probe_flags(self, env: Environment) -> tuple[str, ...]:
        failures = []
        for namespace in _NAMESPACE_FLAGS:
            for network in [()] if env.network else [_NO_NETWORK, ()]:
                flags = (*_CONTAINED, *namespace, *network)
                try:
                    self._exec(env, flags, "sh", "-c", ":")
                except BuildError as error:
                    failures.append(error)
                    continue
                if not network and not env.network:
                    print("Apptainer cannot disable the network on this machine.", file=sys.stderr)
                return flags
        raise failures[0]

    def _exec(self, env: Environment, flags: Sequence[str], *command: str) -> str:
        start = [find_program(), "--silent", "exec", *flags, str(self.image(env))]
        failure = f"Apptainer cannot run {env.name}"
        return run_program([*start, *command], failure, Cancel(), _apptainer_variables())


def find_program() -> str:
    if found := shutil.which("apptainer") or shutil.which("singularity"):
        return found
    raise HostError(
        "there is no `apptainer` on PATH, and no `singularity`",
        "Install it or load its module, or use `backend: local`.",
    )


def _apptainer_variables() -> dict[str, str]:
    """Return the variables for Apptainer's own process. The container gets none of them."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("APPTAINER", "SINGULARITY"))
        or ("ENV_" not in name and name.partition("_")[2].startswith(_KEPT))
    }
    # conda-forge keeps mksquashfs and squashfuse beside the program.
    path = [variables.get("PATH", os.defpath), os.path.dirname(os.path.realpath(find_program()))]
    return variables | {"PATH": ":".join(path)}


def _mount(source: Path, target: str, writable: bool) -> list[str]:
    fields = ["type=bind", f"source={source}", f"destination={target}"]
    if not writable:
        fields.append("ro")
    return ["--mount", ",".join('"' + field.replace('"', '""') + '"' for field in fields)]


def _exports(launch: Launch) -> str:
    """Return a script that sets the variables: --env cannot unset, and shows secrets to `ps`."""
    lines = []
    for name, value in launch.variables(ROOT, {}).items():
        line = f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        if name == "PYTHONPATH" and name not in launch.env.variables:
            line += '"${PYTHONPATH:+:$PYTHONPATH}"'
        lines.append(line)
    if launch.gpus and "LD_LIBRARY_PATH" in launch.env.variables:
        lines.append(
            f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{_DRIVER_FOLDER}"'
        )
    return "\n".join(lines) + "\n"
