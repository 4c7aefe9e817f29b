"""Runs Slurm's commands. Jobs are known by name, since a cluster reuses its numbers."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.errors import MatrixError

_TIMEOUT = 60
_END_REASONS = {
    "BOOT_FAIL": "lost its node",
    "CANCELLED": "was cancelled",
    "COMPLETED": "ended",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was pre-empted",
    "TIMEOUT": "ran out of time",
    "": "left the queue",
}


@dataclass(frozen=True)
class State:
    """Holds a job's state. The default is a job that Slurm no longer knows."""

    name: str = ""
    reason: str = ""

    @property
    def end_reason(self) -> str:
        """Return how the job ended, or "" while it waits or runs."""
        return _END_REASONS.get(self.name, "")


def require() -> None:
    for program in ("sbatch", "squeue", "scancel", "srun"):
        if not shutil.which(program):
            raise MatrixError(
                f"there is no `{program}` on PATH",
                "Run this on the cluster's login node, or take `slurm` out of the file.",
            )


def submit(
    name: str, folder: Path, parameters: Mapping[str, object], work: Callable[[], None]
) -> str:
    """Submit a job and return its number."""
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    # No srun: the work is the batch script's own process, and gets its signals directly.
    executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)}")
    executor.update_parameters(
        **parameters,
        job_name=name,
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        additional_parameters={"no-requeue": True, "chdir": str(folder), "export": "ALL"},
    )
    try:
        return str(executor.submit(work).job_id)
    except (FailedJobError, FailedSubmissionError) as error:
        cause = " ".join(str(error).replace("sbatch: error: ", "").split())
        raise MatrixError(
            f"sbatch refused the job: {cause}", "Check `slurm` in the matrix file against `sinfo`."
        ) from None


def states(names: Collection[str]) -> dict[str, State]:
    """Ask squeue for the jobs' states. sacct needs a database that not all sites have."""
    flags = ["--noheader", "--all", "--states=all", "--format=%j|%T|%r"]
    listing = _call("squeue", *flags, f"--user={os.getuid()}", f"--name={','.join(names)}")
    rows = (line.strip().split("|", 2) for line in listing.splitlines())
    found = {row[0]: State(*row[1:]) for row in rows}
    return {name: found.get(name, State()) for name in names}


def cancel(name: str) -> None:
    _call("scancel", f"--user={os.getuid()}", f"--name={name}")


def _call(*command: str) -> str:
    # The user's own defaults could hide jobs, or make scancel ask a question.
    variables = {n: v for n, v in os.environ.items() if not n.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=variables,
            timeout=_TIMEOUT,
            start_new_session=True,  # A second Ctrl-C must not stop scancel.
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MatrixError(f"{command[0]} failed: {error}") from None
    if done.returncode:
        raise MatrixError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout
