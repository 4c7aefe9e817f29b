"""This machine's processors, and its GPUs as NVML gives them."""

import os

from runner.model.device import Gpu


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_gpus() -> list[Gpu]:
    """The GPUs that this process may use. Empty where there is no driver."""
    return visible(probe_gpus()[0], os.environ.get("CUDA_VISIBLE_DEVICES"))


def probe_gpus() -> tuple[list[Gpu], str]:
    """Every GPU that the driver knows, and NVML's complaint if it had one."""
    import pynvml as nvml

    def optional(query: object, handle: object) -> object:
        try:
            return query(handle)  # type: ignore[operator]
        except nvml.NVMLError:
            return None

    gpus: list[Gpu] = []
    complaint = ""
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        return [], str(error)
    try:
        driver = nvml.nvmlSystemGetDriverVersion()
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
                node = optional(nvml.nvmlDeviceGetMinorNumber, handle)
                gpus.append(
                    Gpu(
                        index=index,
                        uuid=nvml.nvmlDeviceGetUUID(handle),
                        name=nvml.nvmlDeviceGetName(handle),
                        arch=f"{major}.{minor}",
                        memory=getattr(optional(nvml.nvmlDeviceGetMemoryInfo, handle), "total", 0),
                        driver=driver,
                        minor=node if isinstance(node, int) else None,
                    )
                )
            except nvml.NVMLError as error:
                complaint = f"GPU {index}: {error}"
    except nvml.NVMLError as error:
        complaint = str(error)
    finally:
        nvml.nvmlShutdown()
    return gpus, complaint


def visible(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """Applies CUDA_VISIBLE_DEVICES, which like CUDA stops at the first entry that names no GPU."""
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
