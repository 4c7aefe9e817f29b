"""Measures a wheel or an installed torch from its binaries, without a GPU or importing it."""

import json
import mmap
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torch_matrix.catalog.cuda_names import cudnn_from_int, parse_cuda, variant_of
from torch_matrix.catalog.elf import returned_constant
from torch_matrix.catalog.fatbin import Kernels
from torch_matrix.errors import InputError
from torch_matrix.model.build import Build
from torch_matrix.model.platform import platform_of
from torch_matrix.util.versions import three_parts

#: Where torch's kernels have lived over the years.
_LIBRARY = re.compile(r"(lib)?(torch(_cuda(_cu|_cpp)?)?|caffe2_gpu)\.(so(\.\d+)*|dll)")
_CUDNN_VERSION_FUNCTION = "_ZNK2at4cuda6detail9CUDAHooks12versionCuDNNEv"
_WHERE_IS_TORCH = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.find_spec("torch")
print("\\ntorch at:" + (spec and spec.origin or ""))
"""


class NoTorchError(InputError):
    """Raised for an environment that works, but has no torch."""


def measure_wheel(path: Path) -> Build:
    try:
        with zipfile.ZipFile(path) as wheel, tempfile.TemporaryDirectory() as scratch:
            names = wheel.namelist()
            if "torch/version.py" not in names:
                raise InputError(f"{path} is not a wheel of torch: it has no torch/version.py")
            metadata = "".join(
                _text(wheel, name)
                for name in names
                if re.fullmatch(r"torch-[^/]*\.dist-info/(METADATA|WHEEL)", name)
            )
            version_py = _text(wheel, "torch/version.py")
            return _measure(path, version_py, metadata, _unpacked(wheel, Path(scratch)))
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{path}: no such file", "Give the path of a torch wheel.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(
            f"{path} cannot be read as a wheel: {error}", "If it was downloaded, fetch it again."
        ) from None


def find_torch(where: str) -> Path:
    """Return torch's folder, given an interpreter, an environment or a site-packages."""
    return _find_package(Path(where)) if Path(where).is_dir() else _ask_interpreter(where)


def measure_environment(where: str) -> Build:
    """Measure the torch of an interpreter, an environment, a site-packages or its own folder."""
    package = find_torch(where)
    site = package.parent
    # conda-forge keeps the libraries in the environment's lib/, two folders above site-packages.
    libraries = _libraries_in(package / "lib") or _libraries_in(site.parent.parent)
    records = (*site.glob("torch-*.dist-info/METADATA"), *site.glob("torch-*.dist-info/WHEEL"))
    metadata = "".join(map(_read, records))
    build = _measure(package, _read(package / "version.py"), metadata, libraries)
    installed = f"{build.cudnn_package.replace('-', '_')}-*.dist-info"
    for folder in site.glob(installed) if build.cudnn_package else ():
        build = replace(build, cudnn=three_parts(folder.stem.partition("-")[2]))
    return _as_conda(build, site.parent.parent.parent / "conda-meta")


def _measure(origin: Path, version_py: str, metadata: str, libraries: Iterable[Path]) -> Build:
    stated = dict(re.findall(r"^(\w+)(?::[^=\n]*)? *= *['\"]([^'\"\n]*)", version_py, re.MULTILINE))
    try:
        torch = Version(stated.get("__version__", "")).public
        cuda = parse_cuda(stated.get("cuda", "cpu"))
    except (InvalidVersion, ValueError) as error:
        raise InputError(f"{origin}: torch/version.py cannot be read: {error}") from None
    kernels, compiled_with = Kernels(), None
    for path in libraries if cuda != "cpu" else ():
        if path.stat().st_size:
            with path.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as library:
                kernels.add(library)
                compiled_with = compiled_with or returned_constant(library, _CUDNN_VERSION_FUNCTION)
    sass, ptx = kernels.own_archs()
    if cuda != "cpu" and not sass and not ptx:
        raise InputError(
            f"{origin} is built for CUDA {cuda}, but no GPU code was found in its libraries",
            "It may be incomplete; install or download it again.",
        )
    pin = re.search(r"^Requires-Dist: (nvidia-cudnn[\w-]*)\W*==\s*([\d.]+)", metadata, re.MULTILINE)
    if cuda == "cpu":
        pin = None  # Arm's CPU wheels list the packages that x86-64 needs.
    cudnn = cudnn_from_int(compiled_with) if compiled_with else ""
    tag = re.search(r"^Tag: \w+-\w+-([a-z]+)\w*?_(aarch64|arm64|x86_64)", metadata, re.MULTILINE)
    return Build(
        torch=torch,
        variant=variant_of(cuda),
        cuda=cuda,
        cudnn=three_parts(pin[2]) if pin else cudnn,
        cudnn_package=pin[1] if pin else "",
        sass=sass,
        ptx=ptx,
        pythons=tuple(re.findall(r"Programming Language :: Python :: (3\.\d+)", metadata)),
        measured=True,
        machine=platform_of(*tag.groups()) if tag else "",
    )


def _unpacked(wheel: zipfile.ZipFile, scratch: Path) -> Iterator[Path]:
    """Unpack each library in turn under one name, since they are a gigabyte apiece."""
    target = scratch / "library"
    for name in wheel.namelist():
        if name.startswith("torch/lib/") and _LIBRARY.fullmatch(name.removeprefix("torch/lib/")):
            with wheel.open(name) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
            yield target


def _libraries_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _LIBRARY.fullmatch(path.name) and path.is_file()]


def _find_package(folder: Path) -> Path:
    for pattern in ("", "torch/", "lib*/python*/*-packages/torch/", "Lib/site-packages/torch/"):
        for found in sorted(folder.glob(pattern + "version.py")):
            if found.parent.resolve().name == "torch":
                return found.parent.resolve()
    if (folder / "bin/python").exists():
        return _ask_interpreter(str(folder / "bin/python"))
    raise NoTorchError(f"{folder} holds no torch", "Give an environment's folder or its python.")


def _ask_interpreter(python: str) -> Path:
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
    package = Path(found[1]).parent
    if not found[1] or not (package / "version.py").is_file():
        raise NoTorchError(f"{python} has no torch", "Install one, or name a build with --torch.")
    return package


def _as_conda(build: Build, conda_meta: Path) -> Build:
    """Add the channel and any cuDNN package to a build that conda installed."""
    for path in conda_meta.glob(f"pytorch-{build.torch}-*.json"):
        try:
            record = json.loads(_read(path))
        except ValueError:
            continue
        channel = re.sub(r"/(linux-\w+/?)?$", "", str(record.get("channel"))).rpartition("/")[2]
        build = replace(build, source="conda", channel="defaults" if channel == "main" else channel)
        if any(str(name).startswith("cudnn ") for name in record.get("depends", ())):
            for cudnn in conda_meta.glob("cudnn-[0-9]*.json"):
                version = three_parts(cudnn.name.split("-")[1])
                build = replace(build, cudnn=version, cudnn_package="cudnn")
    return build


def _text(wheel: zipfile.ZipFile, name: str) -> str:
    with wheel.open(name) as stream:
        return stream.read(1 << 20).decode("utf-8", "replace")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
