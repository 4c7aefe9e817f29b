"""Asks NVIDIA's driver about GPUs, always in a fork: CUDA must not start in the server."""

import ctypes
import os
import re
import signal
from typing import Any, Dict, List, Optional

from . import driver, processes
from .probes import loaded


def numbered(gpus: Dict[str, str]) -> Dict[str, str]:
    """Return the number by which CUDA knows each GPU here. A MIG device has only its UUID.

    A container or a Slurm job counts only its own. UUIDs would need no lookup, but torch 1.13 and
    many scripts take only numbers in CUDA_VISIBLE_DEVICES.
    """
    found = _ask_driver(None).get("uuids", [])
    return {uuid: str(found.index(uuid)) if uuid in found else name for uuid, name in gpus.items()}


def describe(uuids: List[str]) -> Dict[str, str]:
    """Return `gpu` and `driver`, or the `problem` where the driver does not show these GPUs."""
    if uuids[0].startswith("MIG-"):  # A process sees only one, and under its GPU's UUID.
        answers = {uuid: _ask_driver(uuid) for uuid in uuids}
        absent = [uuid for uuid, answer in answers.items() if not answer.pop("uuids", [])]
        found = answers[(absent or uuids)[0]]
    else:
        found = _ask_driver(os.environ.get("CUDA_VISIBLE_DEVICES"))
        absent = sorted(set(uuids) - set(found.pop("uuids", [])))
    if absent:
        found.setdefault("problem", "the driver does not show " + ", ".join(absent))
    return found


def keep_driver_awake(*pipes: int) -> None:
    """Start a process that spares each cell the setting up and taking down of the driver.

    It makes no context, and holds only 4 MiB of an H100.
    """
    if os.fork():
        return
    try:
        processes.end_with_parent()
        for descriptor in pipes:
            os.close(descriptor)
        if ctypes.CDLL("libcuda.so.1").cuInit(0) == 0:
            signal.pause()
    finally:
        os._exit(0)


def _ask_driver(visible: Optional[str]) -> Dict[str, Any]:
    def ask() -> Dict[str, Any]:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        if visible is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = visible
        found = driver.ask()
        libraries = " ".join(loaded.mapped_code(os.getpid()))
        mapped = re.search(r"libcuda\.so\.(\d+\.[\d.]+)", libraries)
        # Under WSL2 the library is called libcuda.so.1.1, whatever the driver's version.
        if mapped and not mapped.group(1).startswith("1."):
            found["driver"] = mapped.group(1)
        return found

    return processes.in_fork(ask) or {"problem": "the driver does not answer"}
