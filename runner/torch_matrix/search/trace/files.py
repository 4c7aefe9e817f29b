"""Writes what a trace leaves behind: the reproducer, an issue to file, and the answer."""

import re
from pathlib import Path

from torch_matrix.model.result import Stack
from torch_matrix.report.html import write_trace_page
from torch_matrix.report.scrub import Scrubber
from torch_matrix.report.traces import ANSWER
from torch_matrix.search.trace.reproducer import DATA, SCRIPT, Reproducer
from torch_matrix.search.trace.result import TraceResult
from torch_matrix.store.writer import now
from torch_matrix.util.files import write_atomically
from torch_matrix.util.text import one_line

ISSUE, PAGE = "issue.md", "trace.html"
_STACK = ("torch", "cuda", "cudnn", "python", "gpu", "driver", "cpu")


def write_files(
    result: TraceResult, reproducer: Reproducer | None, stacks: dict[str, Stack], folder: Path
) -> None:
    """Write into `folder`, in place of an earlier trace's files, and note the paths in `result`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (SCRIPT, DATA, ISSUE):
        (folder / name).unlink(missing_ok=True)
    if reproducer:
        for name, text in reproducer.files:
            write_atomically(folder / name, text)
        result.reproducer = str(folder / SCRIPT)
        result.reproducer_lines = reproducer.script.count("\n")
        result.holds_user_values = reproducer.holds_user_values
    if reproducer and not result.is_scripts_own:
        result.issue = str(folder / ISSUE)
        write_atomically(folder / ISSUE, Scrubber().text(_issue(result, reproducer, stacks)))
    result.page, result.finished = str(folder / PAGE), now()
    write_atomically(folder / ANSWER, result.to_json() + "\n")
    write_trace_page(folder, folder / PAGE)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`+", text + "`")))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _issue(result: TraceResult, reproducer: Reproducer, stacks: dict[str, Stack]) -> str:
    """Return a report for PyTorch's maintainers. It says nothing of the user's own script."""
    assert result.call is not None
    name = re.sub(r"[^\w. ]", "", result.call.name)
    fails, passes = (stacks.get(n, {}).get("torch") for n in (reproducer.fails, reproducer.passes))
    against = f", and not in {passes}" if passes else ""
    what = {"time": "is slower", "differs": "behaves otherwise"}.get(result.verdict, "goes wrong")
    how = "under torch.compile" if result.compiled else result.call.phase
    parts = [
        f"# `{name}` {what} in torch {fails} ({how})",
        f"This script fails in torch {fails}{against}.",
        _fenced(reproducer.script, "python"),
        _fenced(reproducer.error[:2000]),
    ]
    if len(reproducer.files) > 1:
        parts.append(f"It reads `{DATA}`, which is attached.")
    if result.compiled and result.compiled.stage:
        blamed = filter(None, [result.compiled.stage, result.compiled.compiler_pass])
        parts.append(f"It works eagerly, and goes wrong in {': '.join(blamed)}.")
    if size := result.boundary:
        where = f"dimension {size['dimension']} of `{size['tensor']}`"
        parts.append(f"It passes with {size['passes']} and fails with {size['fails']} in {where}.")
    if result.workaround and result.workaround.scope in ("call", "script"):
        code = _fenced("\n".join(result.workaround.code), "python")
        parts += ["## Workaround", f"{result.workaround.description}.", code]
    rows = [["", *_STACK], ["---"] * (len(_STACK) + 1)]
    for outcome, env in (("passes", reproducer.passes), ("fails", reproducer.fails)):
        if env:
            values = (one_line(str(stacks[env].get(key, ""))).replace("|", "/") for key in _STACK)
            rows.append([outcome, *values])
    parts += ["## Versions", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(parts) + "\n"
