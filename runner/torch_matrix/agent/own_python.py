"""Makes `python`, `python3` and scripts such as `torchrun` mean this environment's own."""

import os
import shlex
import shutil
import sys


def put_first_on_path(root: str) -> None:
    """Change PATH as activating the environment would, with stand-ins for names that it lacks."""
    folder = os.path.dirname(sys.executable)
    is_virtualenv = sys.prefix != sys.base_prefix
    if is_virtualenv:
        os.environ["VIRTUAL_ENV"] = sys.prefix
    # /usr/bin keeps its place: it holds every other program too.
    if sys.prefix != "/usr" and os.get_exec_path()[0] != folder:
        _prepend(folder)

    missing = [name for name in ("python", "python3") if not _is_ours(shutil.which(name))]
    if missing:
        stand_ins = os.path.join(root, "bin")
        os.mkdir(stand_ins)
        for path in (os.path.join(stand_ins, name) for name in missing):
            with open(path, "wb") as stream:  # Through a link, a virtualenv would not be found.
                stream.write(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'))
            os.chmod(path, 0o755)
        _prepend(stand_ins)


def _prepend(folder: str) -> None:
    os.environ["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])


def _is_ours(program: "str | None") -> bool:
    if program is None or not os.path.samefile(program, sys.executable):
        return False
    return os.path.samefile(os.path.dirname(program), os.path.dirname(sys.executable))
