"""The commits of the user's project, each in a checkout of its own."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from torch_matrix.model.case import Case
from torch_matrix.model.environment import Environment
from torch_matrix.project.project import Checkout, Project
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
        self._checkout = cache(self._check_out)
        self._case_at = cache(self._make_case)

    def _check_out(self, name: str) -> Checkout:
        root, case = self._repository.root, self._case
        # A test that was written after the fault is not in the commits that it is meant for.
        words = (case.folder / word.partition("::")[0] for word in case.command[1:])
        named = [case.folder, *(Path(os.path.abspath(path)) for path in words)]
        wanted = [p for p in named if p.is_relative_to(root) and os.path.exists(p)]
        folder = self._temp / name[:12] / root.name
        if not folder.exists():
            self._repository.check_out(name, folder, wanted)
            if self._base.install:
                self._repository.add_untracked(folder)
        return self._repository.compare(folder)

    def _make_environment(self, name: str) -> Environment:
        install, root = self._base.install, self._repository.root
        if install and install.folder.is_relative_to(root):
            folder = self._checkout(name).folder / install.folder.relative_to(root)
            install = replace(install, folder=folder)
        return replace(self._base, name=f"commit-{self.short(name)}", install=install)

    def _make_case(self, name: str) -> Case:
        projects = (self._at_commit(project, name) for project in self._case.projects)
        return replace(self._case, projects=tuple(projects))

    def _at_commit(self, project: Project, name: str) -> Project:
        """Return the project with a commit's files. A local cell can reach the whole repository."""
        root = self._repository.root
        if not project.root.is_relative_to(root) and not root.is_relative_to(project.root):
            return project
        if not self._base.kind.is_container and project.root.is_relative_to(root):
            project = replace(project, root=root)
        return replace(project, checkout=self._checkout(name))

    def subject(self, subject: Subject, name: str) -> Subject:
        return replace(subject, case=self._case_at(name))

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
