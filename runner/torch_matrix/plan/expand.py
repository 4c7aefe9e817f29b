"""Expands the axes of a matrix file into environments, and says why any combination is dropped."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch_matrix import catalog as rules
from torch_matrix.catalog import Catalog
from torch_matrix.errors import BuildError, InputError
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.build import Build, Source
from torch_matrix.model.environment import (
    Base,
    Environment,
    Image,
    ImageFile,
    Interpreter,
    Published,
)
from torch_matrix.model.platform import X86, in_container
from torch_matrix.plan.entry_options import base_kind, package_levels, with_options
from torch_matrix.plan.exclude import excludes_environment
from torch_matrix.plan.fit_packages import Level, with_packages, without_packages
from torch_matrix.plan.from_dockerfile import check_dockerfile
from torch_matrix.plan.from_file import UnusableTorchError, completed_row, torch_note, with_file
from torch_matrix.plan.open_axes import OpenAxes, is_whole_range
from torch_matrix.spec.declared.formats import is_dockerfile, read_environment_file, split_extras
from torch_matrix.spec.document import Document, KeyPath
from torch_matrix.spec.matrix_file import Entry, Spec
from torch_matrix.util.files import digest
from torch_matrix.util.versions import (
    axis_requirement,
    in_series,
    is_range,
    minor,
    numbers,
    package_name,
)

MOST_ENVIRONMENTS = 5_000
_SIGNS = {
    "<=": "-le", ">=": "-ge", "!=": "-ne", "~=": "-like", "<": "-lt", ">": "-gt",
    "latest": "-latest", "lowest": "-lowest",
}  # fmt: skip
_AXES = ("torch", "cuda", "cudnn", "python", "source", "backend")
#: Starts the key of a package's axis, since a package may be named as another axis is.
_PACKAGE = "package:"


#: The value of each axis for one environment; "" leaves it open.
Row = dict[str, str]
#: Given an environment, returns the newest nightly that could take the place of its torch.
FindNightly = Callable[[Environment], str]


@dataclass
class Expansion:
    """The environments that a matrix file stands for."""

    environments: list[Environment] = field(default_factory=list)
    #: A combination that does not exist -> why.
    dropped: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    #: The names of the environments that were not asked for alone.
    combinations: set[str] = field(default_factory=set)
    #: By name: makes the environment again, with other values for some of its axes.
    remakers: dict[str, Callable[[Row], Environment]] = field(default_factory=dict)


def expand(
    spec: Spec,
    catalog: Catalog,
    default_backend: Callable[[], str],
    find_nightly: FindNightly | None = None,
    open_axes: OpenAxes | None = None,
) -> Expansion:
    entries = spec.entries
    open_axes = open_axes or OpenAxes(spec, catalog)
    axes_of = {
        key_path: _spread_axes(spec, key_path, entry, open_axes) for key_path, entry in entries
    }
    size = sum(math.prod(map(len, axes.values())) for axes in axes_of.values())
    if size > MOST_ENVIRONMENTS:
        raise spec.document.error(
            entries[0][0],
            f"{size:,} combinations of environment; the limit is {MOST_ENVIRONMENTS:,}",
            "Split the matrix over several files.",
        )

    found = Expansion(notes=dict.fromkeys(spec.notes))
    named: dict[str, Environment] = {}
    for key_path, entry in entries:
        for key, message in _entry_errors(entry):
            raise spec.document.error((*key_path, key), message)
        base = with_options(spec, key_path, entry)
        make = _maker(spec, key_path, entry, base, catalog, found.notes)
        make = partial(_with_lowest, make, open_axes, entry)
        if find_nightly:
            make = partial(_with_nightly, make, find_nightly)
        axes = axes_of[key_path]
        if not entry.backend:
            axes["backend"] = [_implied_backend(base.base, spec) or default_backend()]
        rows = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
        for row in rows:
            env = make(row)
            name_with = partial(_name, env, entry, axes, _is_nightly(row))
            env = replace(env, name=name_with(), identity=name_with(_open_parts(spec, entry, row)))
            if excludes_environment(spec.file.exclude, env):
                continue
            # One that was asked for alone stays in the table, as `unavailable`.
            is_alone = len(rows) == 1 and not (spec.has_new_axes and key_path != entries[0][0])
            may_drop = not is_alone and not _is_nightly(row)
            if env.missing and may_drop and _release_exists(env, catalog):
                found.dropped[env.name] = env.missing
                continue
            name = _add(named, env, entry, spec, key_path)
            found.remakers[name] = partial(_remake, make, row, name)
            if len(rows) > 1:
                found.combinations.add(name)
        if (apt := base.packages.apt) and "local" in axes["backend"]:
            note = f"`apt` does nothing on the local backend: install {' '.join(apt)} yourself."
            found.notes[note] = None
        if len(axes["backend"]) == 1:
            _note_ignored_options(entry, axes["backend"][0], found.notes)
    found.environments = list(named.values())
    found.notes |= open_axes.notes
    return found


def expand_file(
    spec: Spec, path: Path, catalog: Catalog, default_backend: Callable[[], str]
) -> Expansion:
    """Make the one environment of a file that the command line names in place of one."""
    entry = Entry.model_validate({"from": os.path.relpath(path, spec.folder)})
    keys: dict[str, Any] = {"matrix": None, "include": [entry], "exclude": []}
    if spec.file.package_axes:
        keys["packages"] = []
    if not spec.is_from_file:  # The file says what is installed, so no guess at that is added.
        given = (word for flag, word in itertools.pairwise(spec.arguments) if flag == "-r")
        keys["requirements"] = [name for name in given if name in spec.file.requirements]
        if "--install" not in spec.arguments:
            keys["install"] = ""
    file, document = spec.file.model_copy(update=keys), _Argument(spec.document.path)
    return expand(replace(spec, file=file, document=document, varied={}), catalog, default_backend)


class _Argument(Document):
    """Stands in for the matrix file, which has no line for an error to point at."""

    def error(self, key_path: KeyPath, message: str, remedy: str = "") -> InputError:
        return InputError(message, remedy)


def _maker(
    spec: Spec,
    key_path: KeyPath,
    entry: Entry,
    base: Environment,
    catalog: Catalog,
    notes: dict[str, None],
) -> Callable[[Row], Environment]:
    """Read an entry's files, and return a function that makes the environment for a row of axes."""
    levels = package_levels(spec, key_path, entry, notes)
    file = None
    if base.from_file:
        extras = split_extras(entry.from_file)[1]
        file = read_environment_file(base.from_file.path, extras, spec.lookups)
        if file.dockerfile:
            notes |= dict.fromkeys(
                check_dockerfile(spec, key_path, base.from_file, file.dockerfile)
            )

    def make(row: Row) -> Environment:
        if file is None or base.dockerfile:
            env = with_packages(_resolve(base, entry, row, catalog, notes), levels, notes)
            return _with_package_axes(env, row)
        is_as_written = not (row["torch"] or row["cuda"] or row["cudnn"])
        own = Level(file.requirements, chooses_torch=is_as_written)
        try:
            row = completed_row(file, row, catalog, spec.lookups)
        except UnusableTorchError as error:
            message = f"{entry.from_file}: {error}"
            raise spec.document.error((*key_path, "from"), message, "Give `torch` too.") from None
        chosen = row["torch"] if is_as_written else ""
        if chosen and (note := torch_note(entry.from_file, file, chosen, catalog)):
            notes[note] = None
        env = _resolve(base, entry, row, catalog, notes)
        env = with_packages(env, [levels[0], own, levels[1]], notes)
        return _with_package_axes(with_file(env, file), row)

    return make


def _with_lowest(
    make: Callable[[Row], Environment], open_axes: OpenAxes, entry: Entry, row: Row
) -> Environment:
    """Make an environment, with a release in place of each `lowest`."""
    torch, python = open_axes.torch_and_python(row["torch"], row["python"], row["cuda"])
    if not python and not entry.from_file and any(map(is_range, entry.torch)):
        python = open_axes.python_for(torch, row["cuda"])
    return open_axes.with_lowest_packages(make(row | {"torch": torch, "python": python}))


def _is_nightly(row: Row) -> bool:
    return row["torch"].startswith("nightly")


def _with_nightly(make: Callable[[Row], Environment], find: FindNightly, row: Row) -> Environment:
    """Make an environment. A nightly gets the Python and the CUDA that `latest` would."""
    if not _is_nightly(row):
        return make(row)
    newest = make(row | {"torch": row["torch"].replace("nightly", "latest")})
    assert newest.build is not None
    try:
        return make(row | {"torch": find(newest), "python": newest.python})
    except BuildError as error:
        unknown = Build("0.dev0", newest.build.variant, cuda=newest.build.cuda, known=False)
        return replace(newest.with_base(build=unknown), missing=str(error))


def _remake(make: Callable[[Row], Environment], row: Row, name: str, changes: Row) -> Environment:
    """Make an environment with some axes changed, and name it after them."""
    changed = {axis: value for axis, value in changes.items() if value not in ("", row[axis])}
    words = [value if axis == "backend" else axis + value for axis, value in changed.items()]
    return replace(make(row | changed), name="-".join([name, *words]))


def _axes_of(spec: Spec, entry: Entry) -> dict[str, list[str]]:
    """Return the values of each axis of an entry. One that it leaves open has the value ""."""
    axes = {axis: list(dict.fromkeys(getattr(entry, axis))) or [""] for axis in _AXES}
    if base_kind(entry) in (Interpreter, ImageFile):
        return axes
    own = set(map(package_name, entry.listed_packages))
    packages = {name: v for name, v in spec.file.package_axes.items() if name not in own}
    packages |= entry.package_axes | spec.varied
    return axes | {_PACKAGE + name: versions for name, versions in packages.items()}


def _spread_axes(
    spec: Spec, key_path: KeyPath, entry: Entry, open_axes: OpenAxes
) -> dict[str, list[str]]:
    """Return the values of each axis, with the series within each range in its place."""
    axes = _axes_of(spec, entry)
    for axis, values in axes.items():
        if axis in ("torch", "python"):
            axes[axis] = open_axes.spread(axis, values)
        elif axis.startswith(_PACKAGE) and is_whole_range(values):
            levels = package_levels(spec, key_path, entry, {})
            sources = with_packages(Environment("", "local"), levels, {})
            axes[axis] = open_axes.spread(axis.removeprefix(_PACKAGE), values, sources)
    return axes


def _with_package_axes(env: Environment, row: dict[str, str]) -> Environment:
    """Pin the packages that are axes, in place of any other requirement for them."""
    chosen = {key.removeprefix(_PACKAGE): v for key, v in row.items() if key.startswith(_PACKAGE)}
    if not chosen:
        return env
    env = without_packages(env, chosen)
    pins = [axis_requirement(name, version) for name, version in chosen.items()]
    return env.with_packages(requirements=(*env.packages.requirements, *pins), axes=chosen)


def _note_ignored_options(entry: Entry, backend: str, notes: dict[str, None]) -> None:
    if not backend_kind(backend).sets_limits and (entry.shm_size or entry.memory):
        notes[f"`shm_size` and `memory` do nothing on the {backend} backend."] = None


def _implied_backend(base: Base, spec: Spec) -> str:
    if isinstance(base, ImageFile):
        return "apptainer"
    if isinstance(base, Image):
        return spec.container_backend
    return "local" if isinstance(base, Interpreter) else ""


def environment_for(
    torch: str, backend: str, catalog: Catalog, *, cuda: str = "", python: str = ""
) -> Environment:
    """Return the environment that `{torch: ..., backend: ...}` stands for in a matrix file."""
    row = dict.fromkeys(_AXES, "") | {"torch": torch, "cuda": cuda, "python": python}
    env = _resolve(Environment("", backend), Entry(), row | {"backend": backend}, catalog, {})
    return replace(env, name=_name(env, Entry(), {}))


def _entry_errors(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yield each key that is missing or contradicts another, with a message."""
    kind, backends = base_kind(entry), set(entry.backend)
    if kind is Published and not entry.torch and not entry.from_file:
        yield "torch", "an environment needs `torch`, or `from`, `image` or `interpreter`"
    if entry.from_file and (entry.image or kind is Interpreter):
        yield "from", "`from` takes the place of `image` and `interpreter`"
    if entry.from_file and not entry.torch and (entry.channel or "conda" in entry.source):
        yield "from", "`source` and `channel` beside `from` need `torch`"
    for key in ("context", "target", "args"):
        if getattr(entry, key) and not is_dockerfile(entry.from_file):
            yield key, f"`{key}` is for a Dockerfile under `from`"
    if entry.from_file and kind is Image:
        if "local" in backends:
            yield "from", "the local backend builds no Dockerfile: use docker or apptainer"
        if entry.channel or "conda" in entry.source:
            yield "from", "only a wheel can replace the torch of a Dockerfile"
        if any(entry.cuda) and not entry.torch:
            yield "cuda", "`cuda` beside a Dockerfile needs `torch`"
    if kind is Image and "local" in backends:
        yield "image", "the local backend runs no images"
    if kind is ImageFile and backends - {"apptainer"}:
        yield "image", "an image that is a file or a folder needs `backend: apptainer`"
    if kind is Interpreter and backends - {"local"}:
        yield "interpreter", "an `interpreter` of this machine needs `backend: local`"
    if kind is not Published and any(entry.cudnn):
        yield "cudnn", "cuDNN cannot be replaced in your own image or interpreter"
    if entry.channel and entry.source == ["wheel"]:
        yield "channel", "a channel is for conda builds"
    for key in ("packages", "requirements", "apt", "template"):
        if kind is ImageFile and getattr(entry, key):
            yield key, "nothing is installed into an image that is a file or a folder"


def _resolve(
    base: Environment, entry: Entry, row: dict[str, Any], catalog: Catalog, notes: dict[str, None]
) -> Environment:
    env = replace(base, backend=row["backend"]).with_base(python=row["python"])
    if not row["torch"]:
        return env
    if env.kind.is_container:
        catalog = catalog.for_machine(in_container(catalog.machine))
    asked, _, tag = row["torch"].partition("+")
    cuda = rules.parse_cuda(tag) if tag else row["cuda"]
    torch = catalog.resolve_release(asked, cuda)
    if torch != catalog.resolve_release(asked):
        notes[f"With CUDA {cuda}, `latest` is torch {torch}: no later one is built for it."] = None
    conda = row["source"] == "conda" or (entry.channel and not row["source"])
    source: Source = "conda" if conda else "wheel"
    channel = entry.channel if source == "conda" else ""
    build = catalog.find_build(torch, cuda, source, channel)
    variant = rules.variant_of(cuda) if cuda else ""
    placeholder = Build(torch, variant, source, channel, cuda, machine=catalog.machine)
    env = env.with_base(build=build or replace(placeholder, known=False), exact_cuda=bool(cuda))
    if not env.installs_torch:
        return env
    if build is None:
        return replace(env, missing=_no_build(placeholder, catalog))
    if tag and row["cuda"] not in ("", cuda):
        return replace(env, missing=f"torch {row['torch']} is not a CUDA {row['cuda']} build")
    if not build.known and ".dev" not in torch:
        notes[f"torch {build.label} is not in the catalogue; trying it anyway."] = None
    with_cuda = [other.cuda for other in catalog.builds(torch) if other.cuda != "cpu"]
    if build.default and build.cuda == "cpu" and not cuda and with_cuda:
        have = " or ".join(with_cuda)
        notes[f"The default torch {build.label} has no CUDA. For a GPU, give `cuda` {have}."] = None
    if env.dockerfile:
        return env

    env = env.with_base(python=env.python or rules.default_python(build))
    if build.pythons and minor(env.python) not in build.pythons:
        have = ", ".join(p for p in build.pythons if numbers(p) >= (3, 6) and p[-1] != "t")
        return replace(env, missing=f"torch {torch} has no build for Python {env.python}: {have}")
    return _with_cudnn(env, build, row["cudnn"]) if row["cudnn"] else env


def _with_cudnn(env: Environment, build: Build, cudnn: str) -> Environment:
    if in_series(build.cudnn, cudnn):
        return env
    env = env.with_base(cudnn=cudnn)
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
    if wanted.machine != X86:
        kind = f"{wanted.machine} {kind}"
    if not others:
        return f"there is no {kind} of torch {wanted.torch}"
    have = ", ".join(build.cuda for build in others)
    return f"torch {wanted.torch} has no {kind} for CUDA {wanted.cuda}; it has {have}"


def _release_exists(env: Environment, catalog: Catalog) -> bool:
    """Return whether the release was published. If not, it is a typo to show, not to drop."""
    return not env.torch or catalog.for_machine(X86).find_build(env.torch) is not None


def _open_parts(spec: Spec, entry: Entry, row: Row) -> dict[str, str]:
    """Return the parts of an environment's identity that stand for versions which can move."""
    written = {"torch": entry.torch, "python": entry.python}
    for name, values in (spec.file.package_axes | entry.package_axes | spec.varied).items():
        written[_PACKAGE + name] = values
    parts = {} if row["cuda"] or "+" in row["torch"] else {"cuda": "{}"}
    for axis, value in row.items():
        prefix = "py" if axis == "python" else axis.removeprefix(_PACKAGE)
        if axis in written and value and value not in written[axis]:  # It is one of a range.
            ranges = [text for text in written[axis] if text.startswith(("<", ">", "~", "!"))]
            parts[axis] = f"{prefix}{{{','.join(ranges)}}}"
        elif axis == "python" and not numbers(value):
            parts[axis] = f"{prefix}{{{value}}}"
        elif axis == "torch" and len(numbers(value)) < 3 and not _is_nightly(row):
            parts[axis] = f"{prefix}{{{value}}}"  # `latest`, `lowest`, or a series such as 2.4.
    return parts


def _name(
    env: Environment,
    entry: Entry,
    axes: dict[str, list[str]],
    is_nightly: bool = False,
    instead: dict[str, str] | None = None,
) -> str:
    """Name an environment, with the parts in `instead` in place of its own.

    A nightly's name stays the same from day to day.
    """
    build = env.build
    torch = "torch-nightly" if is_nightly else f"torch{env.torch}"
    packages = {
        _PACKAGE + name: name + _in_words(version)
        for name, version in env.package_axes.items()
        if len(axes[_PACKAGE + name]) > 1
    }
    parts = {
        "torch": torch if build else "",
        "cuda": build.variant if build and env.cuda else "",
        "cudnn": f"cudnn{env.cudnn}" if env.cudnn else "",
        "source": "conda" if build and build.source == "conda" else "",
        **packages,
        "python": f"py{env.python}" if env.python else "",
        "backend": env.backend,
    }
    # A release that the catalogue lacks has no CUDA in its name until the catalogue gains it.
    shown = {"cuda", *(axis for axis, part in parts.items() if part)}
    parts |= {axis: part for axis, part in (instead or {}).items() if axis in shown}
    if entry.name:
        varying = (part for axis, part in parts.items() if part and len(axes[axis]) > 1)
        return "-".join([entry.name, *varying])
    if entry.from_file:
        file = re.sub(r"[^\w.+]+", "-", entry.from_file.lstrip("./~")).strip("-")[-80:]
        given = (part for axis, part in parts.items() if part and any(axes[axis]))
        return "-".join([file, *given])
    if env.is_users_own:
        own = env.image.rpartition("/")[2].partition("@")[0].removesuffix(".sif")
        own = re.sub(r"[^\w.+-]", "-", own) or "python"
        return "-".join([own[:80], *packages.values(), env.backend])
    return "-".join(filter(None, parts.values()))


def _in_words(version: str) -> str:
    """Spell a version or a range so that a shell takes it unquoted: `<2` becomes `-lt2`."""
    for sign, word in _SIGNS.items():
        version = version.replace(sign, word)
    return re.sub(r"\.?\*|[,=!]", "", version)


def _add(
    named: dict[str, Environment], env: Environment, entry: Entry, spec: Spec, key_path: KeyPath
) -> str:
    """Add an environment unless it is there already, and return the name that it has."""

    def traits(one: Environment) -> str:
        return digest(one.backend, one.settings(), one.variables)

    if env.name in named and traits(named[env.name]) != traits(env):
        if entry.name:
            raise spec.document.error((*key_path, "name"), f"two environments are {env.name!r}")
        env = replace(env, name=f"{env.name}-{traits(env)[:6]}")
    if duplicate := named.get(env.name):
        gpus = dict.fromkeys(duplicate.gpus + env.gpus) if duplicate.gpus and env.gpus else ()
        # Where `latest` is also listed by its number, it has to be found again once it moves.
        identity = env.identity if "{latest" in env.identity else duplicate.identity
        env = replace(duplicate, gpus=tuple(gpus), identity=identity)
    named[env.name] = env
    return env.name
