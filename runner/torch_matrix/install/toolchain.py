"""Provides the compilers that an environment lacks, from conda-forge."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch_matrix.build import conda
from torch_matrix.build.downloads import locked
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError
from torch_matrix.install.target import Target
from torch_matrix.util.files import digest
from torch_matrix.util.versions import minor, numbers

#: What an image gets from `apt`.
IMAGE_COMPILER = ("g++", "make")
#: New enough for torch's headers, and old enough for nvcc and for the system's libstdc++.
_LOCAL_COMPILER = ("gcc=11", "gxx=11", "make")
_CUDA_LIBRARIES = ("libcublas-dev", "libcusparse-dev", "libcusolver-dev")


class NoCompilerInImageError(BuildError):
    """A build called a compiler, and the image has none."""


@dataclass(frozen=True)
class Toolchain:
    """What a build gets beyond its environment."""

    prefixes: tuple[Path, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def has_compiler(self) -> bool:
        return "CXX" in self.variables

    @property
    def has_nvcc(self) -> bool:
        return "CUDA_HOME" in self.variables


def with_compiler(toolchain: Toolchain, target: Target, name: str) -> Toolchain:
    """Add a C and C++ compiler. For an image, raise so that it is built again with one."""
    message = f"{name} needs a C++ compiler, and {target.env.name} has none"
    if target.env.kind.is_container:
        raise NoCompilerInImageError(message, "Install g++ in the image.")
    prefix = _prefix("a compiler", _LOCAL_COMPILER, target, message, "Install g++.")
    variables = {"CC": f"{prefix}/bin/gcc", "CXX": f"{prefix}/bin/g++"}
    return Toolchain((*toolchain.prefixes, prefix), toolchain.variables | variables)


def lacks_nvcc(target: Target) -> bool:
    """Return whether torch is a CUDA build, and no nvcc of its major version is there."""
    return numbers(target.facts.cuda)[:1] not in ((), numbers(target.facts.nvcc)[:1])


def with_nvcc(toolchain: Toolchain, target: Target, name: str) -> Toolchain:
    """Add the nvcc of the CUDA that torch was built for."""
    facts = target.facts
    cuda = minor(facts.cuda)
    has = f"nvcc {facts.nvcc}" if facts.nvcc else "none"
    message = f"{name} needs nvcc {cuda}, and {target.env.name} has {has}"
    remedy = f"Install the CUDA toolkit {cuda}, and set CUDA_HOME to it."
    if target.env.kind.is_container:
        remedy = f"Use an `image` that has the CUDA toolkit {cuda}, such as a -devel one."
    if target.gpus:
        remedy += " With `--gpu none` the project may build without it."
    if target.backend.is_remote or numbers(cuda) < (12,):  # conda-forge has no earlier nvcc.
        raise BuildError(message, remedy)
    specs = [f"cuda-version={cuda}", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev"]
    if not any(package.startswith("nvidia-cusparse") for package in facts.packages):
        specs += _CUDA_LIBRARIES  # Otherwise torch's own packages have the headers.
    prefix = _prefix(f"nvcc {cuda}", tuple(specs), target, message, remedy)
    (files,) = prefix.glob("targets/*-linux")
    variables = {
        "CUDA_HOME": str(prefix),
        "CPATH": f"{files}/include:{files}/include/cccl",
        "LIBRARY_PATH": f"{files}/lib:{files}/lib/stubs",
    }
    return replace(
        toolchain, prefixes=(*toolchain.prefixes, prefix), variables=toolchain.variables | variables
    )


def cuda_defaults(target: Target) -> dict[str, str]:
    """Return the variables that let CUDA code compile where the build sees no GPU."""
    if not target.facts.cuda or any(gpu.uuid for gpu in target.gpus):
        return {}
    any_arch = "8.0" if numbers(target.facts.cuda) >= (11,) else "7.0"
    archs = sorted({gpu.arch for gpu in target.gpus if gpu.arch}) or [f"{any_arch}+PTX"]
    forced = {"FORCE_CUDA": "1"} if target.gpus else {}  # The GPUs are on a cluster's nodes.
    return {"TORCH_CUDA_ARCH_LIST": ";".join(archs), **forced}


def _prefix(what: str, specs: tuple[str, ...], target: Target, message: str, remedy: str) -> Path:
    prefix = target.settings.cache("compilers") / digest(specs)
    ready = prefix / ".matrix-ready"
    with locked(prefix, target.cancel), Hold(target.settings, prefix):
        if not ready.exists():
            target.report(f"fetching {what}")
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                conda.create_prefix(prefix, ["conda-forge"], specs, target.settings, target.cancel)
            except BuildError as error:
                raise BuildError(f"{message}: {error.message}", remedy, error.log) from None
            ready.touch()
    return prefix
