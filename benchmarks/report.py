"""Times `matrix report` on made-up runs, and the HTML page in Chromium.

python benchmarks/report.py [--cells 50000] [--tests 20000] [--repeat 3] [--only suite]
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from torch_matrix.model.result import EnvironmentInfo, Result, Run
from torch_matrix.store.folder import write_run

FORMATS = ("terminal", "html", "json", "md", "csv", "junit")
SHAPES = ("orderly", "noisy", "suite")
GPUS = {"cpu": "", "Tesla T4": "7.5", "NVIDIA A100": "8.0", "NVIDIA H100": "9.0", "V100": "7.0"}
BUILDS = list(product(range(10), ["11.8", "12.1", "12.4", "12.6", "12.8"], ["docker", "local"]))


def make_run(folder: Path, size: int, noisy: bool) -> None:
    """100 environments on 5 GPUs, one of them predicted. Every measured cell has a log.

    Orderly: cases of 4 combinations, each failing under one condition. Noisy: a single case, in
    which a fifth of the cells fail at random with 500 signatures, so that no condition fits.
    """
    chance = random.Random(0)
    run = Run()
    (folder / "logs").mkdir(parents=True)
    places = product(range(size // 500 + 1), BUILDS, GPUS)
    for index, (number, (minor, cuda, backend), gpu) in enumerate(islice(places, size)):
        env = f"torch2.{minor}.0-cu{cuda.replace('.', '')}-py3.11-{backend}"
        settings = {"torch": f"2.{minor}.0", "cuda": cuda}
        run.environments[env] = EnvironmentInfo(env, backend, "", settings, "FROM debian\n" * 20)
        run.stacks[env] = settings | {"packages": {f"package{n}": "1.0" for n in range(40)}}
        params = {"ddp": bool(number & 1), "precision": ("fp32", "fp16")[number >> 1 & 1]}
        if noisy:
            case, params["size"] = "case", number // 4
            error = f"RuntimeError: kind {chance.randrange(500)}" if chance.random() < 0.2 else ""
        else:
            case, broken = f"case{number // 4}", params["ddp"] and minor <= number // 4 % 9
            error = f"RuntimeError: kind {number // 4}" if broken else ""
        if gpu == "V100":
            outcome = {"status": "not_run", "prediction": "native"}
        else:
            log = f"logs/{index}.log"
            lines = (f'File "/home/someone/model.py", line {index + n}, in f\n' for n in range(40))
            (folder / log).write_text("".join(lines) + error)
            outcome = {
                "status": "fail" if error else "pass",
                "signature": error,
                "message": error and f"{error} at {index:#x}",
                "seconds": chance.random() * 10,
                "stack": env,
                "log": log,
            }
        build = {"cuda": cuda, "python": "3.11.9", "arch": GPUS[gpu]}
        run.cells.append(
            Result(env, f"2.{minor}.0", backend, gpu, case, params, **outcome, **build)
        )
    write_run(folder, run)


def make_suite(folder: Path, size: int) -> None:
    """One suite in 12 environments. A tenth of its tests fail somewhere, with 40 errors."""
    run = Run()
    for minor, numpy in product(range(6), ["1.26.4", "2.1.3"]):
        env, tests = f"torch2.{minor}.0-numpy{numpy}", []
        run.environments[env] = EnvironmentInfo(env, "local", "", {"torch": f"2.{minor}.0"})
        for number in range(size):
            test = {"id": f"tests/test_{number // 200}.py::test_op[{number}]"}
            kind = number // 10 % 40
            if number % 10 == 0 and minor <= kind % 5 and (kind % 2 or numpy == "2.1.3"):
                test |= {"status": "fail", "message": f"Error{kind}: tensor at {number:#010x}"}
            elif number % 50 == 1:
                test |= {"status": "skipped", "message": "needs a GPU"}
            else:
                test |= {"status": "pass", "message": ""}
            tests.append(test)
        message = next((test["message"] for test in tests if test["status"] == "fail"), "")
        outcome = {"status": "fail" if message else "pass", "message": message}
        cell = Result(env, f"2.{minor}.0", "local", "cpu", "tests", {}, **outcome)
        run.cells.append(replace(cell, tests=tuple(tests), packages={"numpy": numpy}))
    write_run(folder, run)


def timed(action, repeat: int) -> float:
    seconds = []
    for _ in range(repeat):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_format(folder: Path, format: str, repeat: int) -> None:
    output = folder / f"report.{format}"
    command = [sys.executable, "-m", "torch_matrix", "report", str(folder)]
    command += [] if format == "terminal" else ["--format", format]

    def make() -> None:
        with output.open("wb") as stream:
            subprocess.run(command, stdout=stream, check=True)

    seconds = timed(make, repeat)
    print(f"  {format:9} {seconds:5.2f} s  {output.stat().st_size / 1e6:6.2f} MB", flush=True)


def time_page(file: Path, chromium: str, repeat: int, has_tests: bool) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        steps = {
            "open": lambda: page.goto(file.as_uri()),
            "filter": lambda: page.select_option("#status", "Failing"),
            "cell": lambda: page.locator("button.tile").first.dispatch_event("click"),
        }
        if has_tests:
            steps |= {
                "filter": lambda: page.select_option("#test-status", "Failing"),
                "cell": lambda: page.locator("#test-rows button").first.dispatch_event("click"),
                "search": lambda: page.fill("#test-search", "error7 test_1"),
            }
        seconds: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(repeat):
            page.goto("about:blank")
            for name, step in steps.items():
                start = time.perf_counter()
                step()
                page.evaluate("new Promise(f => requestAnimationFrame(() => setTimeout(f)))")
                seconds[name].append(time.perf_counter() - start)
        for name, samples in seconds.items():
            print(f"  page: {name:7} {statistics.median(samples):5.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--tests", type=int, default=20_000)
    parser.add_argument("--only", choices=SHAPES)
    options = parser.parse_args()
    for shape in [options.only] if options.only else SHAPES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if shape == "suite":
                make_suite(folder, options.tests)
                print(f"{options.tests:,} tests in 12 environments; median of {options.repeat}")
            else:
                make_run(folder, options.cells, noisy=shape == "noisy")
                print(f"{options.cells:,} cells, {shape}; median of {options.repeat}")
            print(f"  load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
            for format in FORMATS:
                time_format(folder, format, options.repeat)
            if chromium := shutil.which("chromium"):
                time_page(folder / "report.html", chromium, options.repeat, shape == "suite")
            else:
                print("  page: not timed, since chromium is not installed")


if __name__ == "__main__":
    main()
