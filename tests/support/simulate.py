"""Runs the rules that tell chance from a cause on made-up cases, without starting a process."""

import math
from dataclasses import replace
from types import SimpleNamespace

from tests.report.samples import cell, run_of
from torch_matrix.analysis.backend_pairs import compare_backends
from torch_matrix.analysis.chance import repeats_needed
from torch_matrix.analysis.endings import error_of
from torch_matrix.analysis.findings import find
from torch_matrix.analysis.ratios import difference, is_settled
from torch_matrix.search import bisection
from torch_matrix.search.diff.cell_runs import differ
from torch_matrix.search.diff.sampling import is_confirmed, sample
from torch_matrix.search.oracle import FailureOracle
from torch_matrix.search.sampler import Sampler


def grid(size, cases=1):
    """The keywords of `size` cells for each case: two backends, crossed with a parameter."""
    return [
        {"case": f"case{case}", "backend": backend, "params": {"n": n}}
        for case in range(cases)
        for n in range(size // 2)
        for backend in ("docker", "local")
    ]


def releases(size):
    """The keywords of one cell on each of `size` releases of torch."""
    return [{"torch": f"2.{n}.0"} for n in range(size)]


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
    while wanted := repeats_needed(run):
        extra += len(wanted)
        for result, _ in wanted:
            n = positions[result.place]
            run.cells[n] = measure(places[n], result.attempts)
    return run, extra


def names_anything(run):
    backends = compare_backends(run)
    if backends and backends.differences:
        return True
    return any(finding.condition or finding.nearest for finding in find(run))


def diff(rates, random, cells=1, repeat=8, seconds=0.1):
    """Return whether a diff of two sides with these failure rates names one, and its runs."""

    passed, failed = (cell(status, seconds=seconds) for status in ("pass", "fail"))
    sampler = Sampler(
        lambda keys: [failed if random.random() < rates[side] else passed for _, side in keys]
    )
    sides = {subject: ((subject, 0), (subject, 1)) for subject in range(cells)}
    sampler.start(key for both in sides.values() for key in both)
    endings = sample(sampler, sides, repeat)
    named = any(differ(*pair) or is_confirmed(s, endings) for s, pair in endings.items())
    return named, sum(len(side.results) for pair in endings.values() for side in pair)


def bisect(rates, random, budget=1000):
    """Return the answer of a bisect over releases "0", "1", ... with these rates, and its runs.

    The ends are as stated in their first runs. `budget` is how many repeats there is time for.
    """
    releases = [str(number) for number in range(len(rates))]
    passed, failed = (cell(status, seconds=1) for status in ("pass", "fail"))

    def run(names):
        return [passed if random.random() >= rates[int(name)] else failed for name in names]

    sampler = Sampler(run, seconds=budget + 0.5)
    sampler.runs |= {releases[0]: [passed], releases[-1]: [failed]}
    answer = bisection.bisect(releases, str, FailureOracle(sampler, error_of(failed)))
    return answer, sum(map(len, sampler.runs.values()))


def timed(factor, noise, random):
    """Time two sides, one `factor` times slower. Return the ratio that is claimed, and the turns.

    Each run varies by the share `noise`, one in twenty is up to twice as slow, and the machine's
    own speed wanders.
    """
    a, b, speed = [], [], [1.0]

    def run(sides):
        if len(a) == len(b):
            speed[0] *= random.lognormvariate(0, noise / 2)
        times, seconds = (b, factor) if sides == ["b"] else (a, 1)
        stall = random.uniform(1, 2) if random.random() < 0.05 else 1
        times.append(seconds * speed[0] * stall * random.lognormvariate(0, noise))
        return [SimpleNamespace(seconds=times[-1])]

    Sampler(run, seconds=math.inf).take_turns("ab", lambda: is_settled(a, b))
    return difference(a, b, "seconds"), len(a)
