"""A run as Markdown that fits one GitHub comment."""

import re
from collections.abc import Iterable, Iterator

from torch_matrix.analysis.findings import Finding
from torch_matrix.analysis.groups import grouped
from torch_matrix.model.result import FAILING, Result
from torch_matrix.report.changes import TITLES, Comparison
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.grid import entry_for, limits_of
from torch_matrix.report.marks import EXPECTATIONS, MARKS, MAX_REASON, prediction_of
from torch_matrix.report.remarks import Remark
from torch_matrix.report.suite_changes import SUITE_TITLES, WORSE
from torch_matrix.report.suite_grid import SuiteGrid, SuiteRow
from torch_matrix.report.summary import Summary, size_of
from torch_matrix.report.times import LEGEND, TimeTable
from torch_matrix.report.verdict import Verdict, first_sentences
from torch_matrix.util.text import counted, one_line

#: GitHub's limit is in characters. Counting bytes is safe however those are counted.
LIMIT = 65_536
MAX_COLUMNS = 16
MAX_TEST_COLUMNS = 24

# An underscore inside a word is no emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?= )")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub finds mentions, references, emoji and links after it has undone escapes.
_LINKED = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.))")


def render(summary: Summary) -> str:
    """Return the report. Each part has a share of the limit, so the tables always fit."""
    parts = ["## PyTorch compatibility\n"]
    if summary.verdict:
        parts += _verdict(summary.verdict)
    parts.append(f"{escape(summary.totals)}\n")
    if summary.comparison:
        parts += _changes(summary.comparison)
    parts.append("### Findings\n")
    findings = (_finding(summary, finding) for finding in summary.findings)
    parts.append(_within(findings, len(summary.findings), 16_000, "finding"))
    if not summary.findings:
        parts.append(f"{summary.no_failure_sentence}\n")
    notes = list(_notes(summary))
    parts.append(_within(notes, len(notes), 5_000, "note"))
    parts += [_within(map(_remark, kind), len(kind), 2_000, "note") for kind in summary.caveats]
    if summary.run.cells:
        parts += [
            "### Environments\n",
            _table(summary, summary.run.cells, 14_000),
            _legend(summary),
        ]
    if summary.times:
        timed = (_times(summary, table) for table in summary.times)
        parts += [
            "### Time\n",
            _within(timed, len(summary.times), 4_000, "table", "\n"),
            f"{LEGEND}\n",
        ]
    if summary.tests.rows:
        room = min(LIMIT - _size("\n".join(parts)) - 1_000, 16_000)
        parts += _tests(summary, room)
    cases = grouped(summary.run.cells, lambda cell: cell.case)
    if len(cases) > 1:
        failing_first = sorted(cases.values(), key=lambda cells: not _failures(cells))
        room = LIMIT - _size("\n".join(parts)) - 100
        tables = (_case(summary, cells) for cells in failing_first)
        parts += ["### Cases\n", _within(tables, len(cases), room, "case", joint="\n")]
    return "\n".join(filter(None, parts))


def escape(text: str, limit: int = 400) -> str:
    line = _MARKUP.sub(r"\\\g<0>", one_line(text, limit)).translate(_ENTITIES)
    return _LINKED.sub(r"\1&#8203;", line)


def _code(text: str, limit: int = 400) -> str:
    line = one_line(text, limit)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line or ' '}`"


def _size(text: str) -> int:
    return len(text.encode())


def _within(blocks: Iterable[str], total: int, room: int, noun: str, joint: str = "") -> str:
    """Join as many blocks as fit, and a line that counts the rest."""
    kept: list[str] = []
    room -= 100
    for block in blocks:
        room -= _size(block + joint)
        if room < 0:
            rest = counted(total - len(kept), f"more {noun}")
            kept.append(f"\n_Left out for length: {rest}. The HTML report has all._\n")
            break
        kept.append(block)
    return joint.join(kept)


def _verdict(verdict: Verdict) -> list[str]:
    lines = [
        f"- {_code(alike[0].error)}\n"
        + "".join(f"  - {escape(s)}\n" for s in first_sentences(alike))
        for alike in verdict.by_error
    ]
    lines += [f"- {escape(reason)}\n" for reason in verdict.untested]
    return [f"**{verdict.headline}**\n", _within(lines, len(lines), 6_000, "item")]


def _changes(comparison: Comparison) -> Iterator[str]:
    yield f"### Changes\n\n{comparison.sentence}\n"
    for kind, title in TITLES.items():
        if changes := comparison.of_kind(kind):
            lines = (f"- {escape(change.detail)}\n" for change in changes)
            yield f"**{title}**\n\n{_within(lines, len(changes), 2_000, 'cell')}"
    for test_kind, tests in comparison.changed_tests.items():
        if test_kind in WORSE:  # The verdict has listed them.
            continue
        lines = (f"- {escape(test.detail)}\n" for test in tests)
        yield f"**{SUITE_TITLES[test_kind]} tests**\n\n{_within(lines, len(tests), 1_200, 'test')}"


def _finding(summary: Summary, finding: Finding) -> str:
    details = [_code(finding.error)]
    if finding.location:
        details.append(f"At {_code(finding.location)}")
    if explanation := summary.explanation(finding):
        details.append(escape(f"{explanation.summary} {explanation.remedy}", 800))
    remarks = (finding.test_list, finding.hint, finding.caveat, finding.doubt, finding.advice)
    details += [escape(text) for text in remarks if text]
    details.append(f"Repeat: {_code(repeat_command(summary.run, finding.example), 1000)}")
    if command := summary.call_command(finding):
        details.append(f"Find the call: {_code(command, 1000)}")
    head = f"- **{escape(finding.sentence)}** ({size_of(finding)})\n"
    return head + "".join(f"  - {detail}\n" for detail in details)


def _notes(summary: Summary) -> Iterator[str]:
    words, command = summary.backend_parts
    if words:
        yield f"- {escape(words)}{f'; run {_code(command)}.' if command else ''}\n"
    for drift in summary.drifts:
        command = _code(summary.trace_command(drift), 1000)
        yield f"- {escape(drift.sentence)} {escape(drift.advice)} {command}\n"
    for warning in summary.run.warnings:
        yield f"- Warning: {escape(warning)}\n"
    yield from map(_remark, summary.remarks)


def _remark(remark: Remark) -> str:
    detail = _code(remark.detail, MAX_REASON) if remark.detail else ""
    return f"- {escape(remark.sentence)} {detail}\n"


def _times(summary: Summary, table: TimeTable) -> str:
    rows = [
        [escape(table.title), *map(escape, table.headings)],
        ["---"] * (1 + len(table.headings)),
    ]
    rows += [[escape(summary.title(cell.env)), *table.entries(cell)] for cell in table.cells]
    command = summary.time_command(table)
    advice = f" To find the call that takes longer: {_code(command, 1000)}" if command else ""
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{lines}\n{escape(table.sentence)}{advice}\n"


def _failures(cells: list[Result]) -> int:
    return sum(cell.status in FAILING for cell in cells)


def _case(summary: Summary, cells: list[Result]) -> str:
    """Return a case's folded table, without the predictions that the first table has."""
    failures = _failures(cells)
    name = one_line(cells[0].case, 100).translate(_ENTITIES)
    state = f"{counted(failures, 'failing cell')}" if failures else "no failure"
    table = _table(summary, [cell for cell in cells if cell.status != "not_run"] or cells, 8_000)
    return f"<details><summary><code>{name}</code>: {state}</summary>\n\n{table}\n</details>\n"


def _table(summary: Summary, cells: list[Result], room: int) -> str:
    groups = grouped(cells, lambda cell: (cell.env, summary.column_of[cell.gpu]))
    envs, gpus = {env for env, _ in groups}, {gpu for _, gpu in groups}
    columns = [column for column in summary.columns if column.gpu in gpus][:MAX_COLUMNS]
    titles = [escape(c.title, 40) + (" (predicted)" if c.predicted else "") for c in columns]
    head = _row(["Environment", *titles]) + _row(["---"] * (len(columns) + 1))
    rows = (
        _row(
            [escape(summary.title(env), 100), *(_entry(groups.get((env, c.gpu))) for c in columns)]
        )
        for env in summary.environments
        if env in envs
    )
    table = head + _within(rows, len(envs), room - _size(head), "environment")
    if len(gpus) > len(columns):
        table += f"\n_Left out for width: {counted(len(gpus) - len(columns), 'more GPU')}._\n"
    return table


def _tests(summary: Summary, room: int) -> Iterator[str]:
    """Yield the counts for each environment, then the tests that do not pass everywhere."""
    grid = summary.tests
    yield f"### Tests\n\n{grid.totals}\n"
    statuses = grid.statuses
    head = _row(["", "Environment", *statuses]) + _row(["---", "---", *["--:"] * len(statuses)])
    rows = (
        _row(
            [str(n), escape(summary.column_title(c), 100), *(f"{c.counts[s]:,}" for s in statuses)]
        )
        for n, c in enumerate(grid.columns, 1)
    )
    yield head + _within(rows, len(grid.columns), room // 3, "environment")
    if grid.uneven:
        width = min(len(grid.columns), MAX_TEST_COLUMNS)
        head = _row(["Test", *map(str, range(1, width + 1))]) + _row(["---"] * (width + 1))
        rows = (_test_row(grid, row, width) for row in grid.uneven)
        yield head + _within(rows, len(grid.uneven), room * 2 // 3 - _size(head), "test")
        if hidden := len(grid.columns) - width:
            yield f"_Left out for width: {counted(hidden, 'more environment')}._\n"
        signs = [f"{escape(mark.sign)} {s}" for s, mark in MARKS.items() if s in statuses]
        yield f"Signs: {', '.join(signs)}, \\* expected to fail. Blank: no such test there.\n"


def _test_row(grid: SuiteGrid, row: SuiteRow, width: int) -> str:
    entries = [
        escape(MARKS[test["status"]].sign + ("*" if grid.is_expected(row, n) else ""))
        if test
        else ""
        for n, test in enumerate(row.tests[:width])
    ]
    return _row([escape(row.name, 200), *entries])


def _row(entries: list[str]) -> str:
    return f"| {' | '.join(entries)} |\n"


def _entry(cells: list[Result] | None) -> str:
    if not cells:
        return ""
    entry = entry_for(cells)
    if entry.status == "not_run":
        return f"_({prediction_of(entry.prediction).words})_"
    share = f"{entry.count} of {entry.total} " if entry.count < entry.total else ""
    words = f"{escape(MARKS[entry.status].sign)} {share}{entry.word}"
    if entry.status in FAILING:
        words = f"**{words}**"
    expectation = [EXPECTATIONS[entry.expectation]] if entry.expectation else []
    return ", ".join([words, *expectation, *limits_of(cells)])


def _legend(summary: Summary) -> str:
    legend = "An entry shows the worst status among its cells, one for each case and parameter."
    if summary.counts["not_run"]:
        legend += (
            " _(In brackets)_: predicted, not measured. A prediction says whether the build can"
            " run on that GPU, never that a case passes."
        )
    return legend + "\n"
