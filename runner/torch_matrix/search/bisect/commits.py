"""The commits of the user's project, each in a checkout of its own."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.model.environment import Environment
from torch_matrix.project.project import Project
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisect.repository import Repository
from torch_matrix.search.bisection import Boundary
from torch_matrix.search.subjects import Subject
from torch_matrix.util.text import one_line


class Commits(Candidates):
    """All have one environment. If the project is installed, each has its own build of it."""

    noun = "commit"

    def __init__(
        self, repository: Repository, good: str, bad: str, base: Environment, case: Case, temp: Path
    ) -> None:
        """`temp` is a folder for the checkouts."""
        self._repository, self._base, self._case, self._temp = repository, base, case, temp
        good, bad = repository.commit("--good", good), repository.commit("--bad", bad)
        super().__init__(repository.line_between(good, bad), good, base.backend)
        self._changed = repository.changed_files(good, bad)
        self._case_at = cache(self._make_case)

    def _checkout(self, name: str) -> Path:
        root = self._repository.root
        folder = self._temp / name[:12] / root.name
        if not folder.exists():
            case = self._case
            # A test that was written after the fault is not in the commits that it is meant for.
            words = (case.folder / word.partition("::")[0] for word in case.command[1:])
            named = [case.folder, *(Path(os.path.abspath(path)) for path in words)]
            wanted = [p for p in named if p.is_relative_to(root) and os.path.exists(p)]
            self._repository.check_out(name, folder, wanted)
        return folder

    def _moved(self, path: Path, name: str) -> Path:
        root = self._repository.root
        return self._checkout(name) / path.relative_to(root) if path.is_relative_to(root) else path

    def _moved_text(self, text: str, name: str) -> str:
        """Lead the absolute paths in a word or a variable into a commit's checkout."""
        root, folder = self._repository.root, self._checkout(name)
        parts = (f"{part}/".replace(f"{root}/", f"{folder}/")[:-1] for part in text.split(":"))
        return ":".join(parts)

    def _make_environment(self, name: str) -> Environment:
        base = self._base
        install = base.install and replace(
            base.install, folder=self._moved(base.install.folder, name)
        )
        variables = {
            key: text and self._moved_text(text, name) for key, text in base.variables.items()
        }
        mounts = tuple(
            replace(mount, source=linked)
            if (linked := self._moved(mount.source, name)).is_symlink()
            else mount
            for mount in base.mounts
        )
        return replace(
            base,
            name=f"commit-{self.short(name)}",
            install=install,
            variables=variables,
            mounts=mounts,
        )

    def _make_case(self, name: str) -> Case:
        case = self._case
        projects = [
            Project(
                self._moved(project.root, name),
                [self._moved_text(path, name) for path in project.brought],
                [self._moved_text(path, name) for path in project.case_paths],
            )
            for project in case.projects
        ]
        return replace(
            case,
            path=self._moved(case.path, name),
            command=tuple(self._moved_text(word, name) for word in case.command),
            script=case.script and self._moved(case.script, name),
            folder=self._moved(case.folder, name),
            projects=tuple(projects),
            python_path=tuple(self._moved(path, name) for path in case.python_path),
        )

    def subject(self, subject: Subject, name: str) -> Subject:
        return replace(subject, case=self._case_at(name))

    def check_loaded(self, paths: Collection[str]) -> None:
        """A mix of two commits would blame the one that first uses what is broken today."""
        for path in self._changed:
            if str(self._repository.root / path) in paths:
                raise InputError(
                    f"the case reads {path} from your checkout, and not from each commit",
                    "If the project is installed as editable, give `--install .` with its folder. "
                    "If PYTHONPATH leads there, set it under `env`, or in the command.",
                )

    def short(self, name: str) -> str:
        return name[:10]

    def pin(self, name: str) -> str:
        return name

    def notes(self, boundary: Boundary) -> list[str]:
        later = boundary.good if self.is_backwards else boundary.bad
        return [f"Commit {self.short(later)}, {one_line(self._repository.describe(later), 200)}"]

    def within(self, boundary: Boundary) -> "Commits | None":
        ends = [boundary.good, boundary.bad]
        step = -1 if self.is_backwards else 1
        branch = None if boundary.unknown else self._repository.merged_branch(*ends[::step])
        if not branch:
            return None
        good, bad = branch[::step]
        return Commits(self._repository, good, bad, self._base, self._case, self._temp)
