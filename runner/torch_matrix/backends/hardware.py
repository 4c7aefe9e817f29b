"""Finds this machine's processors and, through NVML, its GPUs."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torch_matrix.model.device import Gpu
from torch_matrix.util import shipped_files


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_gpus() -> list[Gpu]:
    """Return the GPUs that this process may use; none if there is no driver."""
    gpus, mask = probe_gpus()[0], os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA counts from the fastest GPU, and NVML along the bus. Among equals the two agree.
    if mask and len({gpu.name for gpu in gpus if not gpu.is_mig}) > 1:
        by_uuid = {gpu.uuid: gpu for gpu in gpus}
        seen = ask_cuda("--list").get("uuids", [])
        if seen and all(uuid in by_uuid for uuid in seen):
            return [by_uuid[uuid] for uuid in seen]
    return visible(gpus, mask)


def ask_cuda(*arguments: str) -> dict[str, Any]:
    """Return what `agent/driver.py` finds in a new process, with this one's variables."""
    command = [sys.executable, "-I", "-S", str(shipped_files.AGENT / "driver.py"), *arguments]
    printed = subprocess.run(command, capture_output=True, check=False).stdout
    return dict(json.loads(printed)) if printed else {"problem": "the driver does not answer"}


def probe_gpus() -> tuple[list[Gpu], str]:
    """Return every GPU that the driver knows, and NVML's error if there was one."""
    import pynvml as nvml

    gpus, nvml_error = [], ""
    try:
        nvml.nvmlInit()
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                gpus += _devices_of(nvml, index)
            except nvml.NVMLError as error:
                nvml_error = f"GPU {index}: {error}"
    except nvml.NVMLError as error:
        nvml_error = str(error)
    with suppress(nvml.NVMLError):
        nvml.nvmlShutdown()
    return gpus, nvml_error


def _devices_of(nvml: Any, index: int) -> list[Gpu]:
    """Return a GPU, or else its MIG devices: in MIG mode nothing runs on the whole."""
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    arch = "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(handle))
    whole = Gpu(index, "", "", arch, 0, nvml.nvmlSystemGetDriverVersion())
    with suppress(nvml.NVMLError):
        whole = replace(whole, minor=nvml.nvmlDeviceGetMinorNumber(handle))

    def describe(device: Any) -> Gpu:
        uuid, name = nvml.nvmlDeviceGetUUID(device), nvml.nvmlDeviceGetName(device)
        gpu = replace(whole, uuid=uuid, name=name)
        with suppress(nvml.NVMLError):
            memory = nvml.nvmlDeviceGetMemoryInfo(device)
            gpu = replace(gpu, memory=memory.total, memory_used=memory.used)
        return gpu

    slots = 0
    with suppress(nvml.NVMLError, AttributeError):
        if nvml.nvmlDeviceGetMigMode(handle)[0]:
            slots = nvml.nvmlDeviceGetMaxMigDeviceCount(handle)
    if not slots:
        return [describe(handle)]
    devices = []
    for slot in range(slots):
        with suppress(nvml.NVMLError):  # The slot is empty, or another job's.
            devices.append(describe(nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, slot)))
    return devices


def visible(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """Apply CUDA_VISIBLE_DEVICES. Like CUDA, stop at the first entry that names no GPU."""
    if mask is None:
        return gpus
    chosen: list[Gpu] = []
    for entry in (part.strip() for part in mask.split(",")):
        is_uuid = entry.startswith(("GPU-", "MIG-"))
        found = [g for g in gpus if entry == str(g.index) or (is_uuid and g.uuid.startswith(entry))]
        if not found or found[0] in chosen:
            break
        chosen.append(found[0])
    return chosen
