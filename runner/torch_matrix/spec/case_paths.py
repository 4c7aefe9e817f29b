"""Finds the scripts and case folders that a matrix file, or a command line, names."""

import glob
from collections.abc import Iterator
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.project.listing import list_project
from torch_matrix.spec.document import suggest
from torch_matrix.spec.matrix_file import Spec
from torch_matrix.spec.outline import is_named_as_tests, only_defines, outline
from torch_matrix.util import shipped_files

CASE_FILES = ("case.yaml", "case.yml")
OTHER_PROGRAMS = (".ipynb", ".sh")
_NEVER_CASES = ("__init__.py", "conftest.py")


def case_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in CASE_FILES if (folder / name).is_file()), None)


def locate_case(text: str) -> Path:
    """Find a script, a case's folder, or by name a case under cases/ or one that ships."""
    for path in (Path(text), Path("cases", text), shipped_files.CASES / text):
        if path.name in _NEVER_CASES:
            raise InputError(f"{text} is no case", "Name a script, or a file of tests.")
        if path.is_file() or case_file_in(path):
            return (path.parent if path.name in CASE_FILES else path).resolve()
    shipped = sorted(path.name for path in shipped_files.CASES.iterdir() if case_file_in(path))
    raise InputError(f"no script, case folder or shipped case is {text!r}", suggest(text, shipped))


def case_paths(spec: Spec) -> list[Path]:
    """Return the path of each case. A pattern that finds none is an error."""
    paths: dict[Path, None] = {}
    for index, pattern in _patterns(spec):
        matches = _matches(spec, pattern)
        found = _cases_among(matches)
        if pattern.endswith(OTHER_PROGRAMS):  # Only by name: beside scripts they are helpers.
            found += filter(Path.is_file, matches)
        if not found and spec.file.cases:
            raise spec.document.error(
                ("cases", index),
                f"no case is at {pattern!r}",
                "List scripts, or folders with a case.yaml, under `cases`, relative to this file.",
            )
        paths |= dict.fromkeys(found)
    return list(paths)


def folders_left_out(spec: Spec, cases: list[Path]) -> Iterator[str]:
    """Yield a note for each folder of scripts that a pattern matches and that gave no case."""
    known = {folder for case in cases for folder in (case, *case.parents)}
    for _, pattern in _patterns(spec):
        for path in filter(Path.is_dir, _matches(spec, pattern)):
            if path in known or (path / "__init__.py").exists():
                continue
            if not all(map(only_defines, path.glob("*.py"))):
                yield f"{path.name} is left out: a folder is a case only with a case.yaml."


def _patterns(spec: Spec) -> list[tuple[int, str]]:
    """Return each path or glob under `cases`, with its position."""
    items = spec.file.cases or ["cases/*"]
    return [(index, item) for index, item in enumerate(items) if isinstance(item, str)]


def _matches(spec: Spec, pattern: str) -> list[Path]:
    if pattern.startswith("shipped:"):
        paths = sorted(shipped_files.CASES.glob(pattern.removeprefix("shipped:").strip("/") or "*"))
    elif (exact := spec.path(pattern)).exists():
        paths = [exact]
        if exact.is_dir() and not case_file_in(exact):
            paths = sorted(exact.iterdir()) + _tests_under(exact)
    else:
        names = glob.glob(pattern, root_dir=spec.folder, recursive=True)
        paths = [spec.folder / name for name in sorted(names)]
    paths = [path.parent if path.name in CASE_FILES else path for path in paths]
    return [p.parent.resolve() / p.name if p.is_file() else p.resolve() for p in paths]


def _tests_under(folder: Path) -> list[Path]:
    """Return the files of tests at any depth, less those within a case's folder."""
    files = [Path(path) for path in list_project(str(folder)).files if "test" in path]
    return sorted(
        path
        for path in filter(is_named_as_tests, files)
        if not any(case_file_in(above) for above in path.parents if above.is_relative_to(folder))
    )


def _cases_among(paths: list[Path]) -> list[Path]:
    """Leave out what is no case: conftest.py, and beside files of tests their helper modules."""
    scripts = {p for p in paths if p.is_file() and p.suffix == ".py" and p.name not in _NEVER_CASES}
    if any(map(is_named_as_tests, scripts)):
        scripts = {path for path in scripts if not _is_helper(path)}
    return [path for path in paths if path in scripts or case_file_in(path)]


def _is_helper(path: Path) -> bool:
    return not is_named_as_tests(path) and only_defines(path) and not outline(path).tests
