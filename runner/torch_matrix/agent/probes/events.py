"""The events that probes send. Every process of a cell appends them to one file as they happen,
so that they outlive a process that is killed.
"""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterable, List, Optional, Tuple

#: Names the cell's folder for the probes, which holds these two files.
VARIABLE = "MATRIX_PROBES"
SETTINGS_FILE, EVENTS_FILE = "settings", "events"
#: Also in that folder: each process's last `Stepped`, under this name and its id, and a
#: file that appears once any process has sent `ReachedLimit`.
LATEST_FILE, LIMIT_FILE = "latest-", "at-limit"


class ProbeSettings:
    """What the probes are told of their cell."""

    #: The tests not to run.
    skip_tests: "List[str]" = []  # noqa: RUF012
    #: The folders of the user's code, and the one from which their lines are named.
    projects: "List[str]" = []  # noqa: RUF012
    folder = events_file = ""
    #: The step limit; 0 for none.
    steps = 0
    cuda_on_cpu = False
    check_loss = True


settings = ProbeSettings()


class Event:
    #: The sender's process id. It is filled in as the event is sent.
    pid = 0


class Raised(Event):
    """An exception ends the process, or was its last one that an interactive tool showed."""

    def __init__(self, text: str, location: str, refused_gpu: bool, ends_process: bool) -> None:
        #: The end of its traceback, and the innermost line in the user's code.
        self.text, self.location = text, location
        #: torch raised it since it could not start CUDA.
        self.refused_gpu = refused_gpu
        self.ends_process = ends_process
        self.rank = _rank()


class ExitCalled(Event):
    """`sys.exit` was called with a text."""

    def __init__(self, text: str) -> None:
        self.text = text


class Ended(Event):
    """The process exits in good order."""

    def __init__(
        self, libraries: "List[str]", tf32: "Dict[str, bool]", defined_tests: "Dict[str, bool]"
    ) -> None:
        self.libraries, self.tf32 = libraries, tf32
        #: Names in the script that pytest would collect; True where that is surely meant.
        self.defined_tests = defined_tests


class TorchImported(Event):
    def __init__(self, file: str) -> None:
        self.file, self.rank = file, _rank()


class GpuUse(Event):
    """The process has started CUDA, or as it exits it knows better. Its last one stands."""

    def __init__(self, used: bool, peak_memory: int = 0) -> None:
        self.used, self.peak_memory = used, peak_memory


class Losses(Event):
    """Where the losses that the process backpropagates stand. Its last one stands."""

    def __init__(
        self, first: "List[float]", fault: "Optional[Tuple[int, str, str]]", skipped: int
    ) -> None:
        self.first = first
        #: The step, the value and the user's line at which the loss went wrong.
        self.fault = fault
        #: How many losses were not finite, and did no harm since their steps were skipped.
        self.skipped = skipped
        self.rank = _rank()


class Stepped(Event):
    """How far the process's training has got. Its last one stands."""

    def __init__(
        self, steps: int, time: float, seconds: float, loss: "Optional[float]", passes: "List[int]"
    ) -> None:
        #: The count, the monotonic clock at the last step, and the mean time of one after warm-up.
        self.steps, self.time, self.seconds = steps, time, seconds
        #: The last loss that is known.
        self.loss = loss
        #: Under a limit: for each of the first steps, the backward passes made by its end.
        self.passes = passes
        self.rank = _rank()


class ReachedLimit(Event):
    """The process has taken its steps, and waits to be ended."""

    def __init__(self, has_nan_weight: bool) -> None:
        self.has_nan_weight = has_nan_weight


class Deprecated(Event):
    """A line of the user's code caused a deprecation warning, whether or not that was shown."""

    def __init__(self, file: str, line: int, category: str, message: str) -> None:
        self.file, self.line, self.category, self.message = file, line, category, message[:20_000]


class TestsStarted(Event):
    def __init__(self, runner: str) -> None:
        self.runner = runner


class TestChanged(Event):
    """A test has a new status: `running` as a try begins, and "" if it is none after all."""

    def __init__(
        self, id: str, status: str, message: str = "", location: str = "", refused_gpu: bool = False
    ) -> None:
        self.id, self.status, self.message = id, status, message[:20_000]
        self.location, self.refused_gpu = location, refused_gpu


def _rank() -> str:
    return os.environ.get("RANK", os.environ.get("LOCAL_RANK", ""))


def connect() -> bool:
    """Read the cell's settings. Return False if this process is in no cell."""
    try:
        with open(os.path.join(os.environ[VARIABLE], SETTINGS_FILE), "rb") as stream:
            vars(settings).update(marshal.loads(stream.read()))
    except (KeyError, OSError):
        return False
    return True


# Tests may replace any of these with a mock.
_SYSTEM = (os.getpid, os.open, os.write, os.close)


def send(event: Event) -> None:
    _write(event, settings.events_file, os.O_APPEND)


def overwrite(event: Event) -> None:
    """Send an event in place of the process's last such one: a training may take millions."""
    _write(event, _beside_events(f"{LATEST_FILE}{_SYSTEM[0]()}"), os.O_CREAT)


def announce(event: ReachedLimit) -> None:
    """Send an event that the agent must see while the command runs."""
    send(event)
    _write(event, _beside_events(LIMIT_FILE), os.O_CREAT)


def _beside_events(name: str) -> str:
    return settings.events_file[: -len(EVENTS_FILE)] + name


def _write(event: Event, file: str, flag: int) -> None:
    getpid, open_file, write, close = _SYSTEM
    record: Any = (type(event).__name__, dict(vars(event), pid=getpid()))
    try:
        descriptor = open_file(file, os.O_WRONLY | flag, 0o644)
        try:
            write(descriptor, marshal.dumps(record, 2))  # Every Python reads version 2.
        finally:
            close(descriptor)
    except (OSError, ValueError):
        pass  # The script must not fail for our sake.


def users_line(places: "Iterable[Tuple[str, int]]") -> str:
    """Return the first of these files and lines that is the user's own, as `app.py:7`."""
    for file, line in places:
        path = os.path.join(settings.folder, file)
        is_users = any(path.startswith(project + "/") for project in settings.projects)
        if is_users and "-packages/" not in path and not file.startswith("<"):
            name = os.path.relpath(path, settings.folder)
            if os.path.basename(name) != "matrix_case.py" and os.path.exists(path):
                return f"{name}:{line}"
    return ""
