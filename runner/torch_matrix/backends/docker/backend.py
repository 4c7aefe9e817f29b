"""Runs an environment's image, with no network, host variable or host folder unless asked."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch_matrix.backends.base import Backend, Channel
from torch_matrix.backends.docker import entry_point, gpus
from torch_matrix.backends.docker.container import ROOT, Container, bind_mount
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.images import Images
from torch_matrix.backends.docker.limits import shm_size, ulimits
from torch_matrix.backends.docker.shell_session import ShellSession, is_terminal
from torch_matrix.backends.docker.unstarted import remove_abandoned
from torch_matrix.backends.launch import Launch
from torch_matrix.errors import HostError, MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import Report

#: For `sh -c`: runs the image's own Python with the arguments that follow.
_FIND_PYTHON = 'exec "$(command -v python3 || echo python)" "$@"'
SHELL = 'exec "$(command -v bash || echo sh)"'


def python_command(env: Environment) -> list[str]:
    """Return the words that start Python inside an image."""
    return [env.interpreter] if env.interpreter else ["sh", "-c", _FIND_PYTHON, "sh"]


def agent_command(launch: Launch) -> list[str]:
    """Return the command that starts the agent inside an image."""
    return python_command(launch.env) + launch.agent_arguments(ROOT)


class DockerBackend(Backend):
    """Runs agents in containers on one engine."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self.images = Images(engine, settings)
        self._removed_abandoned = False
        #: The method that last gave a container a GPU.
        self.attached_by = ""

    @property
    def is_remote(self) -> bool:
        return not self.engine.is_local

    def identity(self, env: Environment) -> str:
        image = self.engine.image(self.images.tag(env))
        if image is None:
            return ""
        image_id: str = image["Id"]
        return image_id + ("+entry point" if self.images.entry_point(env).passes_on else "")

    def parts(self, env: Environment) -> list[str | Path]:
        return [*self.images.parts(env)]

    def notes(self, env: Environment) -> list[str]:
        if skipped := self.images.entry_point(env).skipped:
            return [f"{env.name}: its entry point, {skipped}, runs no command, so it is left out."]
        return []

    def is_built(self, env: Environment) -> bool:
        if not self._removed_abandoned:
            self._removed_abandoned = True
            remove_abandoned(self.engine)
        return self.engine.image(self.images.tag(env)) is not None

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        self.images.make(env, report, cancel)

    def check(self) -> None:
        self.engine.check()

    def inherited(self, env: Environment) -> dict[str, str]:
        return self.engine.variables_of(self.images.tag(env))

    def start(self, launch: Launch) -> Channel:
        if self.engine.is_local:
            try:
                return self._run(launch, agent_command(launch))
            except MatrixError as error:
                # A local engine may yet not see this disk, as when we run in a container.
                if isinstance(error, HostError) or not launch.copies.mounts:
                    raise
        return self._run(replace(launch, may_mount_data=False), agent_command(launch))

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        session, words = ShellSession(self.engine), [*command] or ["sh", "-c", SHELL]
        container = self._run(launch, words, is_terminal(), session.before_start)
        try:
            return session.interact(container)
        finally:
            container.close()

    def _run(
        self,
        launch: Launch,
        command: list[str],
        has_terminal: bool = False,
        before_start: Callable[[Container], None] = lambda _: None,
    ) -> Container:
        files = {f"{ROOT[1:]}/{name}": path for name, path in launch.staged().items()}
        process: dict[str, Any] = {"Entrypoint": command, "Tty": has_terminal}
        if self.images.entry_point(launch.env).passes_on:
            # An entry point may be written for the image's own working folder.
            process = {"Cmd": [entry_point.START], "WorkingDir": "", "Tty": has_terminal}
            files |= entry_point.start_files(f"cd {ROOT} && exec {shlex.join(command)}")
        errors = []
        methods = gpus.attachments(self.engine, launch.gpus, self.settings.gpu_attachment)
        for attachment in sorted(methods, key=lambda one: one.method != self.attached_by):
            try:
                container = Container(
                    self.engine, self.describe(launch, attachment) | process, files
                )
                before_start(container)
                container.start()
                if launch.gpus:
                    self.attached_by = attachment.method
                return container
            except MatrixError as error:
                if isinstance(error, HostError) or not launch.gpus:
                    raise
                if "requirement error" in error.message:
                    raise  # An unmet NVIDIA_REQUIRE_CUDA must not be hidden.
                errors.append(f"{attachment.method}: {error.message}")
        raise MatrixError(
            f"could not give the GPU to a container ({'; '.join(errors)})",
            "`matrix doctor` says what is missing. Or use `backend: local`.",
        )

    def describe(self, launch: Launch, attachment: gpus.Attachment) -> dict[str, Any]:
        """Return the container's configuration for the engine's API."""
        env = launch.env
        tag = self.images.tag(env)
        own = self.engine.variables_of(tag)
        variables = launch.variables(ROOT, own) | attachment.variables
        if attachment.library_path:
            others = variables.get("LD_LIBRARY_PATH", own.get("LD_LIBRARY_PATH"))
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, [others, attachment.library_path]))
        mounts = [bind_mount(m.source, m.target, m.writable) for m in launch.mounts]
        host_config = {
            **attachment.host_config,
            "Mounts": mounts + attachment.host_config.get("Mounts", []),
            "NetworkMode": (self.settings.build_network or "default") if env.network else "none",
            "ShmSize": shm_size(self.engine, env),
            "Memory": env.memory or 0,
            "MemorySwap": env.memory or 0,
            "Ulimits": ulimits(self.engine, tag, env.limits),
        }
        return {
            "Image": tag,
            "Cmd": [],
            # Without a network no other name resolves, and gloo looks its own up.
            "Hostname": "" if env.network else "localhost",
            "WorkingDir": ROOT,
            "Volumes": {ROOT: {}},
            "Env": [name if text is None else f"{name}={text}" for name, text in variables.items()],
            "HostConfig": host_config,
        }
