"""Notes which lines of the user's code run, in any process of the cell.

Each process appends to one file, since a DataLoader's worker ends without a word. Any watcher then
sends what is new in it.
"""

import os
import sys
import threading
from contextlib import suppress
from typing import Any, Dict, List, Set, Tuple

from . import link

_FILE = os.path.join(link.FOLDER, "lines")
#: The number of `sys.monitoring` that no well-known tool takes.
_TOOL = 4

_projects: List[str] = []
#: The path by which the user knows each file; "" if it is not the user's.
_paths: Dict[str, str] = {}
_seen: Set[Tuple[str, int]] = set()
_sent = 0


def start(projects: List[str]) -> None:
    _projects[:] = [root.rstrip("/") + "/" for root in projects]
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring

        def on_line(code: Any, line: int) -> Any:
            _note(code.co_filename, line)
            return monitoring.DISABLE

        monitoring.use_tool_id(_TOOL, "matrix")
        monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
        monitoring.set_events(_TOOL, monitoring.events.LINE)
    else:
        threading.settrace(_on_call)
        sys.settrace(_on_call)


def _on_call(frame: Any, event: str, argument: Any) -> Any:
    return _on_line if _paths.get(frame.f_code.co_filename) != "" else None


def _on_line(frame: Any, event: str, argument: Any) -> Any:
    if event == "line" and _seen is not None:  # Python clears a module as it exits.
        _note(frame.f_code.co_filename, frame.f_lineno)
    return _on_line


def _note(file: str, line: int) -> None:
    if file not in _paths:
        _paths[file] = ""
        path = os.path.abspath(file)
        path = path[len(link.VIEW) :] if path.startswith(link.VIEW + "/") else path
        if path.startswith(tuple(_projects)) and "-packages/" not in path and file[:1] != "<":
            _paths[file] = path
    if _paths[file] and (file, line) not in _seen:
        _seen.add((file, line))
        with suppress(OSError):
            descriptor = os.open(_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
            os.write(descriptor, os.fsencode(f"{_paths[file]}:{line}\n"))
            os.close(descriptor)


def unsent() -> str:
    """Return `path:line` for each line that has run since the last call."""
    global _sent
    with suppress(OSError), open(_FILE, "rb") as stream:
        stream.seek(_sent)
        data = stream.read()
        _sent += len(data)
        return data.decode(errors="replace")
    return ""
