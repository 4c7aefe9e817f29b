"""Finds an engine's GPUs. Those of another machine are read from nvidia-smi."""

import re
from dataclasses import replace

from torch_matrix import catalog
from torch_matrix.backends.docker.container import output_of
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.gpus import requests_for
from torch_matrix.backends.docker.pull import pull
from torch_matrix.backends.hardware import local_gpus
from torch_matrix.model.device import Gpu
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel

# Drivers before 510 know no compute_cap, so that is asked for apart.
_QUERY = """
PATH=$PATH:/usr/lib/wsl/lib
ask() { nvidia-smi --query-gpu="$1" --format=csv,noheader,nounits 2>/dev/null; }
ask index,uuid,name,memory.total,memory.used,driver_version
ask uuid,compute_cap
nvidia-smi -L 2>/dev/null
"""


def engine_gpus(engine: Engine, settings: Settings) -> list[Gpu]:
    """List an engine's GPUs. Over TCP, nvidia-smi runs in the base image."""
    if engine.is_local:
        return local_gpus()
    if engine.ssh:
        return parse_smi(engine.ssh.run(_QUERY))
    if not engine.image(settings.base_image):
        pull(engine, settings.base_image, lambda _: None, Cancel())
    for attachment in requests_for(engine, None):
        config = {
            "Image": settings.base_image,
            "Entrypoint": ["sh", "-c", _QUERY],
            "Env": list(map("=".join, attachment.variables.items())),
            "HostConfig": {"NetworkMode": "none", **attachment.host_config},
        }
        if found := parse_smi(output_of(engine, config)):
            return found
    return []


def parse_smi(text: str) -> list[Gpu]:
    """Read the output of `_QUERY`."""
    archs = dict(re.findall(r"(?m)^(GPU-[\w-]+), (\d+\.\d+)\s*$", text))
    rows = re.findall(r"(?m)^(\d+), (GPU-[\w-]+), (.+), ([^,]+), ([^,]+), ([\d.]+)\s*$", text)
    found = []
    for index, uuid, name, total, used, driver in rows:
        model = None if uuid in archs else catalog.load().find_gpu(name)
        arch = archs.get(uuid, model.arch if model else "")
        gpu = Gpu(int(index), uuid, name, arch, _bytes(total), driver, None, _bytes(used))
        found += _mig_devices(gpu, text) or [gpu]
    return found


def _bytes(mebibytes: str) -> int:
    return int(mebibytes) << 20 if mebibytes.isdecimal() else 0


def _mig_devices(gpu: Gpu, text: str) -> list[Gpu]:
    below = text.partition(f"(UUID: {gpu.uuid})")[2].partition("\nGPU ")[0]
    devices = re.findall(r"MIG +(\S*?(\d+)gb\S*) +Device +\d+: \(UUID: (MIG-[\w/-]+)\)", below)
    return [
        replace(gpu, uuid=uuid, name=f"{gpu.name} MIG {kind}", memory=int(gb) << 30, memory_used=0)
        for kind, gb, uuid in devices
    ]
