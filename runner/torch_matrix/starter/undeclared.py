"""Adds the packages that a project's tests import, and that none of its lists has."""

from collections.abc import Sequence
from pathlib import Path

from torch_matrix.diagnosis.modules import packages_for
from torch_matrix.project.imports import Need, reach_of
from torch_matrix.spec.declared import Declared, Dependency
from torch_matrix.spec.declared.files import TEST_NAMES
from torch_matrix.spec.outline import is_named_as_tests
from torch_matrix.util.versions import package_name

#: Every environment that runs pytest has these.
_ALWAYS_THERE = ("torch", "numpy", "pytest", "setuptools", "packaging", "typing-extensions")


def add_what_tests_import(project: Declared, command: Sequence[str]) -> None:
    """Add a package for each import at the top of a test's file, if its name is known for sure.

    What the project's own code imports is left alone: its users would not get that either.
    """
    has_conda_list = any(one.kind == "conda" for one in project.environments)
    if not {"pytest", "py.test"} & set(command) or (has_conda_list and not project.dependencies):
        return
    listed = (*project.dependencies, *project.test_dependencies)
    have = {*_ALWAYS_THERE, package_name(project.name or "torch"), *(one.name for one in listed)}
    in_extras = {one.name: one for extra in project.extras.values() for one in extra}
    added = []
    for one in reach_of(command, project.folder).imports:
        names = list(map(package_name, packages_for(one.name)))
        own = in_extras.get(one.module.lower().replace("_", "-"))
        names += [own.name] if own else []
        if one.need is not Need.ALWAYS or not _is_of_tests(Path(one.file)):
            continue
        if names and have.isdisjoint(names):
            known = [in_extras[name] for name in names if name in in_extras]
            dependency = known[0] if known else Dependency(names[0], one.file, one.line)
            project.packages.append(dependency.requirement)
            project.test_dependencies.append(dependency)
            have.add(dependency.name)
            added.append(f"{dependency.name} ({one.place})")
    if added:
        project.notes.append(f"Added what the tests import and no list has: {', '.join(added)}.")


def _is_of_tests(path: Path) -> bool:
    is_named_so = is_named_as_tests(path) or path.name == "conftest.py"
    return is_named_so or path.parts[0] in TEST_NAMES
