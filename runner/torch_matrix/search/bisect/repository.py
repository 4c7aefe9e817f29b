"""Reads the user's git repository, and checks commits out elsewhere. It never writes to it."""

import filecmp
import os
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from torch_matrix.analysis.wording import some
from torch_matrix.errors import BuildError, InputError
from torch_matrix.project.project import Checkout, Project
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import run_program

#: A hook of git's sets these, and they would lead every command to the user's repository.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def _git(folder: Path, *arguments: str) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    command = ["git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-C", str(folder)]
    return run_program([*command, *arguments], f"git {arguments[0]}", Cancel(), variables)


class Repository:
    """The repository around a folder."""

    def __init__(self, folder: Path) -> None:
        try:
            self.root = Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\n"))
        except BuildError as error:
            message = f"--git: no repository can be read at {folder}: {error.message}"
            raise InputError(message, "Run it in the project's checkout.") from None

    def check_is_clean(self) -> None:
        if changed := _git(self.root, "status", "--porcelain", "-uno").splitlines():
            names = some([line[3:] for line in changed])
            raise InputError(
                f"the repository is dirty: no commit has the uncommitted changes in {names}",
                "Commit or stash them.",
            )

    def commit(self, flag: str, revision: str) -> str:
        """Return the full hash of a branch, a tag or any other revision."""
        arguments = "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        try:
            return _git(self.root, *arguments).strip()
        except BuildError:
            message = f"{flag}: the repository has no commit {revision!r}"
            raise self._error(message, "Give a hash, a tag or a branch.") from None

    def line_between(self, a: str, b: str) -> list[str]:
        """Return the commits from the older to the newer, by first parents where possible."""
        for old, new in ((a, b), (b, a)):
            lines = _git(self.root, "rev-list", "--parents", "--ancestry-path", f"{old}..{new}")
            parents = {commit: rest for commit, *rest in map(str.split, lines.splitlines())}
            if parents or old == new:
                line = [new]
                while line[-1] != old:
                    line.append(next(p for p in parents[line[-1]] if p in parents or p == old))
                return line[::-1]
        raise self._error(
            f"neither of {a[:10]} and {b[:10]} is an ancestor of the other",
            "For one end, give the commit that `git merge-base` prints for the two.",
        )

    def _error(self, message: str, remedy: str) -> InputError:
        if _git(self.root, "rev-parse", "--is-shallow-repository").strip() == "true":
            return InputError(
                f"{message}, as it is a shallow clone", "Run `git fetch --unshallow`."
            )
        return InputError(message, remedy)

    def merged_branch(self, before: str, merge: str) -> tuple[str, str] | None:
        """Return the start and the end of the branch that a commit merged, if it merged one."""
        parents = _git(self.root, "rev-parse", f"{merge}^@").split()
        if len(parents) != 2 or before not in parents:
            return None
        (tip,) = set(parents) - {before}
        try:
            start = _git(self.root, "merge-base", before, tip).strip()
        except BuildError:  # The two have no history in common.
            return None
        return None if start == tip else (start, tip)

    def describe(self, commit: str) -> str:
        """Return a commit's day and subject."""
        return _git(
            self.root, "log", "-1", "--no-show-signature", "--format=%as: %s", commit
        ).strip()

    def check_out(self, commit: str, folder: Path, wanted: Iterable[Path]) -> None:
        """Check a commit out, with those of the `wanted` paths that it does not have yet."""
        _clone(self.root, commit, folder)
        for path in wanted:
            place = folder / path.relative_to(self.root)
            if not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if path.is_dir() else shutil.copy)(path, place)

    def add_untracked(self, folder: Path) -> None:
        """Give a checkout the user's untracked files, which a build may need."""
        for path in self._untracked:
            place = folder / path.relative_to(self.root)
            if not os.path.lexists(place) and not any(p.is_file() for p in place.parents):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(path)

    def compare(self, folder: Path) -> Checkout:
        """Return how the commit that is checked out in `folder` differs from the user's files."""
        files, links = {}, {}
        for name in _tracked_names(folder):
            path, theirs = self.root / name, folder / name
            if theirs.is_symlink():
                if not path.is_symlink() or os.readlink(path) != os.readlink(theirs):
                    links[str(path)] = os.readlink(theirs)
            elif theirs.is_file() and not _is_same_file(path, theirs):
                files[str(path)] = theirs
        if (self.root / ".git").is_dir():
            files |= {f"{self.root}/.git/{n}": folder / ".git" / n for n in ("HEAD", "index")}
        else:  # A worktree or a submodule.
            links[f"{self.root}/.git"] = f"{folder}/.git"
        gone = (name for name in _tracked_names(self.root) if not os.path.lexists(folder / name))
        return Checkout(self.root, folder, files, links, [str(self.root / name) for name in gone])

    @cached_property
    def _untracked(self) -> list[Path]:
        tracked = {self.root / name for name in _tracked_names(self.root)}
        files = Project(self.root).listed_copy.files.values()
        return [
            path for path in files if path.is_file() and tracked.isdisjoint([path, *path.parents])
        ]


def _tracked_names(folder: Path) -> list[str]:
    """Return the paths of the files that git tracks, in checked-out submodules too."""
    names = []
    for name in filter(None, _git(folder, "ls-files", "-z").split("\0")):
        if (folder / name / ".git").exists() and not (folder / name).is_symlink():
            names += [f"{name}/{inner}" for inner in _tracked_names(folder / name)]
        else:
            names.append(name)
    return names


def _is_same_file(a: Path, b: Path) -> bool:
    if a.is_symlink() or not a.is_file() or os.access(a, os.X_OK) != os.access(b, os.X_OK):
        return False
    return filecmp.cmp(a, b, shallow=False)


def _clone(source: Path, commit: str, folder: Path) -> None:
    """Check a commit out, with those of its submodules that the user has, and with no network."""
    _git(source, "clone", "--quiet", "--shared", "--no-checkout", "--", str(source), str(folder))
    _git(folder, "checkout", "--quiet", "--detach", commit)
    for entry in _git(folder, "ls-tree", "-r", "-d", "-z", commit).split("\0"):
        about, _, name = entry.partition("\t")
        if about.startswith("160000") and (source / name / ".git").exists():
            _clone(source / name, about.split()[2], folder / name)
