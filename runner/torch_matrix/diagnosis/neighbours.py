"""Chooses the environments that test a diagnosis: the reporter's, and those one step away.

Every value comes from the catalogue or has passed a fact's grammar. No text of the report does.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from packaging.version import Version

from torch_matrix.catalog.companions import is_mismatch, torch_wanted
from torch_matrix.diagnosis.diagnosis import Diagnosis
from torch_matrix.diagnosis.facts import ReportedFacts
from torch_matrix.diagnosis.hypotheses import Experiment, Versions
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.setup import ReportedSetup
from torch_matrix.model.build import Build
from torch_matrix.util.versions import release

#: Only the makers' own images are pulled on a stranger's word.
_TRUSTED_IMAGE = re.compile(
    r"nvcr\.io/nvidia/pytorch:\d\d\.\d\d-py3"
    r"|pytorch/pytorch:[\d.]{3,8}-cuda[\d.]{3,6}-cudnn\d{1,2}-(?:runtime|devel)"
)
_PRERELEASE = re.compile(r"(?<=\d)(?:a|b|rc|\.?dev|\+).*")


class Neighbour(NamedTuple):
    """Describes one environment of the experiment, and why it is there."""

    name: str
    why: str
    settings: dict[str, Any]


def neighbours(diagnosis: Diagnosis, experiment: Experiment) -> Iterator[Neighbour]:
    facts, setup = diagnosis.facts, diagnosis.evidence.setup
    build = unsuited_stand_in(diagnosis) or _starting_build(setup, experiment)
    packages = {
        name: _stated(facts, name) or _PRERELEASE.sub("", version)
        for name, version in experiment.fault.items()
        if name != "torch"
    }
    cure = dict(experiment.container)
    # What the packages need of the system is on every side, unless its lack is the fault.
    apt = [] if cure else [name for package in packages for name in known_packages()[package].apt]
    base: dict[str, Any] = {
        "backend": "docker" if cure or apt or facts.get("container") else "local"
    }
    if apt:
        base["apt"] = apt

    def entry(build: Build, packages: Versions = packages) -> dict[str, Any]:
        return _build_keys(build, facts) | base | _package_keys(build, packages)

    if image := _image(facts):
        settings = {"image": image} | base | _package_keys(build, packages)
        yield Neighbour("image", "The reporter's image.", settings)
        if cure:
            yield Neighbour("image-cured", "The same, with the cure.", settings | cure)
    assumed = [name for name in ("torch", *packages) if not _stated(facts, name)]
    if assumed or not setup.build or setup.build.torch != build.torch:
        name = "nearest"
        why = f"A stand-in. Put the reporter's {' and '.join(assumed) or 'build'} here."
    else:
        guess = "" if facts.get("cuda") else " Its CUDA is not stated; this is the likeliest."
        name, why = "reported", f"The reporter's environment.{guess}"
    if experiment.broken:
        why += (
            f" `{'` and `'.join(experiment.broken)}` sets up the fault that the report points to."
        )
    yield Neighbour(name, why, entry(build) | dict(experiment.broken))

    if cure:
        name = "large-shm" if "shm_size" in cure else "cured"
        yield Neighbour(name, "This should pass.", entry(build) | cure)
    for change in experiment.cures:
        if other := setup.closest_build(change["torch"]) if "torch" in change else build:
            name = next(iter(change))
            # The first package uses the others, and another release of it may need others of them.
            kept = dict.fromkeys(packages, "latest") if name in list(packages)[:1] else packages
            moved = {key: version for key, version in (kept | change).items() if key != "torch"}
            if entry(other, moved) != entry(build):
                yield Neighbour(f"other-{name}", "This should pass.", entry(other, moved))
    if cure or experiment.cures:
        return
    other = setup.better_build(diagnosis.evidence.compiles_for_gpu)
    if other is None or other == build:
        other = _other_cuda(setup, build)
    if other:
        name = "other-cuda" if other.torch == build.torch else "fits-the-gpu"
        yield Neighbour(name, "The build for another CUDA that suits the GPU.", entry(other))
    later = setup.next_series(build.torch)
    alike = [b for b in setup.catalog.builds(later or "0", build.source) if b.cuda == build.cuda]
    if other := alike[0] if alike else setup.closest_build(later or "0"):
        yield Neighbour("next-torch", "The next series of torch.", entry(other))
    backend = "local" if base["backend"] == "docker" else "docker"
    settings = entry(build) | {"backend": backend}
    yield Neighbour(backend, "The same build, on the other backend.", settings)


def unsuited_stand_in(diagnosis: Diagnosis) -> Build | None:
    """Return the newest default build with the verdict's fault, where no torch is stated."""
    setup, cause = diagnosis.evidence.setup, diagnosis.cause
    if (
        setup.build
        or setup.facts.get("torch")
        or cause not in ("arch_unsupported", "driver_too_old")
    ):
        return None
    has_fault = setup.lacks_code if cause == "arch_unsupported" else setup.driver_needed
    return next((b for b in setup.catalog.all_builds[::-1] if b.default and has_fault(b)), None)


def _stated(facts: ReportedFacts, name: str) -> str:
    """Return the reporter's release of a package, if an index can have it."""
    version = release(facts.value(name))
    return version if version and not Version(version).is_prerelease else ""


def _starting_build(setup: ReportedSetup, experiment: Experiment) -> Build:
    """Return the reporter's build, or else the nearest one that can be installed."""
    catalog, build, releases = setup.catalog, setup.build, setup.catalog.releases()
    if build and build.known:
        # The stated list of architectures may differ from that of the build to be installed.
        return catalog.find_build(build.torch, build.cuda, build.source, build.channel) or build
    torch = _stated(setup.facts, "torch")
    if torch and Version(torch) > Version(releases[-1]):
        return build or Build(torch, known=False)
    if (
        wanted := setup.facts.value("torch") or experiment.fault.get("torch", "latest")
    ) != "latest":
        releases = [name for name in releases if Version(name) >= Version(wanted)][:1] or releases
    elif setup.build_with_same_code:
        return setup.build_with_same_code
    return setup.closest_build(releases[-1]) or Build(releases[-1])


def _build_keys(build: Build, facts: ReportedFacts) -> dict[str, Any]:
    keys = {"torch": build.torch, "cuda": build.cuda}
    if facts.value("python") in build.pythons:
        keys["python"] = facts.value("python")
    if build.source == "conda":
        keys |= {"source": "conda", "channel": build.channel}
    return {key: value for key, value in keys.items() if value}


def _package_keys(build: Build, packages: Versions) -> dict[str, Any]:
    """Return the package axes. Releases that a resolver would refuse go in without one."""
    keys: dict[str, Any] = {"packages": dict(packages)} if packages else {}
    for name, version in packages.items():
        imports = known_packages()[name].imports
        refused = version == "latest" or is_mismatch(torch_wanted(name, version), build.torch)
        if refused and imports is not None and len(packages) == 1:
            keys["packages"] |= dict.fromkeys(imports, "latest")
            keys["no_deps"] = True
    return keys


def _other_cuda(setup: ReportedSetup, build: Build) -> Build | None:
    others = [
        other
        for other in setup.catalog.builds(build.torch, build.source)
        if other.cuda not in ("cpu", build.cuda)
        and not setup.lacks_code(other)
        and not setup.driver_needed(other)
    ]
    return others[-1] if others else None


def _image(facts: ReportedFacts) -> str:
    image = facts.value("image")
    if not image and (ngc := facts.value("ngc_release")):
        image = f"nvcr.io/nvidia/pytorch:{ngc}-py3"
    own = f"pytorch/pytorch:{facts.value('torch')}-"
    replaced = image.startswith("pytorch/") and not image.startswith(own)
    return image if _TRUSTED_IMAGE.fullmatch(image) and not replaced else ""
