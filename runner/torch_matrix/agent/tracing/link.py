"""The tracer's line to the runner."""

import json
import os
from typing import Any, Dict

from .. import channel
from ..editable import VIEW_VARIABLE

FOLDER = os.environ.get(channel.VARIABLE, "")
#: What comes before the user's own paths in this cell.
VIEW = os.environ.get(VIEW_VARIABLE, "")
#: A folder that all runs of this agent share, and that goes with it.
SHARED = os.path.normpath(os.path.join(FOLDER, "..", "..", ".."))


def job() -> Dict[str, Any]:
    with open(os.path.join(FOLDER, channel.JOB)) as stream:
        return dict(json.load(stream))


def ask(message: Dict[str, Any]) -> Any:
    """Send a message, and return the runner's answer. The runner may end the process instead."""
    return json.loads(channel.ask(FOLDER, json.dumps(message)))
