"""Writes a first matrix file that fits a project, from the files that the project has."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torch_matrix import catalog
from torch_matrix.errors import InputError
from torch_matrix.model.platform import this_platform
from torch_matrix.project.listing import list_project
from torch_matrix.spec.document import table_at, toml_tables
from torch_matrix.spec.environment_file import read_packages
from torch_matrix.spec.outline import is_named_as_tests
from torch_matrix.spec.project_needs import ProjectNeeds, project_needs
from torch_matrix.spec.requirements import Requirements
from torch_matrix.util.versions import numbers

#: The older release where a project names none. It is the oldest with wheels for every platform.
USUAL_OLDEST = "2.2.2"
_CONDA_FILES = ("environment.yml", "environment.yaml")
_DOCKERFILES = ("Dockerfile", "Containerfile", "docker/Dockerfile")
#: Each lock file, and the key of its packages.
_LOCKS = {"uv.lock": "package", "pylock.toml": "packages"}
_SCRIPTS = ("repro.py", "train.py", "main.py")
_MOST_TEST_PATHS = 4
#: The cases of a project that has no tests and no usual script.
EXAMPLE_CASES = "cases/*"


def starter_for(folder: Path, has_old_wheels: bool, has_docker: bool) -> tuple[str, str] | None:
    """Return the text of a matrix file and its case, or None if the folder holds no project."""
    tests = _test_paths(folder) if folder.is_dir() else None
    needs = project_needs(folder, runs_tests=tests is not None)
    if tests is None:
        needs = ProjectNeeds("." if needs.install else "", needs.to_run)
    entries = list(_own_environments(folder, needs, has_docker))
    if tests is None and not entries and not needs.as_keys():
        return None
    case = _case(folder, tests, needs)
    lines = [
        "# Every combination of these is an environment. "
        "`matrix plan` lists them, `matrix run` runs them.",
        "matrix:",
        *(f"  {line}" for line in _axes(folder, has_old_wheels)),
        "  backend: [local]          # or docker, or both to learn whether the container matters",
        "  # packages: {numpy: [1.26.4, 2.1.3]}    # any package can be an axis",
    ]
    if needs.to_run:
        lines.append(f"  requirements: {needs.to_run}")
    if entries:
        lines += ["", "# The project's own environments. Add `torch:` to one to change only that."]
        lines += ["include:", *(f"  {entry}" for entry in entries)]
    lines.append("")
    if needs.install:
        lines.append(f"install: {json.dumps(needs.install)}")
    if needs.to_test:
        lines.append(f"requirements: {json.dumps(needs.to_test)}")
    lines += ["cases:", f"  - {case}"]
    if case == EXAMPLE_CASES:
        lines.append("  # No tests were found. Name a command of yours instead:")
        lines.append('  # - {name: train, run: "python -m my_package.train --epochs 1"}')
    return "\n".join([*lines, ""]), case


def _own_environments(folder: Path, needs: ProjectNeeds, has_docker: bool) -> Iterator[str]:
    """Yield an item of `include` for each file that describes a whole environment."""
    for name in _existing(folder, _DOCKERFILES)[:1]:
        item = f"- {{from: {name}}}"
        yield item if has_docker else f"# {item}    # needs Docker, which was not found"
    for name in _existing(folder, _CONDA_FILES)[:1]:
        yield f"- {{from: {name}}}"
    for name, key in _LOCKS.items():
        locked = toml_tables(folder / name).get(key, [])
        if any(isinstance(package, dict) and package.get("name") == "torch" for package in locked):
            # With the extra or group of the tests, so that their packages are the locked ones.
            extra = re.search(r"\[\w+\]$", needs.install + needs.to_test)
            chosen = extra[0] if extra and name == "uv.lock" else ""
            yield f"- {{from: {json.dumps(name + chosen) if chosen else name}}}"


def _existing(folder: Path, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if (folder / name).is_file()]


def _test_paths(folder: Path) -> list[str] | None:
    """Return the paths to give pytest: none where it finds them itself, and None for no tests."""
    root = str(folder.resolve())
    files = [Path(os.path.relpath(path, root)) for path in list_project(root).files]
    tops = {path.parts[0] for path in files if is_named_as_tests(path)}
    paths = sorted(top for top in tops - {"build", "cases"} if not top.startswith((".", "-")))
    settings = table_at(toml_tables(folder / "pyproject.toml"), "tool", "pytest")
    if "testpaths" in settings | table_at(settings, "ini_options"):
        return []
    if usual := [path for path in paths if path in ("tests", "test")]:
        return usual
    if not paths:
        return None
    return paths if len(paths) <= _MOST_TEST_PATHS else []


def _case(folder: Path, tests: list[str] | None, needs: ProjectNeeds) -> str:
    if tests is None:
        return next(iter(_existing(folder, _SCRIPTS)), EXAMPLE_CASES)
    # `python -m` makes the folder importable, which would hide a package that was built.
    pytest = ["pytest"] if needs.install else ["python", "-m", "pytest"]
    return f"{{name: tests, run: {json.dumps(shlex.join([*pytest, *tests]), ensure_ascii=False)}}}"


def _axes(folder: Path, has_old_wheels: bool) -> Iterator[str]:
    """Yield the oldest and the newest torch that the project allows, and a Python for both."""
    torch, python = _allowed(folder)
    rows = catalog.load(machine=this_platform())
    pythons = {}
    for release in rows.releases():
        build = rows.find_build(release)
        if (
            build
            and build.default
            and (has_old_wheels or numbers(release) >= numbers(USUAL_OLDEST))
        ):
            pythons[release] = [p for p in build.pythons if python.contains(f"{p}.99")]
    usable = [release for release, own in pythons.items() if own] or list(pythons)
    allowed = list(torch.filter(usable)) or usable
    if not torch.contains("0.1") and any(torch.filter(usable)):
        oldest = allowed[0]
    else:  # The project sets no lower bound.
        oldest = next((r for r in allowed if numbers(r) >= numbers(USUAL_OLDEST)), allowed[0])
    newest = allowed[-1] if allowed[-1] != oldest else usable[-1]
    releases = ["latest" if r == rows.releases()[-1] else r for r in (oldest, newest)]
    yield f"torch: [{', '.join(dict.fromkeys(releases))}]"
    if shared := [version for version in pythons[oldest] if version in pythons[newest]]:
        yield f'python: ["{min(shared, key=numbers)}"]'


def _allowed(folder: Path) -> tuple[SpecifierSet, SpecifierSet]:
    """Return the versions of torch and of Python that the project asks for."""
    listed = Requirements()
    for name in _existing(folder, ("pyproject.toml", "requirements.txt")):
        with suppress(InputError):  # `matrix plan` says what is wrong with it.
            read_packages(folder / name, (), listed)
    project = table_at(toml_tables(folder / "pyproject.toml"), "project")
    python = SpecifierSet()
    with suppress(InvalidSpecifier):
        python = SpecifierSet(str(project.get("requires-python", listed.python)))
    for asked in map(Requirement, listed.packages):
        if asked.name.lower() == "torch" and asked.specifier:
            # Without a build's tag, as in `==2.1.2+cu118`.
            return SpecifierSet(re.sub(r"\+[\w.]+", "", str(asked.specifier))), python
    return SpecifierSet(), python
