"""Pulls and builds images. An image's tag is a digest of all that went into it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

from torch_matrix.backends.docker import wheel_index
from torch_matrix.backends.docker.container import archive, output_of
from torch_matrix.backends.docker.disk import image_store
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.entry_point import EntryPoint, entry_point_of
from torch_matrix.backends.docker.own_image import OwnImage
from torch_matrix.backends.docker.pull import error_in, pull
from torch_matrix.backends.docker.stored_images import claiming_leftovers, image_name, labels_for
from torch_matrix.backends.room import reserve_guess, room_of
from torch_matrix.build.context import template_files, tool_files
from torch_matrix.build.dockerfile import REPOSITORY, render_dockerfile
from torch_matrix.build.downloads import locked
from torch_matrix.build.fingerprint import image_fingerprint
from torch_matrix.build.needs import image_needs
from torch_matrix.build.recipe import disk_needed, recipe_for
from torch_matrix.build.unhashed import all_pages
from torch_matrix.build.wheels import Downloader, gather_wheels
from torch_matrix.cache.holds import IMAGES, Hold
from torch_matrix.errors import BuildError, HostError, MatrixError
from torch_matrix.model.environment import Environment, Published
from torch_matrix.settings import Settings
from torch_matrix.util.build_logs import step_failure
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import Report
from torch_matrix.util.redact import has_credentials, without_credentials
from torch_matrix.uv import File, Python

_FIRST_STAGE = re.compile(r"(?im)^FROM \S+ AS interpreter$")
#: With a compiler, and while its largest layer is committed.
_PYTHON_IMAGE_SIZE = 3 << 29
Context = Mapping[str, Path | bytes]


class Images:
    """Names, pulls and builds the environments' images on one engine."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self._own_image = cache(partial(OwnImage, engine=engine, settings=settings))

    def _base(self, env: Environment) -> str:
        if env.dockerfile:
            return self._own_image(env.dockerfile).tag
        return env.image or self.settings.base_image

    def base_id(self, env: Environment) -> str:
        """Return the base image's id, or "" if the engine does not have it yet."""
        found = self.engine.image(self._base(env))
        return found["Id"] if found else ""

    def entry_point(self, env: Environment) -> EntryPoint:
        """Return how the entry point of a user's image treats a command."""
        if not env.is_from_image:
            return EntryPoint(passes_on=False)
        return entry_point_of(self.engine, self._base(env), env.set_variables, self.settings)

    def tag(self, env: Environment) -> str:
        dockerfile = render_dockerfile(env, self.settings)
        if not dockerfile:
            return (self.base_id(env) or self._base(env)) if env.dockerfile else env.image
        content = image_fingerprint(env, self.settings, dockerfile, self.base_id(env))
        return f"{REPOSITORY}:{env.torch or 'own'}-{content}"

    def parts(self, env: Environment) -> list[str]:
        """Return the names by which a run holds the environment's image, and its base."""
        tags = dict.fromkeys([self.tag(env), self._base(env)])
        return [image_name(tag) for tag in tags if tag.startswith(f"{REPOSITORY}:")]

    def make(self, env: Environment, report: Report, cancel: Cancel) -> None:
        with Hold(self.settings) as hold:
            self._make(env, hold, report, cancel)

    def _make(self, env: Environment, hold: Hold, report: Report, cancel: Cancel) -> None:
        dockerfile = render_dockerfile(env, self.settings)
        base = self._base(env)
        if env.dockerfile:
            self._own_image(env.dockerfile).make(report, cancel)
        elif (base in dockerfile or not dockerfile) and not self.base_id(env):
            self._pull(env, base, report, cancel)
        if not dockerfile or self.engine.image(self.tag(env)):
            return
        build = partial(self._build, self._context(env, dockerfile, cancel), report, cancel)
        tag, store = self.tag(env), image_store(self.engine)
        hold.use(*self.parts(env))
        shared = env.cuda if recipe_for(env, self.settings).nvidia_packages else env.torch
        layer_lock = self._lock(env.python, shared)
        interpreter = self._interpreter(env, dockerfile, hold, report, cancel)
        if not interpreter or not self._shares_wheels(env):
            if store:
                reserve_guess(disk_needed(env), store, self.settings, report, cancel)
            with locked(layer_lock, cancel):
                build(tag, arguments=self._arguments(env))
            return
        index = wheel_index.WheelIndex(self.engine, interpreter, self.settings)
        python = Python.on_linux(env.python, index.machine, index.glibc)

        def make_room(wheels: Sequence[File]) -> None:
            needs = image_needs(wheels, store, self.settings)
            room_of(self.settings).reserve(*needs, report, cancel)

        downloader = Downloader(env, python, self.settings, cancel, report, make_room=make_room)
        with closing(downloader), closing(index), cancel.calling(index.close):
            wheels = gather_wheels(downloader)
            index.serve(wheels.paths)
            arguments = {"UV_INDEX": " ".join([wheel_index.URL, *env.packages.indexes])}
            pages = "" if wheels.complete else ",".join(env.packages.links)
            arguments["UV_FIND_LINKS"] = without_credentials(pages) or wheel_index.NO_LINKS
            report("waiting for another build")
            with locked(layer_lock, cancel):
                if not self.engine.image(tag):
                    build(tag, arguments=arguments, hosts={wheel_index.HOST: index.address})

    def with_python(self, cancel: Cancel) -> str:
        """Return the base image if it has a Python, or else an image that adds one to it."""
        base = self.settings.base_image
        find = {
            "Image": base,
            "Entrypoint": ["sh", "-c", "command -v python3 || command -v python"],
        }
        if output_of(self.engine, find | {"HostConfig": {"NetworkMode": "none"}}):
            return base
        return self.python_of(Environment("python", "docker", Published(python="3.12")), cancel)

    def python_of(self, env: Environment, cancel: Cancel) -> str:
        """Return an image with only the environment's Python, which is built if need be."""
        with Hold(self.settings) as hold:
            dockerfile = render_dockerfile(env, self.settings)
            return self._interpreter(env, dockerfile, hold, lambda _: None, cancel)

    def _context(self, env: Environment, dockerfile: str, cancel: Cancel) -> Context:
        return {
            **tool_files(dockerfile, self.settings, cancel, self.engine.info["Architecture"]),
            **template_files(env, dockerfile),
            "Dockerfile": dockerfile.encode(),
        }

    def _lock(self, *parts: str) -> Path:
        """Return the lock of builds that could share layers: side by side, each makes its own."""
        name = "-".join(["build", digest(self.engine.identity), *parts])
        return self.settings.cache("tools") / name

    def _interpreter(
        self, env: Environment, dockerfile: str, hold: Hold, report: Report, cancel: Cancel
    ) -> str:
        """Build a Dockerfile's first stage, and return its tag; "" if it has no such stage."""
        if not _FIRST_STAGE.search(dockerfile):
            return ""
        stage = dockerfile[: dockerfile.find("\nFROM interpreter")].partition("\n")[2]
        tag = f"{REPOSITORY}:python{env.python}-{digest(stage, self.base_id(env))}"
        hold.use(image_name(tag))
        if not self.engine.image(tag) and (store := image_store(self.engine)):
            reserve_guess(_PYTHON_IMAGE_SIZE, store, self.settings, report, cancel)
        with locked(self._lock(), cancel):
            if not self.engine.image(tag):
                context = self._context(env, dockerfile, cancel)
                self._build(context, report, cancel, tag, target="interpreter")
        return tag

    def _arguments(self, env: Environment) -> dict[str, str]:
        """Return the arguments of a build that downloads for itself."""
        arguments = {}
        if pages := all_pages(env, self.settings):
            arguments["UV_FIND_LINKS"] = ",".join(map(without_credentials, pages))
        if env.is_from_image and (base := self.engine.image(self._base(env))):
            arguments["BASE_USER"] = base["Config"].get("User") or "root"
            arguments["BASE_PYTHON"] = self.entry_point(env).python
            if env.dockerfile:
                arguments["BASE"] = base["Id"]
        return arguments

    def _shares_wheels(self, env: Environment) -> bool:
        """Return whether the build uses this machine's wheels instead of downloading its own."""
        settings = self.settings
        urls = (settings.index, settings.torch_index, *settings.extra_indexes)
        private = settings.find_links or any(map(has_credentials, urls))
        wanted = settings.share_wheels and (self.engine.is_local or private)
        return bool(wanted and not env.conda and recipe_for(env, settings).steps)

    def _pull(self, env: Environment, image: str, report: Report, cancel: Cancel) -> None:
        try:
            pull(self.engine, image, report, cancel)
        except HostError:
            raise
        except MatrixError as error:
            cancel.check()
            remedy = (
                "Check `image` in the matrix file, and `docker login`."
                if env.is_from_image
                else "Set MATRIX_BASE_IMAGE to a glibc image that this engine has or can reach, "
                "or use `backend: local`."
            )
            raise BuildError(error.message, remedy) from None

    def _build(
        self,
        context: Context,
        report: Report,
        cancel: Cancel,
        tag: str,
        target: str | None = None,
        arguments: Mapping[str, str] | None = None,
        hosts: dict[str, str] | None = None,
    ) -> None:
        proxies = dict(self.settings.proxies)
        direct = [proxies.get("no_proxy"), self.engine.configured_no_proxy(), wheel_index.HOST]
        proxies["no_proxy"] = ",".join(filter(None, direct))
        proxies = self.engine.proxy_arguments(proxies)
        extra_hosts: Any = [f"{name}:{address}" for name, address in (hosts or {}).items()]
        if hosts and self.engine.is_podman:
            extra_hosts = json.dumps(extra_hosts)
        log: list[str] = []
        with (
            Hold(self.settings, IMAGES),  # It may take a layer from any image.
            claiming_leftovers(log, tag, self.engine, self.settings),
            self.engine.talking("build the image"),
            archive(context) as tar,
        ):
            events = self.engine.api.build(
                fileobj=tar,
                custom_context=True,
                tag=tag,
                target=target,
                labels=labels_for(self.engine, self.settings),
                buildargs={**proxies, **(arguments or {})},
                extra_hosts=extra_hosts,
                network_mode=self.settings.build_network or None,
                rm=True,
                forcerm=True,
                decode=True,
            )
            for event in events:
                cancel.check()
                text = event.get("stream", "")
                if step := re.match(r"(?:\[.*?\] )?(?:Step|STEP) (\d+/\d+) ?: (RUN .*)", text):
                    report(f"building the image\t{step[1]} {step[2]:.60}")
                log.append(text)
                if error := error_in(event):
                    self.engine.check()
                    raise step_failure("could not build the image", "".join(log), error)
        if not self.engine.image(tag):
            raise MatrixError("the engine ended the build without an image")
