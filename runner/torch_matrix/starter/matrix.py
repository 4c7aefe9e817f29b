"""Turns what a project declares into the environments of a matrix."""

from dataclasses import dataclass, field
from typing import Any

from torch_matrix import catalog
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.platform import this_platform
from torch_matrix.spec.declared import Declared, Lookups, OwnEnvironment
from torch_matrix.spec.flags import Flags
from torch_matrix.starter.versions import Choice, Chooser
from torch_matrix.util.versions import numbers, package_name

Keys = dict[str, Any]


@dataclass
class Starter:
    """The environments that suit a project, as keys of a matrix file."""

    matrix: Keys = field(default_factory=dict)
    include: list[Keys] = field(default_factory=list)
    #: Entries that are only shown, as comments, each with the reason.
    offered: list[tuple[Keys, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_keys(self) -> Keys:
        keys = {"matrix": self.matrix, "include": self.include}
        return {key: value for key, value in keys.items() if value}


def starter_for(project: Declared, flags: Flags, lookups: Lookups, has_docker: bool) -> Starter:
    """Return the oldest and the newest torch that a project allows, and its own environments.

    With `flags.torch`, return just those releases.
    """
    starter, own = Starter(), list(project.environments)
    backend = {"backend": list(flags.backend or ["local"])} if not flags.torch else {}
    conda = next((one for one in own if one.kind == "conda"), None)
    if conda and not project.dependencies:  # Only that file says what the project needs.
        own.remove(conda)
        torches = [list(flags.torch)] if flags.torch else [[], ["latest"]]
        starter.include = [conda.as_keys() | ({"torch": t} if t else {}) | backend for t in torches]
    else:
        _add_releases(starter, _choices(project, flags, lookups), backend)
    for one in [] if flags.torch else own:
        keys = one.as_keys() | ({} if one.kind == "dockerfile" else backend)
        if why := _why_only_offered(one, project, flags, has_docker):
            starter.offered.append((keys, why))
            starter.notes.append(f"{one.file} is left out of the matrix: {why}.")
        else:
            starter.include.append(keys)
    return starter


def _choices(project: Declared, flags: Flags, lookups: Lookups) -> list[Choice]:
    cuda = flags.cuda[0] if len(flags.cuda) == 1 and flags.cuda[0] != "default" else ""
    pythons = [python for python in flags.python if numbers(python)]  # The plan fits the others.
    chooser = Chooser(project, catalog.load(machine=this_platform()), lookups, pythons, cuda)
    return list(map(chooser.for_release, flags.torch)) or chooser.oldest_and_newest()


def _add_releases(starter: Starter, choices: list[Choice], backend: Keys) -> None:
    """Put the first choice under `matrix`, with those that differ from it in torch alone."""
    entries: dict[tuple[str, tuple[str, ...]], Keys] = {}
    for choice in choices:
        keys: Keys = {"torch": [], "python": [choice.python]} if choice.python else {"torch": []}
        entry = entries.setdefault((choice.python, choice.lacking), keys | backend)
        entry["torch"].append(choice.torch)
        if choice.lacking and choice is not choices[0]:
            entry["packages"] = list(dict.fromkeys(map(package_name, choice.lacking)))
            starter.notes.append(
                f"Torch {choice.torch} gets newer versions than {', '.join(choice.lacking)}, "
                f"which lack wheels for Python {choice.python} or are too old beside it."
            )
    starter.matrix, *starter.include = entries.values()


def _why_only_offered(
    one: OwnEnvironment, project: Declared, flags: Flags, has_docker: bool
) -> str:
    if one.kind != "lock" and project.is_package and project.dependencies:
        return "the package says what it needs"
    if one.kind != "dockerfile":
        return ""
    if flags.backend and not any(backend_kind(name).is_container for name in flags.backend):
        return "the local backend builds no image"
    return "" if has_docker else "it needs Docker, which was not found"
