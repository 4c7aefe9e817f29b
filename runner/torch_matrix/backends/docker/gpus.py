"""Lists the methods of attaching GPUs to a container."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from torch_matrix.backends.docker.container import bind_mount
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.model.device import Gpu

#: NVIDIA's own images have this on LD_LIBRARY_PATH already.
DRIVER_FOLDER = "/usr/local/nvidia/lib64"
_WSL = "/usr/lib/wsl"
_NO_HOOK = {"NVIDIA_VISIBLE_DEVICES": "void"}
# Prints `node PATH` and `library NAME REAL_PATH`. Only the driver's files: never a system cuDNN.
# /dev/nvidia-uvm may be absent until a program starts CUDA, which calls nvidia-modprobe for it.
_FIND_DRIVER = r"""
[ -e /dev/nvidiactl ] && [ ! -e /dev/nvidia-uvm ] && nvidia-modprobe -u -c 0 >/dev/null 2>&1
for node in /dev/nvidia* /dev/nvidia-caps/* /dev/dxg; do [ -c "$node" ] && echo "node $node"; done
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


def attachments(engine: Engine, gpus: Sequence[Gpu], wanted: str) -> Iterator[Attachment]:
    """Yield the methods to try, best first."""
    if not gpus:
        # Where nvidia is the default runtime, an image could otherwise ask for every GPU.
        yield Attachment("none", variables=_NO_HOOK)
        return
    yield from requests_for(engine, gpus, wanted)
    if wanted in ("auto", "devices") and (engine.is_local or engine.ssh):
        if engine.ssh:
            listing = engine.ssh.run(_FIND_DRIVER)
        else:
            command = ["sh", "-c", _FIND_DRIVER]
            listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        yield by_device_nodes(listing, gpus)


def requests_for(
    engine: Engine, gpus: Sequence[Gpu] | None, wanted: str = "auto"
) -> list[Attachment]:
    """Return the ways of asking the engine itself for these GPUs, or for all with None.

    GPUs go by UUID: a count would mean the first ones.
    """
    uuids = ["all"] if gpus is None else [gpu.uuid for gpu in gpus]
    runtime, cdi = [], []
    if wanted in ("auto", "runtime"):
        variables = {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
        if not engine.is_podman:  # It takes such a request, and does nothing.
            which: dict[str, Any] = {"Count": -1} if gpus is None else {"DeviceIDs": uuids}
            request = {"Driver": "nvidia", "Capabilities": [["gpu"]], **which}
            runtime.append(Attachment("runtime", {"DeviceRequests": [request]}, variables))
        if "nvidia" in (engine.info.get("Runtimes") or {}):
            # In its csv and cdi modes, as on a Jetson, the toolkit takes only this form.
            variables = variables | {"NVIDIA_VISIBLE_DEVICES": ",".join(uuids)}
            runtime.append(Attachment("the nvidia runtime", {"Runtime": "nvidia"}, variables))
    has_cdi = engine.is_podman or engine.info.get("CDISpecDirs")
    if wanted == "cdi" or (wanted == "auto" and has_cdi):
        cdi.append(_by_cdi("cdi", uuids))
        if gpus and not any(gpu.is_mig for gpu in gpus):
            # Older spec files name GPUs only by number, and those of WSL2 only as `all`.
            cdi.append(_by_cdi("cdi, by number", [str(gpu.index) for gpu in gpus]))
            cdi.append(_by_cdi("cdi, as all", ["all"]))
    # A reload of systemd can take away a GPU that the runtime gave, but not one that CDI did.
    if "nvidia.com/gpu" in str(engine.info.get("DiscoveredDevices")):
        return cdi + runtime
    return runtime + cdi


def _by_cdi(method: str, names: Sequence[str]) -> Attachment:
    devices = [f"nvidia.com/gpu={name}" for name in names]
    request = {"Driver": "cdi", "DeviceIDs": devices}
    return Attachment(method, {"DeviceRequests": [request]}, _NO_HOOK)


def by_device_nodes(listing: str, gpus: Sequence[Gpu]) -> Attachment:
    """Attach the device nodes and the driver, for a host without NVIDIA's container toolkit."""
    if "node /dev/dxg" in listing:  # WSL2, whose libcuda loads the driver from Windows.
        host_config = {"Devices": [_device("/dev/dxg")], "Mounts": [bind_mount(_WSL, _WSL)]}
        return Attachment("devices", host_config, _NO_HOOK, f"{_WSL}/lib")
    minors, has_mig = {gpu.minor for gpu in gpus}, any(gpu.is_mig for gpu in gpus)
    nodes = [
        path
        for path, minor in re.findall(r"(?m)^node (/dev/nvidia(?:(\d+)|\S+))$", listing)
        if (not minor or None in minors or int(minor) in minors) and (has_mig or "caps" not in path)
    ]
    libraries = re.findall(r"(?m)^library (\S+) (.+)$", listing)
    mounts = [bind_mount(path, str(PurePosixPath(DRIVER_FOLDER, name))) for name, path in libraries]
    host_config = {"Devices": list(map(_device, nodes)), "Mounts": mounts}
    # Triton links against libcuda, and looks for it in ldconfig's cache.
    variables = _NO_HOOK | {"TRITON_LIBCUDA_PATH": DRIVER_FOLDER}
    return Attachment("devices", host_config, variables, DRIVER_FOLDER)


def _device(node: str) -> dict[str, Any]:
    return {"PathOnHost": node, "PathInContainer": node, "CgroupPermissions": "rw"}
