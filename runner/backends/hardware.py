"""Finds this machine's processors and, through NVML, its GPUs."""

import os
from contextlib import suppress

from runner.model.device import Gpu


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_gpus() -> list[Gpu]:
    """Return the GPUs that this process may use; none if there is no driver."""
    return visible(probe_gpus()[0], os.environ.get("CUDA_VISIBLE_DEVICES"))


def probe_gpus() -> tuple[list[Gpu], str]:
    """Return every GPU that the driver knows, and NVML's error if there was one."""
    import pynvml as nvml

    def describe(index: int) -> Gpu:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        arch = "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(handle))
        memory, minor = 0, None
        with suppress(nvml.NVMLError):
            memory = nvml.nvmlDeviceGetMemoryInfo(handle).total
        with suppress(nvml.NVMLError):
            minor = nvml.nvmlDeviceGetMinorNumber(handle)
        uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
        return Gpu(index, uuid, name, arch, memory, nvml.nvmlSystemGetDriverVersion(), minor)

    gpus, nvml_error = [], ""
    try:
        nvml.nvmlInit()
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                gpus.append(describe(index))
            except nvml.NVMLError as error:
                nvml_error = f"GPU {index}: {error}"
    except nvml.NVMLError as error:
        nvml_error = str(error)
    with suppress(nvml.NVMLError):
        nvml.nvmlShutdown()
    return gpus, nvml_error


def visible(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """Apply CUDA_VISIBLE_DEVICES. Like CUDA, stop at the first entry that names no GPU."""
    if mask is None:
        return gpus
    chosen: list[Gpu] = []
    for entry in (part.strip() for part in mask.split(",")):
        found = [
            gpu
            for gpu in gpus
            if entry == str(gpu.index) or (entry.startswith("GPU-") and gpu.uuid.startswith(entry))
        ]
        if not found or found[0] in chosen:
            break
        chosen.append(found[0])
    return chosen
