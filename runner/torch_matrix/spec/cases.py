"""Loads cases: what each one runs, where, and which of the user's folders it sees."""

import math
import os
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.project.project import Project, project_around
from torch_matrix.spec import commands
from torch_matrix.spec.arguments import parameters_in
from torch_matrix.spec.case_file import CaseFile, InlineCase
from torch_matrix.spec.case_paths import OTHER_PROGRAMS, case_file_in, case_paths
from torch_matrix.spec.document import Document, KeyPath, read_document, suggest
from torch_matrix.spec.matrix_file import Spec
from torch_matrix.spec.outline import Outline, outline
from torch_matrix.spec.secrets import public_parameters, secrets_in_case, secrets_in_dotenv
from torch_matrix.util import shipped_files
from torch_matrix.util.files import digest, file_digest
from torch_matrix.util.redact import Redactor

DEFAULT_TIMEOUT = 600.0
MOST_COMBINATIONS = 100_000


def find_cases(spec: Spec) -> list[Case]:
    """Load every case of a matrix file."""
    paths = case_paths(spec)
    loader = _Loader(spec)
    cases = [loader.load(path) for path in paths]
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
    for index, item in enumerate(spec.file.cases):
        if isinstance(item, InlineCase):
            cases.append(loader.load_inline(spec, index, item))
            if any(case.name == cases[-1].name for case in cases[:-1]):
                message = f"two cases are {cases[-1].name!r}"
                raise spec.document.error(("cases", index), message, "Give each a `name`.")
    return [case.with_options(spec.steps, spec.cuda_on_cpu) for case in cases]


def load_cases(paths: list[Path], spec: Spec | None = None) -> list[Case]:
    """Load scripts and case folders, given by absolute path, with what `spec` sets for them."""
    loader = _Loader(spec)
    return [loader.load(path) for path in paths]


class _Loader:
    def __init__(self, spec: Spec | None) -> None:
        self._spec = spec
        self._project = cache(self._new_project)
        self._mentions_helper = cache(_mentions_helper)
        self._secrets_in_dotenv = cache(secrets_in_dotenv)
        self._root = _project_root(spec) if spec else None
        self._brought = _brought(spec) if spec else []

    def _new_project(self, root: Path) -> Project:
        matrix_file = str(self._spec.document.path.resolve()) if self._spec else ""
        return Project(root, self._brought, matrix_file)

    def load(self, path: Path) -> Case:
        """Load a case's folder, a script, a notebook or a shell script."""
        spec, is_folder = self._spec, path.is_dir()
        home, roots = path if is_folder else path.parent, self._roots(path)
        if is_folder:
            file = _read_case_file(path)
        elif path.suffix in OTHER_PROGRAMS:
            file = CaseFile(run=[f"./{path.name}"])
        else:
            file = CaseFile(script=path.name)
        name = path.name if is_folder else path.stem
        if file.run:
            return self._case(name, file, path, _command(file, home), home, home, roots)

        script = home / file.script
        code, folder = outline(script), script.parent
        is_loose_tests = code.has_tests and not code.has_main and not is_folder
        if is_loose_tests or (spec and spec.file.workdir == "project" and roots[-1] == self._root):
            folder = roots[-1]
        command = ["python", f"./{os.path.relpath(script, folder)}", *file.args]
        return self._case(name, file, path, command, folder, home, roots, code)

    def load_inline(self, spec: Spec, index: int, file: InlineCase) -> Case:
        """Load a case of the matrix file itself. It starts in that file's folder."""
        key_path, folder = ("cases", index), spec.folder.resolve()
        if bool(file.run) == bool(file.script):
            raise spec.document.error(key_path, "a case needs either `run` or `script`")
        _check_parameters(file, spec.document, key_path)
        try:
            command = _command(file, folder)
        except InputError as error:
            raise spec.document.error((*key_path, "run"), error.message, error.remedy) from None
        root = _project_root(spec)
        roots = [root] if folder.is_relative_to(root) else [root, folder]
        path = folder / spec.document.path.name
        return self._case(file.name, file, path, command, folder, folder, roots)

    def _case(
        self,
        name: str,
        file: CaseFile,
        path: Path,
        command: list[str],
        folder: Path,
        home: Path,
        roots: list[Path],
        code: Outline | None = None,
    ) -> Case:
        spec, script = self._spec, commands.script_of(command, folder)
        code = code or (outline(script) if script else Outline())
        python_path = []
        if spec and spec.file.project:
            python_path = [place for place in (roots[0], roots[0] / "src") if place.is_dir()]
        # Left out, so that one more value of a parameter reruns no other combination.
        unread = {"params", "description", "source", "repeat"}
        secrets = secrets_in_case(command, file.params).union(*map(self._secrets_in_dotenv, roots))
        hide = Redactor(spec.variables if spec else {}, secrets)
        return Case(
            name=name or _name_of(command, hide),
            file=file,
            path=path,
            command=tuple(command),
            script=script,
            outline=code,
            tools=("pytest",) if code.needs_pytest else commands.tools_of(command),
            folder=folder,
            projects=tuple(map(self._project, roots)),
            python_path=tuple(python_path),
            digest=digest(
                file_digest(script) if script else "",
                file.model_dump(exclude=unread, exclude_defaults=True),
                os.path.relpath(folder, home),
                bool(python_path),
            ),
            timeout=file.timeout or (spec and spec.file.timeout) or DEFAULT_TIMEOUT,
            uses_helper=self._mentions_helper(script.parent if script else folder),
            hidden=public_parameters(file.params, hide),
            secrets=frozenset(secrets),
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


def _command(file: CaseFile, folder: Path) -> list[str]:
    """Return the command of a case that has one, once its files are seen to be there."""
    command = commands.spelt_out([*(file.run or [file.script]), *file.args], folder)
    commands.check_files(command, folder)
    return command


def _name_of(command: list[str], hide: Redactor) -> str:
    shown = hide.command(command)
    # Word by word, so that `bash -c 'HF_TOKEN=*** python train.py'` is `train`.
    return commands.name_of(command if shown == command else " ".join(shown).split())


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
    _check_parameters(file, document, ())
    if file.run and file.script:
        raise document.error(("run",), "a case has either `run` or `script`")
    if file.run:
        return file
    scripts = sorted(script.name for script in folder.glob("*.py"))
    script = file.script or (scripts[0] if len(scripts) == 1 else "repro.py")
    if Path(script).is_absolute() or ".." in Path(script).parts:
        raise document.error(("script",), f"{script!r} lies outside the case's folder")
    if not (folder / script).is_file():
        remedy = suggest(script, scripts) if scripts else "Put the script beside case.yaml."
        raise document.error(("script",), f"the script {script!r} does not exist", remedy)
    return file.model_copy(update={"script": Path(script).as_posix()})


def _check_parameters(file: CaseFile, document: Document, case: KeyPath) -> None:
    if (count := math.prod(map(len, file.params.values()))) > MOST_COMBINATIONS:
        message = f"{count:,} combinations; the limit is {MOST_COMBINATIONS:,}"
        raise document.error((*case, "params"), message)
    for index, expected in enumerate(file.expect):
        for name in expected.when.params.keys() - file.params.keys():
            key = (*case, "expect", index, "when", "params", name)
            raise document.error(key, f"no parameter is {name!r}", suggest(name, [*file.params]))
    if not file.fills_parameters:
        return
    for words, name_of_key in ((file.run, "run"), (file.args, "args")):
        for name in parameters_in(words):
            if name not in file.params:
                remedy = (
                    f"{suggest(name, [*file.params])} For the braces themselves: {{{{{name}}}}}"
                )
                raise document.error((*case, name_of_key), f"no parameter is {name!r}", remedy)
