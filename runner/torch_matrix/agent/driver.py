"""Talks to NVIDIA's driver, without torch. As a program it prints what it finds, as JSON.

Unless it is given `--list`, the program also writes to the first GPU's memory and reads it back.
"""

import ctypes
import json
import signal
import sys
import uuid
from typing import Any, Dict


def ask(use: bool = False) -> Dict[str, Any]:
    """Start CUDA in this process. Return `gpu` and `uuids`, or the `problem`."""
    signal.alarm(120)
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        _call(cuda, "cuInit", 0)
        count, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        identity = (ctypes.c_byte * 16)()
        cuda.cuDeviceGetCount(ctypes.byref(count))
        uuids = []
        for device in range(count.value):
            cuda.cuDeviceGetName(name, len(name), device)
            cuda.cuDeviceGetUuid(identity, device)
            uuids.append(f"GPU-{uuid.UUID(bytes=bytes(identity))}")
        if use:
            _use_memory(cuda)
    except (OSError, AttributeError) as error:
        return {"problem": str(error)}
    return {"gpu": name.value.decode(), "uuids": uuids}


def _use_memory(cuda: ctypes.CDLL) -> None:
    context, address, value = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_uint32()
    _call(cuda, "cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    _call(cuda, "cuCtxSetCurrent", context)
    _call(cuda, "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(4))
    _call(cuda, "cuMemsetD32_v2", address, 12345, ctypes.c_size_t(1))
    _call(cuda, "cuMemcpyDtoH_v2", ctypes.byref(value), address, ctypes.c_size_t(4))
    if value.value != 12345:
        raise OSError("the GPU's memory did not hold what was written to it")


def _call(cuda: ctypes.CDLL, function: str, *arguments: Any) -> None:
    status = getattr(cuda, function)(*arguments)
    if status:
        words = ctypes.c_char_p()
        if hasattr(cuda, "cuGetErrorString"):
            cuda.cuGetErrorString(status, ctypes.byref(words))
        raise OSError(f"{function} gave {status}: {(words.value or b'').decode()}")


def main() -> None:
    print(json.dumps(ask(use="--list" not in sys.argv)))


if __name__ == "__main__":
    main()
