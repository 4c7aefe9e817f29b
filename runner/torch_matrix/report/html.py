"""A run as one HTML file that needs no network. The scripts in page/ draw its grids."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from torch_matrix.analysis.backend_pairs import twins
from torch_matrix.model.result import (
    FAILING,
    STATUSES,
    Result,
    Run,
    Stack,
    show_scalar,
    show_statuses,
)
from torch_matrix.report import commands
from torch_matrix.report.changes import TITLES
from torch_matrix.report.grid import limits_of
from torch_matrix.report.marks import EXPECTATIONS, MARKS, PREDICTIONS
from torch_matrix.report.page_tests import pack_tests
from torch_matrix.report.plot import plots_of
from torch_matrix.report.remarks import pins_of, say_retry
from torch_matrix.report.suite_changes import SUITE_TITLES
from torch_matrix.report.summary import Summary, size_of, summarize_for_publishing
from torch_matrix.report.times import LEGEND
from torch_matrix.report.traces import read_trace, traces_in
from torch_matrix.report.upgrades import upgrade_in
from torch_matrix.util.files import show_size, write_atomically
from torch_matrix.util.text import counted, one_line, plain
from torch_matrix.util.versions import minor, release

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("data.js", "grid.js", "panel.js", "filters.js", "tests.js")
_MAX_MESSAGE = 2_000
_STACK_FIRST = ("torch", "cuda", "cudnn", "arch_list", "gpu", "driver", "python", "libraries")
_Value = TypeVar("_Value", bound=Hashable)


def write_html(run: Run, path: Path, earlier: Run | None = None) -> None:
    """Write a run's page, with the answers of any traces and upgrade in its folder."""
    summary = summarize_for_publishing(run, earlier, with_logs=True)
    write_atomically(path, render(summary, traces_in(path.parent), upgrade_in(path.parent)))


def write_trace_page(folder: Path, path: Path) -> None:
    """Write a page with only the answer that is in `folder`."""
    write_atomically(path, _page_of_answer("trace_page.html.j2", traces=[read_trace(folder)]))


def write_upgrade_page(results_folder: Path, path: Path) -> None:
    """Write a page with only the answer of the upgrade in a results folder."""
    upgrade = upgrade_in(results_folder)
    write_atomically(path, _page_of_answer("upgrade_page.html.j2", upgrade=upgrade))


def _page_of_answer(template: str, **values: Any) -> str:
    style = _style()
    policy = f"default-src 'none'; style-src {_hash(style)}"
    return _fill(template, style=style, policy=policy, **values)


def _style() -> str:
    return _read("page.css") + _read("plot.css")


def _fill(template: str, **values: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"line": one_line, "counted": counted}
    return templates.get_template(template).render(**values)


def render(
    summary: Summary, traces: Sequence[dict[str, Any]] = (), upgrade: dict[str, Any] | None = None
) -> str:
    style, script = _style(), "".join(map(_read, _SCRIPTS))
    return _fill(
        "page.html.j2",
        summary=summary,
        traces=traces,
        upgrade=upgrade,
        latest=max((cell.finished for cell in summary.run.cells), default="")[:10],
        position=summary.position,
        size_of=size_of,
        plots=plots_of(summary),
        time_legend=LEGEND,
        marks=MARKS,
        statuses=STATUSES,
        change_titles=TITLES,
        test_titles=SUITE_TITLES,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        # With every `<` escaped, no text can end the script element or open a comment in it.
        data=json.dumps(_data(summary), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class _Pool(dict[_Value, int]):
    """Numbers each distinct value, so that the page holds it once."""

    def __missing__(self, value: _Value) -> int:
        self[value] = len(self)
        return self[value]


def _data(summary: Summary) -> dict[str, Any]:
    run = summary.run
    envs = {name: number for number, name in enumerate(summary.environments)}
    gpus = {column.gpu: number for number, column in enumerate(summary.columns)}
    findings_of: dict[int, list[int]] = {}
    for number, finding in enumerate(summary.findings):
        for cell in finding.places:
            findings_of.setdefault(summary.position(cell), []).append(number)
    changes = summary.comparison.changes if summary.comparison else []
    change_of = {id(c.after): f"{TITLES[c.kind]}: was {c.was or 'not measured'}" for c in changes}
    labels, texts, stacks = _Pool[tuple[str, str]](), _Pool({"": 0}), _Pool[str]()
    cells = [
        # data.js names these fields.
        [
            envs[cell.env],
            gpus[summary.column_of[cell.gpu]],
            labels[cell.case, cell.label],
            texts[cell.status],
            texts[cell.message[:_MAX_MESSAGE]],
            texts[_prediction(cell)],
            texts[cell.expectation],
            texts[change_of.get(id(cell), "")],
            texts[summary.logs.get(index, "")],
            texts[_measurements(cell)],
            stacks[cell.stack] if cell.stack in run.stacks else -1,
            findings_of.get(index, []),
            int(bool(cell.log)),
            texts[commands.repeats_part(cell)],
            texts[plain(cell.location)],
            texts[plain("\n".join(map(say_retry, cell.retries)))],
            texts[", ".join(limits_of([cell]))],
        ]
        for index, cell in enumerate(run.cells)
    ]
    tests = pack_tests(summary, texts)
    return {
        "tests": tests,
        "marks": {status: mark._asdict() for status, mark in MARKS.items()},
        "failing": sorted(FAILING),
        "predictions": {name: prediction._asdict() for name, prediction in PREDICTIONS.items()},
        "expectations": EXPECTATIONS,
        "envs": [_environment(summary, cell) for cell in summary.environments.values()],
        "rows": _rows(summary, envs),
        "gpus": [
            vars(column) | {"title": plain(column.title), "command": commands.gpu_part(column.gpu)}
            for column in summary.columns
        ],
        "labels": [
            {"case": plain(case), "label": plain(label), "command": commands.case_part(label)}
            for case, label in labels
        ],
        "texts": list(texts),
        "stacks": [_stack(run.stacks[key]) for key in stacks],
        "cells": cells,
    }


def _prediction(cell: Result) -> str:
    if cell.prediction in PREDICTIONS:
        return str(cell.prediction)
    return "unknown" if cell.status == "not_run" else ""


def _measurements(cell: Result) -> str:
    if not cell.seconds and not cell.values:
        return ""
    parts = [f"{cell.seconds:.2f} s"]
    if cell.peak_memory:
        parts.append(f"{show_size(cell.peak_memory)} at most")
    if cell.peak_gpu_memory:
        parts.append(f"{show_size(cell.peak_gpu_memory)} on the GPU")
    if cell.finished:
        parts.append(f"ran {cell.finished[:16].replace('T', ' ')} UTC")
    if cell.tests:
        counts = Counter(test["status"] for test in cell.tests)
        parts.append("tests: " + ", ".join(f"{n} {status}" for status, n in counts.items()))
    if cell.attempts[1:]:
        parts.append(f"repeats: {show_statuses(cell.attempts)}")
    return plain(" · ".join(parts + [f"{k} = {show_scalar(v)}" for k, v in cell.values.items()]))


def _environment(summary: Summary, cell: Result) -> dict[str, Any]:
    run = summary.run
    info = run.environments.get(cell.env)
    cuda = "CPU build" if cell.cuda == "cpu" else cell.cuda and f"CUDA {cell.cuda}"
    python = cell.python and f"Python {minor(cell.python)}"
    packages = [f"{name} {version}" for name, version in cell.packages.items()]
    return {
        "name": plain(cell.env),
        "backend": plain(cell.backend),
        "title": plain(f"torch {release(cell.torch)}" if cell.torch else cell.env),
        "build": plain(" · ".join(filter(None, [*packages, cuda, python]))),
        "settings": [[name, _shown(v)] for name, v in info.settings.items()] if info else [],
        "pins": [list(map(plain, pin)) for pin in pins_of(run, cell.env).items()],
        "dockerfile": info.dockerfile if info else "",
        "command": commands.env_part(run, cell.env),
        "words": commands.command_part(run, cell.env),
    }


def _rows(summary: Summary, numbers: dict[str, int]) -> list[list[int]]:
    """Return the grid's rows. Environments that differ only by backend share one."""
    rows = []
    for group in twins(summary.run):
        row = sorted(numbers[env] for env in group)
        if len({summary.environments[env].backend for env in group}) == len(group):
            rows.append(row)
        else:
            rows += [[number] for number in row]
    return sorted(rows)


def _stack(stack: Stack) -> list[tuple[str, str]]:
    return [
        (name, show_size(value) if _is_size(name, value) else _shown(value))
        for name, value in (dict.fromkeys(_STACK_FIRST) | stack).items()
        if value not in (None, "", [], {})
    ]


def _is_size(name: str, value: object) -> bool:
    return name in ("shm_size", "memory") and isinstance(value, int) and value >= 0


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        lines = [f"{name} {_shown(inner)}" for name, inner in value.items()]
    elif isinstance(value, list):
        lines = [_shown(inner) for inner in value]
    else:
        return plain(show_scalar(value))
    short = ", ".join(lines)
    return short if len(short) < 80 else "\n".join(lines)
