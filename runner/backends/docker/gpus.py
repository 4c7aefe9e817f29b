"""Finds an engine's GPUs, and the methods of attaching them to a container."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from runner.backends.docker.container import bind_mount, output_of
from runner.backends.docker.engine import Engine
from runner.backends.hardware import local_gpus
from runner.model.device import Gpu

#: NVIDIA's own images have this on LD_LIBRARY_PATH already.
DRIVER_FOLDER = "/usr/local/nvidia/lib64"
_QUERY = (
    "nvidia-smi --query-gpu=index,uuid,name,compute_cap,memory.total,driver_version "
    "--format=csv,noheader,nounits 2>/dev/null"
)
# Prints `node PATH` and `library NAME REAL_PATH`. Only the driver's files: never a system cuDNN.
_FIND_DRIVER = r"""
for node in /dev/nvidia*; do [ -c "$node" ] && echo "node $node"; done
cached=$(/sbin/ldconfig -p 2>/dev/null | sed -n 's|.*libcuda\.so\.1 (.*64.*) => \(.*\)/.*|\1|p')
for folder in $cached $(echo "$LD_LIBRARY_PATH" | tr : ' ') /usr/local/nvidia/lib64; do
  case $folder in */compat*|*/stubs*) continue ;; esac
  [ -e "$folder/libcuda.so.1" ] || continue
  for file in "$folder"/libcuda.so* "$folder"/libnvidia-ml.so* "$folder"/libnvidia-nvvm*.so* \
      "$folder"/libnvidia-*jit*.so* "$folder"/libnvidia-gpucomp.so* \
      "$folder"/libnvidia-fatbinaryloader.so*; do
    [ -e "$file" ] && echo "library ${file##*/} $(readlink -f "$file")"
  done
  break
done
"""


@dataclass(frozen=True)
class Attachment:
    """Holds what one method of attaching GPUs adds to a container's configuration."""

    method: str
    host_config: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    library_path: str = ""


def engine_gpus(engine: Engine, image: str) -> list[Gpu]:
    """List an engine's GPUs. Over TCP this runs nvidia-smi in `image`, which it must have."""
    if engine.is_local:
        return local_gpus()
    if engine.ssh:
        return parse_smi(engine.ssh.run(_QUERY))
    request = {"Driver": "", "Count": -1, "Capabilities": [["gpu"]]}
    config = {
        "Image": image,
        "Entrypoint": ["sh", "-c", _QUERY],
        "HostConfig": {"NetworkMode": "none", "DeviceRequests": [request]},
    }
    return parse_smi(output_of(engine, config))


def parse_smi(text: str) -> list[Gpu]:
    rows = re.findall(r"(?m)^(\d+), (GPU-[\w-]+), (.+), (\d+\.\d+), ([^,]+), ([\d.]+)\s*$", text)
    return [
        Gpu(int(index), uuid, name, arch, int(mib) << 20 if mib.isdecimal() else 0, driver)
        for index, uuid, name, arch, mib, driver in rows
    ]


def attachments(engine: Engine, gpus: Sequence[Gpu], wanted: str) -> Iterator[Attachment]:
    """Yield the methods to try, best first. GPUs go by UUID: a count would mean the first ones."""
    uuids = [gpu.uuid for gpu in gpus]
    if not gpus:
        # Where nvidia is the default runtime, an image could otherwise ask for every GPU.
        yield Attachment("none", variables={"NVIDIA_VISIBLE_DEVICES": "void"})
        return
    if wanted in ("auto", "runtime"):
        request = {"Driver": "nvidia", "DeviceIDs": uuids, "Capabilities": [["gpu"]]}
        variables = {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
        yield Attachment("runtime", {"DeviceRequests": [request]}, variables)
    if wanted == "cdi" or (wanted == "auto" and engine.info.get("CDISpecDirs")):
        request = {"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={uuid}" for uuid in uuids]}
        yield Attachment("cdi", {"DeviceRequests": [request]}, {"NVIDIA_VISIBLE_DEVICES": "void"})
    if wanted in ("auto", "devices") and (engine.is_local or engine.ssh):
        if engine.ssh:
            listing = engine.ssh.run(_FIND_DRIVER)
        else:
            command = ["sh", "-c", _FIND_DRIVER]
            listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        yield by_device_nodes(listing, gpus)


def by_device_nodes(listing: str, gpus: Sequence[Gpu]) -> Attachment:
    """Attach the device nodes and the driver, for a host without NVIDIA's container toolkit."""
    minors = {gpu.minor for gpu in gpus}
    nodes = [
        path
        for path, minor in re.findall(r"(?m)^node (/dev/nvidia(?:(\d+)|\S+))$", listing)
        if not minor or None in minors or int(minor) in minors
    ]
    libraries = re.findall(r"(?m)^library (\S+) (.+)$", listing)
    host_config = {
        "Devices": [
            {"PathOnHost": node, "PathInContainer": node, "CgroupPermissions": "rw"}
            for node in nodes
        ],
        "Mounts": [
            bind_mount(source, str(PurePosixPath(DRIVER_FOLDER, name)))
            for name, source in libraries
        ],
    }
    return Attachment("devices", host_config, {"NVIDIA_VISIBLE_DEVICES": "void"}, DRIVER_FOLDER)
