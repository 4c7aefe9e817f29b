"""Asks NVIDIA's driver about GPUs, always in a fork: CUDA must not start in the server."""

import ctypes
import os
import re
import signal
import uuid
from typing import Any, Dict, List

from . import observer, processes


def numbered(gpus: Dict[str, int]) -> Dict[str, int]:
    """Return the number by which CUDA knows each GPU here.

    A container or a Slurm job counts only its own. UUIDs would need no lookup, but torch 1.13 and
    many scripts take only numbers in CUDA_VISIBLE_DEVICES.
    """

    def list_all() -> Dict[str, Any]:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        return _ask_driver()

    found = processes.in_fork(list_all).get("uuids", [])
    return {name: found.index(name) if name in found else index for name, index in gpus.items()}


def describe(uuids: List[str]) -> Dict[str, str]:
    """Return `gpu` and `driver`, or the `problem` where the driver does not show these GPUs."""
    found = processes.in_fork(_ask_driver) or {"problem": "the driver does not answer"}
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


def _ask_driver() -> Dict[str, Any]:
    signal.alarm(120)
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"problem": str(error)}
    status = cuda.cuInit(0)
    if status:
        words = ctypes.c_char_p()
        if hasattr(cuda, "cuGetErrorString"):
            cuda.cuGetErrorString(status, ctypes.byref(words))
        return {"problem": f"cuInit gave {status}: {(words.value or b'').decode()}"}
    count, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), (ctypes.c_byte * 16)()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    uuids = []
    for device in range(count.value):
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceGetUuid(identity, device)
        uuids.append(f"GPU-{uuid.UUID(bytes=bytes(identity))}")
    found = {"gpu": name.value.decode(), "uuids": uuids}
    mapped = re.search(r"libcuda\.so\.(\d+\.[\d.]+)", " ".join(observer.mapped_code(os.getpid())))
    if mapped:
        found["driver"] = mapped.group(1)
    return found
