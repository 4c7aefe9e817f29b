"""Expands the axes of a matrix file into environments, and says why any combination is dropped."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from runner import catalog as rules
from runner.catalog import Catalog
from runner.model.build import Build, Source
from runner.model.environment import Environment, Origin
from runner.plan.exclude import excludes_environment
from runner.plan.options import with_options
from runner.spec.document import Place
from runner.spec.fields import is_image_path
from runner.spec.matrix_file import Entry, Spec
from runner.util.files import digest
from runner.util.versions import in_series, minor, numbers

MOST_ENVIRONMENTS = 5_000
_AXES = ("torch", "cuda", "cudnn", "python", "source", "backend")


@dataclass
class Expansion:
    environments: list[Environment] = field(default_factory=list)
    #: A combination that does not exist -> why.
    dropped: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)


def expand(spec: Spec, catalog: Catalog, default_backend: Callable[[], str]) -> Expansion:
    entries: list[tuple[Place, Entry]] = [
        (("include", index), entry) for index, entry in enumerate(spec.file.include)
    ]
    if spec.file.matrix:
        entries.insert(0, (("matrix",), spec.file.matrix))
    size = sum(math.prod(len(getattr(e, axis)) or 1 for axis in _AXES) for _, e in entries)
    if size > MOST_ENVIRONMENTS:
        raise spec.document.error(
            entries[0][0],
            f"{size:,} combinations of environment; the limit is {MOST_ENVIRONMENTS:,}",
            "Split the matrix over several files.",
        )

    found = Expansion()
    named: dict[str, Environment] = {}
    for place, entry in entries:
        _check(spec, place, entry)
        base = with_options(spec, place, entry, found.notes)
        axes = {axis: list(dict.fromkeys(getattr(entry, axis))) or [""] for axis in _AXES}
        if not entry.backend:
            axes["backend"] = [_implied_backend(base.origin, spec) or default_backend()]
        rows = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
        for row in rows:
            env = _resolve(base, entry, row, catalog, found.notes)
            env = replace(env, name=_name(env, entry, axes))
            if excludes_environment(spec.file.exclude, env):
                continue
            # One that was asked for alone stays in the table, as `unavailable`.
            if env.missing and len(rows) > 1 and _release_exists(env, catalog):
                found.dropped[env.name] = env.missing
            else:
                _add(named, env, entry, spec, place)
        if axes["backend"] == ["local"] and (entry.shm_size or entry.memory or entry.mounts):
            found.notes["`shm_size`, `memory` and `mounts` do nothing on the local backend."] = None
        if axes["backend"] == ["apptainer"] and (entry.shm_size or entry.memory):
            found.notes["`shm_size` and `memory` do nothing on the apptainer backend."] = None
    found.environments = list(named.values())
    return found


def _implied_backend(origin: Origin, spec: Spec) -> str:
    if origin is Origin.IMAGE_FILE:
        return "apptainer"
    if origin is Origin.IMAGE:
        return "apptainer" if spec.file.slurm else "docker"
    return "local" if origin is Origin.INTERPRETER else ""


def environment_for(
    torch: str, backend: str, catalog: Catalog, *, cuda: str = "", python: str = ""
) -> Environment:
    """The environment that `{torch: ..., backend: ...}` stands for in a matrix file."""
    row = dict.fromkeys(_AXES, "") | {"torch": torch, "cuda": cuda, "python": python}
    env = _resolve(Environment("", backend), Entry(), row | {"backend": backend}, catalog, {})
    return replace(env, name=_name(env, Entry(), {}))


def _check(spec: Spec, place: Place, entry: Entry) -> None:
    given = entry.image or entry.interpreter
    faults = {
        "torch": not given and not entry.torch and "an environment needs `torch`, or else an "
        "`image` or an `interpreter` that has it",
        "image": entry.image and "local" in entry.backend and "the local backend runs no images",
        "interpreter": entry.interpreter and not entry.image and set(entry.backend) - {"local"}
        and "an `interpreter` of this machine needs `backend: local`",
        "cudnn": given and any(entry.cudnn) and "your own image or interpreter keeps its cuDNN",
        "channel": entry.channel and entry.source == ["wheel"] and "a channel is for conda builds",
    }  # fmt: skip
    if is_image_path(entry.image):
        if set(entry.backend) - {"apptainer"}:
            faults["image"] = "an image that is a file or a folder needs `backend: apptainer`"
        for key in ("packages", "requirements", "template"):
            if getattr(entry, key):
                faults[key] = "nothing is installed into an image that is a file or a folder"
    for key, fault in faults.items():
        if fault:
            raise spec.document.error((*place, key), str(fault))


def _resolve(
    base: Environment, entry: Entry, row: dict[str, Any], catalog: Catalog, notes: dict[str, None]
) -> Environment:
    env = replace(base, backend=row["backend"], python=row["python"])
    if not row["torch"]:
        return env
    asked, _, tag = row["torch"].partition("+")
    cuda = rules.parse_cuda(tag) if tag else row["cuda"]
    torch = catalog.resolve_release(asked)
    conda = row["source"] == "conda" or (entry.channel and not row["source"])
    source: Source = "conda" if conda else "wheel"
    channel = entry.channel if source == "conda" else ""
    build = catalog.find_build(torch, cuda, source, channel)
    stand_in = Build(torch, rules.variant_of(cuda) if cuda else "", source, channel, cuda)
    env = replace(env, build=build or replace(stand_in, known=False), exact_cuda=bool(cuda))
    if env.is_users_own:
        return env
    if build is None:
        return replace(env, missing=_no_build(stand_in, catalog))
    if tag and row["cuda"] not in ("", cuda):
        return replace(env, missing=f"torch {row['torch']} is not a CUDA {row['cuda']} build")
    if not build.known:
        notes[f"torch {build.label} is not in the catalogue; it is tried all the same."] = None

    env = replace(env, python=env.python or rules.default_python(build))
    if build.pythons and minor(env.python) not in build.pythons:
        have = ", ".join(p for p in build.pythons if numbers(p) >= (3, 6) and p[-1] != "t")
        return replace(env, missing=f"torch {torch} has no build for Python {env.python}: {have}")
    return _with_cudnn(env, build, row["cudnn"]) if row["cudnn"] else env


def _with_cudnn(env: Environment, build: Build, cudnn: str) -> Environment:
    if in_series(build.cudnn, cudnn):
        return env
    env = replace(env, cudnn=cudnn)
    if build.cuda == "cpu":
        return replace(env, missing="a CPU build has no cuDNN")
    if build.known and not build.cudnn_package:
        return replace(
            env,
            missing=f"torch {build.label} has cuDNN {build.cudnn} linked statically or built in, "
            "so no other can be loaded",
        )
    if build.cudnn and numbers(build.cudnn)[0] != numbers(cudnn)[0]:
        major = numbers(build.cudnn)[0]
        return replace(env, missing=f"torch {build.label} can load only a cuDNN {major}")
    if not build.cudnn_package and build.source == "wheel":
        return replace(env, missing=f"the cuDNN package of torch {build.label} is not known")
    return env


def _no_build(wanted: Build, catalog: Catalog) -> str:
    others = catalog.builds(wanted.torch, wanted.source, wanted.channel)
    kind = "conda package" if wanted.source == "conda" else "wheel"
    if not others:
        return f"there is no {kind} of torch {wanted.torch}"
    have = ", ".join(build.cuda for build in others)
    return f"torch {wanted.torch} has no {kind} for CUDA {wanted.cuda}; it has {have}"


def _release_exists(env: Environment, catalog: Catalog) -> bool:
    """A release that never was is a slip to be shown, not a gap in the grid."""
    return catalog.find_build(env.torch) is not None


def _name(env: Environment, entry: Entry, axes: dict[str, list[str]]) -> str:
    build = env.build
    parts = {
        "torch": build and f"torch{build.torch}",
        "cuda": build and (build.variant if env.cuda else ""),
        "cudnn": env.cudnn and f"cudnn{env.cudnn}",
        "source": build and build.source == "conda" and "conda",
        "python": env.python and f"py{env.python}",
        "backend": env.backend,
    }
    if entry.name:
        varying = (part for axis, part in parts.items() if part and len(axes[axis]) > 1)
        return "-".join([entry.name, *map(str, varying)])
    if env.is_users_own:
        own = env.image.rpartition("/")[2].partition("@")[0].removesuffix(".sif")
        own = re.sub(r"[^\w.+-]", "-", own) or "python"
        return f"{own[:80]}-{env.backend}"
    return "-".join(str(part) for part in parts.values() if part)


def _add(
    named: dict[str, Environment], env: Environment, entry: Entry, spec: Spec, place: Place
) -> None:
    def traits(one: Environment) -> str:
        return digest(one.backend, one.settings(), one.variables)

    if env.name in named and traits(named[env.name]) != traits(env):
        if entry.name:
            raise spec.document.error((*place, "name"), f"two environments are {env.name!r}")
        env = replace(env, name=f"{env.name}-{traits(env)[:6]}")
    if twin := named.get(env.name):
        gpus = dict.fromkeys(twin.gpus + env.gpus) if twin.gpus and env.gpus else ()
        env = replace(twin, gpus=tuple(gpus))
    named[env.name] = env
