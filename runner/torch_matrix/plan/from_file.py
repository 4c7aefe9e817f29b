"""Works out the torch, the Python and the conda packages of an environment made `from` a file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torch_matrix import catalog as rules
from torch_matrix.catalog import Catalog
from torch_matrix.catalog.companions import companion_releases
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Conda, Environment
from torch_matrix.plan.fit_packages import applies, asked_of_index, pinned_version
from torch_matrix.spec.declared import Lookups
from torch_matrix.spec.declared.conda_file import CondaFile
from torch_matrix.spec.declared.formats import EnvironmentFile
from torch_matrix.spec.fields import torch_version
from torch_matrix.util.versions import minor, numbers, package_name

_PYTHONS = ("3.12", "3.10", "3.8", "3.7", "3.6", "3.11", "3.9", "3.13", "3.14", "3.15")
#: What conda installs as a part of torch, or to choose its CUDA.
_CONDA_TORCH = re.compile(
    r"pytorch(-(cuda|mutex|cpu|gpu))?|libtorch|torch(vision|audio|triton)|triton|cpuonly"
    r"|cudatoolkit|cudnn|nccl|cuda-(version|runtime|libraries)"
)


class UnusableTorchError(Exception):
    """The file does not lead to a published torch. The message says why."""


def completed_row(
    file: EnvironmentFile, row: dict[str, str], catalog: Catalog, lookups: Lookups
) -> dict[str, str]:
    """Fill in the axes that the entry leaves open with what the file says."""
    if not row["torch"] and _torch_is_condas(file):
        if row["cuda"] or row["cudnn"]:
            raise UnusableTorchError("its torch comes from conda, with a CUDA of the file's choice")
        return row | {"python": row["python"] or _conda_python(file)}
    pythons = [row["python"]] if row["python"] else _pythons(file)
    own = {python: _own_torch(file, python, row["cuda"], catalog) for python in pythons}
    usable = [python for python in pythons if _has_build(own[python], python, catalog)]
    if not row["torch"]:
        if not (candidates := usable or list(filter(own.get, pythons))):
            raise UnusableTorchError(_why_no_torch(file))
        python = _with_most_wheels(file, candidates, lookups)
        return row | {"torch": own[python], "python": python}
    # The Python and the CUDA stay those of the file's own torch, where this one has them.
    fitting = [p for p in usable + pythons if _has_build(row["torch"], p, catalog)]
    if not fitting and not row["python"]:
        others = sorted(_PYTHONS, key=lambda p: abs(numbers(p)[1] - numbers(pythons[0])[1]))
        allowed = [p for p in others if allows_python(file.requirements.python, p)]
        fitting = [p for p in allowed if _has_build(row["torch"], p, catalog)]
    python = _with_most_wheels(file, list(dict.fromkeys(fitting or pythons[:1])), lookups)
    tag = own[(usable or pythons)[0]].partition("+")[2]
    keeps_tag = tag and not row["cuda"] and "+" not in row["torch"] and not row["source"]
    if keeps_tag and _has_build(f"{row['torch']}+{tag}", python, catalog):
        return row | {"torch": f"{row['torch']}+{tag}", "python": python}
    return row | {"python": python}


def with_file(env: Environment, file: EnvironmentFile) -> Environment:
    """Add a file's conda packages and variables, and refuse a Python that it rules out."""
    wanted = file.requirements.python
    if wanted and env.python and not env.missing and not allows_python(wanted, env.python):
        return replace(env, missing=f"the project needs Python {wanted}, not {env.python}")
    if env.build and env.build.source == "wheel":
        # The frozen environment worked, so what has lost its version gets one that suits torch.
        bounds = rules.pip_requirements(env.build)[1:]
        lost = [text for text in bounds if package_name(text) in file.requirements.without_version]
        env = env.with_packages(constraints=(*env.packages.constraints, *lost), added=tuple(lost))
    conda = file.conda
    if conda is None:
        return env
    env = replace(env, variables={**conda.variables, **env.variables})
    specs = [spec for spec in conda.specs if spec.name != "python" or not env.python]
    build = env.build
    if build is None:
        texts = tuple(spec.text for spec in specs)
        return env.with_base(build=_conda_build(conda), conda=Conda(conda.channels, texts))
    if _torch_is_condas(file):
        specs = [spec for spec in specs if not _CONDA_TORCH.fullmatch(spec.name)]
    channels, texts = conda.channels, tuple(spec.text for spec in specs)
    companions = tuple(name for name in COMPANIONS if conda.find(name) and _torch_is_condas(file))
    added: tuple[str, ...] = ()
    if build.source == "wheel":
        if _torch_is_condas(file):  # These came with conda's torch.
            along = rules.pip_requirements(build)[1:]
            added = tuple(text for text in along if not conda.find(package_name(text)))
            texts += added
        packages = tuple(dict.fromkeys([*env.packages.requirements, *companions]))
        env = env.with_packages(requirements=packages, added=env.packages.added + added)
        return env.with_base(conda=Conda(channels, texts))
    channels = tuple(dict.fromkeys([*rules.conda_channels(build), *channels]))
    added = tuple(rules.conda_specs(build, env.cudnn))
    texts = (*added, *companions, *texts)
    return env.with_packages(added=added).with_base(conda=Conda(channels, texts))


def _names_torch(file: EnvironmentFile) -> bool:
    """Return whether the requirements have torch, or a package that is made for one torch."""
    return bool({"torch", *COMPANIONS} & set(map(package_name, _asked(file))))


def torch_note(name: str, file: EnvironmentFile, torch: str, catalog: Catalog) -> str:
    """Say which torch was chosen for a file, unless it is the pinned one or the newest."""
    newest = catalog.releases()[-1]
    if any(pinned_version(text) for text in _asked(file) if package_name(text) == "torch"):
        return ""
    if torch.partition("+")[0] != newest:
        return f"{name} gets torch {torch}: its requirements, index or Python rule out {newest}."
    return "" if _names_torch(file) else f"{name} names no torch, so it gets the newest."


def _asked(file: EnvironmentFile) -> list[str]:
    found = file.requirements
    return [*found.packages, *found.locked, *found.constraints]


def _torch_is_condas(file: EnvironmentFile) -> bool:
    """Return whether conda installs torch: by name, or as what another package needs."""
    if file.conda is None:
        return False
    if any(file.conda.find(name) for name in ("pytorch", "pytorch-cpu", "pytorch-gpu")):
        # The `pip` section comes last, so a torch of another release there replaces conda's.
        pins = {pinned_version(text) for text in _asked(file) if package_name(text) == "torch"}
        build = _conda_build(file.conda)
        return pins <= {"", build.torch if build else ""}
    return not _names_torch(file)


def _conda_build(conda: CondaFile) -> Build | None:
    """Return the release that the file names, if it names just one."""
    spec = conda.find("pytorch")
    exact = re.fullmatch(r"(?:==)?(\d+\.\d+\.\d+)(?:\.\*)?", spec.version) if spec else None
    return Build(exact[1], source="conda", known=False) if exact else None


def _conda_python(file: EnvironmentFile) -> str:
    spec = file.conda.find("python") if file.conda else None
    exact = re.fullmatch(r"(?:==)?(3\.\d+(?:\.\d+)?)(?:\.\*)?", spec.version) if spec else None
    return exact[1] if exact else ""


def allows_python(specifier: str, python: str) -> bool:
    try:
        allowed = SpecifierSet(specifier)
    except InvalidSpecifier:  # conda has forms of its own, and checks them itself.
        return True
    patches = [python] if python != minor(python) else [f"{python}.{n}" for n in range(30)]
    return any(allowed.filter(patches))


def pythons_of(build: Build) -> list[str]:
    """Return the Pythons that a build has wheels for, the best first."""
    if build.pythons:
        return [python for python in _PYTHONS if python in build.pythons]
    usual = rules.default_python(build)  # Of a release before the catalogue, the last that it had.
    is_old = numbers(build.torch) < (2,)
    return [p for p in _PYTHONS if numbers(p) <= numbers(usual) or not is_old]


def _with_most_wheels(file: EnvironmentFile, pythons: Sequence[str], lookups: Lookups) -> str:
    """Return the first Python that all of the file's pins have wheels for, or else the most."""
    listed = [*file.requirements.packages, *file.requirements.locked]
    pins = [text for text in listed if pinned_version(text)]
    lacking = {}
    for python in pythons if pins and pythons[1:] else ():
        lacking[python] = len(lookups.without_wheels(asked_of_index(pins, python), python))
        if not lacking[python]:
            break
    return min(lacking, key=lacking.__getitem__, default=pythons[0])


def _pythons(file: EnvironmentFile) -> list[str]:
    """Return the Pythons that the file allows, the best first."""
    if chosen := file.python or _conda_python(file):
        return [chosen]
    spec = file.conda.find("python") if file.conda else None
    wanted = spec.version if spec else file.requirements.python
    return [python for python in _PYTHONS if allows_python(wanted, python)] or [_PYTHONS[0]]


def _has_build(torch: str, python: str, catalog: Catalog) -> bool:
    release, _, tag = torch.partition("+")
    build = catalog.find_build(release, tag) if release else None
    return build is not None and minor(python) in (build.pythons or pythons_of(build))


def _own_torch(file: EnvironmentFile, python: str, cuda: str, catalog: Catalog) -> str:
    """Return the torch that the file installs on this Python, like `2.1.2+cu118`, or ""."""
    asked: dict[str, list[str]] = {name: [] for name in ("torch", *COMPANIONS)}
    for text in _asked(file):
        if package_name(text) in asked and applies(text, python, is_container=True):
            asked[package_name(text)].append(text)
    if file.requirements.locked and not asked["torch"]:
        return ""
    tags = [url.rpartition("/")[2] for url in file.requirements.torch_indexes]
    tag = next((tag for tag in tags if re.fullmatch(r"cpu|cu\d+", tag)), "")
    if pin := next(filter(None, map(pinned_version, asked["torch"])), ""):
        release, _, own_tag = pin.partition("+")
        release = release.partition(".post")[0]  # conda-forge's builds are 2.1.2.post100.
        release += ".0" if release.count(".") == 1 else ""  # To pip, 2.1 is 2.1.0.
        try:
            torch_version(f"{release}+{own_tag}" if own_tag else release)
        except ValueError:
            return ""
        if not own_tag and tag and catalog.find_build(release, tag):
            own_tag = tag
        return f"{release}+{own_tag}" if own_tag and not cuda else release
    if any(Requirement(text).url for text in asked["torch"]):
        return ""
    for release in reversed(catalog.releases()):
        build = catalog.find_build(release, cuda or tag)
        if build and minor(python) in build.pythons and meets(build, [*chain(*asked.values())]):
            return f"{release}+{tag}" if tag and not cuda else release
    return ""


def meets(build: Build, requirements: Sequence[str]) -> bool:
    """Return whether a build, and the companions made for it, are what is required of them."""
    for name in ("torch", *COMPANIONS):
        texts = [text for text in requirements if package_name(text) == name]
        wanted = SpecifierSet(",".join(str(Requirement(text).specifier) for text in texts))
        releases = [build.torch] if name == "torch" else companion_releases(build, name)
        tagged = [f"{release}+{build.variant}" for release in releases]
        if wanted and not any(wanted.filter([*releases, *tagged])):
            return False
    return True


def _why_no_torch(file: EnvironmentFile) -> str:
    asked = [text for text in _asked(file) if package_name(text) in ("torch", *COMPANIONS)]
    if not asked:
        return "it has no torch"
    return f"no build in the catalogue meets {', '.join(asked):.200}"
