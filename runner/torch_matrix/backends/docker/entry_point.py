"""Starts commands through the entry point of a user's image, as `docker run` does.

Some entry points prepare the container and then run the command that they are given, as NGC's
does. Others are a program of their own, such as a server. Only trying tells which is which.
"""

import json
import os
import shlex
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass

from torch_matrix.backends.docker.container import Container
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.errors import MatrixError
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest, write_atomically

#: The command is this one word, which no `$@`, `$*` or `bash -c` in an entry point can mangle.
START = "/matrix/start"
#: Seconds in which an entry point must reach its command.
_PATIENCE = 30
_ANSWER = "matrix-python:"
_PROBE = 'read -r word; echo; echo "$word=$(command -v python3 || command -v python)"; read -r word'


@dataclass(frozen=True)
class EntryPoint:
    """What became of a command that was given to an image's entry point."""

    #: The command ran, with its input and output connected.
    passes_on: bool
    #: The Python on the PATH that the command got.
    python: str = ""
    #: The entry point, where there is one and it is left out.
    skipped: str = ""


def start_files(script: str) -> dict[str, bytes]:
    """Return the file to copy into a container, so that `START` runs this shell script."""
    return {START[1:]: os.fsencode(f"#!/bin/sh\n{script}\n")}


def entry_point_of(
    engine: Engine, image: str, variables: Mapping[str, str], settings: Settings
) -> EntryPoint:
    """Try an image's entry point, with no network and no mount. The answer is kept."""
    found = engine.image(image) or {}
    words = found.get("Config", {}).get("Entrypoint")
    if not words:
        return EntryPoint(passes_on=False)
    file = settings.cache("entry-points") / digest(found["Id"], variables)
    if not file.exists():
        write_atomically(file, json.dumps(asdict(_try(engine, found["Id"], words, variables))))
    return EntryPoint(**json.loads(file.read_bytes()))


def _try(
    engine: Engine, image: str, words: Sequence[str], variables: Mapping[str, str]
) -> EntryPoint:
    config = {
        "Image": image,
        "Cmd": [START],
        "Env": [*map("=".join, variables.items()), "NVIDIA_VISIBLE_DEVICES=void"],
        "HostConfig": {"NetworkMode": "none"},
    }
    with closing(Container(engine, config, start_files(_PROBE))) as container:
        with suppress(MatrixError):  # Its program is missing, so no answer comes.
            container.start()
        timer = threading.Timer(_PATIENCE, container.close)
        timer.daemon = True
        timer.start()
        container.send(f"{_ANSWER}\n".encode())
        try:
            for line in map(os.fsdecode, container.lines()):
                if line.startswith(f"{_ANSWER}="):
                    return EntryPoint(passes_on=True, python=line.partition("=")[2])
        finally:
            timer.cancel()
    engine.check()
    return EntryPoint(passes_on=False, skipped=shlex.join(words))
