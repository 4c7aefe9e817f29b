"""The commands that a report tells its reader to run."""

import re
import shlex
from functools import lru_cache

from runner.report.merge import origin
from runner.store.results import Result, Run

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
    """One run could not show that a cell is flaky, and would replace the result that does."""
    return f" --repeat {len(cell.attempts)}" if len(cell.attempts) > 1 else ""


def repeat_command(run: Run, cell: Result) -> str:
    """In parts, so that the HTML page need not store a command for every cell."""
    return env_part(run, cell.env) + case_part(cell.label) + gpu_part(cell.gpu) + repeats_part(cell)


def diff_command(run: Run, a: Result, b: Result) -> str:
    (file, first), (_, second) = origin(run, a.env), origin(run, b.env)
    return f"matrix diff {_quote(first)} {_quote(second)}{_file_option(file)}"
