"""The messages between the runner and an agent. Each travels as one line of JSON.

Paths are those of the runner's machine, wherever the agent keeps the files.
"""

import json
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Union

from . import observation
from .series import BadLoss, Series

#: Under the agent's root: its `Setup`, and the copied files at their original paths.
SETUP_FILE = "setup.json"
COPIES = "files"
#: The most that one cell can send back under `Request.keep`.
MOST_KEPT_BYTES = 32 << 20


class Setup(NamedTuple):
    """What an agent is told once, as it starts."""

    #: Whether to import torch, so that cells can be forked.
    preload: bool
    #: Soft limits by name, such as `nofile`.
    limits: Dict[str, int]
    #: The UUID of each GPU, and what picks it in CUDA_VISIBLE_DEVICES.
    gpus: Dict[str, str]
    #: For each project, the folders in which to watch for opened files; None if too many.
    watched: Dict[str, Optional[List[str]]]
    #: Folders that each cell sees through an overlay. If there are none, it gets a copy.
    overlays: List[str]
    #: Symbolic links to make in each cell's view, and where they lead.
    links: Dict[str, str]
    #: Files among the copies that a build made, and that overlays must show too.
    generated: Sequence[str] = ()
    #: The host's folders that a container may write to.
    writable: Sequence[str] = ()
    #: The environment is matrix's own, or a container's, so that the agent may add a file to it.
    may_change_environment: bool = False


class Request(NamedTuple):
    """Asks the agent to run one command."""

    #: `python SCRIPT ...` and `python -m MODULE ...` run in the environment's own Python.
    command: List[str]
    #: Where the command starts.
    folder: str
    #: The projects that it sees, as keys of `Setup.watched`.
    projects: List[str]
    timeout: float
    variables: Dict[str, str]
    gpus: List[str]
    #: Globs, from `folder`, of the files to send back.
    keep: List[str]
    #: Start a new interpreter even where a fork would do.
    fresh: bool = False
    #: Put matrix_case.py beside the script.
    helper: bool = False
    #: Set MASTER_PORT to a free port.
    free_port: bool = False
    #: Tests not to run, since an earlier process has.
    skip_tests: Sequence[str] = ()
    #: Pause the command, once, if its threads mostly wait for a processor.
    may_pause: bool = False
    #: Regular expressions, by name, for the numbers to keep from the output.
    patterns: Optional[Dict[str, str]] = None
    #: A tracing job, in JSON. The command may then send a `Question`.
    job: str = ""
    #: Texts by file name. If there are any, the first is run as a script in place of `command`.
    files: Sequence[Sequence[str]] = ()
    id: int = 0


class Question(NamedTuple):
    """A command that has a `job` waits for a `Reply`."""

    id: int
    text: str


class Reply(NamedTuple):
    """Answers a `Question`. What follows is the command's next one, or its `Done`."""

    #: The id of the `Question`.
    request: int
    #: None ends the command.
    text: Optional[str]
    id: int = 0


class Paused(NamedTuple):
    """A command that `may_pause` is stopped, and so is its clock."""

    id: int


class Resume(NamedTuple):
    """Lets a paused command go on. The answer is its `Done`."""

    #: The id of its `Request`.
    request: int
    id: int = 0


class CheckGpus(NamedTuple):
    """Asks whether the driver still shows the agent's GPUs."""

    id: int = 0


class Answer(NamedTuple):
    """Answers `CheckGpus`, or a `Request` whose command could not be started."""

    id: int
    #: "" if all is well.
    problem: str


class Ready(NamedTuple):
    """The agent has started."""

    stack: Dict[str, Any]
    #: The module and the main library of the environment's torch.
    torch_files: List[str]
    #: Why the driver does not show a GPU, and why torch cannot use one that it shows.
    driver_problem: str
    torch_problem: str
    id: int = 0


class Notes(NamedTuple):
    """What was picked out of the whole output, before the log was shortened."""

    wrong: Optional[str]
    skip: Optional[str]
    stage: Optional[str]
    values: Dict[str, str]
    #: The printed losses that end as NaN or infinity.
    bad_losses: List[BadLoss]
    #: The printed losses, and what `Request.patterns` found.
    series: Series


class Done(NamedTuple):
    """A command has ended."""

    id: int
    #: The exit status; negative for a signal.
    code: int
    seconds: float
    #: The most resident bytes of any one of its processes.
    peak_memory: int
    timed_out: bool
    out_of_memory: bool
    #: The least free space seen on the disk that takes the cell's writes.
    least_free_bytes: int
    log: str
    notes: Notes
    seen: observation.Observation
    #: It began with torch imported.
    forked: bool
    #: Why the agent could not prepare the cell's process.
    setup_error: str
    #: Why the program could not be started, such as that there is none of its name.
    start_error: str
    #: The project's files that any process of the cell opened; None if that is not known.
    opened: Optional[List[str]]
    #: Whether copies that cells share were changed before this one began, and when it ended.
    found_changed: bool
    left_changed: bool
    #: The files under `Request.keep`, in base64. One past the limit is None.
    kept: Dict[str, Optional[str]]


class Lost(NamedTuple):
    """The server died. Its guardian sends this."""

    code: int


Message = Union[
    Setup, Request, Question, Reply, Paused, Resume, CheckGpus, Answer, Ready, Done, Lost
]
_KINDS: Dict[str, Any] = {kind.__name__: kind for kind in Message.__args__}  # type: ignore[attr-defined]
#: Tells a message from what an image or an interpreter prints as it starts.
START = b'{"message": '


def encode(message: Message) -> bytes:
    """Return the message as a line of its own. Both ends always run the same version."""
    return b"\n" + json.dumps({"message": [type(message).__name__, *message]}).encode() + b"\n"


def decode(line: bytes) -> Message:
    """Return the message in a line that `encode` wrote."""
    kind, *values = json.loads(line.decode())["message"]
    message: Message = _KINDS[kind](*values)
    if isinstance(message, Done):
        notes = Notes(*message.notes)
        notes = notes._replace(bad_losses=[BadLoss(*loss) for loss in notes.bad_losses])
        return message._replace(notes=notes, seen=observation.from_json(list(message.seen)))
    return message
