"""What a process really loaded. The keys are those of `runner.store.results.Stack`."""

import ctypes
import json
import os
import platform
import re
import resource
import sys
import uuid
from contextlib import suppress
from typing import Any, Callable, Dict, List

from . import processes, variables

_LIBRARY = re.compile(
    r"/lib(cuda|cudnn|cublas|nccl|nvrtc|nvJitLink|nvidia-ptxjit|gomp|iomp|omp|mkl_rt|openblas"
    r"|stdc\+\+)[^/]*\.so[^/]*$"
)
_METADATA = re.compile(r"(.+?)-(\d[^-]*)(-py[\d.]+)?\.(dist-info|egg-info|egg)")


def describe() -> Dict[str, Any]:
    """Asked in forks, so that CUDA never starts in the process that cells are forked from."""
    found = {
        "python": platform.python_version(),
        "kernel": platform.release(),
        "packages": _packages(),
        "variables": variables.relevant(os.environ),
        "limits": {
            name: resource.getrlimit(getattr(resource, "RLIMIT_" + name.upper()))[0]
            for name in ("nofile", "memlock", "stack", "nproc")
        },
    }
    found.update(_machine())
    found.update(_in_fork(_torch))
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        found.update(_in_fork(_driver))
    return found


def at_exit() -> Dict[str, Any]:
    return {"libraries": libraries(os.getpid()), "tf32": _tf32(sys.modules["torch"])}


def libraries(pid: int) -> List[str]:
    lines = processes.read(f"/proc/{pid}/maps").splitlines()
    paths = {line[line.find("/") :] for line in lines if " r-xp " in line}
    return sorted(path for path in paths if _LIBRARY.search(path))


def _in_fork(question: Callable[[], Dict[str, Any]]) -> Dict[str, Any]:
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            with open(writer, "w") as stream:
                json.dump(question(), stream, default=str)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as stream:
        answer = stream.read()
    os.waitpid(pid, 0)
    return dict(json.loads(answer or "{}"))


def _torch() -> Dict[str, Any]:
    preloaded = "torch" in sys.modules
    try:
        import torch
    except Exception as error:
        return {"import_error": f"{type(error).__name__}: {error}"}
    found: Dict[str, Any] = {"can_fork": preloaded and sys.platform == "linux"}
    with suppress(Exception):
        found["can_fork"] &= not torch._C._cuda_isInBadFork()
    questions: Dict[str, Callable[[], Any]] = {
        "torch": lambda: str(torch.__version__),
        "cuda": lambda: torch.version.cuda or "cpu",
        "threads": lambda: torch.get_num_threads(),
        "tf32": lambda: _tf32(torch),
        "arch_list": lambda: torch._C._cuda_getArchFlags().split(),
        "cudnn": lambda: _cudnn(torch),
        "libraries": lambda: libraries(os.getpid()),
    }
    for name, question in questions.items():
        with suppress(Exception):
            found[name] = question()
    return {name: answer for name, answer in found.items() if answer}


def _cudnn(torch: Any) -> str:
    """The library that is loaded. `cudnn.version()` raises where it is not the one built with."""
    try:
        return ".".join(map(str, torch._C._cudnn.getRuntimeVersion()))
    except AttributeError:
        number = torch.backends.cudnn.version()
        return f"{number // 1000}.{number % 1000 // 100}.{number % 100}"


def _tf32(torch: Any) -> Dict[str, bool]:
    flags = {}
    for name, getter in (("matmul", "_get_cublas_allow_tf32"), ("cudnn", "_get_cudnn_allow_tf32")):
        with suppress(Exception):
            flags[name] = bool(getattr(torch._C, getter)())
    return flags


def _driver() -> Dict[str, Any]:
    """Asks the driver itself which GPUs arrived: an old torch may be unable to use one that did."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"gpu_error": str(error)}
    status = cuda.cuInit(0)
    if status:
        words = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(words))
        return {"gpu_error": f"cuInit gave {status}: {(words.value or b'').decode()}"}
    count, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), (ctypes.c_byte * 16)()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    uuids = []
    for device in range(count.value):
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceGetUuid(identity, device)
        uuids.append(f"GPU-{uuid.UUID(bytes=bytes(identity))}")
    mapped = re.search(r"libcuda\.so\.(\d+\.[\d.]+)", " ".join(libraries(os.getpid())))
    found = {"gpu": name.value.decode(), "gpu_uuids": uuids}
    return dict(found, driver=mapped.group(1)) if mapped else found


def _packages() -> Dict[str, str]:
    found: Dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for match in filter(None, map(_METADATA.fullmatch, sorted(os.listdir(folder)))):
            found.setdefault(re.sub(r"[-_.]+", "-", match.group(1)).lower(), match.group(2))
    return found


def _machine() -> Dict[str, Any]:
    found: Dict[str, Any] = {"cpus": os.cpu_count()}
    with suppress(AttributeError):
        found["cpus"] = len(os.sched_getaffinity(0))
    with suppress(ValueError, OSError):
        found["glibc"] = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    with suppress(OSError):
        shm = os.statvfs("/dev/shm")
        found["shm_size"] = shm.f_blocks * shm.f_frsize
    model = re.search(r"model name\s*: (.*)", processes.read("/proc/cpuinfo"))
    found["cpu"] = model.group(1) if model else platform.machine()
    caps = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
    limits = [int(text) for text in map(processes.read, caps) if text.strip().isdigit()]
    found["memory"] = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])
    return found
