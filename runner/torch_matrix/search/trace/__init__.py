"""`matrix trace`: the call that goes wrong, a reproducer, and a workaround.

    trace.py         the steps, in order
    answer.py        makes sentences, a reproducer and a workaround of what they find
    side.py          one environment: watched runs of the script, and replays of single calls
    reach.py         how far a training is followed
    differences.py   the first call that differs (`screen.py`) and matters (`substitution.py`)
    faults.py        the call that raises, dies or makes a NaN
    same_inputs.py   two sides' losses, given the same first weights, batches and draws
    speed.py         the calls that got slower or faster

What runs inside the environments is in `runner/torch_matrix/agent/tracing`.
"""
