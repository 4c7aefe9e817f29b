"""Sets a cell up for its probes, and sums up the events that they sent."""

import marshal
import os
import shutil
import sysconfig
import time
from contextlib import suppress
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set

from . import processes
from .probes import deprecations, events, loaded, tests

_HERE = os.path.dirname(os.path.abspath(__file__))
#: Python runs a line of a .pth file that starts with `import`. Outside a cell this does nothing.
PATH_HOOK = (
    f"import os; f = os.path.join(os.environ.get('{events.VARIABLE}', os.devnull), "
    "'sitecustomize.py'); os.path.exists(f) and exec(compile(__import__('_io').FileIO(f).readall()"
    ", f, 'exec'), {'__file__': f, '__name__': 'matrix_probes'})\n"
)


class Error(NamedTuple):
    """An exception, as `events.Raised` describes it."""

    text: str
    location: str
    refused_gpu: bool
    ends_process: bool
    #: "" outside a launcher.
    rank: str
    #: The command's own process raised it, and not one that it started.
    is_own: bool


class TestRun(NamedTuple):
    """How a test ended."""

    id: str
    #: `pass`, `fail`, `skipped`, or `crash` if the process ended in it.
    status: str
    message: str
    location: str
    refused_gpu: bool
    #: The error of an earlier try by the same command.
    retried: str


class Training(NamedTuple):
    """The losses of one process, as `events.Losses` describes them."""

    rank: str
    first: List[float]
    fault: Optional[Sequence[Any]]
    skipped: int


class Steps(NamedTuple):
    """How far the training of one process got, as `events.Stepped` describes it."""

    rank: str
    steps: int
    step_seconds: float
    #: From its last step to the end of the command.
    idle_seconds: float
    #: The losses of its first backward passes, and the last loss.
    losses: List[float]
    last_loss: Optional[float]
    passes: List[int]
    has_ended: bool
    #: It reached the step limit, and what `events.ReachedLimit` says.
    is_held: bool
    has_nan_weight: bool


class Warned(NamedTuple):
    """A deprecation warning, as `events.Deprecated` describes it."""

    file: str
    line: int
    category: str
    message: str


class Observation(NamedTuple):
    """What all the processes of a cell did."""

    #: In the order in which they were raised.
    errors: List[Error]
    #: None if no test runner started.
    tests: Optional[List[TestRun]]
    trainings: List[Training]
    test_runner: str
    #: Of the command's own process: whether it was seen to exit in good order, the text that it
    #: gave `sys.exit`, and what `events.Ended` says.
    has_ended: bool
    exit_text: str
    defined_tests: Dict[str, bool]
    tf32: Dict[str, bool]
    libraries: List[str]
    #: The module or the main library of each torch that was loaded.
    torch_files: List[str]
    used_gpu: bool
    #: The most bytes that torch had allocated in one process, summed over the GPUs.
    peak_gpu_memory: int
    #: In the order of their first steps.
    steps: Sequence[Steps] = ()
    #: Of all processes, each once, in the order of their files and lines.
    deprecations: Sequence[Warned] = ()


def from_json(values: List[Any]) -> Observation:
    seen: Any = Observation(*values)
    return Observation(*values)._replace(
        errors=[Error(*error) for error in seen.errors],
        tests=seen.tests and [TestRun(*run) for run in seen.tests],
        trainings=[Training(*training) for training in seen.trainings],
        steps=[Steps(*steps) for steps in seen.steps],
        deprecations=[Warned(*warning) for warning in seen.deprecations],
    )


def path_hook_file() -> str:
    return os.path.join(os.path.realpath(sysconfig.get_path("purelib")), "zz_matrix_probes.pth")


def add_path_hook() -> None:
    """Let this environment start the probes whatever PYTHONPATH is, if it can be written to."""
    path = path_hook_file()
    with suppress(OSError), open(path) as stream:
        if stream.read() == PATH_HOOK:
            return
    with suppress(OSError):
        with open(f"{path}.{os.getpid()}", "w") as stream:
            stream.write(PATH_HOOK)
        os.replace(f"{path}.{os.getpid()}", path)


class Observer:
    """Collects what the probes of one cell send, and looks from outside at what has none."""

    def __init__(self, scratch: str) -> None:
        self._folder = os.path.join(scratch, "probes")
        self._events_file = os.path.join(self._folder, events.EVENTS_FILE)
        self._libraries: Set[str] = set()
        #: The processes that were seen with a torch, and with a context on a GPU.
        self._with_torch: Set[int] = set()
        self._on_gpu: Set[int] = set()
        self._library_sizes: Dict[int, str] = {}

    def prepare(
        self, folder: str, projects: List[str], skip_tests: Sequence[str], **more: Any
    ) -> None:
        """Make every Python start the probes, from this process on. It is the cell's own.

        The arguments are the fields of `events.ProbeSettings`.
        """
        os.mkdir(self._folder)
        bootstrap = os.path.join(_HERE, "probes", "bootstrap.py")
        shutil.copyfile(bootstrap, os.path.join(self._folder, "sitecustomize.py"))
        settings = {"folder": folder, "projects": projects, "skip_tests": list(skip_tests), **more}
        for name, content in (
            ("agent-root", os.fsencode(os.path.dirname(_HERE))),
            (events.SETTINGS_FILE, marshal.dumps(dict(settings, events_file=self._events_file), 2)),
            (events.EVENTS_FILE, b""),
        ):
            with open(os.path.join(self._folder, name), "wb") as stream:
                stream.write(content)
        tests.forget_outer_run()
        os.environ[events.VARIABLE] = self._folder
        os.environ["PYTHONPATH"] = ":".join(filter(None, [self._folder, os.getenv("PYTHONPATH")]))

    def look_at(self, pids: Iterable[int], has_gpu: bool) -> None:
        """Note what these processes have mapped. One may be no Python, or die without a word."""
        for number, pid in enumerate(pids):
            if number and pid in self._with_torch and (self._on_gpu or not has_gpu):
                continue
            size = processes.size_of_libraries(pid)
            if size and self._library_sizes.get(pid) == size and (self._on_gpu or not has_gpu):
                continue  # It has loaded nothing new, and torch's memory map is slow to read.
            self._library_sizes[pid] = size
            lines = loaded.mappings(pid)
            code = loaded.code_among(lines)
            self._libraries.update(loaded.torch_libraries(code) if number else code)
            if loaded.torch_libraries(code):
                self._with_torch.add(pid)
            if any(line.endswith(b"/dev/nvidia-uvm") for line in lines):
                self._on_gpu.add(pid)

    @property
    def has_reached_limit(self) -> bool:
        return os.path.exists(os.path.join(self._folder, events.LIMIT_FILE))

    def events_so_far(self) -> List[events.Event]:
        return list(_read_events(self._events_file))

    def result(self, own_pid: int) -> Observation:
        found = self.events_so_far()
        ends = [event for event in found if isinstance(event, events.Ended)]
        own_end = next((end for end in ends if end.pid == own_pid), None)
        exits = [e.text for e in found if isinstance(e, events.ExitCalled) and e.pid == own_pid]
        runners = [event.runner for event in found if isinstance(event, events.TestsStarted)]
        losses = {event.pid: event for event in found if isinstance(event, events.Losses)}
        gpu_use = {pid: events.GpuUse(True) for pid in self._on_gpu}
        gpu_use.update((event.pid, event) for event in found if isinstance(event, events.GpuUse))
        libraries = self._libraries.union(*(end.libraries for end in ends))
        torch_files = {event.file for event in found if isinstance(event, events.TorchImported)}
        return Observation(
            errors=[
                Error(e.text, e.location, e.refused_gpu, e.ends_process, e.rank, e.pid == own_pid)
                for e in found
                if isinstance(e, events.Raised)
            ],
            tests=_test_runs(found) if runners else None,
            trainings=[Training(e.rank, e.first, e.fault, e.skipped) for e in losses.values()],
            test_runner=runners[0] if runners else "",
            has_ended=own_end is not None,
            exit_text=exits[-1] if exits else "",
            defined_tests=own_end.defined_tests if own_end else {},
            tf32=own_end.tf32 if own_end else {},
            libraries=sorted(libraries),
            torch_files=sorted(torch_files.union(loaded.torch_libraries(libraries)) - {""}),
            used_gpu=any(use.used for use in gpu_use.values()),
            peak_gpu_memory=max((use.peak_memory for use in gpu_use.values()), default=0),
            steps=list(self._steps(found, losses)),
            deprecations=_deprecations(found),
        )

    def _steps(self, found: List[events.Event], losses: Dict[int, Any]) -> Iterator[Steps]:
        ended = {event.pid for event in found if isinstance(event, events.Ended)}
        held = {e.pid: e.has_nan_weight for e in found if isinstance(e, events.ReachedLimit)}
        for pid, first in {e.pid: e for e in found if isinstance(e, events.Stepped)}.items():
            file = os.path.join(self._folder, f"{events.LATEST_FILE}{pid}")
            last: Any = next(_read_events(file), first)
            yield Steps(
                rank=last.rank,
                steps=last.steps,
                step_seconds=last.seconds,
                idle_seconds=time.monotonic() - last.time,
                losses=losses[pid].first if pid in losses else [],
                last_loss=last.loss,
                passes=last.passes,
                has_ended=pid in ended,
                is_held=pid in held,
                has_nan_weight=held.get(pid, False),
            )


def _read_events(file: str) -> Iterator[events.Event]:
    with suppress(OSError, EOFError, ValueError), open(file, "rb") as stream:
        while True:
            kind, fields = marshal.load(stream)
            event = object.__new__(getattr(events, kind))
            vars(event).update(fields)
            yield event


def _deprecations(found: List[events.Event]) -> List[Warned]:
    warnings = {
        (e.file, e.line, deprecations.kind_of(e.message)): Warned(
            e.file, e.line, e.category, e.message
        )
        for e in found
        if isinstance(e, events.Deprecated)
    }
    return sorted(warnings.values())[: deprecations.MOST_REPORTED]


def _test_runs(found: List[events.Event]) -> List[TestRun]:
    """Return how the last try of each test ended. Within a try, the first failure stands."""
    runs: Dict[str, TestRun] = {}
    for event in found:
        if not isinstance(event, events.TestChanged):
            continue
        earlier = runs.get(event.id, TestRun(event.id, "", "", "", False, ""))
        if event.status == "running":
            message = event.message or "the process ended during this test"
            retried = earlier.message if earlier.status in ("fail", "crash") else earlier.retried
            runs[event.id] = TestRun(event.id, "crash", message, "", False, retried)
        elif earlier.status != "fail":
            details = event.message, event.location, event.refused_gpu, earlier.retried
            runs[event.id] = TestRun(event.id, event.status, *details)
    return [run for run in runs.values() if run.status]
