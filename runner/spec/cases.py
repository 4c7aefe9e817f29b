"""Loads cases: what each one runs, where, and which of the user's folders it sees."""

import math
import os
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.model.case import Case
from runner.project.project import Project, project_around
from runner.spec.arguments import parameters_in
from runner.spec.case_file import CaseFile
from runner.spec.case_paths import case_file_in, case_paths
from runner.spec.document import read_document, suggest
from runner.spec.matrix_file import Spec
from runner.spec.outline import outline
from runner.util import shipped_files
from runner.util.files import digest, file_digest
from runner.util.redact import public_parameters

DEFAULT_TIMEOUT = 600.0
MOST_COMBINATIONS = 100_000


def find_cases(spec: Spec) -> list[Case]:
    """Load every case of a matrix file."""
    cases = load_cases(case_paths(spec), spec)
    uses = Counter(case.name for case in cases)
    for index, case in enumerate(cases):
        if uses[case.name] > 1 and case.outline.named_as_tests:  # As in unit/ and integration/.
            name = os.path.relpath(case.path.with_suffix(""), spec.folder.resolve())
            cases[index] = replace(case, name=name.replace("/", ".").lstrip("."))
    seen: dict[str, Path] = {}
    for case in cases:
        if seen.setdefault(case.name, case.path) != case.path:
            message = f"{seen[case.name]} and {case.path} are both {case.name!r}"
            raise spec.document.error(("cases",), message, "Rename one.")
    return cases


def load_cases(paths: list[Path], spec: Spec | None = None) -> list[Case]:
    """Load scripts and case folders, given by absolute path, with what `spec` sets for them."""
    loader = _Loader(spec, paths)
    return [loader.load(path) for path in paths]


class _Loader:
    def __init__(self, spec: Spec | None, paths: list[Path]) -> None:
        self._spec = spec
        self._case_paths = {*map(str, paths), *map(str, case_paths(spec, False) if spec else ())}
        self._project = cache(self._new_project)
        self._mentions_helper = cache(_mentions_helper)
        self._root = _project_root(spec) if spec else None
        self._brought = _brought(spec) if spec else []

    def _new_project(self, root: Path) -> Project:
        matrix_file = str(self._spec.document.path.resolve()) if self._spec else ""
        return Project(root, self._brought, self._case_paths, matrix_file)

    def load(self, path: Path) -> Case:
        spec, is_folder = self._spec, path.is_dir()
        file = _read_case_file(path) if is_folder else CaseFile(script=path.name)
        home = path if is_folder else path.parent
        script, roots = home / file.script, self._roots(path)
        code = outline(script)

        folder = script.parent
        is_loose_tests = code.has_tests and not code.has_main and not is_folder
        if is_loose_tests or (spec and spec.file.workdir == "project" and roots[-1] == self._root):
            folder = roots[-1]
        python_path = []
        if spec and spec.file.project:
            python_path = [place for place in (roots[0], roots[0] / "src") if place.is_dir()]
        # Left out, so that one more value of a parameter reruns no other combination.
        unread = {"params", "description", "source", "repeat"}
        return Case(
            name=path.name if is_folder else path.stem,
            file=file,
            path=path,
            script=script,
            outline=code,
            folder=folder,
            projects=tuple(map(self._project, roots)),
            python_path=tuple(python_path),
            digest=digest(
                file_digest(script),
                file.model_dump(exclude=unread, exclude_defaults=True),
                os.path.relpath(folder, home),
                bool(python_path),
            ),
            timeout=file.timeout or (spec and spec.file.timeout) or DEFAULT_TIMEOUT,
            uses_helper=self._mentions_helper(script.parent),
            hidden=public_parameters(file.params, spec.variables if spec else {}),
        )

    def _roots(self, path: Path) -> list[Path]:
        if self._root and path.is_relative_to(self._root):
            return [self._root]
        if self._spec or path.is_relative_to(shipped_files.CASES):
            own = path if path.is_dir() else path.parent
        else:
            own = project_around(path)
        if self._root and self._spec and self._spec.file.project:
            return [self._root, own]
        return [own]


def _project_root(spec: Spec) -> Path:
    root = spec.path(spec.file.project).resolve()
    if not root.is_dir():
        raise spec.document.error(("project",), f"the folder {root} does not exist")
    return root


def _brought(spec: Spec) -> list[str]:
    paths = []
    for index, text in enumerate(spec.file.bring):
        path = Path(os.path.abspath(spec.folder.resolve() / os.path.expanduser(text)))
        if not path.exists():
            raise spec.document.error(("bring", index), f"{text!r} does not exist")
        if not path.is_relative_to(_project_root(spec)):
            message = f"{text!r} is outside the project"
            raise spec.document.error(("bring", index), message, "List it under `mounts`.")
        paths.append(str(path))
    return paths


def _mentions_helper(folder: Path) -> bool:
    """Whether a script here may import matrix_case. Where this misses one, a retry brings it."""
    files = (path for path in folder.glob("*.py") if path.is_file() and os.access(path, os.R_OK))
    return any(b"matrix_case" in path.read_bytes() for path in files)


def _read_case_file(folder: Path) -> CaseFile:
    path = case_file_in(folder)
    assert path is not None
    document = read_document(path)
    file = document.parse(CaseFile)
    scripts = sorted(script.name for script in folder.glob("*.py"))
    script = file.script or (scripts[0] if len(scripts) == 1 else "repro.py")
    if Path(script).is_absolute() or ".." in Path(script).parts:
        raise document.error(("script",), f"{script!r} lies outside the case's folder")
    if not (folder / script).is_file():
        remedy = suggest(script, scripts) if scripts else "Put the script beside case.yaml."
        raise document.error(("script",), f"the script {script!r} does not exist", remedy)
    if (count := math.prod(map(len, file.params.values()))) > MOST_COMBINATIONS:
        raise document.error(
            ("params",), f"{count:,} combinations; the limit is {MOST_COMBINATIONS:,}"
        )
    for index, expected in enumerate(file.expect):
        for name in expected.when.params.keys() - file.params.keys():
            place = ("expect", index, "when", "params", name)
            raise document.error(place, f"no parameter is {name!r}", suggest(name, [*file.params]))
    for name in parameters_in(file.args):
        if name not in file.params:
            remedy = f"{suggest(name, [*file.params])} For the braces themselves: {{{{{name}}}}}"
            raise document.error(("args",), f"no parameter is {name!r}", remedy)
    return file.model_copy(update={"script": Path(script).as_posix()})
