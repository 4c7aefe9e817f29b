"""Finds the packages that differ along with torch, and so could be the cause as well."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torch_matrix.analysis.axes import UNSET
from torch_matrix.analysis.differences import comes_with_torch
from torch_matrix.model.result import Result, Run
from torch_matrix.util.versions import version_key

#: What one release of torch or another requires, and the installers.
_TORCH_NEEDS = re.compile(
    r"filelock|fsspec|jinja2|markupsafe|mpmath|networkx|sympy|typing-extensions|future|dataclasses"
    r"|cmake|lit|mkl.*|intel-.*|tbb|setuptools|pip|wheel|uv"
)


@dataclass(frozen=True)
class Suspect:
    """Names a package whose versions in failing and in passing cells do not overlap."""

    name: str
    #: Those of the failing cells, ascending. `UNSET` stands for not installed.
    versions: tuple[str, ...]
    in_error: bool
    #: The user asked for one version where it fails, and for another where it passes.
    is_varied: bool


def suspects(failing: list[Result], passing: list[Result], run: Run) -> list[Suspect]:
    """Return the suspects: first those that the error names, then those that were asked for."""
    bad, good = ([versions_of(c, run) for c in _one_per_env(cells)] for cells in (failing, passing))
    envs = {cell.env for cell in failing + passing if cell.env in run.environments}
    asked = {name for env in envs for name in _asked(env, run)}
    # Where only torch was asked for and matrix built the rest, all of it came with torch.
    only_torch = not asked and not any(
        run.environments[env].settings.keys() & {"image", "interpreter", "template", "from"}
        for env in envs
    )
    error = failing[0].message.lower().replace("_", "-")
    words = set(re.findall(r"[a-z0-9-]+", error))
    found = []
    for name in sorted({name for versions in bad + good for name in versions} - {"torch"}):
        ours, theirs = ({versions.get(name, UNSET) for versions in side} for side in (bad, good))
        if ours & theirs or (_TORCH_NEEDS.fullmatch(name) and name not in words & asked):
            continue
        if name in words or not (only_torch or comes_with_torch(name)):
            versions = tuple(sorted(ours, key=version_key))
            is_varied = _is_varied(name, failing, passing, run)
            found.append(Suspect(name, versions, name in words, is_varied))
    return sorted(found, key=lambda suspect: (not suspect.in_error, suspect.name not in asked))


def _is_varied(name: str, failing: list[Result], passing: list[Result], run: Run) -> bool:
    bad, good = (
        {_asked(c.env, run).get(name) for c in _one_per_env(s)} for s in (failing, passing)
    )
    return None not in bad | good and bad.isdisjoint(good) and not comes_with_torch(name)


def versions_of(cell: Result, run: Run) -> dict[str, str]:
    """Return the packages that a cell had; where it did not record them, those asked for."""
    return run.stacks.get(cell.stack, {}).get("packages") or _asked(cell.env, run)


def _one_per_env(cells: list[Result]) -> Iterable[Result]:
    return {cell.env: cell for cell in cells}.values()


def _asked(env: str, run: Run) -> dict[str, str]:
    asked: dict[str, str] = {}
    for text in run.settings_of(env).get("packages", ()):
        try:
            wanted = Requirement(text)
        except InvalidRequirement:  # A stored report may hold anything.
            continue
        version = str(wanted.specifier).removeprefix("==")
        asked[canonicalize_name(wanted.name)] = version or "(any version)"
    return asked
