"""Measures how often `run`, `diff` and `bisect` name a cause, on simulated failure rates.

python -m benchmarks.chance [--trials 2000]
"""

import argparse
from itertools import product
from random import Random
from statistics import mean

from tests.support import simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = range(parser.parse_args().trials)
    random = Random(0)

    def show(title: str, answers: list[tuple[bool, int]]) -> None:
        named, runs = zip(*answers, strict=True)
        print(f"{title:<58}{mean(named):>7.1%}{mean(runs):>7.1f} runs")

    tables = {f"{size} cells": simulate.grid(size) for size in (2, 4, 8, 16)}
    tables |= {f"{size} releases": simulate.releases(size) for size in (3, 4, 6, 8)}
    tables["3 cases of 4 cells"] = simulate.grid(4, cases=3)
    for (name, places), rate in product(tables.items(), (0.25, 0.5)):
        loops = (simulate.run_and_repeat(places, lambda _, p=rate: p, random) for _ in trials)
        answers = [(simulate.names_anything(run), extra) for run, extra in loops]
        show(f"run, {rate:.0%} in {name}: names anything (extra runs)", answers)
    for rates in ((0.5, 0.5), (0.5, 0), (0.2, 0), (1, 0)):
        show(f"diff, {rates}: names a side", [simulate.diff(rates, random) for _ in trials])
    for before, after in ((0.5, 0.5), (0.1, 0.1), (0, 0.5), (0, 0.2), (0, 1)):
        found = [simulate.bisect([before] * 6 + [after] * 6, random) for _ in trials]
        named = [(answer.boundary and answer.boundary.bad, runs) for answer, runs in found]
        title = f"bisect, {before} then {after}"
        show(f"{title}: names a release", [(bool(bad), runs) for bad, runs in named])
        if before != after:
            show(f"{title}: a wrong one", [(bad not in (None, "6"), runs) for bad, runs in named])
    for factor in (1, 1.5):
        for noise in (0.02, 0.1, 0.25):
            turns = (simulate.timed(factor, noise, random) for _ in trials)
            claims = [(ratio is not None, 2 * count) for ratio, count in turns]
            show(f"time, factor {factor}, noise {noise:.0%}: claims a difference", claims)


if __name__ == "__main__":
    main()
