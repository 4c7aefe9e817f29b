"""The order of rows and columns, and what a group of cells shows as one entry of a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch_matrix.analysis.groups import grouped
from torch_matrix.model.result import FAILING, MEASURED, Expectation, Result, Status
from torch_matrix.report.marks import EXPECTATIONS, MARKS
from torch_matrix.util.text import counted
from torch_matrix.util.versions import minor, version_key


@dataclass(frozen=True)
class GpuColumn:
    """Describes the table's column for one GPU, or for the CPU."""

    gpu: str
    title: str
    arch: str
    #: No cell of it ran, and some are predictions.
    predicted: bool


@dataclass(frozen=True)
class GridEntry:
    """Stands for several cells: their worst status, and how many of them have it."""

    status: Status
    #: The status, or `failing` for failures of several kinds.
    word: str
    count: int
    total: int
    prediction: str | None
    expectation: Expectation


def entry_for(cells: Sequence[Result]) -> GridEntry:
    counts = Counter(cell.status for cell in cells)
    status = next(status for status in MARKS if status in counts)
    total = len(cells) - counts["skipped"] - counts["not_run"] or len(cells)
    count = sum(counts[other] for other in FAILING) if status in FAILING else counts[status]
    word: str = status
    if count > counts[status]:
        status, word = "fail", "failing"
    seen = {cell.expectation for cell in cells if cell.expectation or cell.status in FAILING}
    if "" in seen:  # a failure that nobody expected must not hide behind a known one
        seen.discard("still_broken")
    expectation: Expectation = next((name for name in EXPECTATIONS if name in seen), "")
    prediction = next((cell.prediction for cell in cells if cell.status == "not_run"), None)
    return GridEntry(status, word, count, total, prediction, expectation)


def limits_of(cells: Sequence[Result]) -> list[str]:
    """Say in what ways these cells did less than their commands would."""
    limits = ["CUDA on CPU"] if any(cell.cuda_on_cpu for cell in cells) else []
    steps = [cell.training.steps for cell in cells if cell.training and cell.training.stopped]
    return [*limits, f"{counted(min(steps), 'step')} only"] if steps else limits


def environments_in_order(cells: Sequence[Result]) -> dict[str, Result]:
    """Return each environment with one of its cells, by version and then by backend."""
    samples = {cell.env: cell for cell in cells}
    samples |= {cell.env: cell for cell in cells if cell.status in MEASURED}

    def order(cell: Result) -> tuple[object, ...]:
        versions = map(version_key, (cell.torch, cell.cuda, minor(cell.python)))
        packages = [(name, version_key(version)) for name, version in cell.packages.items()]
        return *versions, packages, cell.env.removesuffix(cell.backend), cell.backend

    return {cell.env: cell for cell in sorted(samples.values(), key=order)}


def column_names(cells: Sequence[Result]) -> dict[str, str]:
    """Return the column that shows each GPU's cells.

    Predictions for `H100` fill the gaps of a measured `NVIDIA H100 PCIe`, if it is the only H100.
    """
    by_gpu = grouped(cells, lambda cell: cell.gpu)
    names = {gpu: gpu for gpu in by_gpu}
    by_gpu.pop("cpu", None)
    real = [gpu for gpu, own in by_gpu.items() if any(cell.status in MEASURED for cell in own)]
    for gpu, own in by_gpu.items():
        if gpu in real or gpu.startswith("sm_") or not real:
            continue
        from torch_matrix.catalog import gpu_matches

        fits = [r for r in real if gpu_matches(gpu, r, by_gpu[r][0].arch)]
        if len(fits) == 1:
            taken = {c.env for other in by_gpu if names[other] == fits[0] for c in by_gpu[other]}
            if taken.isdisjoint(cell.env for cell in own):
                names[gpu] = fits[0]
    return names


def columns_in_order(cells: Sequence[Result], names: Mapping[str, str]) -> list[GpuColumn]:
    """Return the CPU, the measured GPUs by age, then the predicted ones."""
    by_gpu = grouped(cells, lambda cell: names[cell.gpu])
    short = {gpu: re.sub(r"^((NVIDIA|GeForce|Tesla) )+(?=.)", "", gpu) for gpu in by_gpu}
    uses = Counter(short.values())
    columns = []
    for gpu, own in by_gpu.items():
        statuses = {cell.status for cell in own}
        title = short[gpu] if uses[short[gpu]] == 1 else gpu
        arch = next((cell.arch for cell in own if cell.arch), "")
        predicted = "not_run" in statuses and not statuses & MEASURED
        columns.append(GpuColumn(gpu, "CPU" if gpu == "cpu" else title, arch, predicted))
    return sorted(columns, key=lambda c: (c.predicted, c.gpu != "cpu", version_key(c.arch), c.gpu))
