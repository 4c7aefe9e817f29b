"""Runs the rules that tell chance from a cause on made-up cases, without starting a process."""

from dataclasses import replace

from runner.analysis.chance import cells_to_repeat
from tests.report.samples import cell, run_of


def grid(size, cases=1):
    """The keywords of `size` cells for each case: two backends, crossed with a parameter."""
    return [
        {"case": f"case{case}", "backend": backend, "params": {"n": n}}
        for case in range(cases)
        for n in range(size // 2)
        for backend in ("docker", "local")
    ]


def run_and_repeat(places, rate, random):
    """Return a run after all the repeats that it asks for, and how many those were.

    `rate` gives the chance that one run at a place fails.
    """

    def measure(place, before=()):
        attempts = (*before, "fail" if random.random() < rate(place) else "pass")
        status = attempts[0] if len(set(attempts)) == 1 else "flaky"
        return replace(cell(status, **place), attempts=attempts)

    run = run_of(*map(measure, places))
    positions = {result.place: n for n, result in enumerate(run.cells)}
    extra = 0
    while wanted := cells_to_repeat(run):
        extra += len(wanted)
        for result in wanted:
            n = positions[result.place]
            run.cells[n] = measure(places[n], result.attempts)
    return run, extra
