"""Surveys a wheel or an environment of this machine, and remembers it while its files stay."""

import json
import os
import re
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from torch_matrix.agent.binaries import files, survey
from torch_matrix.agent.binaries.survey import Survey
from torch_matrix.errors import InputError
from torch_matrix.settings import load_settings
from torch_matrix.util.files import digest, file_stamp, write_atomically

#: The files of a wheel that a survey reads.
_SURVEYED = re.compile(
    r".*\.(so(\.\d+)*|dll|pyd)|torch/version\.py|[^/]+\.dist-info/(METADATA|WHEEL|RECORD)"
)
_WHERE_IS_TORCH = """
import json, sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.find_spec("torch")
print("\\ntorch at:" + json.dumps([spec and spec.origin or ""] + sys.path))
"""


class NoTorchError(InputError):
    """Raised for an environment that works, but has no torch."""


def survey_wheel(path: Path) -> Survey:
    return remembered(str(path.resolve()), _states([path]), lambda: read_wheel(path))


def survey_environment(where: str) -> Survey:
    """Survey an interpreter, an environment, a site-packages or torch's own folder."""
    path = import_path(where)
    folders = files.import_folders(path)
    entries = (entry for folder in folders for entry in Path(folder).glob("*-info/*"))
    prefix = Path(path[0], "../../..")
    read: list[str | Path] = [
        *survey.every_library(folders),
        *entries,
        *prefix.glob("conda-meta/*"),
    ]
    state = _states([*read, *Path(path[0]).glob("*-info"), Path(path[0], "torch/version.py")])
    return remembered(digest(folders), state, lambda: survey.survey(path))


def remembered(subject: str, state: object, take: Callable[[], Survey]) -> Survey:
    """Return the last survey of a subject if its state is the same, and else take one."""
    key = digest(state, _states(Path(survey.__file__).parent.glob("*.py")))
    name = f"{digest(subject)}.json"
    with suppress(OSError, ValueError):
        stored_key, data = json.loads((load_settings().cache("surveys") / name).read_text("utf-8"))
        if stored_key == key:
            return survey.from_json(data)
    found = take()
    with suppress(OSError):  # The answer does not depend on a cache.
        write_atomically(load_settings().cache("surveys") / name, json.dumps([key, found]))
    return found


def _states(paths: Iterable[str | Path]) -> dict[str, str]:
    """Return a stamp for each file, without reading any."""
    return {str(path): file_stamp(Path(path), largest_read=0) for path in paths}


def read_wheel(path: Path) -> Survey:
    """Survey a wheel, whose libraries are unpacked into a temporary folder."""
    try:
        with zipfile.ZipFile(path) as wheel, TemporaryDirectory(suffix="-packages") as site:
            names = list(filter(_SURVEYED.fullmatch, wheel.namelist()))
            if not names:
                raise InputError(f"{path} is not a wheel: it has no metadata")
            wheel.extractall(site, names)
            return survey.survey([site])
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{path}: no such file", "Give the path of a wheel.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(
            f"{path} cannot be read as a wheel: {error}", "If it was downloaded, fetch it again."
        ) from None


def import_path(where: str) -> list[str]:
    """Return where an interpreter or an environment imports from, beginning with torch's folder."""
    return _import_path(Path(where)) if Path(where).is_dir() else _ask_interpreter(where)


def _import_path(folder: Path) -> list[str]:
    for pattern in ("", "torch/", "lib*/python*/*-packages/torch/", "Lib/site-packages/torch/"):
        for found in sorted(folder.glob(pattern + "version.py")):
            if found.parent.resolve().name == "torch":
                site = found.parent.parent if pattern else folder.resolve().parent
                return [str(site.absolute())]
    if (folder / "bin/python").exists():
        return _ask_interpreter(str(folder / "bin/python"))
    raise NoTorchError(f"{folder} holds no torch", "Give an environment's folder or its python.")


def _ask_interpreter(python: str) -> list[str]:
    remedy = "Give a Python 3 interpreter, or an environment's folder."
    try:
        answer = subprocess.run(
            [os.path.expanduser(python), "-c", _WHERE_IS_TORCH],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else "no answer in a minute"
        raise InputError(f"{python} cannot be run: {reason}", remedy) from None
    found = re.search(r"^torch at:(.*)", answer.stdout, re.MULTILINE)
    if not found:
        raise InputError(f"{python} did not answer as Python 3 does", remedy)
    torch, *path = json.loads(found[1])
    if not torch or not Path(torch).with_name("version.py").is_file():
        raise NoTorchError(f"{python} has no torch", "Install one, or name a build with --torch.")
    site = str(Path(torch).parent.parent)
    return [site, *path]
