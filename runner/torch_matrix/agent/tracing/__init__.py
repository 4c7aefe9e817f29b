"""Watches the calls that a script makes into torch, for `matrix trace`.

    patch*.py     put wrappers around torch's functions, methods, modules and optimizers
    watcher.py    knows where each call comes from, and reports steps and results
      recorder.py   sends calls that are unlike those before them
      neighbours.py sends the calls around one that does not fail alone
      faults.py     finds the call that raises, dies or makes a NaN
      substitution.py  swaps in another environment's results
      changes.py    applies a workaround
      timing.py     times each call
      upgrading.py  records, and goes on past breaks, for `matrix upgrade`
    lines.py      notes which of the user's lines run
    sharing.py    gives a run's first weights, batches and draws to another
    compiled.py   runs compiled code eagerly, in whole or in part
      compiled_source.py  writes a call of it with the script's own definitions
    uncaught.py   reads from a traceback which use of torch raised, where no wrapper saw it
    describe.py   writes a call as source and raw bytes, which any release can run
    replay.py     runs such calls for the runner

This file may be imported before torch, and by a Python that has none.
"""

import os

from ..probes.imports import after_import

#: Set where the lines that run are wanted. Those are noted from the start, before any torch.
LINES_VARIABLE = "MATRIX_TRACE_LINES"


def start() -> None:
    """Do the cell's job in this process, from the moment that torch is imported."""
    if os.environ.get(LINES_VARIABLE):
        from . import lines, link

        lines.start(link.job()["projects"])
    after_import("torch", _begin)


def _begin(torch: object) -> None:
    from .job import begin

    begin()
