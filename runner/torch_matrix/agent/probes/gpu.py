"""Reports whether a process used a GPU, and tells when torch refused it one."""

import os
import sys

from . import events, loaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List

#: Set in a cell that is being timed.
TIMED_VARIABLE = "MATRIX_TIMED"
#: How torch and extensions refuse, under `--cuda-on-cpu`, what they have no code for on the CPU.
_ONLY_ON_CUDA = (
    "not implemented for 'Half'",
    "on CPUType for Half",
    "must be a CUDA tensor",
    "Not implemented on the CPU",
)


def watch(torch: "Any") -> None:
    events.send(events.TorchImported(loaded.torch_file(torch)))
    # torch makes these calls as it starts CUDA. A process that is killed can say no more.
    torch.cuda._queued_calls.append((lambda: events.send(events.GpuUse(True)), []))


def finish(libraries: "List[str]") -> None:
    """Report whether the GPU got any work. Asking for its name starts CUDA, and gives it none."""
    cuda = sys.modules.get("torch.cuda")
    try:
        if getattr(cuda, "_initialized", False) is True:
            events.send(_use_by_torch(cuda))
        elif any("/libcuda.so" in path for path in libraries):
            events.send(events.GpuUse(_has_context()))  # As CuPy or JAX makes one.
    except Exception:
        pass  # After a fault on the GPU every call fails, and the earlier event stands.


def _use_by_torch(cuda: "Any") -> events.GpuUse:
    peak = allocations = 0
    for number in range(cuda.device_count()):
        own_peak = cuda.max_memory_allocated(number)
        if own_peak and TIMED_VARIABLE in os.environ:
            cuda.synchronize(number)  # Its kernels are a part of its time.
        peak += own_peak
        allocations += cuda.memory_stats(number).get("allocation.all.allocated", 0)
    # The script may have reset the peak. Only torch's usual allocator counts allocations.
    counts = "PYTORCH_NO_CUDA_MEMORY_CACHING" not in os.environ
    counts = counts and getattr(cuda, "get_allocator_backend", lambda: "native")() == "native"
    return events.GpuUse(bool(peak or allocations) or (not counts and _has_context()), peak)


def _has_context() -> bool:
    """Ask the driver, which starts nothing for these calls."""
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1")
    count, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    for device in range(count.value):
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active.value:
            return True
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return bool(context.value)


def is_refusal(error: BaseException) -> bool:
    """Whether torch raised this error, or the one that it names as its cause, for lack of CUDA."""
    if getattr(sys.modules.get("torch.cuda"), "_initialized", True):
        return False
    is_redirected = events.settings.cuda_on_cpu and isinstance(error, RuntimeError)
    if is_redirected and any(words in str(error) for words in _ONLY_ON_CUDA):
        return True
    causes = [error, error.__cause__] if error.__cause__ else [error]
    return any(map(_comes_from_starting_cuda, causes))


def _comes_from_starting_cuda(error: BaseException) -> bool:
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None:
        return False
    module, function = entry.tb_frame.f_globals.get("__name__"), entry.tb_frame.f_code.co_name
    if module in ("torch.cuda", "torch.cuda.streams", "torch.cuda.graphs", "torch.accelerator"):
        return not isinstance(error, TypeError)
    if module == "torch.serialization":  # A checkpoint that was saved on a GPU.
        return function in ("validate_cuda_device", "_validate_device")
    if module == "torch.distributed.distributed_c10d":
        return "NCCL" in str(error)
    return module in ("torch._utils", "torch.cuda._utils") and function == "err_fn"  # A CPU build.
