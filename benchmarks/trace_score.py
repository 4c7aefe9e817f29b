"""Scores `matrix trace` on the scripts in trace_cases/, and times each answer.

    python benchmarks/trace_score.py [--backend docker] [NAME ...]

In each script, `# here` marks the line that goes wrong. The labels are model-labelled.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import torch_matrix

#: The releases to trace in, and the call's name and phase. A control has no call.
CASES = {
    "beam_rows": ("1.4.0,1.7.1", "div", "forward"),
    "upscale": ("1.4.0,2.16.0", "interpolate", "forward"),
    "peak_penalty": ("1.6.0,1.7.1", "max", "backward"),
    "empty_batch": ("1.7.1,2.16.0", "cross_entropy", "forward"),
    "tied_votes": ("1.5.1,1.7.1", "argmax", "forward"),
    "faint_signals": ("1.7.1,2.16.0", "cosine_similarity", "forward"),
    "flat_rows": ("1.5.1,2.16.0", "std", "backward"),
    "worker_bins": ("1.7.1,2.16.0", "floor_divide", "forward"),
    "real_labels": ("1.5.1,1.7.1", "full", "forward"),
    "spectrum": ("1.7.1,2.16.0", "stft", "forward"),
    "log_of_negative": ("1.7.1", "log", "forward"),
    "root_at_zero": ("2.16.0", "sqrt", "backward"),
    "empty_bucket": ("1.5.1", "fmod", "forward"),
    "control_sampling": ("1.7.1,2.16.0", None, None),
    "control_chaos": ("1.7.1,2.16.0", None, None),
    "control_masks": ("1.7.1", None, None),
}


def is_right(name: str, backend: str) -> bool:
    torch, call, phase = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(shutil.copy(Path(__file__).with_name("trace_cases") / f"{name}.py", folder))
        os.chdir(folder)  # Away from any matrix.yaml.
        lines = enumerate(script.read_text().splitlines(), 1)
        line = next((number for number, text in lines if "# here" in text), None)
        began = time.monotonic()
        result = torch_matrix.trace(
            torch=torch, backend=backend, case=script, gpu="none", out=Path(folder, "reports")
        )
        found = result.call and (result.call.name, result.call.line, result.call.phase)
        right = found == (call, line, phase) if call else result.verdict == "nothing"
        print(f"--- {name}: {'right' if right else 'WRONG'}, {time.monotonic() - began:.0f} s")
        print(result, flush=True)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--backend", default="local")
    options = parser.parse_args()
    score = sum(is_right(name, options.backend) for name in options.names)
    print(f"{score} of {len(options.names)} right")
