"""Tells a command that stopped for its data or weights from one that its environment stopped."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.search.init.failure import Failure

_MISSING = re.compile(
    r"(?i)no such file|not ?found|not exist|n't exist|missing(?! key| \d)"
    r"|(can|could)( ?not|n't) (find|open)"
    r"|unable to (open|find)|not a (valid )?(file|dir|folder)|found (0|no) |no \w+ found"
    r"|invalid \w* ?(path|dir)|assert (os\.path|osp|\w+)\.(exists|is_?(file|dir))\("
)
_NAMES_DATA = re.compile(
    r"(?i)data ?set|checkpoint|weights|\b(data|images?|files?|folder|dir\w*|path)\b|exists\("
)
_IS_EMPTY = re.compile(r"num_samples ?= ?0|Found 0 (files|images)")
_DOWNLOAD = re.compile(
    r"URLError|HTTPError|ConnectionError|ProxyError|gaierror|Connection error|couldn't connect to"
    r"|name resolution|Can't load [\w ]+ (for|of) '.*huggingface\.co"
)
_PATH = re.compile(r"""(?<=')[^'\n]+(?=')|(?<=")[^"\n]+(?=")|[\w.~+@=-]*/[\w.~+@=/*-]*[\w*/]""")
_LOOKS_LIKE_PATH = re.compile(r"/|\.\w{1,11}$")
#: What belongs to the environment or to the code, and so is no data.
_NOT_DATA = re.compile(
    r"-packages/|\.(so[\d.]*|dylib|py|h|cpp|cu)\b|/bin/|/usr/|^/(dev|proc|sys)/"
    r"|\b(nvcc|ninja|nvidia-smi|CUDA_HOME|(Import|ModuleNotFound|Attribute|Type|Name|Key)Error)\b"
)


@dataclass(frozen=True)
class MissingData:
    """What a command wants before it can go on."""

    #: `path`, `empty` (a data set with nothing in it) or `download`.
    kind: str
    #: "" where the error names none.
    path: str = ""


def missing_data(failure: Failure, folder: Path) -> MissingData | None:
    error = failure.error
    files = [os.path.basename(frame.file) for frame in failure.frames]
    if _NOT_DATA.search(error) or "subprocess.py" in files[-1:]:
        return None
    if _DOWNLOAD.search(error):
        return MissingData("download")
    if _IS_EMPTY.search(error):
        return MissingData("empty")
    if not _MISSING.search(error):
        return None
    names = _PATH.findall(error)
    if "No such file" not in error:
        names = list(filter(_LOOKS_LIKE_PATH.search, names))
    absent = [name for name in names if not os.path.exists(folder / os.path.expanduser(name))]
    if absent:
        return MissingData("path", absent[0])
    if any(os.path.isfile(folder / name) for name in names):
        return None  # It is there, so something else is wrong.
    is_about_data = "FileNotFoundError" in error or _NAMES_DATA.search(error.partition(" ")[2])
    return MissingData("path") if is_about_data else None
