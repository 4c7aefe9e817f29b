"""The whole search: one Python at a time, the lowest first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial

from torch_matrix import catalog
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.plan.from_file import allows_python
from torch_matrix.plan.open_axes import known_pythons
from torch_matrix.search.bounds.environments import Choice, Environments, Fixed
from torch_matrix.search.bounds.raising import Evidence, Raising, WrongPythonError
from torch_matrix.search.bounds.suite import FLAKY, SuiteRuns, passing
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trials import Trials
from torch_matrix.spec.declared import Declared
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import has_lower_bound, numbers
from torch_matrix.workspace import Workspace


@dataclass
class Found:
    """What the search has seen."""

    #: The search on the lowest Python that works.
    raising: Raising
    python: Evidence
    #: The tests that do not count, each with the reason.
    ignored: dict[str, str]
    notes: list[str] = field(default_factory=list)


def search_bounds(trials: Trials, subject: Subject, declared: Declared, fixed: Fixed) -> Found:
    on = cache(partial(Environments, trials.workspace, declared.dependencies, fixed))
    pythons = _pythons(trials.workspace, declared, fixed)
    usable = [python for python in pythons if on(python).installable("torch")]
    if not usable:
        torch = f"torch {fixed.torch}" if fixed.torch else "a torch that the project allows"
        raise InputError(f"there is no wheel of {torch} for Python {', '.join(pythons)}")
    is_bounded = has_lower_bound(declared.python)
    if not fixed.python and not is_bounded:
        first = _usual_python(trials.workspace, [on(python) for python in usable])
        pythons = usable = usable[usable.index(first) :]

    # A test that fails only on the lowest Python shows as such only beside a later one.
    later = (usable[1:] if is_bounded else []) or usable
    newest = on(_newest_python(trials.workspace, [on(python) for python in later]))
    with_pins = Choice().changed(newest.pins_for(Choice()))
    suite = SuiteRuns(trials, subject, newest.environment(with_pins))
    python = Evidence(doubts=list(_untried_pythons(declared, fixed)))
    for version in pythons[: pythons.index(newest.python) + 1]:
        raising = Raising(on(version), suite)
        try:
            raising.search()
        except WrongPythonError as error:
            if error.is_proven:
                python = Evidence(false_because=error.reason)
            else:
                python.doubts.append(f"{version}: {error.reason}")
            last = error.reason
        else:
            return _finish(Found(raising, python, suite.ignored), suite)
    raise MatrixError(f"the project could not be tried on any Python up to {version}: {last}")


def _pythons(workspace: Workspace, declared: Declared, fixed: Fixed) -> list[str]:
    if fixed.python:
        return [fixed.python]
    known = known_pythons(workspace.catalog)
    if allowed := [python for python in known if allows_python(declared.python, python)]:
        return allowed
    raise InputError(f"no torch is built for the Python that the project needs: {declared.python}")


def _untried_pythons(declared: Declared, fixed: Fixed) -> Iterator[str]:
    """Say why the search starts above the lowest Python that the project allows, if it does."""
    earlier = [f"3.{n}" for n in range(numbers(fixed.python or "3.6")[1])]
    if any(allows_python(declared.python, python) for python in ["2.7", *earlier]):
        yield (
            "--python keeps earlier ones from being tried"
            if fixed.python
            else "matrix runs no Python before 3.6"
        )


def _usual_python(workspace: Workspace, usable: list[Environments]) -> str:
    """Return the Python that the lowest torch gets by default, for a project that names none."""
    is_bounded = has_lower_bound(str(usable[0].declared["torch"].specifier))
    torches = [torch for envs in usable for torch in envs.installable("torch")]
    torch = min(torches) if is_bounded else max(torches)
    pythons = [envs.python for envs in usable if torch in envs.installable("torch")]
    return _default_among(workspace, str(torch), pythons)


def _newest_python(workspace: Workspace, usable: list[Environments]) -> str:
    """Return the Python for the newest torch."""
    torch = max(envs.installable("torch")[-1] for envs in usable)
    pythons = [envs.python for envs in usable if torch in envs.installable("torch")]
    return _default_among(workspace, str(torch), pythons)


def _default_among(workspace: Workspace, torch: str, pythons: list[str]) -> str:
    """Return a torch's default Python if it is among these, and else the nearest."""
    build = workspace.catalog.find_build(torch)
    default = numbers(catalog.default_python(build) if build else pythons[0])
    return min(pythons, key=lambda python: abs(numbers(python)[1] - default[1]))


def _finish(found: Found, suite: SuiteRuns) -> Found:
    """Make sure that the passes are worth something: the tests must have run."""
    raising = found.raising
    results = [suite.whole(raising.envs.environment(choice)) for choice in raising.choices()]
    empty = [result for result in results if result.status != "pass" and not passing(result)]
    is_explained = False
    try:
        is_explained = raising.doubt_tests_not_run()
    except MatrixError as error:
        found.notes.append(f"Tests that exist only on later releases are unknown: {error.message}")
        if any(test["status"] == "skipped" for result in results for test in result.tests):
            raising.doubt_all("skipped tests may run on later releases")
    if empty and FLAKY in suite.ignored.values():
        raising.doubt_all("all that passes is flaky")
    elif empty and not is_explained:
        raise InputError(
            f"nothing passed in {empty[0].env}, so the command says nothing about bounds: "
            + one_line(empty[0].message, 300)
        )
    found.python.doubts += raising.evidence["python"].doubts
    return found
