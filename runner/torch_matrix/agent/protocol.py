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
#: Under the agent's root: the files that cells wrote, until the runner has fetched them.
KEPT = "kept"
#: The most that is kept of what one cell writes, besides the files that `Request.keep` names.
MOST_KEPT_BYTES = 100 << 20
MOST_KEPT_FILES = 1000


class View(NamedTuple):
    """How cells see the projects."""

    #: The paths that get an overlay. If there are none, each cell gets a copy.
    overlays: Sequence[str]
    #: Beside a copy, the paths of this machine to make read-only.
    guarded: Sequence[str]
    #: The folders that stay writable, even within those.
    spared: Sequence[str]
    #: Symbolic links to make in each view, and where they lead.
    links: Dict[str, str]
    #: The projects' own links that lead out of them.
    links_out: Dict[str, str]
    #: The files that get a stand-in in a copy, by the name under which the user could bring them.
    held_back: Dict[str, List[str]]
    #: Staged files that an overlay shows too, and files that it hides.
    added: Sequence[str]
    removed: Sequence[str]
    #: The view is of a commit, and not of the files on disk.
    shows_commit: bool


class Setup(NamedTuple):
    """What an agent is told once, as it starts."""

    #: Whether to import torch, so that cells can be forked.
    preload: bool
    #: Soft limits by name, such as `nofile`.
    limits: Dict[str, int]
    #: The UUID of each GPU, and what picks it in CUDA_VISIBLE_DEVICES.
    gpus: Dict[str, str]
    view: View
    #: The host's folders that a container may write to.
    writable: Sequence[str] = ()
    #: The environment is matrix's own, or a container's, so that the agent may add a file to it.
    may_change_environment: bool = False
    #: Its forks share the processors with other cells, so their idle threads should soon sleep.
    spins_briefly: bool = False


class Request(NamedTuple):
    """Asks the agent to run one command."""

    #: `python SCRIPT ...` and `python -m MODULE ...` run in the environment's own Python.
    command: List[str]
    #: Where the command starts.
    folder: str
    #: The projects that it sees.
    projects: List[str]
    timeout: float
    variables: Dict[str, str]
    gpus: List[str]
    #: Globs, from `folder`, of the files to keep at any size. With None no file is kept.
    keep: Optional[List[str]]
    #: Paths beside the projects that get an overlay too, if they can.
    neighbours: Sequence[str] = ()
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
    #: End the command once its training has taken so many steps; 0 for no limit.
    steps: int = 0
    #: Under that limit, also end a training whose loss stays NaN, so that it takes no more steps.
    check_loss: bool = True
    #: Send its CUDA calls to the CPU.
    cuda_on_cpu: bool = False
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
    #: The keys of `View.held_back` of which one of its processes read a file.
    held_back: List[str]
    #: Whether copies that cells share were changed before this one began, and when it ended.
    found_changed: bool
    left_changed: bool
    #: The files that it wrote and that are kept, by name. The agent gives the folder under its
    #: root that has them, and `Agent.run` replaces that with each file's path on this machine.
    kept: Dict[str, str]
    #: The names of those past the limit, the largest first.
    dropped: List[str]
    #: What it did before it imported torch, if that is why it got a new process.
    why_fresh: str = ""
    #: The agent ended it at its step limit. `code` is then 0, or that of a process that had failed.
    stopped: bool = False


class Fetched(NamedTuple):
    """The runner has what it wants of a folder in `Done.kept`. There is no answer."""

    folder: str


class Lost(NamedTuple):
    """The server died. Its guardian sends this."""

    code: int


Message = Union[
    Setup, Request, Question, Reply, Paused, Resume, CheckGpus, Answer, Ready, Done, Fetched, Lost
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
    if isinstance(message, Setup):
        return message._replace(view=View(*message.view))
    if isinstance(message, Done):
        notes = Notes(*message.notes)
        notes = notes._replace(bad_losses=[BadLoss(*loss) for loss in notes.bad_losses])
        return message._replace(notes=notes, seen=observation.from_json(list(message.seen)))
    return message
