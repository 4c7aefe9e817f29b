"""The commands that a report tells its reader to run."""

import re
import shlex
from functools import lru_cache
from itertools import dropwhile, takewhile

from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.model.result import MEASURED, Result, Run
from torch_matrix.report.merge import Definition, origin

_quote = lru_cache(maxsize=4096)(shlex.quote)
# `--case` takes a glob that has no escapes, so `?` is the closest match for a star. It also stands
# for what would not survive being printed on one line.
_NOT_LITERAL = re.compile(r"[*\x00-\x1f\x7f-\x9f]|[^\S ]|(?<= ) ")
_NOT_PRINTED = re.compile(r"[\x00-\x1f\x7f-\x9f]|[^\S ]|(?<= ) ")
_ESCAPED = re.compile(rf"['\\]|{_NOT_PRINTED.pattern}")


@lru_cache(maxsize=4096)
def _pattern(label: str) -> str:
    return shlex.quote(_NOT_LITERAL.sub("?", label))


def _word(word: str) -> str:
    """Quote a word of the user's so that it survives being printed on one line."""
    if word.startswith("~/"):  # A scrubbed home folder, which the shell must expand.
        return f"~/{_word(word[2:])}"
    if not _NOT_PRINTED.search(word):
        return _quote(word)
    escaped = _ESCAPED.sub(lambda c: "".join(f"\\x{b:02x}" for b in c[0].encode()), word)
    return f"$'{escaped}'"


def _matrix_part(source: Definition) -> str:
    """Return the flags that give the environment's matrix: its file, and those on top of it."""
    words = [] if source.matrix_file in ("", "matrix.yaml") else ["-f", source.matrix_file]
    words += takewhile(lambda word: word != "--", source.arguments)
    return "".join(f" {_word(word)}" for word in words)


def env_part(run: Run, env: str) -> str:
    source = origin(run, env)
    return f"matrix run{_matrix_part(source)} --env {_quote(source.name)}"


def command_part(run: Run, env: str) -> str:
    """Return `-- COMMAND` for a run that was given one, and so has no case to name."""
    words = dropwhile(lambda word: word != "--", origin(run, env).arguments)
    return "".join(f" {_word(word)}" for word in words)


def case_part(label: str) -> str:
    return f" --case {_pattern(label)}"


def gpu_part(gpu: str) -> str:
    return f" --gpu {'none' if gpu == 'cpu' else _quote(gpu)} --rerun"


def repeats_part(cell: Result) -> str:
    """Return `--repeat N` where one run could not show what the cell's N runs showed.

    A steady cell that was repeated only to confirm a finding needs none.
    """
    runs = len(cell.attempts)
    if runs > MAX_RUNS or (runs > 1 and cell.status == "flaky"):
        return f" --repeat {runs}"
    return ""


def repeat_command(run: Run, cell: Result) -> str:
    """Return the command that runs a cell again. The HTML page joins the same parts itself."""
    command = command_part(run, cell.env)
    case = "" if command else case_part(cell.label)
    return env_part(run, cell.env) + case + gpu_part(cell.gpu) + repeats_part(cell) + command


def trace_command(run: Run, a: Result, b: Result, time: bool = False) -> str:
    """Return the command that finds the call at which two cells part, or one cell goes wrong."""
    first, second = origin(run, a.env), origin(run, b.env)
    command = command_part(run, a.env)
    flags = ("" if command else case_part(a.label)) + (" --time" if time else "")
    if a.gpu != "cpu" or any(cell.gpu != "cpu" and cell.status in MEASURED for cell in run.cells):
        flags += f" --gpu {'none' if a.gpu == 'cpu' else _quote(a.gpu)}"
    names = " ".join(map(_quote, dict.fromkeys([first.name, second.name])))
    return f"matrix trace {names}{flags}{_matrix_part(first)}{command}"


def diff_command(run: Run, a: Result, b: Result) -> str:
    first, second = origin(run, a.env), origin(run, b.env)
    names = f"{_quote(first.name)} {_quote(second.name)}"
    return f"matrix diff {names}{_matrix_part(first)}{command_part(run, a.env)}"
