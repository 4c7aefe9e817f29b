import subprocess
import uuid
from pathlib import Path

from tests.support import servers
from tests.support.measuring import MATRIX
from tests.support.project import Project

HERE = Path(__file__).parent
SMALL = "small-python"

#: What `add_usual_cases` gives wherever it runs.
USUAL = {
    ("crashes", "crash"),
    ("fails", "fail"),
    ("passes", "pass"),
    ("reads", "pass"),
}


def add_usual_cases(project):
    project.case("passes", "print('hello')")
    project.case("fails", "raise ValueError('no good')")
    project.case("crashes", "import os; os.abort()")
    project.case("reads", "assert open('data.txt').read() == 'data'", params={"n": [1, 2]})
    project.write("cases/reads/data.txt", "data")


def table(project, *folders, keys=("env", "gpu", "case", "params", "status", "signature")):
    return sorted((tuple(cell[key] for key in keys) for cell in project.cells(*folders)), key=str)


def statuses(project, *folders):
    return {(cell["case"], cell["status"]) for cell in project.cells(*folders)}


def gpu_uuid(number):
    return f"GPU-{uuid.UUID(int=number)}"


def fake_nvml(folder, *gpus):
    """Gives a folder for PYTHONPATH, whose pynvml shows these (name, major, minor)."""
    folder.mkdir(parents=True)
    rows = [(gpu_uuid(index), *gpu) for index, gpu in enumerate(gpus)]
    (folder / "pynvml.py").write_text(f"""
GPUS = {rows!r}
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlShutdown(): pass
def nvmlSystemGetDriverVersion(): return "535.54.03"
def nvmlDeviceGetCount(): return len(GPUS)
def nvmlDeviceGetHandleByIndex(index): return GPUS[index]
def nvmlDeviceGetUUID(gpu): return gpu[0]
def nvmlDeviceGetName(gpu): return gpu[1]
def nvmlDeviceGetCudaComputeCapability(gpu): return gpu[2:]
def nvmlDeviceGetMinorNumber(gpu): return GPUS.index(gpu)
def nvmlDeviceGetMemoryInfo(gpu): raise NVMLError
""")
    return str(folder)


class UserProject(Project):
    """Its commands run as the ordinary user, with only the variables given."""

    def __init__(self, folder, variables, python):
        super().__init__(folder, variables)
        self.python = python
        self.home = folder.parent
        self._started = []

    def start(self, *arguments, **variables):
        user = servers.require()
        process = subprocess.Popen(
            [self.python, *MATRIX, *map(str, arguments)],
            cwd=self.folder,
            env=self.variables | variables,
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def stop(self):
        for process in self._started:
            process.kill()
            process.wait()
