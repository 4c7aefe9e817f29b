"""Moves one side of a diff toward the other: which changes can be made, and with what result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from torch_matrix.agent.variables import is_secret
from torch_matrix.analysis.differences import Difference, Side, comes_with_torch, is_public
from torch_matrix.catalog import Catalog
from torch_matrix.errors import BuildError
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment, Image, ImageFile, Interpreter
from torch_matrix.plan.fit_packages import for_another_torch, without_packages
from torch_matrix.search.twin import pins, same_build
from torch_matrix.util.versions import minor

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Change:
    """One thing in which a side can be made like the other."""

    difference: Difference
    #: In a variable that is a list, the entry that only one side has.
    entry: str = ""

    @property
    def name(self) -> str:
        return self.difference.name

    @property
    def kind(self) -> str:
        return self.difference.kind


def entries(name: str, side: Side) -> list[str]:
    text = side.variables.get(name, "")
    parts = (text.replace(" ", ":") if name == "LD_PRELOAD" else text).split(":")
    return list(dict.fromkeys(filter(None, parts)))


def run_time_changes(found: Sequence[Difference], start: Side, goal: Side) -> list[Change]:
    """Return the changes that need no build."""
    settings = {
        "shm_size": start.env.kind.sets_limits,
        "memory": start.env.kind.sets_limits,
        "network": start.in_container,
        "mounts": start.in_container,
        "threads": all(start.variables.get(n) == goal.variables.get(n) for n in THREAD_VARIABLES),
    }
    changes = []
    for difference in found:
        name, kind = difference.name, difference.kind
        if kind in ("variable", "inherited"):
            # A secret of the user's shell may be taken away from a case, and is never given to one.
            given = name in goal.variables and name not in goal.env.variables
            if not (given and is_secret(name)):
                changes += [
                    Change(difference, entry) for entry in _unshared_entries(name, start, goal)
                ]
        elif kind == "limit" or (kind == "setting" and settings[name]):
            changes.append(Change(difference))
    return changes


def _unshared_entries(name: str, start: Side, goal: Side) -> list[str]:
    """Return the entries of a list that only one side has, or `[""]` for any other variable.

    Each is a change of its own: one folder of a path may shadow cuDNN, the next hold libcuda.
    """
    is_list = name.endswith("PATH") or name == "LD_PRELOAD"
    if not is_list or not all(is_public(name, s) for s in (start, goal) if name in s.variables):
        return [""]
    ours, theirs = entries(name, start), entries(name, goal)
    return [entry for entry in ours + theirs if (entry in ours) != (entry in theirs)] or [""]


def build_changes(found: Sequence[Difference], start: Side, goal: Side) -> list[Change]:
    """Return the changes of torch, CUDA and Python. Where torch differs, CUDA goes with it."""
    builds = {d.name: d for d in found if d.kind == "build"}
    if "torch" in builds:
        builds.pop("cuda", None)
    if start.env.is_from_image or minor(start.stack["python"]) == minor(goal.stack["python"]):
        builds.pop("python", None)
    return [Change(difference) for difference in builds.values()]


def package_changes(
    found: Sequence[Difference], start: Side, goal: Side, available: Collection[str]
) -> list[Change]:
    """Return the changes of packages. `available` can be had in the goal's version."""
    other_torch = any(change.name != "python" for change in build_changes(found, start, goal))
    return [
        Change(d)
        for d in found
        if d.kind == "package"
        and not (other_torch and comes_with_torch(d.name))
        and (d.name in available if d.name in goal.packages else not start.env.is_from_image)
    ]


def moved(
    start: Side,
    goal: Side,
    changes: Sequence[Change],
    catalog: Catalog,
    own_packages: Mapping[str, str],
) -> Environment:
    """Return `start` with the changes made. `own_packages` can be installed into it again."""
    env = start.env
    variables, limits = dict(env.variables), dict(env.limits)
    for change in changes:
        name = change.name
        if change.kind in ("variable", "inherited"):
            chosen = [other.entry for other in changes if other.difference == change.difference]
            variables[name] = _variable(name, chosen, start, goal)
        elif change.kind == "limit":
            limits[name] = goal.stack["limits"][name]
        elif change.kind != "setting":
            continue
        elif name == "threads":
            variables |= dict.fromkeys(THREAD_VARIABLES, str(goal.stack["threads"]))
        elif name == "network":
            env = replace(env, network=goal.has_network)
        elif name == "mounts":
            env = replace(env, mounts=goal.env.mounts)
        else:
            env = replace(env, **{name: goal.stack[name]})
    env = replace(env, variables=variables, limits=limits)

    builds = {change.name for change in changes if change.kind == "build"}
    packages = {change.name for change in changes if change.kind == "package"}
    if not builds and not packages:
        return env
    if isinstance(env.base, Interpreter | ImageFile):
        raise BuildError(f"nothing can be installed into {env.image or env.interpreter}")
    if isinstance(env.base, Image):
        return _on_image(env, goal, bool(builds), packages, catalog)
    return _rebuilt(env, goal, builds, packages, catalog, own_packages)


def _variable(name: str, chosen: list[str], start: Side, goal: Side) -> str | None:
    if set(chosen) == set(_unshared_entries(name, start, goal)):
        return goal.variables.get(name)
    ours = entries(name, start)
    added = [entry for entry in entries(name, goal) if entry in chosen]
    return ":".join(added + [entry for entry in ours if entry not in chosen]) or None


def _on_image(
    env: Environment, goal: Side, torch: bool, names: set[str], catalog: Catalog
) -> Environment:
    """Install the changes on top of the user's image."""
    wanted = {name: goal.packages[name] for name in names}
    if torch:
        wanted |= {name: goal.packages[name] for name in COMPANIONS if name in goal.packages}
        build = same_build(goal, env.backend, minor(goal.stack["python"]), catalog).build
        assert build is not None
        wanted["torch"] = build.torch if build.default else f"{build.torch}+{build.variant}"
        env = for_another_torch(env.with_base(build=build, exact_cuda=False))
    env = without_packages(env, wanted)
    asked = env.packages.requirements
    is_frozen = not (torch or asked or env.packages.urls)
    return env.with_packages(requirements=asked + pins(wanted), frozen=is_frozen)


def _rebuilt(
    env: Environment,
    goal: Side,
    builds: set[str],
    names: set[str],
    catalog: Catalog,
    own_packages: Mapping[str, str],
) -> Environment:
    python = minor(goal.stack["python"]) if "python" in builds else env.python
    env, packages = env.with_base(python=python), dict(own_packages)
    if builds - {"python"}:
        other = same_build(goal, env.backend, python, catalog)
        if env.conda and other.build and other.build.source == "conda":
            raise BuildError(f"only a wheel can replace the torch of {env.name}")
        env = replace(env, base=other.base).with_base(conda=env.conda)
        env = for_another_torch(env)
        packages = {name: v for name, v in packages.items() if not comes_with_torch(name)}
        packages |= {name: goal.packages[name] for name in COMPANIONS if name in goal.packages}
    if not names and not env.packages.frozen:
        return env
    packages = {name: version for name, version in packages.items() if name not in names}
    packages |= {name: goal.packages[name] for name in names if name in goal.packages}
    cudnn = "" if env.build and env.build.cudnn_package in names else env.cudnn
    return env.with_base(cudnn=cudnn).with_packages(
        requirements=pins(packages), frozen=True, locked=(), constraints=()
    )
