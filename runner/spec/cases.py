"""Finds the cases that a matrix file names, with the files that each one needs."""

import glob
import itertools
import math
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from runner import shipped_files
from runner.errors import InputError
from runner.files import digest
from runner.spec import snapshot
from runner.spec.arguments import parameters_in
from runner.spec.case_file import CaseFile
from runner.spec.document import read_document, suggest
from runner.spec.matrix_file import Spec
from runner.spec.own_output import is_report

DEFAULT_TIMEOUT = 600.0
MOST_COMBINATIONS = 100_000
PROJECT = "project"
_CASE_FILES = ("case.yaml", "case.yml")
_VARIABLE = re.compile(r"""(?:environ\[|environ\.get\(|getenv\(|(?=.[A-Z0-9_]{2,}['"]))['"](\w+)""")
_SET_FOR_EACH_CELL = {"PWD", "TMPDIR", "CUDA_VISIBLE_DEVICES"}
# A fixed port or a fixed file under /tmp would collide with the cell next door.
_COLLIDES = re.compile(
    r"""MASTER_PORT['"]\]\s*=\s*(str\()?['"]?\d|MASTER_PORT['"]\s*:\s*['"]\d|tcp://[\w.]+:\d"""
    r"""|\.bind\(\([^,]*,\s*[1-9]|['"](file://)?/(tmp|dev/shm)/[\w.-]+['"]"""
)


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    file: CaseFile
    #: The staged tree that holds it, its folder within that tree, and its script within that.
    tree: str
    folder: str
    script: str
    #: Staged path -> the file on this machine; the project's files too.
    files: snapshot.Files
    digest: str
    timeout: float
    exclusive: bool
    uses_helper: bool
    #: Words in its code that could be the names of variables that it reads.
    variables: frozenset[str]
    #: Whether it starts in its tree's root, and not in its own folder.
    starts_at_root: bool = False

    @property
    def size(self) -> int:
        return math.prod(map(len, self.file.params.values()))

    def combinations(self) -> list[dict[str, Any]]:
        params = self.file.params
        return [dict(zip(params, row, strict=True)) for row in itertools.product(*params.values())]


def find_cases(spec: Spec) -> list[Case]:
    paths: dict[Path, None] = {}
    for index, pattern in enumerate(spec.file.cases or ["cases/*"]):
        found = list(filter(is_case, paths_at(spec, pattern)))
        if not found and spec.file.cases:
            raise spec.document.error(
                ("cases", index),
                f"no case is at {pattern!r}",
                "List scripts, or folders with a case.yaml, under `cases`, relative to this file.",
            )
        paths |= dict.fromkeys(found)
    cases = load_cases(list(paths), spec)
    seen: dict[str, Path] = {}
    for case, path in zip(cases, paths, strict=True):
        if seen.setdefault(case.name, path) != path:
            raise spec.document.error(
                ("cases",), f"{seen[case.name]} and {path} are both {case.name!r}", "Rename one."
            )
    return cases


def locate_case(text: str) -> Path:
    """A script, a case's folder, or the name of a case under cases/ or of one that ships."""
    for path in (Path(text), Path("cases", text), shipped_files.CASES / text):
        if path.is_file() or _case_file(path):
            return (path.parent if path.name in _CASE_FILES else path).resolve()
    shipped = sorted(path.name for path in shipped_files.CASES.iterdir() if _case_file(path))
    raise InputError(f"no script, case folder or shipped case is {text!r}", suggest(text, shipped))


def _case_file(folder: Path) -> Path | None:
    return next((folder / name for name in _CASE_FILES if (folder / name).is_file()), None)


def is_case(path: Path) -> bool:
    script = path.is_file() and path.suffix == ".py" and path.stem != "__init__"
    return script or _case_file(path) is not None


def paths_at(spec: Spec, pattern: str) -> list[Path]:
    if pattern.startswith("shipped:"):
        paths = sorted(shipped_files.CASES.glob(pattern.removeprefix("shipped:").strip("/") or "*"))
    elif (exact := spec.path(pattern)).exists():
        paths = [exact]
        if exact.is_dir() and not _case_file(exact):
            paths = sorted(exact.iterdir())
    else:
        names = glob.glob(pattern, root_dir=spec.folder, recursive=True)
        paths = [spec.folder / name for name in sorted(names)]
    paths = [path.parent if path.name in _CASE_FILES else path for path in paths]
    return [p.parent.resolve() / p.name if p.is_file() else p.resolve() for p in paths]


def _project(spec: Spec) -> Path | None:
    if not spec.file.project:
        if spec.file.workdir == "project":
            raise spec.document.error(("workdir",), "there is no project", "Add `project: .`")
        return None
    project = spec.path(spec.file.project).resolve()
    if not project.is_dir():
        raise spec.document.error(("project",), f"the folder {project} does not exist")
    return project


def load_cases(paths: list[Path], spec: Spec | None = None) -> list[Case]:
    """Loads scripts and case folders, given by absolute path, with what `spec` sets for them."""
    project, timeout = (_project(spec), spec.file.timeout) if spec else (None, None)
    listing = cache(snapshot.list_folder)
    scripts = {path for path in paths if path.is_file()}
    cases = []
    for path in paths:
        if path in scripts:
            file, home = CaseFile(script=path.name), path.parent
            files = snapshot.files_beside(path, scripts, listing(home))
        else:
            file, home = _read_case_file(path), path
            files = snapshot.files_under(path)
        cases.append(_case(path, file, home, files, timeout, project))
    return _with_project(cases, paths, project, spec) if spec and project else cases


def _with_project(cases: list[Case], paths: list[Path], project: Path, spec: Spec) -> list[Case]:
    everything = snapshot.files_under(project, gitignore=True)
    staged = {f"{PROJECT}/{name}": path for name, path in everything.items()}
    # Editing one case or the matrix, or writing a report, must not make every result stale.
    apart = {*paths, spec.document.path.resolve()} - {project}
    own = {name: p for name, p in everything.items() if apart.isdisjoint((p, *p.parents))}
    version = snapshot.files_digest({n: p for n, p in own.items() if not is_report(p)})
    cases = [replace(c, files=staged | c.files, digest=digest(c.digest, version)) for c in cases]
    for index, case in enumerate(cases):
        if spec.file.workdir == "project" and case.tree == PROJECT:
            cases[index] = replace(case, starts_at_root=True, digest=digest(case.digest, PROJECT))
    return cases


def _read_case_file(folder: Path) -> CaseFile:
    path = _case_file(folder)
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


def _case(
    path: Path,
    file: CaseFile,
    home: Path,
    files: snapshot.Files,
    timeout: float | None,
    project: Path | None,
) -> Case:
    name = path.stem if path.is_file() else path.name
    tree, place = f"cases/{digest(str(path))}", Path()
    if project and home.is_relative_to(project):
        tree, place = PROJECT, home.relative_to(project)
    script = place / file.script
    code = "".join(snapshot.read_code(p) for p in files.values() if p.suffix == ".py")
    collides = bool(_COLLIDES.search(code + repr(file.args)))
    return Case(
        name=name,
        file=file,
        tree=tree,
        folder="/".join(script.parts[:-1]),
        script=script.name,
        files={(tree / place / relative).as_posix(): p for relative, p in files.items()},
        # case.yaml counts by its meaning, so that one more value reruns no other combination.
        digest=digest(
            snapshot.files_digest({n: p for n, p in files.items() if n not in _CASE_FILES}),
            file.model_dump(
                exclude={"params", "description", "source", "repeat"}, exclude_defaults=True
            ),
        ),
        timeout=file.timeout or timeout or DEFAULT_TIMEOUT,
        exclusive=collides if file.exclusive is None else file.exclusive,
        uses_helper="matrix_case" in code,
        variables=frozenset(_VARIABLE.findall(code)) - _SET_FOR_EACH_CELL,
    )
