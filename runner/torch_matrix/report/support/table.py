"""Lays a run out as a grid of what varies in it, with labels that a project's users can read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.suites import Suite, is_judged_by_tests
from torch_matrix.analysis.wording import some
from torch_matrix.model.result import FAILING, MEASURED, RETRIED, Result
from torch_matrix.report.grid import entry_for, limits_of
from torch_matrix.report.marks import prediction_of
from torch_matrix.report.remarks import pins_of
from torch_matrix.report.summary import Summary
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import minor, release, version_key

#: `qualified` is a pass with less behind it: it was cut short, or used the CPU for CUDA.
Look = Literal["pass", "qualified", "fail", "unknown", "predicted"]
#: Gives a cell's label along one axis, such as `Python 3.12`; "" if it has none.
Axis = Callable[[Result], str]

_LONGEST_LABEL = 80
_PREDICTED = "In brackets: predicted, not measured. It says whether the build can run on that GPU."


@dataclass(frozen=True)
class Entry:
    text: str
    look: Look


@dataclass(frozen=True)
class SupportTable:
    """The grid. An entry is None where the matrix has no such combination."""

    columns: list[str]
    rows: list[tuple[str, list[Entry | None]]]
    #: What ran, when and at which commit, and then what the entries need said.
    notes: list[str]


def support_table(summary: Summary) -> SupportTable:
    cells = summary.run.cells
    titles = {column.gpu: column.title for column in summary.columns}

    def device(cell: Result) -> str:
        return titles[summary.column_of[cell.gpu]]

    torch, python, *others = _axes(summary)
    free = [axis for axis in (python, *others) if not _follows(axis, [torch], cells)]
    across = free[0] if free and len(titles) == 1 else device
    down = [torch]
    for axis in (python, *others):
        # A row also names the Python that came with its torch, since users choose by it.
        is_told = _follows(axis, [across] if axis is python else [*down, across], cells)
        if axis is not across and not is_told:
            down.append(axis)
    if not _follows(lambda cell: cell.env, [*down, across], cells) or not any(map(torch, cells)):
        down.append(lambda cell: cell.env)

    columns = list(titles.values())
    if across is not device:
        columns = sorted(set(map(across, cells)), key=_by_version)
    groups = grouped(cells, lambda cell: (tuple(axis(cell) for axis in down), across(cell)))
    rows = [
        (
            one_line(", ".join(filter(None, labels)), _LONGEST_LABEL),
            [
                entry_of(own) if (own := groups.get((labels, column))) else None
                for column in columns
            ],
        )
        for labels in sorted({row for row, _ in groups}, key=lambda row: [*map(_by_version, row)])
    ]
    constant = [
        axis(cells[0]) for axis in (python, device) if cells and axis not in (across, *down)
    ]
    notes = [_caption(summary, constant), *_added_pins(summary, torch)]
    notes += [_PREDICTED] if summary.counts["not_run"] else []
    return SupportTable([one_line(c or "other", _LONGEST_LABEL) for c in columns], rows, notes)


def entry_of(cells: Sequence[Result]) -> Entry:
    """Sum up the cells of one place in the grid. The worst of them speaks."""
    entry = entry_for(cells)
    if entry.status == "not_run":
        return Entry(f"({prediction_of(entry.prediction).words})", "predicted")
    if entry.status == "skipped" or entry.status in RETRIED:
        is_partly = any(cell.status in MEASURED for cell in cells)
        return Entry("partly tested" if is_partly else "not tested", "unknown")
    limits = "".join(f", {words}" for words in limits_of(cells))
    if entry.status == "pass":
        return Entry(f"✓ pass{limits}", "qualified" if limits else "pass")
    failing = [cell for cell in cells if cell.status in FAILING]
    if entry.status == "fail" and all(map(is_judged_by_tests, failing)):
        count = len({(cell.label, name) for cell in failing for name in Suite(cell).failures})
        words = f"{counted(count, 'test')} {'fails' if count == 1 else 'fail'}"
    elif entry.count < entry.total:
        words = f"{entry.count} of {entry.total} fail"
    else:
        words = entry.status
    known = " (known)" if entry.expectation == "still_broken" else ""
    return Entry(f"✗ {words}{known}{limits}", "fail")


def _axes(summary: Summary) -> list[Axis]:
    """Return torch, Python, and the other axes in the order in which they may become columns."""

    def axis(name: str, value: Callable[[Result], str]) -> Axis:
        # A cell that did not run knows only what was asked for, so one that ran speaks for it.
        values = {env: value(cell) for env, cell in summary.environments.items()}
        return lambda cell: f"{name} {values[cell.env]}".strip() if values[cell.env] else ""

    def package(name: str) -> Axis:
        return axis(name, lambda cell: cell.packages.get(name, ""))

    return [
        axis("torch", lambda cell: release(cell.torch)),
        axis("Python", lambda cell: minor(cell.python)),
        *map(package, sorted(summary.varying_packages)),
        axis("", lambda cell: {"cpu": "CPU build", "": ""}.get(cell.cuda, f"CUDA {cell.cuda}")),
        axis("cuDNN", lambda cell: str(summary.run.settings_of(cell.env).get("cudnn", ""))),
        axis("", lambda cell: cell.backend),
    ]


def _follows(axis: Axis, others: Sequence[Axis], cells: Sequence[Result]) -> bool:
    """Return whether the labels along the other axes decide the label along this one."""
    groups = grouped(cells, lambda cell: tuple(other(cell) for other in others))
    return all(len(set(map(axis, own))) == 1 for own in groups.values())


def _by_version(label: str) -> tuple[object, ...]:
    name, _, version = label.rpartition(" ")
    return name, version_key(version)


def _added_pins(summary: Summary, torch: Axis) -> list[str]:
    """Name the pins without which a pass may not hold for the project's users."""
    passing = {cell.env: cell for cell in summary.run.cells if cell.status == "pass"}
    pins = [(pin, cell) for env, cell in passing.items() for pin in pins_of(summary.run, env)]
    notes = []
    for pin, own in grouped(pins, lambda pair: pair[0]).items():
        releases = sorted({torch(cell) or cell.env for _, cell in own}, key=_by_version)
        notes.append(one_line(f"{some(releases)} ran with {pin}.", 2 * _LONGEST_LABEL))
    return notes


def _caption(summary: Summary, constant: list[str]) -> str:
    """Return a line such as `pytest on CPU. Measured 2026-03-01 at commit 1a2b3c4.`"""
    measured = [cell for cell in summary.run.cells if cell.status in MEASURED]
    if not measured:
        return "Nothing was measured."
    cases = list(dict.fromkeys(cell.case for cell in measured))
    what = one_line(cases[0], _LONGEST_LABEL) if len(cases) == 1 else counted(len(cases), "case")
    if any(constant):
        what += f" on {one_line(', '.join(filter(None, constant)), _LONGEST_LABEL)}"
    days = sorted({one_line(cell.finished[:10]) for cell in measured if cell.finished})
    when = f" {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else ""
    commits = [
        one_line(commit[:7]) + (" with changes" if commit.endswith("-dirty") else "")
        for commit in summary.run.commits
    ]
    where = f" at commit{'s' if commits[1:] else ''} {some(commits)}" if commits else ""
    return f"{what}. Measured{when}{where}."
