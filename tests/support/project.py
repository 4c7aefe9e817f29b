"""A user's folder, and the `matrix` command run in it as a real process."""

import json
import os
import subprocess
import sys
import textwrap
import time

import psutil

from tests.support.measuring import MATRIX

COMMAND = [sys.executable, *MATRIX]


class Project:
    def __init__(self, folder, variables):
        self.folder = folder
        self.variables = variables
        #: Words to put before the command.
        self.launcher = []
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
        return path

    def matrix(self, *environments, **keys):
        """Writes matrix.yaml with these entries under `include`."""
        self.write("matrix.yaml", {"include": list(environments), **keys})

    def case(self, name, code, **keys):
        """A loose script, or with `keys` a folder with a case.yaml."""
        if not keys:
            return self.write(f"cases/{name}.py", textwrap.dedent(code))
        self.write(f"cases/{name}/case.yaml", {"script": "repro.py", **keys})
        return self.write(f"cases/{name}/repro.py", textwrap.dedent(code))

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [*self.launcher, *COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **self.variables, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def call(self, *arguments, status=None, stdin="", **variables):
        """Runs to the end. No command may ever show a traceback of the runner's own."""
        process = self.start(*arguments, **variables)
        out, err = process.communicate(stdin)
        assert "/torch_matrix/cli/" not in err and "matrix: internal error" not in err, err
        assert status is None or process.returncode == status, (process.returncode, out, err)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def report(self, *folders):
        return json.loads(self.call("report", *folders or ["reports"], "--format", "json").stdout)

    def cells(self, *folders):
        return self.report(*folders)["cells"]

    def by_case(self, *folders):
        return {cell["case"]: cell for cell in self.cells(*folders)}

    def stored(self, folder="reports"):
        """Every result line, oldest first, reruns included."""
        path = self.folder / folder / "results.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        records = [json.loads(line) for line in lines if line.endswith("\n")]
        return [record["cell"] for record in records if "cell" in record]

    def log(self, case, folder="reports"):
        cell = [cell for cell in self.stored(folder) if cell["case"] == case][-1]
        return (self.folder / folder / cell["log"]).read_text() if cell["log"] else ""


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def processes_marked(mark):
    """Live processes, those in containers too, whose variables hold MATRIX_TEST_MARK=mark."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("MATRIX_TEST_MARK") == mark
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
