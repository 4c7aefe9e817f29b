"""Pulls an image, and reads the events that engines send as they pull and build."""

from typing import Any

from torch_matrix.backends.docker.engine import Engine
from torch_matrix.errors import BuildError
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import show_size
from torch_matrix.util.programs import Report


def error_in(event: dict[str, Any]) -> str:
    """Return an event's error, if any. Newer engines send only `errorDetail`."""
    return str(event.get("error") or (event.get("errorDetail") or {}).get("message") or "")


def pull(engine: Engine, image: str, report: Report, cancel: Cancel) -> None:
    report(f"pulling {image}")
    arrived: dict[str, int] = {}
    with engine.talking(f"pull {image}"):
        for event in engine.api.pull(image, stream=True, decode=True):
            cancel.check()
            if error := error_in(event):
                raise BuildError(f"could not pull {image}: {error}")
            if event.get("status") == "Downloading":
                arrived[event.get("id", "")] = event.get("progressDetail", {}).get("current", 0)
                report(f"pulling {image}\t{show_size(sum(arrived.values()))}")
