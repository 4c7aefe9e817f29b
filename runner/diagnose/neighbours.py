"""Chooses the environments that test a diagnosis: the reporter's, and those one step away.

Every value comes from the catalogue or has passed a fact's grammar. No text of the report does.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from runner.catalog import judge, smallest_change
from runner.diagnose.diagnosis import Diagnosis
from runner.diagnose.setup import ReportedSetup
from runner.diagnose.signatures import Signature
from runner.model.build import Build
from runner.util.versions import numbers

MatrixEntry = dict[str, str | list[str]]

#: Only the makers' own images are pulled on a stranger's word.
_TRUSTED_IMAGE = re.compile(
    r"nvcr\.io/nvidia/pytorch:\d\d\.\d\d-py3"
    r"|pytorch/pytorch:[\d.]{3,8}-cuda[\d.]{3,6}-cudnn\d{1,2}-(?:runtime|devel)"
)


class Neighbour(NamedTuple):
    """Describes one environment of the experiment, and why it is there."""

    name: str
    why: str
    settings: MatrixEntry


def neighbours(diagnosis: Diagnosis) -> list[Neighbour]:
    distinct: list[Neighbour] = []
    for neighbour in _candidates(diagnosis):
        if all(neighbour.settings != other.settings for other in distinct):
            distinct.append(neighbour)
    return distinct


def _candidates(diagnosis: Diagnosis) -> Iterator[Neighbour]:
    facts, setup = diagnosis.facts, diagnosis.setup
    bug = _known_bug(diagnosis)
    build, doubt = _starting_build(setup, bug)
    contained = facts.get("container") or diagnosis.cause == "shm_too_small"
    backend, other_backend = ("docker", "local") if contained else ("local", "docker")
    pinned, paired = _suspect_packages(diagnosis), suspect_companions(diagnosis)

    def settings(build: Build, backend: str = backend, **more: str | list[str]) -> MatrixEntry:
        chosen: MatrixEntry = {"torch": build.torch}
        if build.cuda:
            chosen["cuda"] = build.cuda
        if facts.value("python") in build.pythons:
            chosen["python"] = facts.value("python")
        if build.source == "conda":
            chosen |= {"source": "conda", "channel": build.channel}
        more["packages"] = more.get("packages") or paired
        return {**chosen, "backend": backend, **{key: v for key, v in more.items() if v}}

    shm = "64m" if diagnosis.cause == "shm_too_small" else ""
    if image := _image(diagnosis):
        yield Neighbour("image", "The reporter's image.", {"backend": "docker", "image": image})
    assumed = "" if facts.get("cuda") else " Its CUDA is not stated; this is the likeliest."
    yield Neighbour(
        "nearest" if doubt else "reported",
        doubt or f"The reporter's environment.{assumed}",
        settings(build, packages=pinned, shm_size=shm),
    )
    if shm:
        yield Neighbour("large-shm", "With room in /dev/shm.", settings(build, shm_size="2g"))
    if pinned:
        why = "With the packages that belong to this torch."
        yield Neighbour("matching-packages", why, settings(build))
    if other := _other_cuda(setup, build):
        name = "other-cuda" if other.torch == build.torch else "fits-the-gpu"
        yield Neighbour(name, "The build for another CUDA that suits the GPU.", settings(other))
    if bug and (fixed := bug.torch[1]) and (after := _closest_build(setup, build, fixed)):
        yield Neighbour("fixed", "The first release without the known bug.", settings(after))
    elif after := _next_release(setup, build):
        yield Neighbour("next-torch", "The next series of torch.", settings(after))
    yield Neighbour(
        other_backend,
        "The same build outside a container." if contained else "The same build in a container.",
        settings(build, other_backend, packages=pinned),
    )


def _known_bug(diagnosis: Diagnosis) -> Signature | None:
    bugs = (hit.signature for hit in diagnosis.hits if hit.signature.torch)
    return next(bugs, None) if diagnosis.cause == "known_bug" else None


def _starting_build(setup: ReportedSetup, bug: Signature | None) -> tuple[Build, str]:
    """Return the reporter's build, or else a substitute and the reason for it."""
    catalog, build = setup.catalog, setup.build
    releases = catalog.releases()
    if build and build.known:
        # The stated list of architectures may differ from that of the build to be installed.
        return catalog.find_build(build.torch, build.cuda, build.source, build.channel) or build, ""
    if setup.torch and setup.torch > Version(releases[-1]) and not setup.torch.is_prerelease:
        return build or Build(str(setup.torch), known=False), ""
    if setup.torch:
        wanted, why = (
            setup.torch,
            f"The reporter's build of torch {setup.torch} is not in the catalogue",
        )
    elif bug and bug.torch[0]:
        wanted, why = Version(bug.torch[0]), "The report names no torch; this one has the known bug"
    else:
        wanted, why = Version(releases[-1]), "The report names no torch; put theirs here"
    later = [release for release in releases if Version(release) >= wanted] or releases[-1:]
    found = _closest_build(setup, build or Build(""), later[0]) or catalog.builds(later[0])[0]
    if not setup.torch and setup.lacks_code(found):
        found = smallest_change(catalog, found, setup.arch, setup.driver) or found
    return found, f"{why}."


def _closest_build(setup: ReportedSetup, build: Build, release: str) -> Build | None:
    """Return the build of a release that differs least from `build`."""
    builds = [other for other in setup.catalog.all_builds if other.torch == release]
    return min(
        builds,
        key=lambda other: (
            (other.cuda == "cpu") != (build.cuda == "cpu"),
            other.source != build.source,
            other.cuda != build.cuda,
            not other.default,
        ),
        default=None,
    )


def _next_release(setup: ReportedSetup, build: Build) -> Build | None:
    later = [r for r in setup.catalog.releases() if numbers(r)[:2] > numbers(build.torch)[:2]]
    if not later:
        return None
    return _closest_build(setup, build, setup.catalog.resolve_release(later[0].rpartition(".")[0]))


def _other_cuda(setup: ReportedSetup, build: Build) -> Build | None:
    catalog = setup.catalog
    if setup.arch and judge(build, setup.arch, setup.driver, catalog).verdict != "native":
        return smallest_change(catalog, build, setup.arch, setup.driver)
    others = [
        other
        for other in catalog.builds(build.torch, build.source)
        if other.cuda not in ("cpu", build.cuda)
        and not setup.lacks_code(other)
        and not setup.driver_needed(other)
    ]
    return others[-1] if others else None


def suspect_companions(diagnosis: Diagnosis) -> list[str]:
    """Return the packages built on torch that a verdict of `package_mismatch` may be about."""
    if diagnosis.cause != "package_mismatch" or diagnosis.hypotheses[0].case:
        return []
    return [name for name in ("torchvision", "torchaudio") if diagnosis.facts.get(name)]


def _suspect_packages(diagnosis: Diagnosis) -> list[str]:
    """Return requirements for the suspects, at the reporter's versions."""
    about_numpy = diagnosis.verdict and diagnosis.verdict.case == "numpy2"
    return [
        f"{name}=={version}" if not Version(version).is_prerelease else name
        for name in (["numpy"] if about_numpy else suspect_companions(diagnosis))
        if (version := diagnosis.facts.value(name))
    ]


def _image(diagnosis: Diagnosis) -> str:
    image = diagnosis.facts.value("image")
    if not image and (release := diagnosis.facts.value("ngc_release")):
        image = f"nvcr.io/nvidia/pytorch:{release}-py3"
    torch = diagnosis.facts.value("torch")
    replaced = image.startswith("pytorch/") and not image.startswith(f"pytorch/pytorch:{torch}-")
    return image if _TRUSTED_IMAGE.fullmatch(image) and not replaced else ""
