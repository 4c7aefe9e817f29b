"""The commands that a report tells its reader to run."""

import re
import shlex
from functools import lru_cache

from runner.analysis.repeats import MAX_RUNS
from runner.model.result import Result, Run
from runner.report.merge import origin

_quote = lru_cache(maxsize=4096)(shlex.quote)
# `--case` takes a glob that has no escapes, so `?` is the closest match for a star. It also stands
# for what would not survive being printed on one line.
_NOT_LITERAL = re.compile(r"[*\x00-\x1f\x7f-\x9f]|[^\S ]|(?<= ) ")


@lru_cache(maxsize=4096)
def _pattern(label: str) -> str:
    return shlex.quote(_NOT_LITERAL.sub("?", label))


def _file_option(file: str) -> str:
    if file == "matrix.yaml":
        return ""
    # A scrubbed home folder stays outside the quotes, for the shell to expand.
    return f" -f ~/{_quote(file[2:])}" if file.startswith("~/") else f" -f {_quote(file)}"


def env_part(run: Run, env: str) -> str:
    file, name = origin(run, env)
    return f"matrix run{_file_option(file)} --env {_quote(name)}"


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
    return env_part(run, cell.env) + case_part(cell.label) + gpu_part(cell.gpu) + repeats_part(cell)


def diff_command(run: Run, a: Result, b: Result) -> str:
    (file, first), (_, second) = origin(run, a.env), origin(run, b.env)
    return f"matrix diff {_quote(first)} {_quote(second)}{_file_option(file)}"
