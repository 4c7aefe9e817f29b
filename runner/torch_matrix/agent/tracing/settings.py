"""Reads and sets the global switches on which a call's result depends."""

from contextlib import contextmanager, suppress
from typing import Any, Dict, Iterator, List

import torch

from .text import SWITCHES, switch_line

_NAMES = {"torch": torch}


def current() -> Dict[str, str]:
    """Return the source of the value of each switch that this release has."""
    found = {}
    for name, code in _READERS.items():
        with suppress(Exception):
            found[name] = str(eval(code, _NAMES))
    return found


_READERS = {name: compile(name, "<switch>", "eval") for name in SWITCHES}
DEFAULTS = current()


def changed() -> Dict[str, str]:
    """Return the switches that the script has set to something other than their default."""
    return {name: value for name, value in current().items() if value != DEFAULTS.get(name)}


@contextmanager
def switched(values: Dict[str, str]) -> Iterator[None]:
    """Set those of the switches that this release has, for a while."""
    known = [name for name in values if name in DEFAULTS]
    before = {name: str(eval(_READERS[name], _NAMES)) for name in known}
    try:
        for name in known:
            exec(switch_line(name, values[name]), _NAMES)
        yield
    finally:
        for name, value in before.items():
            exec(switch_line(name, value), _NAMES)


def autocast() -> List[str]:
    """Return the device and the dtype that autocast is on for; nothing if it is off."""
    for device, short in (("cuda", "gpu"), ("cpu", "cpu")):
        if hasattr(torch, "get_autocast_dtype"):
            if torch.is_autocast_enabled(device):
                return [device, str(torch.get_autocast_dtype(device))]
        elif _ask("is_autocast_enabled" if device == "cuda" else "is_autocast_cpu_enabled"):
            return [device, str(_ask(f"get_autocast_{short}_dtype") or torch.float16)]
    return []


def _ask(function: str) -> Any:
    return getattr(torch, function, lambda: None)()
