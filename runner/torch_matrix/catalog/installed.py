"""Finds the packages of an environment that do not fit its torch, from their metadata."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement

from torch_matrix.agent.binaries.files import Package
from torch_matrix.catalog.companions import is_mismatch, release_for, torch_wanted
from torch_matrix.catalog.cuda_names import parse_cuda, variant_of
from torch_matrix.catalog.tables import load
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.settings import TORCH_INDEX
from torch_matrix.util.versions import axis_requirement, numbers

_NO_RELEASE = "install a release that is made for this torch, or the torch that it asks for"


@dataclass(frozen=True)
class Mismatch:
    """Describes an installed package that does not fit the installed torch."""

    package: str
    version: str
    reason: str
    #: The command that installs a release which fits this torch; "" if none is known.
    install: str

    def __str__(self) -> str:
        change = self.install or _NO_RELEASE
        return (
            f"package_mismatch: {self.package} {self.version}: {self.reason}.\n  change  {change}"
        )


def mismatches(packages: Iterable[Package], torch: Build) -> list[Mismatch]:
    found = {}
    for package in packages:
        name, version = package.name, package.version
        if name == "numpy" and numbers(version) >= (2,) and numbers(torch.torch) < (2, 3):
            reason = "torch before 2.3 is compiled against NumPy 1"
            found[name] = Mismatch(name, version, reason, "pip install 'numpy<2'")
        elif reason := _why_not(package, torch):
            found[name] = Mismatch(name, version, reason, _command(name, torch))
    return [found[name] for name in sorted(found)]


def _command(name: str, torch: Build) -> str:
    """Return the command for the newest release that fits. A companion shares torch's index."""
    fitting = release_for(name, torch.torch)
    if not fitting:
        return ""
    listed = load(machine=torch.machine).builds(torch.torch)
    if name in COMPANIONS and any(b.cuda == torch.cuda and not b.default for b in listed):
        index = f"{TORCH_INDEX}/{torch.variant}"
        return f"pip install --force-reinstall --no-deps {name}=={fitting} --index-url {index}"
    again = ["--force-reinstall", "--no-deps"] if name in COMPANIONS else []
    return shlex.join(["pip", "install", *again, axis_requirement(name, fitting)])


def _why_not(package: Package, torch: Build) -> str:
    name, version = package.name, package.version
    # A package that was compiled here declares its own torch, whatever its release has elsewhere.
    wanted = _declared(package) or torch_wanted(name, version)
    if is_mismatch(wanted, torch.torch):
        return f"it is made for torch{wanted[-1]}, and this is {torch.torch}"
    try:
        cuda = parse_cuda(version.partition("+")[2]) if name in COMPANIONS else torch.cuda
    except ValueError:
        return ""
    if torch.cuda != "cpu" and numbers(cuda)[:1] != numbers(torch.cuda)[:1]:
        return f"it is built for {variant_of(cuda)}, and torch for {torch.variant}"
    return ""


def _declared(package: Package) -> list[str]:
    """Return the specifiers under which a package requires torch.

    Markers may be about another Python than this one, so any of them may hold.
    """
    declared = []
    for text in package.requires:
        try:
            required = Requirement(text)
        except InvalidRequirement:
            continue
        if required.name.lower() == "torch" and "extra" not in str(required.marker):
            declared.append(",".join(str(part).partition("+")[0] for part in required.specifier))
    return declared if any(declared) else []
