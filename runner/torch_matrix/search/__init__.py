"""Finds causes by experiment. Every search is put together from the same parts:

    trials.py      runs cells
    sampler.py     repeats them, within a budget
    timer.py       lets them take turns
    oracle.py      says whether a cell is good, bad or neither
    bisection.py   finds where a list of candidates turns from good to bad
    narrowing.py   finds the fewest changes that make a cell good

Whether two runs ended alike is decided in `analysis/endings.py`.
"""
