"""Draws named curves in one SVG. `page/plot.css` has their colours."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby

from torch_matrix.agent.series import Point
from torch_matrix.analysis.groups import grouped
from torch_matrix.model.device import with_gpu
from torch_matrix.model.result import Result
from torch_matrix.report.summary import Summary
from torch_matrix.util.text import one_line

MOST_CURVES = 12
MOST_PLOTS = 12
#: The edges of the area that the curves are drawn in.
_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 510, 10, 200


def draw_curves(
    title: str, curves: Mapping[str, Sequence[Point]], along: str = "in the order printed"
) -> str:
    """Return an HTML figure with a legend. A point that is not finite leaves a gap."""
    shown = list(curves.items())[:MOST_CURVES]
    numbers = [number for _, points in shown for _, number in points if number is not None]
    low, high = min(numbers, default=0.0), max(numbers, default=0.0)
    last = max((position for _, points in shown for position, _ in points), default=0)
    is_log = low > 0 and high / low > 100

    def scaled(number: float) -> float:
        return math.log(number) if is_log else number / 2  # Halves cannot overflow when subtracted.

    def place(position: int, number: float) -> str:
        span = scaled(high) - scaled(low)
        x = position / last if last else 0.5
        y = (scaled(number) - scaled(low)) / span if span else 0.5
        return f"{_LEFT + x * (_RIGHT - _LEFT):.1f} {_BOTTOM - y * (_BOTTOM - _TOP):.1f}"

    paths, legend = [], []
    for index, (name, points) in enumerate(shown):
        # `h0` makes a stretch of one point show as a dot.
        steps = [
            "M" + "L".join(place(at, y) for at, y in stretch if y is not None) + "h0"
            for is_finite, stretch in groupby(points, lambda point: point[1] is not None)
            if is_finite
        ]
        style = f"curve c{index % 6}" + (" dot" if len(points) == 1 else "")
        paths.append(f'<path class="{style}" d="{"".join(steps)}"/>')
        end = "not finite" if not points or points[-1][1] is None else f"{points[-1][1]:.6g}"
        sample = f'<svg viewBox="0 0 30 6"><path class="curve c{index % 6}" d="M2 3H28"/></svg>'
        legend.append(f"<li>{sample}{_text(name)} <code>{end}</code></li>")
    if len(curves) > len(shown):
        legend.append(f"<li>and {len(curves) - len(shown)} more</li>")
    return (
        f'<figure class="plot"><figcaption>{_text(title)}</figcaption>'
        f'<svg viewBox="0 0 520 224" role="img" aria-label="{_text(title)}">'
        f"{_axes(low, high, last, is_log, along)}{''.join(paths)}</svg>"
        f"<ul>{''.join(legend)}</ul></figure>"
    )


def _axes(low: float, high: float, last: int, is_log: bool, along: str) -> str:
    labels = [
        (_LEFT - 6, _TOP + 8, "end", f"{high:.4g}"),
        (_LEFT - 6, (_TOP + _BOTTOM) // 2, "end", "log" if is_log else ""),
        (_LEFT - 6, _BOTTOM, "end", f"{low:.4g}"),
        (_LEFT, _BOTTOM + 18, "start", "1" if last else ""),
        ((_LEFT + _RIGHT) // 2, _BOTTOM + 18, "middle", along),
        (_RIGHT, _BOTTOM + 18, "end", f"{last + 1:,}" if last else ""),
    ]
    texts = (f'<text x="{x}" y="{y}" text-anchor="{at}">{t}</text>' for x, y, at, t in labels if t)
    return f'<path class="axis" d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/>{"".join(texts)}'


def _text(text: str) -> str:
    return escape(one_line(text, 160))


def plots_of(summary: Summary) -> list[str]:
    """Draw each printed number of each case, with a curve for every environment.

    The numbers that differ come first, with the environments in which they do.
    """
    printed = [
        (cell, name)
        for cell in summary.run.cells
        if cell.series
        for name, points in cell.series[0].items()
        if points
    ]
    groups = grouped(printed, lambda pair: (pair[0].gpu, pair[0].label, pair[1]))
    differing: dict[tuple[str, str, str], Sequence[Result]] = {
        (drift.cells[0].gpu, drift.cells[0].label, drift.name): drift.cells
        for drift in summary.drifts
    }
    plots = []
    for key in list(dict.fromkeys([*differing, *groups]))[:MOST_PLOTS]:
        gpu, label, name = key
        cells = [cell for cell, _ in groups[key]]
        if len(cells) > MOST_CURVES:  # Else the order, and so each colour, is that of other plots.
            cells = [*differing.get(key, ()), *cells]
        title = f"{name} of {with_gpu(label, gpu)}"
        plots.append(draw_curves(title, {cell.env: cell.series[0][name] for cell in cells}))
    return plots
