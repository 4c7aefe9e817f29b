"""Says what to ask pip or conda for, so that a build installs, imports and works."""

from collections.abc import Sequence
from shlex import join

from torch_matrix.catalog.catalog import OFFICIAL_CHANNELS
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.platform import ARM
from torch_matrix.settings import TORCH_INDEX
from torch_matrix.util.versions import numbers

_PREFERRED_PYTHONS = ("3.12", "3.10", "3.8", "3.7", "3.6")
_LTS = "1.8.2"


def pip_requirements(build: Build) -> list[str]:
    """Return the torch pin, then what torch needs and does not declare."""
    return [f"torch=={build.torch}{_local_tag(build)}", *_undeclared(build)]


def companion_requirement(build: Build, name: str) -> str | None:
    """Return the torchvision or torchaudio for this build; None leaves it to the resolver."""
    name = name.strip().lower()
    version = {"torchvision": build.torchvision, "torchaudio": build.torchaudio}.get(name)
    if name in COMPANIONS and is_nightly(build):
        return f"{name}>=0.dev0"  # The resolver finds the one that was built against this torch.
    if not version:
        return None
    # Before 0.10, one torchaudio wheel served every variant. Arm's wheels name none.
    untagged = (name == "torchaudio" and numbers(version) < (0, 10)) or build.machine == ARM
    return f"{name}=={version}{'' if untagged else _local_tag(build)}"


def link_pages(build: Build, index: str = TORCH_INDEX, names: Sequence[str] = ()) -> list[str]:
    """Return the `--find-links` pages for torch, and for those of `names` built with it.

    A default wheel must get none: installers rank `1.7.1+cu92` above a plain `1.7.1`.
    """
    if not _local_tag(build):
        return []
    index = index.rstrip("/")
    if build.torch == _LTS:
        return [f"{index}/lts/1.8/torch_lts.html"]
    if _series(build) < (1, 11):
        return [f"{index}/torch_stable.html"]
    pages = ["torch", *(name for name in COMPANIONS if name in names)]
    if is_nightly(build):
        index += "/nightly"
        if build.cuda != "cpu":
            pages.append("triton")  # A nightly pins a commit of it that no other index has.
    return [f"{index}/{build.variant}/{name}/" for name in pages]


def is_nightly(build: Build) -> bool:
    return ".dev" in build.torch and bool(_local_tag(build))


def conda_channels(build: Build) -> list[str]:
    """Return the build's conda channels in order of priority."""
    if build.channel in OFFICIAL_CHANNELS:
        needs_nvidia = build.cuda != "cpu" and _series(build) >= (1, 13)
        return [build.channel, *(["nvidia"] if needs_nvidia else []), "conda-forge"]
    if build.channel == "defaults":
        # `defaults` is an alias that only conda itself knows; its packages are in `main`.
        return ["main"]
    return list(dict.fromkeys([build.channel or "conda-forge", "conda-forge"]))


def conda_specs(build: Build, cudnn: str = "") -> list[str]:
    """Return the build's conda specs. `cudnn` applies where it is a package of its own."""
    specs = [*_conda_torch(build), *_undeclared(build)]
    # Later MKL lacks the symbol iJIT_NotifyEvent (pytorch#123097). conda-forge bounds its own.
    if _series(build) < (2, 5) and build.channel != "conda-forge":
        specs.append("mkl<2024.1")
    if cudnn and build.cudnn_package:
        specs.append(f"{build.cudnn_package}={cudnn}")
    return specs


def default_python(build: Build) -> str:
    for python in _PREFERRED_PYTHONS:
        if python in build.pythons:
            return python
    if ordinary := [python for python in build.pythons if not python.endswith("t")]:
        return max(ordinary, key=numbers)
    # A placeholder for an old release, as on conda-forge, has no build for a recent Python.
    for series, python in (((1, 4), "3.7"), ((1, 11), "3.8"), ((2, 2), "3.10")):
        if _series(build) < series:
            return python
    return _PREFERRED_PYTHONS[0]


def install_line(build: Build) -> str:
    """Return a shell command that installs the build."""
    bounds = [spec for spec in _undeclared(build) if spec.startswith("numpy<")]
    if build.source == "conda":
        bounds += [spec for spec in conda_specs(build) if spec.startswith("mkl")]
        channels = [word for name in conda_channels(build) for word in ("-c", name)]
        return join(["conda", "install", *_conda_torch(build), *bounds, *channels])
    words = ["pip", "install", pip_requirements(build)[0], *bounds]
    if is_nightly(build):
        return join([*words, "--index-url", f"{TORCH_INDEX}/nightly/{build.variant}"])
    if _local_tag(build) and _series(build) >= (1, 11):
        flag = "--index-url" if _series(build) >= (2, 0) else "--extra-index-url"
        return join([*words, flag, f"{TORCH_INDEX}/{build.variant}"])
    return join([*words, *(word for page in link_pages(build) for word in ("-f", page))])


def _series(build: Build) -> tuple[int, ...]:
    return numbers(build.torch)[:2]


def _local_tag(build: Build) -> str:
    tagged = build.source == "wheel" and build.variant and not build.default
    return f"+{build.variant}" if tagged else ""


def _undeclared(build: Build) -> list[str]:
    """Return what torch needs and does not declare: before 2.3, NumPy 1 and pkg_resources."""
    return ["numpy<2", "setuptools<70"] if _series(build) < (2, 3) else ["numpy"]


def _conda_torch(build: Build) -> list[str]:
    if not build.cuda:
        return [f"pytorch=={build.torch}"]
    if build.channel not in OFFICIAL_CHANNELS:
        flavour = "cpu" if build.cuda == "cpu" else "cuda" + build.cuda.replace(".", "")
        return [f"pytorch={build.torch}={flavour}*"]
    if build.cuda == "cpu":
        return [f"pytorch={build.torch}=*cpu*", "cpuonly"]
    runtime = "pytorch-cuda" if _series(build) >= (1, 13) else "cudatoolkit"
    return [f"pytorch={build.torch}=*cuda{build.cuda}*", f"{runtime}={build.cuda}"]
