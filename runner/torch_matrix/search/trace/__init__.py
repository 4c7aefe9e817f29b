"""`matrix trace`: the call that goes wrong, a reproducer, and a workaround.

    trace.py         the steps, in order
    side.py          one environment: watched runs of the script, and replays of single calls
    differences.py   the first call that differs and matters
    faults.py        the call that raises, dies or makes a NaN
    speed.py         the calls that got slower or faster

What runs inside the environments is in `runner/torch_matrix/agent/tracing`.
"""
