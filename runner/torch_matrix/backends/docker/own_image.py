"""Builds the user's own Dockerfile, with `docker build` or `podman build`."""

import os
import re
import shutil

from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.stored_images import labels_for
from torch_matrix.build.context import folder_digest
from torch_matrix.build.dockerfile import REPOSITORY
from torch_matrix.build.downloads import locked
from torch_matrix.cache.holds import IMAGES, Hold
from torch_matrix.errors import BuildError
from torch_matrix.model.environment import FromFile
from torch_matrix.settings import Settings
from torch_matrix.util.build_logs import step_failure
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import Report, run_program

_BUILD_VARIABLES = {
    "BUILDKIT_PROGRESS": "plain",
    # Provenance gives each build a new id, even a cached one, and all on top of it is built again:
    # https://github.com/moby/moby/issues/48391
    "BUILDX_NO_DEFAULT_ATTESTATIONS": "1",
}


class OwnImage:
    """The image of one Dockerfile on one engine.

    Its tag changes with anything that the build could read. That only has the engine look again:
    its own cache decides what is rebuilt, and gives the same image if nothing that counts changed.
    """

    def __init__(self, file: FromFile, engine: Engine, settings: Settings) -> None:
        self._file, self._engine, self._settings = file, engine, settings
        self._files = digest(file.digest, str(file.context), folder_digest(file.context, file.path))
        self.tag = self._current_tag()

    def _current_tag(self) -> str:
        """Return a tag for the files, and for the engine's images that the Dockerfile may name."""
        text = " ".join([self._file.path.read_text("utf-8", "replace"), *self._file.args.values()])
        with self._engine.talking("list the images"):
            images = self._engine.api.images()
        named = [
            (tag, image["Id"])
            for image in images
            for tag in self._engine.tags_of(image)
            if tag.rpartition(":")[0] in text and not _is_from_dockerfile(tag)
        ]
        return f"{REPOSITORY}:dockerfile-{digest(self._files, sorted(named))}"

    def make(self, report: Report, cancel: Cancel) -> None:
        engine = self._engine
        lock = self._settings.cache("tools") / f"build-{digest(engine.identity, self._files)}"
        with locked(lock, cancel), Hold(self._settings, IMAGES):
            if engine.image(self.tag):
                return
            report(f"building {self._file.name}")
            self._build(cancel)
            built, self.tag = self.tag, self._current_tag()
            if built != self.tag:  # The build has pulled its base.
                with engine.talking("name the image"):
                    engine.api.tag(built, REPOSITORY, self.tag.partition(":")[2])
                    engine.api.remove_image(built)

    def _build(self, cancel: Cancel) -> None:
        file, settings = self._file, self._settings
        program = _program(self._engine)
        if not shutil.which(program[0]):
            raise BuildError(
                f"{file.name} is built with the `{program[0]}` program, which is not on PATH",
                "Install it, or build the image elsewhere and name it under `image`.",
            )
        labels = labels_for(self._engine, settings)
        command = [*program, "build", *(f"--label={k}={text}" for k, text in labels.items())]
        if self._engine.is_podman:
            command.append("--format=docker")  # Its own format drops SHELL.
        if settings.build_network:
            command.append(f"--network={settings.build_network}")
        proxies = self._engine.proxy_arguments(settings.proxies)
        command += [f"--build-arg={name}" for name in proxies]  # `ps` would show a value.
        command += [f"--build-arg={name}={value}" for name, value in file.args.items()]
        if file.target:
            command.append(f"--target={file.target}")
        # A tag, since Ubuntu's snap would write an --iidfile into a /tmp of its own:
        # https://github.com/canonical/docker-snap/issues/58
        command += ["--force-rm", f"--tag={self.tag}", f"--file={file.path}"]
        failure = f"could not build {file.name}"
        try:
            variables = os.environ | proxies | _BUILD_VARIABLES
            run_program([*command, file.context], failure, cancel, variables, one_stream=True)
        except BuildError as error:
            self._engine.check()
            raise _explained(error, failure) from None


def _is_from_dockerfile(tag: str) -> bool:
    return tag.startswith(f"{REPOSITORY}:")


def _program(engine: Engine) -> list[str]:
    """Return the engine's own program, with the flags that lead it to this engine."""
    address = engine.address
    if engine.is_podman:
        return ["podman", f"--url={f'unix://{engine.ssh.relay()}' if engine.ssh else engine.url}"]
    if "://" in address:
        return ["docker", f"--host={address}"]
    return ["docker"] if address in ("", "default", "local") else ["docker", f"--context={address}"]


def _explained(error: BuildError, failure: str) -> BuildError:
    """Name the step that failed. BuildKit does so itself."""
    if re.search(r"(?m)^Step \d+/\d+ : |STEP \d+/\d+: ", error.log):
        log, _, last_line = error.log.rstrip().rpartition("\n")
        error = step_failure(failure, f"\n{log}\n", last_line)
    if "COPY failed" in error.log or "failed to compute cache key" in error.log:
        error.remedy = "The build reads from the Dockerfile's folder. Name another in `context`."
    return error
