"""Probes watch a Python process from inside, and send typed events about what it does.

    bootstrap.py     starts them in every Python of a cell, however that was started
    events.py        what they send; `observation.py` beside this package sums it up
    ending.py        the error that ends the process, and what it had loaded by then
    gpu.py           whether it used a GPU
    losses.py        the losses that it backpropagates
    steps.py         the steps of its optimizers, and the step limit
    cuda_on_cpu.py   sends its CUDA calls to the CPU, if its cell asks for that
    deprecations.py  the deprecation warnings that the user's lines cause
    tests.py         the outcome of each pytest or unittest test

The process must look untouched to its script, which may have a `random.py` of its own. So these
files import only what is built into Python, and name their types in strings.
"""

import os

from . import deprecations, ending, events, gpu, imports, losses, steps, tests

_has_started = False


def start() -> None:
    """Start every probe in this process, for the cell that its variables name."""
    global _has_started
    if not events.connect() or _has_started:
        return
    _has_started = True
    ending.watch()
    imports.after_import("warnings", deprecations.watch)
    imports.after_import("torch", gpu.watch)
    imports.after_import("torch", losses.watch)
    imports.after_import("torch", steps.watch)
    if events.settings.cuda_on_cpu:
        from . import cuda_on_cpu

        imports.after_import("torch", cuda_on_cpu.watch)
    imports.after_import("_pytest.config", tests.watch_pytest)
    imports.after_import("unittest", tests.watch_unittest)
    if "MATRIX_TRACE" in os.environ:
        from .. import tracing

        tracing.start()
