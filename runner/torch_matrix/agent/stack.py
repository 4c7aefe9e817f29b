"""What a process really loaded. The keys are those of `torch_matrix.model.result.Stack`."""

import os
import platform
import re
import resource
import sys
import warnings
from contextlib import suppress
from typing import Any, Callable, Dict, Iterable, List

from . import processes, variables
from .binaries.survey import extensions
from .probes import loaded

_LIBRARY = re.compile(
    r"/lib(cuda|cudnn|cublas|nccl|nvrtc|nvJitLink|nvidia-ptxjit|gomp|iomp|omp|mkl_rt|openblas"
    r"|stdc\+\+)[^/]*\.so[^/]*$"
)
_METADATA = re.compile(r"(.+?)-(\d[^-]*)(-py[\d.]+)?\.(dist-info|egg-info|egg)")


def describe() -> Dict[str, Any]:
    """Return the stack. torch is asked in a fork, so that CUDA never starts in the server."""
    found: Dict[str, Any] = {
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
    found.update(processes.in_fork(_torch))
    with_code = extensions(sys.path) if found.get("cuda", "cpu") != "cpu" else []
    if with_code:
        found["extensions"] = [library._asdict() for library in with_code]
    return found


def libraries_among(paths: Iterable[str]) -> List[str]:
    """Return the CUDA, driver and math libraries among these files."""
    return sorted({path for path in paths if "/lib" in path and _LIBRARY.search(path)})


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
        "tf32": lambda: loaded.tf32_flags(torch),
        "arch_list": lambda: torch._C._cuda_getArchFlags().split(),
        "cudnn": lambda: _cudnn(torch),
        "libraries": lambda: libraries_among(loaded.mapped_code(os.getpid())),
        "torch_files": lambda: [
            loaded.torch_file(torch),
            *loaded.torch_libraries(loaded.mapped_code(os.getpid())),
        ],
    }
    if os.environ.get("MATRIX_DEVICE") == "cuda":
        questions["gpu_problem"] = lambda: _why_no_gpu(torch)
    for name, question in questions.items():
        with suppress(Exception):
            found[name] = question()
    return {name: answer for name, answer in found.items() if answer}


def _why_no_gpu(torch: Any) -> str:
    """Return torch's own reason for having no GPU, or "" if it has one."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                return ""
            if not caught and hasattr(torch.cuda, "init"):
                torch.cuda.init()
        except Exception as error:
            return " ".join(str(error).split())
    return str(caught[0].message) if caught else "torch.cuda.is_available() is false"


def _cudnn(torch: Any) -> str:
    """The library that is loaded. `cudnn.version()` raises where it is not the one built with."""
    try:
        return ".".join(map(str, torch._C._cudnn.getRuntimeVersion()))
    except AttributeError:
        number = torch.backends.cudnn.version()
        return f"{number // 1000}.{number % 1000 // 100}.{number % 100}"


def _packages() -> Dict[str, str]:
    found: Dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for match in filter(None, map(_METADATA.fullmatch, sorted(os.listdir(folder)))):
            found.setdefault(re.sub(r"[-_.]+", "-", match.group(1)).lower(), match.group(2))
    return found


def _machine() -> Dict[str, Any]:
    found: Dict[str, Any] = {"cpus": os.cpu_count()}
    if sys.platform == "darwin":
        found["platform"] = "macos-" + platform.machine()
    elif platform.machine() != "x86_64":
        found["platform"] = platform.machine()
    lacking = processes.read("/opt/tools/not-installed").split()
    if lacking:
        found["image_lacks"] = lacking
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
