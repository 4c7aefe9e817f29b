"""Finds the transformers release that dropped AdamW: `matrix bisect` beside shell loops.

    python benchmarks/upgrade.py [--rounds 3]

All ways use one built torch and one warm cache of uv's, and start with no transformers installed.
They take turns. Each line gives the seconds, the processor's seconds and the machine's load.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from torch_matrix import catalog
from torch_matrix.agent.layered import HIDES
from torch_matrix.backends.local import LocalBackend
from torch_matrix.build.index_pages import release_files
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

TORCH, PYTHON, GOOD, BAD = "2.6.0", "3.10", "4.40.2", "4.51.3"
CASE = """\
import torch
from transformers import AdamW, BertConfig, BertForMaskedLM

config = BertConfig(64, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
model, words = BertForMaskedLM(config), torch.arange(32).view(2, 16)
optimizer = AdamW(model.parameters())
model(words, labels=words).loss.backward()
optimizer.step()
"""
#: Each loop is given the releases, and prints the first bad one.
TRY = """
run() { venv/bin/python case.py >/dev/null 2>&1; }
try() { "$UV" pip install -q -p venv "transformers==$1" || exit 1; run; }
"""
IN_ORDER = 'for release in "$@"; do try "$release" || break; done; echo "$release"'
HALVING = """
releases=("$@"); good=0; bad=$(($# - 1))
try "${releases[good]}" && ! try "${releases[bad]}" || exit 1
while ((bad - good > 1)); do
  middle=$(((good + bad) / 2))
  if try "${releases[middle]}"; then good=$middle; else bad=$middle; fi
done
echo "${releases[bad]}"
"""
REPEATS = """
try "${releases[good]}" && run && run && run || exit 1
! { try "${releases[bad]}" || run || run || run; }
"""


def output(*command, **variables):
    inherited = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def matrix(*flags):
    stack = "--torch", TORCH, "--python", PYTHON, "--backend", "local", "--gpu", "none", "--json"
    ends = "--package", "transformers", "--good", GOOD, "--bad", BAD
    answer = output(
        sys.executable, "-m", "torch_matrix", "bisect", "case.py", *ends, *stack, *flags
    )
    return json.loads(answer)["bad"]


def shell(loop, releases, settings):
    variables = {"UV": find_uv_bin(), "UV_CACHE_DIR": str(settings.cache("uv"))}
    return lambda: output("bash", "-c", TRY + loop, "loop", *releases, **variables)


def start_anew(python, settings):
    """Remove what earlier turns installed, and make the loops a virtualenv that has torch."""
    for folder in settings.cache("installs").glob("*-site-packages/"):
        if (folder / HIDES).exists() and (folder / "transformers").exists():
            shutil.rmtree(folder)
    shutil.rmtree("reports", ignore_errors=True)
    output(find_uv_bin(), "venv", "--clear", "--python", python, "venv")
    packages = f"lib/python{PYTHON}/site-packages"
    Path("venv", packages, "torch.pth").write_text(str(python.parent.parent / packages))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds, settings = parser.parse_args().rounds, load_settings()
    env, local = (
        environment_for(TORCH, "local", catalog.load(), python=PYTHON),
        LocalBackend(settings),
    )
    if not local.is_built(env):
        local.build(env, lambda _: None, Cancel())
    files = release_files("transformers", env, settings)
    versions = {f.version for f in files if not f.is_yanked and not f.version.is_prerelease}
    releases = [str(v) for v in sorted(versions) if Version(GOOD) <= v <= Version(BAD)]
    ways = {
        "matrix bisect": matrix,
        "a halving loop with the same repeats": shell(HALVING + REPEATS, releases, settings),
        "matrix bisect --repeat 1": lambda: matrix("--repeat", "1"),
        "a halving loop": shell(HALVING, releases, settings),
        "a loop in order": shell(IN_ORDER, releases, settings),
    }
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("case.py").write_text(CASE)
        start_anew(local.python(env), settings)
        shell('run() { :; }; for release in "$@"; do try "$release"; done', releases, settings)()
        for _ in range(rounds):
            for name, way in ways.items():
                start_anew(local.python(env), settings)
                began, used = time.perf_counter(), sum(os.times()[2:4])
                answer = way()
                times[name].append(time.perf_counter() - began)
                print(
                    f"{name}: {answer} of {len(releases)} releases in {times[name][-1]:.0f} s, "
                    f"{sum(os.times()[2:4]) - used:.0f} s of CPU, load {os.getloadavg()[0]:.1f}",
                    flush=True,
                )
    for name, seconds in times.items():
        print(f"{name:<40}{statistics.median(seconds):6.0f} s")


if __name__ == "__main__":
    main()
