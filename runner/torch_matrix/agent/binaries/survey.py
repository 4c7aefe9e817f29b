"""Lists an environment's packages, its torch, and the GPU code of each of its libraries.

The runner calls `survey` for a folder of its own machine, and starts `main` inside an image.
"""

import glob
import json
import mmap
import os
import re
import sys
from collections import Counter
from contextlib import contextmanager
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set

from . import files
from .elf import Bytes, returned_constant
from .fatbin import declared_targets, kernel_targets
from .files import Package, read

#: Where torch's kernels have lived over the years.
TORCH_LIBRARY = re.compile(r"(lib)?(torch(_cuda(_cu|_cpp)?)?|caffe2_gpu)\.(so(\.\d+)*|dll)")
#: Tells the answer of `main` from what an image prints as it starts.
START = "survey: "
_CUDNN_VERSION_FUNCTION = "_ZNK2at4cuda6detail9CUDAHooks12versionCuDNNEv"


class Library(NamedTuple):
    """A shared library that has GPU code."""

    package: str
    version: str
    #: Its path from the folder that the package is installed in.
    file: str
    #: How many of its source files have code for each set of targets, as `compute_80 sm_80`.
    kernels: Dict[str, int]
    #: As in `Package`.
    origin: str = ""
    is_editable: bool = False


class Torch(NamedTuple):
    """What the files of an installed torch say."""

    version_py: str
    #: Its METADATA and WHEEL.
    metadata: str
    kernels: Dict[str, int]
    #: The targets of the flags that it was compiled with.
    declared: List[str]
    #: The number of the cuDNN that it was compiled with.
    cudnn: Optional[int]
    #: The names of the metadata folders of cuDNN's wheels.
    cudnn_wheels: List[str]
    #: conda's records of torch and cuDNN, by file name.
    conda: Dict[str, str]


class Survey(NamedTuple):
    torch: Optional[Torch]
    packages: List[Package]
    libraries: List[Library]


def survey(path: Sequence[str]) -> Survey:
    """Read all that a Python with this `sys.path` can import."""
    folders = files.import_folders(path)
    site, packages = torch_site(folders), files.packages_in(folders)
    paths = every_library(folders)
    libraries = _libraries(paths, _kernels_by_path(paths), packages)
    return Survey(_torch(site, libraries) if site else None, packages, libraries)


def extensions(path: Sequence[str]) -> List[Library]:
    """Return the libraries with GPU code besides those that come with torch."""
    folders = files.import_folders(path)
    paths = files.library_files(folders, leave_out=("torch", "nvidia", "triton", "cusparselt"))
    kernels = _kernels_by_path(paths)
    return _libraries(paths, kernels, files.packages_in(folders)) if kernels else []


def every_library(folders: Sequence[str]) -> Dict[str, str]:
    """Return the path of each library, conda's too, and the folder that it is under."""
    paths, prefix = files.library_files(folders), _conda_prefix(torch_site(folders))
    paths.update(dict.fromkeys(files.conda_libraries(prefix) if prefix else (), prefix))
    return paths


def torch_site(folders: Sequence[str]) -> str:
    """Return the folder that torch is imported from, or ""."""
    return next((f for f in folders if os.path.isfile(os.path.join(f, "torch/version.py"))), "")


def _conda_prefix(site: str) -> str:
    prefix = os.path.normpath(os.path.join(site, "../../.."))
    return prefix if site and os.path.isdir(os.path.join(prefix, "conda-meta")) else ""


def _kernels_by_path(paths: Iterable[str]) -> Dict[str, Dict[str, int]]:
    """Return the kernels of each library that has any."""
    found = {path: _kernels(path) for path in paths}
    return {path: kernels for path, kernels in found.items() if kernels}


def _libraries(
    paths: Dict[str, str], kernels: Dict[str, Dict[str, int]], packages: Sequence[Package]
) -> List[Library]:
    owners = files.owners(list(kernels), packages)
    found: Dict[str, Library] = {}
    for path in kernels:
        file, owner = os.path.relpath(path, paths[path]), owners.get(path)
        if owner:
            library = Library(
                owner.name, owner.version, file, kernels[path], owner.origin, owner.is_editable
            )
        else:
            top = os.path.basename(file) if file.startswith("lib/") else file.partition("/")[0]
            name = "torch" if TORCH_LIBRARY.fullmatch(top) else top.partition(".")[0]
            library = Library(name, "", file, kernels[path])
        found.setdefault(file, library)  # One that is earlier on the path hides it.
    return list(found.values())


def _kernels(path: str) -> Dict[str, int]:
    with _mapped(path) as library:
        # Only headers are read, so reading ahead would fetch most of the file for nothing.
        if isinstance(library, mmap.mmap) and hasattr(library, "madvise"):  # From Python 3.8
            library.madvise(mmap.MADV_RANDOM)
        return kernel_targets(library)


def _torch(site: str, libraries: Sequence[Library]) -> Torch:
    prefix = _conda_prefix(site)
    kernels: "Counter[str]" = Counter()
    declared: Set[str] = set()
    cudnn = None
    # conda-forge keeps the libraries in the environment's lib/.
    for root, folder in ((site, "torch/lib"), (prefix, "lib")):
        for library in libraries if root and not kernels else ():
            place, name = os.path.split(library.file)
            if place == folder and TORCH_LIBRARY.fullmatch(name):
                kernels.update(library.kernels)
    for path in [*_matching(site, "torch/lib/*"), *_matching(prefix, "lib/*")] if kernels else ():
        if TORCH_LIBRARY.fullmatch(os.path.basename(path)):
            with _mapped(path) as content:
                declared |= declared_targets(content)
                cudnn = cudnn or returned_constant(content, _CUDNN_VERSION_FUNCTION)
    records = [*_matching(site, "torch-*-info/METADATA"), *_matching(site, "torch-*-info/WHEEL")]
    conda = [
        *_matching(prefix, "conda-meta/pytorch-*.json"),
        *_matching(prefix, "conda-meta/cudnn-*"),
    ]
    return Torch(
        version_py=read(os.path.join(site, "torch/version.py")),
        metadata="".join(map(read, records)),
        kernels=dict(kernels),
        declared=sorted(declared),
        cudnn=cudnn,
        cudnn_wheels=list(map(os.path.basename, _matching(site, "nvidia_cudnn*.dist-info"))),
        conda={os.path.basename(path): _without_files(read(path)) for path in conda},
    )


def _without_files(record: str) -> str:
    """Return what matters of a conda record, which also lists each of the package's files."""
    try:
        return json.dumps({key: json.loads(record).get(key) for key in ("channel", "depends")})
    except (ValueError, AttributeError):
        return "{}"


def _matching(folder: str, pattern: str) -> List[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern))) if folder else []


@contextmanager
def _mapped(path: str) -> Iterator[Bytes]:
    """Yield a file's bytes without reading them; none if it is empty or may not be read."""
    try:
        with open(path, "rb") as stream:
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        yield b""
        return
    with content:
        yield content


def from_json(data: List[Any]) -> Survey:
    torch, packages, libraries = data
    return Survey(
        Torch(*torch) if torch else None,
        [Package(*package) for package in packages],
        [Library(*library) for library in libraries],
    )


def main() -> None:
    """Print the survey of this Python. The first entry of its path is the agent's own folder."""
    print("\n" + START + json.dumps(survey(sys.path[1:])))
