"""What a run leaves behind: the data that analysis and reports read."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal, get_args

from typing_extensions import NotRequired, TypedDict

from torch_matrix.agent.probes.deprecations import kind_of
from torch_matrix.agent.series import Series

#: Of the run folder. `store/migrate.py` brings every earlier one up to it.
FORMAT_VERSION = 2

Status = Literal[
    "pass", "fail", "wrong", "crash", "timeout", "flaky", "skipped", "not_run", "unavailable",
    "error",
]  # fmt: skip
STATUSES: tuple[Status, ...] = get_args(Status)
#: The case ran and did not pass.
FAILING: frozenset[Status] = frozenset({"fail", "wrong", "crash", "timeout", "flaky"})
#: The case ran. Only these are evidence about it.
MEASURED: frozenset[Status] = FAILING | {"pass"}
#: The trouble was not the case's, so the next run tries again.
RETRIED: frozenset[Status] = frozenset({"unavailable", "error"})

#: Starts a line that the runner adds to a failure's message.
HINT = "matrix: "
#: Starts the message of a cell, or a test, that is skipped in the CPU column for wanting one GPU.
NEEDS_GPU = "needs a GPU"

#: How a cell compares with the failure that its case expects there; "" where none is expected.
Expectation = Literal["", "still_broken", "fixed", "broken_otherwise"]

Scalar = str | int | float | bool | None

#: What a process really loaded, as the agent reports it. A key is absent where it is unknown.
#:
#:   python, torch, cuda, cudnn, driver, glibc, kernel, cpu, gpu    strings
#:   platform       such as "aarch64"; absent on Linux for x86-64
#:   image_lacks    the system packages that the image's build could not fetch
#:   arch_list      ["sm_70", "compute_70"]
#:   libraries      paths of the CUDA, cuDNN, driver and math libraries that were mapped
#:   extensions     the libraries with GPU code besides torch's, each a `survey.Library` by field
#:   loaded_extensions    the `file` of each of those that the cell had mapped
#:   packages       {name: version}
#:   variables      {name: value}, only those known to affect torch; never secrets
#:   tf32           {"matmul": bool, "cudnn": bool}
#:   limits         {"nofile": int, "memlock": int, "stack": int, "nproc": int}; -1 is no limit
#:   shm_size, memory    bytes
#:   threads, cpus       counts
Stack = dict[str, Any]


class Test(TypedDict):
    """The outcome of one pytest or unittest test."""

    id: str
    status: Status
    message: str
    #: How often it ran and failed: in a repeated cell, where it failed or ran more than its cell.
    runs: NotRequired[str]
    failed: NotRequired[str]
    #: `yes` if the case's `expect` covers its failure.
    expected: NotRequired[str]
    #: The innermost line of the user's own code on the way to its error, as `app.py:7`.
    location: NotRequired[str]
    #: The error of an earlier try, where it passed only when the command itself tried it again.
    retried: NotRequired[str]


@dataclass(frozen=True)
class Retry:
    """An attempt that does not count, since a retry removed a cause that was matrix's own."""

    status: Status
    message: str
    #: What the retry removed, such as `another cell ran beside it`.
    cause: str


@dataclass(frozen=True)
class Training:
    """How far a cell's training got. Of several ranks, the one that is behind speaks."""

    steps: int
    #: The step limit ended the command, so whatever would have followed did not run.
    stopped: bool = False
    #: The mean time of a step after the first ones; 0 if there were too few.
    step_seconds: float = 0.0
    #: Under a step limit: the loss of each step, within the first 1,000 backward passes. It is the
    #: mean where a step has several, and None for NaN and infinity.
    losses: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class Deprecation:
    """A deprecation warning, under the innermost line of the user's code that caused it."""

    #: From the folder in which the command starts.
    file: str
    line: int
    #: The name of the warning's class.
    category: str
    message: str

    @property
    def key(self) -> tuple[str, int, str]:
        """What it shares with the same warning from another process or cell."""
        return self.file, self.line, kind_of(self.message)


@dataclass(frozen=True, slots=True)
class Result:
    """Records how one cell ended."""

    env: str
    #: The version loaded (it may end in `+cu121`), else the one requested.
    torch: str
    backend: str
    #: `cpu`, the GPU's name, or for an absent GPU the name that was asked for (`V100`, `sm_86`).
    gpu: str
    case: str
    params: dict[str, Scalar]
    status: Status
    message: str = ""
    seconds: float = 0.0
    #: Loaded, else requested. `cuda` is `cpu` for a CPU build. "" where unknown.
    cuda: str = ""
    cudnn: str = ""
    python: str = ""
    #: Compute capability such as `9.0`; "" on the CPU.
    arch: str = ""
    #: The error without paths, addresses and line numbers; "" unless the status is failing.
    signature: str = ""
    #: The catalogue's verdict for this build on this GPU. Always set when `not_run`.
    prediction: str | None = None
    expectation: Expectation = ""
    #: Numbers that the case recorded, and the last of each of its `series`.
    values: dict[str, float] = field(default_factory=dict)
    #: The status of each attempt that counts, and the attempts that do not.
    attempts: tuple[Status, ...] = ()
    retries: tuple[Retry, ...] = ()
    #: The innermost line of the user's own code on the way to its error, as `app.py:7`.
    location: str = ""
    #: Key into `Run.stacks`; "" where nothing was loaded.
    stack: str = ""
    #: The log's path within `folder`; "" where there was no output.
    log: str = ""
    #: UTC, ISO 8601.
    finished: str = ""
    #: Digests of the environment, of the case, and of everything that could change the outcome.
    env_digest: str = ""
    case_digest: str = ""
    key: str = ""
    #: Empty for a plain script.
    tests: tuple[Test, ...] = ()
    #: The version of each package that is an axis: the one loaded, else the one requested.
    packages: dict[str, str] = field(default_factory=dict)
    #: The paths, within `folder`, of the files that it wrote and that were kept.
    artifacts: tuple[str, ...] = ()
    #: The names of those that were not, the largest first. Past 100, the last says how many more.
    dropped_files: tuple[str, ...] = ()
    #: For each of its first runs, the losses that it printed and the numbers under `values`.
    series: tuple[Series, ...] = ()
    #: Bytes: the most that one of its processes had resident, and that torch had on the GPUs.
    peak_memory: int = 0
    peak_gpu_memory: int = 0
    #: It began with torch imported, so `seconds` leaves that import out.
    forked: bool = False
    #: From `--time`: its `seconds`, peak memories and values named `*_seconds`, in each turn.
    timing: dict[str, list[float]] = field(default_factory=dict)
    #: When those turns began. Only cells that took turns with each other are compared.
    timed: str = ""
    #: A digest of the content of the project when the cell ran.
    inputs: str = ""
    #: None if no optimizer took a step, tests aside.
    training: Training | None = None
    #: Its CUDA calls went to the CPU, so it says nothing about a GPU.
    cuda_on_cpu: bool = False
    #: From all of its processes, whether or not the script's filters showed them.
    deprecations: tuple[Deprecation, ...] = ()
    #: The run folder that this was read from. Not stored.
    folder: Path | None = field(default=None, compare=False)

    @property
    def place(self) -> tuple[str, str, str, str]:
        """Return the cell's key in the table. A later result with that key replaces this one."""
        return self.env, self.gpu, self.case, json.dumps(self.params, sort_keys=True)

    @property
    def label(self) -> str:
        """Return the case with its parameters, as `--case` selects it: `lstm[length=65536]`."""
        return case_label(self.case, self.params)

    @property
    def was_stopped(self) -> bool:
        """Whether a step limit ended its command."""
        return self.training is not None and self.training.stopped

    @property
    def as_expected(self) -> bool:
        """Return False for a measured cell that makes `matrix run` exit with status 1."""
        if self.expectation:
            return self.expectation == "still_broken"
        return self.status not in FAILING

    def read_log(self) -> str:
        """Return the stored log, or "" if it is gone or lies outside the run folder."""
        if not self.log or self.folder is None:
            return ""
        path = (self.folder / self.log).resolve()
        if not path.is_relative_to(self.folder.resolve()) or not path.is_file():
            return ""
        return path.read_text(encoding="utf-8", errors="replace")


@dataclass(frozen=True)
class EnvironmentInfo:
    """An environment as it was asked for."""

    name: str
    backend: str
    digest: str = ""
    #: What sets it apart, under the keys of matrix.yaml and without those left at their default:
    #: torch, cuda, cudnn, python, source, packages, image, interpreter, shm_size, env, ...
    settings: dict[str, Any] = field(default_factory=dict)
    dockerfile: str = ""
    #: The requirements that matrix added by itself, each with its reason.
    added_pins: dict[str, str] = field(default_factory=dict)
    #: Its name, with what was asked for in braces wherever matrix chose the version:
    #: `torch{latest}-{}-py{}-local`. It stays the same when a new release changes the name.
    identity: str = ""


@dataclass
class Run:
    """The current matrix of one run folder, or several of them merged."""

    cells: list[Result] = field(default_factory=list)
    environments: dict[str, EnvironmentInfo] = field(default_factory=dict)
    stacks: dict[str, Stack] = field(default_factory=dict)
    #: The matrix file as the user named it, for the command that repeats a cell; "" for none.
    matrix_file: str = "matrix.yaml"
    #: What a reader should know about the folder, such as a results file that was cut short.
    warnings: list[str] = field(default_factory=list)
    #: The shards, as `2/4`, that were run into its folder; none if the latest run was no shard.
    shards: list[str] = field(default_factory=list)
    #: The text of each table that the matrix file added to the catalogue, by its file's name.
    catalog: dict[str, str] = field(default_factory=dict)
    #: What stood for a matrix file, or was put on top of it: `--torch 2.6.0 -- pytest tests`.
    arguments: list[str] = field(default_factory=list)
    #: The project's commit, with `-dirty` if it had changes. Merged runs may have several.
    commits: list[str] = field(default_factory=list)

    def settings_of(self, env: str) -> dict[str, Any]:
        return self.environments[env].settings if env in self.environments else {}


def status_of(attempts: Sequence[Status]) -> Status:
    """Return a cell's status from those of its attempts. Nothing outweighs a failure."""
    measured = {status for status in attempts if status in MEASURED}
    if not measured & FAILING:
        return attempts[-1]  # A pass, or what kept it from running.
    return measured.pop() if len(measured) == 1 else "flaky"


def failed_tests(tests: Iterable[Test]) -> list[Test]:
    return [test for test in tests if test["status"] in FAILING]


def test_message(test: Test) -> str:
    """Return a test's name, without its file, and its error."""
    return f"{test['id'].partition('::')[2] or test['id']}: {test['message']}"


def show_age(finished: str) -> str:
    """Return how long ago a cell finished: `40 s`, `3 min`, `5 h` or `2 days`."""
    seconds = (datetime.now(timezone.utc) - datetime.fromisoformat(finished)).total_seconds()
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def show_scalar(value: Scalar) -> str:
    """Return a parameter's value as it is written in YAML: `true`, `fp16`, `3`."""
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int) else json.dumps(value)


def show_statuses(statuses: Iterable[Status]) -> str:
    """Return counts such as `5 pass, 3 fail`."""
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).most_common())


def case_label(case: str, params: dict[str, Scalar]) -> str:
    if not params:
        return case
    return f"{case}[{','.join(f'{name}={show_scalar(v)}' for name, v in params.items())}]"
