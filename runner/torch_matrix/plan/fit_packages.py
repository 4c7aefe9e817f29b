"""Joins the packages that files and keys ask for, and fits them to each environment's torch."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment
from torch_matrix.spec.declared.requirements import Requirements, wheel_of
from torch_matrix.util.versions import minor, numbers, package_name

#: What torch brings along in one exact version.
_TORCH_OWNS = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?|cuda-(bindings|pathfinder|toolkit)|(pytorch-)?triton"
)
#: What torch asks of the common packages that it bounds tightly, from which release on.
_TORCH_BOUNDS = {
    "typing-extensions": {(2, 2): ">=4.8", (2, 6): ">=4.10"},
    "sympy": {(2, 5): "==1.13.1", (2, 7): ">=1.13.3"},
}
#: A torch or a CUDA in the name of a page or in a local version: `torch-2.0.1+cu118`, `+pt20cu118`.
_FOR_TORCH = re.compile(r"(?:torch-?|\+pt)(\d)\.?(\d+)")
_FOR_VARIANT = re.compile(r"(?:[+/]|\+pt\d+)(cu\d+|cpu)(?![a-z])")


@dataclass
class Level:
    """What the whole matrix file, one entry, or an entry's `from` asks for."""

    files: Requirements
    listed: list[str] = field(default_factory=list)
    #: The environment's torch is the one that these files ask for.
    chooses_torch: bool = False


def with_packages(env: Environment, levels: list[Level], notes: dict[str, None]) -> Environment:
    """Fill in the packages. A later level's requirement for a package replaces an earlier one's."""
    for level in levels:
        notes |= dict.fromkeys(level.files.notes)
        files = _fitted(level, env, notes)
        packages = files.packages + level.listed
        replaced = set(map(package_name, packages + files.locked))
        earlier = env.packages
        kept = [text for text in earlier.requirements if package_name(text) not in replaced]
        relocked = set(map(package_name, files.locked))
        locked = [text for text in earlier.locked if package_name(text) not in relocked]
        env = env.with_packages(
            requirements=_joined(kept, packages),
            urls=_joined(earlier.urls, files.urls),
            constraints=_joined(earlier.constraints, files.constraints),
            locked=_joined(locked, files.locked),
            links=_joined(earlier.links, files.links, _torch_index_pages(files)),
            indexes=_joined(earlier.indexes, files.indexes),
        )
    return env


def without_packages(env: Environment, names: Collection[str]) -> Environment:
    """Take out all that the environment says about some packages."""

    def others(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in texts if package_name(text) not in names)

    return env.with_packages(
        requirements=others(env.packages.requirements),
        constraints=others(env.packages.constraints),
        locked=others(env.packages.locked),
    )


def for_another_torch(env: Environment) -> Environment:
    """Free an environment of the pins that only its present torch can meet."""
    lists = Requirements(
        list(env.packages.requirements),
        constraints=list(env.packages.constraints),
        locked=list(env.packages.locked),
    )
    free = _given_way(lists, env.build, has_torch_pin=True)
    return env.with_packages(
        requirements=_joined(free.packages),
        constraints=_joined(free.constraints),
        locked=_joined(free.locked),
    )


def applies(text: str, python: str, is_container: bool) -> bool:
    """Return whether a requirement's marker can hold on this Python."""
    return any(_marker_holds(Requirement(text), python, is_container))


def asked_of_index(requirements: Collection[str], python: str) -> list[str]:
    """Return those that an index must serve on this Python whatever the torch, as plain bounds."""
    asked = []
    for text in requirements:
        name, parsed = package_name(text), Requirement(text)
        follows_torch = name in ("torch", *COMPANIONS) or _TORCH_OWNS.fullmatch(name)
        is_elsewhere = parsed.url or "+" in str(parsed.specifier)
        if not follows_torch and not is_elsewhere and applies(text, python, is_container=False):
            asked.append(f"{name}{parsed.specifier}")
    return list(dict.fromkeys(asked))


def pinned_version(text: str) -> str:
    """Return the one version that a requirement allows, or ""."""
    parsed = Requirement(text)
    if parsed.url:
        return wheel_of(parsed.url)[1]
    exact = [s.version for s in parsed.specifier if s.operator in ("==", "===")]
    return exact[0] if exact and "*" not in exact[0] else ""


def _joined(*lists: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for texts in lists for text in texts))


def _marker_holds(parsed: Requirement, python: str, is_container: bool) -> list[bool]:
    """Evaluate a marker for the first and for a late patch of a Python."""
    if parsed.marker is None or not python:
        return [True]
    system = {"sys_platform": "linux", "platform_system": "Linux"} if is_container else {}
    patches = [python] if python != minor(python) else [f"{python}.0", f"{python}.99"]
    versions = [{"python_version": minor(python), "python_full_version": p} for p in patches]
    return [parsed.marker.evaluate(system | version) for version in versions]


def _locked_for(locked: list[str], env: Environment) -> list[str]:
    """Return the pins for this environment. A lock has those of every platform and Python."""
    pins = []
    for parsed in map(Requirement, locked):
        holds = _marker_holds(parsed, env.python, env.kind.is_container)
        if all(holds) and env.python:
            parsed.marker = None
        if any(holds):
            pins.append(str(parsed))
    return pins


def _fitted(level: Level, env: Environment, notes: dict[str, None]) -> Requirements:
    """Return a level's files without torch, and without what belongs to another torch."""
    files = replace(level.files, locked=_locked_for(level.files.locked, env))
    everything = [*files.packages, *files.locked, *files.constraints]
    torch = [text for text in everything if package_name(text) == "torch"]
    pins = [pinned_version(t) for t in torch if applies(t, env.python, env.kind.is_container)]
    # A freeze lists conda-forge's torchvision as 0.15.2a0+ab7b3e6, which no index has.
    companions = [text for text in everything if package_name(text) in COMPANIONS]
    from_source = any("a0" in pinned_version(text) for text in companions)
    if level.chooses_torch and not from_source:
        fitted = files
    elif level.chooses_torch or any(_is_build(pin, env) for pin in pins):
        fitted = _with_bare_companions(files)
    else:
        fitted = _given_way(files, env.build, has_torch_pin=any(pins))
    if not level.chooses_torch:
        _note_what_gave_way(files, fitted, notes, env)
        _warn_of_other_builds(fitted, env, notes)

    def without_torch(texts: list[str]) -> list[str]:
        return [text for text in texts if package_name(text) != "torch"]

    return replace(
        fitted,
        packages=without_torch(fitted.packages),
        constraints=without_torch(fitted.constraints),
        locked=without_torch(fitted.locked),
    )


def _is_build(pin: str, env: Environment) -> bool:
    build = env.build
    if build is None or build.source != "wheel" or env.cudnn:
        return False
    release, _, tag = pin.partition("+")
    return release == build.torch and (tag == build.variant if tag else build.default)


def _with_bare_companions(files: Requirements) -> Requirements:
    """Leave the versions of torchvision and torchaudio to the environment's torch."""
    packages = [n if (n := package_name(p)) in COMPANIONS else p for p in files.packages]
    return replace(
        files,
        packages=packages + [n for n in map(package_name, files.locked) if n in COMPANIONS],
        constraints=[text for text in files.constraints if package_name(text) not in COMPANIONS],
        locked=[text for text in files.locked if package_name(text) not in COMPANIONS],
    )


def _given_way(files: Requirements, build: Build | None, has_torch_pin: bool) -> Requirements:
    """Take out the pins that came with another torch, and those that this one rules out."""

    def gives_way(text: str) -> bool:
        name, version = package_name(text), pinned_version(text)
        if not version:
            return False
        if _TORCH_OWNS.fullmatch(name):
            return True
        bounds = _TORCH_BOUNDS.get(name, {}) if build and has_torch_pin else {}
        since = [release for release in bounds if build and numbers(build.torch) >= release]
        return bool(since) and not SpecifierSet(bounds[max(since)]).contains(version, True)

    files = _with_bare_companions(files)
    packages = []
    for text in files.packages:
        if not gives_way(text):
            packages.append(text)
        elif not has_torch_pin:  # It is no part of a freeze, so the project itself may need it.
            packages.append(package_name(text))
    return replace(
        files,
        packages=packages,
        constraints=[text for text in files.constraints if not gives_way(text)],
        locked=[text for text in files.locked if not gives_way(text)],
    )


def _note_what_gave_way(
    before: Requirements, after: Requirements, notes: dict[str, None], env: Environment
) -> None:
    kept = {*after.packages, *after.locked, *after.constraints}
    owned = []
    for text in [*before.packages, *before.locked, *before.constraints]:
        name = package_name(text)
        if name in ("torch", *COMPANIONS):
            version = getattr(env.build, name, "")
            is_met = (
                version and not Requirement(text).url and version in Requirement(text).specifier
            )
            if text != name and not is_met and env.from_file is None:
                notes[f"The requirement {text} is overridden by each environment's torch."] = None
        elif text not in kept:
            owned.append(name)
    if owned:
        names = ", ".join(owned[:3]) + (f" and {len(owned) - 3} more" if owned[3:] else "")
        notes[f"The pins of {names} give way to those of each environment's torch."] = None


def _warn_of_other_builds(files: Requirements, env: Environment, notes: dict[str, None]) -> None:
    """Name each page and pin that is made for another torch or CUDA than this environment's."""
    if env.build is None:
        return
    pins = [text for text in files.packages + files.locked if "+" in pinned_version(text)]
    for text in files.links + [pin for pin in pins if package_name(pin) != "torch"]:
        torch, variant = _FOR_TORCH.search(unquote(text)), _FOR_VARIANT.search(unquote(text))
        other_torch = torch and f"{torch[1]}.{torch[2]}" != minor(env.torch)
        if other_torch or (variant and env.build.variant not in ("", variant[1])):
            where = files.places.get(text, "A lock file")
            warning = (
                f"{where}: {text} is for one build of torch, and may not install or load with "
                "the others. Give each torch its own `requirements` under `include`."
            )
            notes[warning] = None


def _torch_index_pages(files: Requirements) -> list[str]:
    """Return the pages on PyTorch's index of pins like `xformers==0.0.24+cu118`."""
    pages = []
    for text in files.packages + files.locked:
        name, tag = package_name(text), pinned_version(text).partition("+")[2]
        if tag and name not in COMPANIONS and not Requirement(text).url:
            pages += [f"{url}/{name}/" for url in files.torch_indexes if url.endswith(f"/{tag}")]
    return pages
