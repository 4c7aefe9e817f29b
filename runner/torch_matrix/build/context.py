"""Collects a build's context: files from the template's folder, and matrix's own tools."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from torch_matrix.build import conda
from torch_matrix.errors import InputError
from torch_matrix.model.environment import Environment
from torch_matrix.project.listing import is_tool_folder
from torch_matrix.project.own_output import RUN_FILES, is_report, is_run_folder
from torch_matrix.settings import Settings
from torch_matrix.util import shipped_files
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, file_stamp, show_size

MOST_FILES = 20_000
MOST_BYTES = 2 << 30

#: Path in the context -> the file, or the empty folder, on this machine.
Files = dict[str, Path]


def template_files(env: Environment, dockerfile: str) -> Files:
    """Return the template's folder, less its .dockerignore and what no COPY or ADD could read.

    The folder is often a whole project, whose data and secrets must not go to the engine, and
    whose cases must not count towards the image's tag.
    """
    if env.template is None:
        return {}
    folder = env.template.parent
    is_ignored = _read_dockerignore(folder, folder / ".dockerignore")
    files: Files = {}
    size = 0
    for pattern in _source_patterns(dockerfile):
        for path in _walk(folder, pattern, is_ignored):
            name = path.relative_to(folder).as_posix()
            if name in files or path == folder:
                continue
            files[name] = path
            if path != folder.joinpath(*pattern):  # One file that is named may have any size.
                size += path.stat().st_size
            if len(files) > MOST_FILES or size > MOST_BYTES:
                raise InputError(
                    f"{env.template} may copy more than {MOST_FILES:,} files or "
                    f"{show_size(MOST_BYTES)}, among them {name}",
                    f"List what the image does not need in {folder / '.dockerignore'}.",
                )
    return files


def context_digest(env: Environment, dockerfile: str) -> str:
    """Return a digest that changes when a file that the template copies does."""
    files = template_files(env, dockerfile)
    return digest({name: _stamp(path, path.stat().st_ctime_ns) for name, path in files.items()})


def folder_digest(folder: Path, dockerfile: Path) -> str:
    """Return a digest that changes with any file that the build of a Dockerfile could read."""
    # Builders differ on which list holds if the Dockerfile has one of its own, so none is used.
    own_list = dockerfile.with_name(f"{dockerfile.name}.dockerignore")
    lists = [file for file in (own_list, folder / ".dockerignore") if file.is_file()]
    is_ignored = _read_dockerignore(folder, folder / ".dockerignore")
    paths = _walk(folder, [], (lambda _: False) if own_list in lists else is_ignored)
    files = [*lists, *(path for path in paths if path.is_file() and not is_report(path))]
    return digest([(str(f), (s := f.stat()).st_size, s.st_ctime_ns, s.st_mode) for f in files])


@lru_cache(maxsize=4096)
def _stamp(path: Path, changed: int) -> str:
    """Stamp a file once for all environments, until it has `changed` again."""
    return file_stamp(path)


def _source_patterns(dockerfile: str) -> Iterator[list[str]]:
    """Yield the words of COPY and ADD lines as wildcards, each split at its slashes.

    Docker judges the lines. This only narrows the context, and so it errs towards more: from a
    variable on, a word matches anything.
    """
    text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", dockerfile)
    for line in re.findall(r"(?im)^[ \t]*(?:COPY|ADD)\b((?:.*[\\`][ \t]*\n)*.*)", text):
        if "--from=" in line:
            continue
        line = re.sub(r"[\\`][ \t]*\n", "", line).strip()
        words = re.findall(r'"([^"]*)"', line) if line.endswith("]") else line.split()
        for word in words[:-1]:
            pattern = re.sub(r"\$.*", "*", word.strip("'\"")).replace("[^", "[!")
            yield [part for part in posixpath.normpath(pattern).split("/") if part not in ("", ".")]


def _walk(path: Path, pattern: list[str], is_ignored: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the files and empty folders that match `pattern`, or lie in a folder that does."""
    if is_ignored(path) or not os.access(path, os.R_OK):
        return
    if not path.is_dir():
        if path.is_file() and not pattern:
            yield path
        return
    children = sorted(path.iterdir())
    if not children and not pattern:
        yield path
    wanted = pattern[0] if pattern else "*"
    for child in children:
        if child.name == wanted or (fnmatchcase(child.name, wanted) and not _is_generated(child)):
            yield from _walk(child, pattern[1:], is_ignored)


def _is_generated(path: Path) -> bool:
    """Return whether `path` is a cache, an environment, a run's results or a link in a circle."""
    if path.name in ("__pycache__", ".git"):
        return True
    if path.name in RUN_FILES and is_run_folder(os.listdir(path.parent)):
        return True
    if path.is_symlink() and path.parent.resolve().is_relative_to(os.path.realpath(path)):
        return True
    names = os.listdir(path) if path.is_dir() and os.access(path, os.R_OK) else []
    return is_run_folder(names) or is_tool_folder(path.name, names)


def _read_dockerignore(folder: Path, file: Path) -> Callable[[Path], bool]:
    """Return a test for whether a path, with everything under it, is left out."""
    if not file.is_file():
        return lambda _: False
    from docker.utils.build import PatternMatcher

    lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    matcher = PatternMatcher([line for line in lines if not line.startswith("#")])
    exceptions = [p.cleaned_pattern for p in matcher.patterns if p.exclusion]

    def is_ignored(path: Path) -> bool:
        name = path.relative_to(folder).as_posix()
        if path == folder or any(exception.startswith(f"{name}/") for exception in exceptions):
            return False
        return matcher.matches(name)  # type: ignore[arg-type]  # The stub wants a Path.

    return is_ignored


def tool_files(dockerfile: str, settings: Settings, cancel: Cancel, machine: str) -> Files:
    """Return the programs and certificates that the shipped templates copy in."""
    import certifi

    files: Files = {}
    if "ca.pem" in dockerfile:
        files["ca.pem"] = settings.ca_bundle or Path(certifi.where())
    if "COPY exec_stack.py" in dockerfile:
        files["exec_stack.py"] = shipped_files.AGENT / "exec_stack.py"
    if "COPY micromamba" in dockerfile:
        files["micromamba"] = conda.micromamba(settings, cancel, conda.subdir("linux", machine))
    return files
