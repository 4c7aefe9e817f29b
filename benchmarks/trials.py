"""What one more trial of a search costs, once its environment's agent is warm.

    python benchmarks/trials.py --torch 2.16.0
    python benchmarks/trials.py --python PYTHON --image IMAGE    # in place of building

The case only imports torch. Each trial is a call of its own, and stores its result.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.trials import Trials
from torch_matrix.workspace import Workspace


def milliseconds_of_trials(entry, count):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "repro.py").write_text("import torch\n")
        file = Path(folder, "matrix.yaml")
        file.write_text(json.dumps({"include": entry, "cases": "repro.py"}))
        with Workspace(file) as workspace:
            env, trials = workspace.environment("*"), Trials(workspace, "trials")
            (subject,) = subjects_of(workspace, choose_cases(workspace, []), {env.backend}, "none")
            times = []
            for _ in range(count + 1):
                began = time.perf_counter()
                assert trials.first([subject.cell(env)])[0].status == "pass"
                times.append(1000 * (time.perf_counter() - began))
    return times[1:]  # The first one builds the environment and starts its agent.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--torch", default="2.16.0")
    parser.add_argument("--python")
    parser.add_argument("--image")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    own = {"local": {"interpreter": options.python}, "docker": {"image": options.image}}
    for backend, entry in own.items():
        if not all(entry.values()):
            entry = {"torch": options.torch, "backend": backend}
        times = milliseconds_of_trials(entry, options.trials)
        ninth_decile = statistics.quantiles(times, n=10)[-1]
        print(f"{backend}: median {statistics.median(times):.0f} ms, 9 in 10 {ninth_decile:.0f} ms")


if __name__ == "__main__":
    main()
