"""Repeats the cells that decide a finding, so that chance is not named as a cause."""

from collections.abc import Sequence
from dataclasses import replace

from runner.execute.cache import ResultCache
from runner.execute.hosts import Host
from runner.execute.options import Progress
from runner.execute.outcome import Outcome
from runner.execute.scheduler import Scheduler
from runner.execute.sessions import Sessions
from runner.execute.tally import Tally
from runner.model.cell import Cell
from runner.model.result import FAILING

#: The time that a run may spend on repeats. Findings that get none say that their cells ran once.
MOST_SECONDS = 120.0
#: Repeats of one cell that a steady finding takes, and what a new process costs beyond a fork.
_RUNS_NEEDED = 4
_START_SECONDS = 0.2


def confirm(
    tally: Tally, hosts: Sequence[Host], cache: ResultCache, progress: Progress, sessions: Sessions
) -> None:
    """Run deciding cells again until chance is ruled out or shown, and update their results."""
    if not any(result.status in FAILING for result in tally.results.values()):
        return
    from runner.analysis.chance import cells_to_repeat

    cells = {result.place: cell for cell, result in tally.results.items()}
    # New processes, since forks share a hash seed and an address layout.
    options = replace(cache.options, repeat=1, fresh_cells=True)
    seconds_left, admitted = MOST_SECONDS, set[Cell]()

    def record(cell: Cell, outcome: Outcome, host: Host | None) -> None:
        nonlocal seconds_left
        earlier = tally.results[cell]
        tally.results[cell] = cache.add_run(cell, earlier, outcome, host)
        seconds_left -= outcome.seconds
        if tally.results[cell] is earlier:  # It could not be run again.
            del cells[earlier.place]

    while seconds_left > 0:
        wanted = [cells[r.place] for r in cells_to_repeat(cache.store.run()) if r.place in cells]
        room, chosen = seconds_left, []
        for cell in dict.fromkeys(wanted):
            cost = (tally.results[cell].seconds + _START_SECONDS) * _RUNS_NEEDED
            # Half of the room, since the other side of the finding needs as much.
            if cell in admitted or cost <= room / 2:
                room -= cost
                chosen.append(cell)
        if not chosen:
            return
        admitted.update(chosen)
        progress.note("Repeating the cells that decide each finding, to rule out chance.")
        Scheduler(hosts, options, progress, record, sessions).run(chosen)
