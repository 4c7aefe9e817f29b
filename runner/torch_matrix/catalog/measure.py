"""Describes the build of a torch from what its files say, without a GPU or importing it."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from torch_matrix.agent.binaries.survey import Torch
from torch_matrix.catalog.cuda_names import cudnn_from_int, parse_cuda, split_arch_list, variant_of
from torch_matrix.errors import InputError
from torch_matrix.model.build import Build
from torch_matrix.model.platform import platform_of
from torch_matrix.util.versions import three_parts


def build_of(files: Torch, origin: str) -> Build:
    """Return the build that these files are. `origin` names them in errors."""
    assignment = r"^(\w+)(?::[^=\n]*)? *= *['\"]([^'\"\n]*)"
    stated, metadata = dict(re.findall(assignment, files.version_py, re.MULTILINE)), files.metadata
    try:
        torch = Version(stated.get("__version__", "")).public
        cuda = parse_cuda(stated.get("cuda", "cpu"))
    except (InvalidVersion, ValueError) as error:
        raise InputError(f"{origin}: torch/version.py cannot be read: {error}") from None
    sass, ptx = own_archs(files.kernels, files.declared) if cuda != "cpu" else ((), ())
    if cuda != "cpu" and not sass and not ptx:
        raise InputError(
            f"{origin} is built for CUDA {cuda}, but no GPU code was found in its libraries",
            "It may be incomplete; install or download it again.",
        )
    pin = re.search(r"^Requires-Dist: (nvidia-cudnn[\w-]*)\W*==\s*([\d.]+)", metadata, re.MULTILINE)
    if cuda == "cpu":
        pin = None  # Arm's CPU wheels list the packages that x86-64 needs.
    cudnn = three_parts(pin[2]) if pin else cudnn_from_int(files.cudnn) if files.cudnn else ""
    for folder in files.cudnn_wheels:
        name, _, version = folder.removesuffix(".dist-info").partition("-")
        if pin and name == pin[1].replace("-", "_"):
            cudnn = three_parts(version)
    tag = re.search(r"^Tag: \w+-\w+-([a-z]+)\w*?_(aarch64|arm64|x86_64)", metadata, re.MULTILINE)
    build = Build(
        torch=torch,
        variant=variant_of(cuda),
        cuda=cuda,
        cudnn=cudnn,
        cudnn_package=pin[1] if pin else "",
        sass=sass,
        ptx=ptx,
        pythons=tuple(re.findall(r"Programming Language :: Python :: (3\.\d+)", metadata)),
        measured=True,
        machine=platform_of(*tag.groups()) if tag else "",
    )
    return _as_conda(build, files.conda)


def own_archs(
    kernels: Mapping[str, int], declared: Collection[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the machine code and PTX that all of torch's own kernels have.

    The union of the fat binaries would promise too much: it counts the NVIDIA libraries that are
    linked in, and a few kernels that are built for one GPU alone. So torch's flags pick the
    targets, and a target counts only if it is really there. Without the flags, the commonest set
    of targets stands for torch's.
    """
    if not kernels:
        return (), ()
    if not declared:
        return split_arch_list(max(kernels, key=kernels.__getitem__).split())
    present = {name.rstrip("af") for names in kernels for name in names.split()}
    return split_arch_list(name for name in declared if name.rstrip("af") in present)


def _as_conda(build: Build, records: Mapping[str, str]) -> Build:
    """Add the channel and any cuDNN package to a build that conda installed."""
    for text in (text for n, text in records.items() if n.startswith(f"pytorch-{build.torch}-")):
        record = json.loads(text)
        channel = re.sub(r"/(linux-\w+/?)?$", "", str(record.get("channel"))).rpartition("/")[2]
        build = replace(build, source="conda", channel="defaults" if channel == "main" else channel)
        if any(str(name).startswith("cudnn ") for name in record.get("depends") or ()):
            for name in (name for name in records if re.match(r"cudnn-\d", name)):
                build = replace(build, cudnn=three_parts(name.split("-")[1]), cudnn_package="cudnn")
    return build
