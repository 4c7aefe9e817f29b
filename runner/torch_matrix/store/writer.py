"""Writes to a run folder as cells end. One run holds a folder at a time."""

import errno
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from filelock import FileLock, Timeout

from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.result import RETRIED, Result, Run, Stack
from torch_matrix.store import folder as layout
from torch_matrix.util.files import digest, write_atomically

#: Replaced results are dropped from the journal once they hold this many tests.
_MAX_REPLACED_TESTS = 20_000
#: Variables that differ from one terminal or one command to the next.
_SHELL_NOISE = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|GPG_TTY|TMPDIR"
    r"|(SSH|TMUX|TERM|XDG_SESSION|VSCODE)_?\w*"
)


def _variables_digest() -> str:
    return digest(
        {name: text for name, text in os.environ.items() if not _SHELL_NOISE.fullmatch(name)}
    )


def now() -> str:
    """Return the time in the form that results store, which sorts as text."""
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def ignore_in_git(folder: Path) -> None:
    """Make a folder for our output, which git ignores. In one of the user's, only ours is."""
    folder.mkdir(parents=True, exist_ok=True)
    ours = [layout.MANIFEST, layout.RESULTS, layout.PAGE, layout.LOGS, layout.ARTIFACTS]
    ours += [layout.LOCK, layout.UNFINISHED, layout.GIT_IGNORE]
    others = [path for path in folder.iterdir() if path.name not in ours]
    is_shared = not all((path / layout.GIT_IGNORE).exists() for path in others)
    patterns = [f"/{name}" for name in ours] if is_shared else ["*"]
    with suppress(FileExistsError), (folder / layout.GIT_IGNORE).open("x") as stream:
        stream.write("\n".join(["# Written by matrix.", *patterns, ""]))


class Store:
    """Locks a run folder and writes to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_interrupted = False
        self._mutex = threading.Lock()
        self._lock = FileLock(folder / layout.LOCK, thread_local=False)

    def __enter__(self) -> "Store":
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file", "Give --out a folder.")
        if foreign := layout.foreign_file(self.folder):
            raise InputError(
                f"{foreign} was not written by matrix, and a run would replace it",
                "Choose another --out, or move the file.",
            )
        with self._writing(), ExitStack() as on_failure:
            ignore_in_git(self.folder)
            (self.folder / layout.LOGS).mkdir(exist_ok=True)
            on_failure.enter_context(self._lock.acquire(timeout=0))
            self._read()
            self._repair()
            if not self.resumed_since:
                (self.folder / layout.UNFINISHED).write_text(f"{now()} {_variables_digest()}")
            on_failure.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        has_ended = error is None or isinstance(error, InputError)
        if has_ended and not self.is_interrupted:  # Otherwise the next run resumes.
            (self.folder / layout.UNFINISHED).unlink(missing_ok=True)
        with suppress(OSError):  # A full disk leaves the journal as it is.
            self._compact()
        self._lock.release()

    def _compact(self) -> None:
        """Drop the results that later ones replaced, where large suites make them slow to read."""
        results = self._journal.results
        kept = [r for r in results if not r.tests or self._by_key[r.key] is r or not r.key]
        replaced = sum(len(r.tests) for r in results) - sum(len(r.tests) for r in kept)
        if replaced < _MAX_REPLACED_TESTS:
            return
        path = self.folder / layout.RESULTS
        before = path.stat()
        self._journal.results = kept
        self._rewrite()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # The page is still current.

    def _rewrite(self) -> None:
        lines = [layout.stack_line(*entry) for entry in self._journal.stacks.items()]
        lines += map(layout.result_line, self._journal.results)
        write_atomically(self.folder / layout.RESULTS, "".join(lines))

    def _read(self) -> None:
        layout.read_manifest(self.folder)  # Refuses a folder of a later format.
        self._journal = layout.read_journal(self.folder)
        marker = self.folder / layout.UNFINISHED
        began, _, variables = (marker.read_text() if marker.is_file() else "").partition(" ")
        #: When the run began that this one resumes; "" if the last run reached its end. A command
        #: with other variables, as `SEED=2 matrix run`, is another run.
        self.resumed_since = began if began and variables == _variables_digest() else ""
        #: For each cell, the keys of its results that have kept files.
        self._with_artifacts: dict[object, set[str]] = {}
        for result in self._journal.results:
            if result.artifacts and result.key.isalnum():
                self._with_artifacts.setdefault(result.place, set()).add(result.key)
        self._by_key = {result.key: result for result in self._journal.results}
        self._shown = {(r.place, r.env_digest, r.case_digest): r for r in self._journal.results}

    def _repair(self) -> None:
        """Drop damaged lines, so that the next one appended starts on a line of its own."""
        path = self.folder / layout.RESULTS
        if self._journal.warnings:
            self._rewrite()
        elif path.is_file() and path.stat().st_size:
            with path.open("rb+") as stream:
                stream.seek(-1, 2)
                if stream.read(1) != b"\n":
                    stream.write(b"\n")
        self.warnings, self._journal.warnings = self._journal.warnings, []

    def begin(self, manifest: layout.Manifest) -> None:
        self._manifest = manifest
        before = layout.read_manifest(self.folder)
        if before and manifest.shards:
            manifest.shards = sorted({*before.shards, *manifest.shards})
        if before != manifest:
            with self._writing():
                manifest.write(self.folder)

    def find(self, key: str) -> Result | None:
        """Return the latest result with this key, unless its trouble was the runner's."""
        result = self._by_key.get(key)
        return None if result is None or result.status in RETRIED else result

    def reuse(self, result: Result) -> Result:
        """Make a stored result the one that the table shows for its cell."""
        if self._shown[result.place, result.env_digest, result.case_digest].key != result.key:
            return self.add(result)  # An earlier state is back, such as a driver rolled back.
        return result

    def add_artifacts(self, result: Result, files: Mapping[str, str]) -> tuple[str, ...]:
        """Move a cell's files here, in place of those of its earlier runs. Return their paths."""
        folder = Path(layout.ARTIFACTS, result.key)
        for key in self._with_artifacts.pop(result.place, ()):
            shutil.rmtree(self.folder / layout.ARTIFACTS / key, ignore_errors=True)
        with self._writing():
            for name, file in files.items():
                (self.folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, self.folder / folder / name)
                self._with_artifacts[result.place] = {result.key}
        return tuple(str(folder / name) for name in files)

    @property
    def results(self) -> list[Result]:
        """Return all stored results, current or not."""
        return self._journal.results

    def stack(self, key: str) -> Stack:
        return self._journal.stacks.get(key, {})

    def add(self, result: Result, log: str = "", stack: Stack | None = None) -> Result:
        """Store a result with its log and stack, and return it as it was stored."""
        with self._mutex, self._writing():
            lines = ""
            stack_key = digest(stack) if stack else result.stack
            if stack and stack_key not in self._journal.stacks:
                lines = layout.stack_line(stack_key, stack)
            log_path = f"{layout.LOGS}/{result.key}.log" if log else result.log
            if log:
                (self.folder / log_path).write_text(log, encoding="utf-8", errors="replace")
            result = replace(result, stack=stack_key, log=log_path, folder=self.folder)
            with (self.folder / layout.RESULTS).open("a", encoding="utf-8") as stream:
                stream.write(lines + layout.result_line(result))
            if stack:
                self._journal.stacks[stack_key] = stack
            self._journal.results.append(result)
            self._by_key[result.key] = result
            self._shown[result.place, result.env_digest, result.case_digest] = result
            return result

    def run(self) -> Run:
        with self._mutex:
            return layout.assemble(self._manifest, self._journal)

    def page_is_stale(self) -> bool:
        names = (layout.PAGE, layout.MANIFEST, layout.RESULTS)
        paths = [self.folder / name for name in names]
        page, *sources = [path.stat().st_mtime_ns if path.exists() else 0 for path in paths]
        return page <= max(sources)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Turn a failure to lock or write the folder into an error with a remedy."""
        try:
            yield
        except Timeout:
            remedy = "Wait for it, or choose another --out."
            raise MatrixError(f"another run is using {self.folder}", remedy) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                remedy = "Finished cells are kept. Free some space and run again to resume."
                raise MatrixError(f"the disk that holds {self.folder} is full", remedy) from error
            message = f"cannot write to {self.folder}: {error.strerror}"
            raise MatrixError(message, "Choose another --out.") from error


class DryStore(Store):
    """Answers as the folder's `Store` would, but takes no lock and writes nothing."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._read()

    def add(self, result: Result, log: str = "", stack: Stack | None = None) -> Result:
        return result
