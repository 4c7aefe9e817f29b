"""Talks to GitHub's runner, through its workflow commands and files.

https://docs.github.com/en/actions/reference/workflow-commands-for-github-actions
"""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}
#: Other events, such as `pull_request_target`, name the default branch and may test other code.
_OWN_CODE_EVENTS = ("push", "schedule", "workflow_dispatch")


def default_branch() -> str:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if os.environ["GITHUB_EVENT_NAME"] == "schedule":  # It runs there, and may have no payload.
        return os.environ["GITHUB_REF"].removeprefix("refs/heads/")
    return str(event["repository"]["default_branch"])


def is_on_default_branch() -> bool:
    is_own_code = os.environ["GITHUB_EVENT_NAME"] in _OWN_CODE_EVENTS
    return is_own_code and os.environ["GITHUB_REF"] == f"refs/heads/{default_branch()}"


def annotate(level: str, message: str, **properties: str) -> None:
    """Show an `error`, a `warning` or a `notice`; with `file` and `line`, beside that code."""
    table = str.maketrans(_PROPERTY_ESCAPES)
    listed = ",".join(f"{name}={value.translate(table)}" for name, value in properties.items())
    command = f"{level} {listed}".strip()
    print(f"::{command}::{message.translate(str.maketrans(_MESSAGE_ESCAPES))}", flush=True)


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)
    _append("GITHUB_OUTPUT", "".join(f"{k}<<{end}\n{text}\n{end}\n" for k, text in outputs.items()))


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


@contextmanager
def commands_stopped() -> Iterator[None]:
    """Keep the runner from taking what a test printed for a workflow command."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{resume}::", flush=True)


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8", errors="replace") as file:
        file.write(text)
