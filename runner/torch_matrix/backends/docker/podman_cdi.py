"""Creates a Podman container that has CDI devices.

Podman's Docker API takes a CDI name only in some releases, and others drop it in silence. So such
a container is described in Podman's own API, and is then handled as any other.
"""

from typing import Any

from torch_matrix.backends.docker.engine import Engine

_NETWORKS = {"default": "default", "none": "none", "host": "host"}


def cdi_names(config: dict[str, Any]) -> list[str]:
    requests = config["HostConfig"].get("DeviceRequests", [])
    return [name for one in requests if one["Driver"] == "cdi" for name in one["DeviceIDs"]]


def create(engine: Engine, config: dict[str, Any], name: str) -> None:
    """Create a container from a `config` for Docker's API."""
    api: Any = engine.api
    address = f"{api.base_url}/v4.0.0/libpod/containers/create"
    api._raise_for_status(api.post(address, json=_own_form(config) | {"name": name}))


def _own_form(config: dict[str, Any]) -> dict[str, Any]:
    host, variables = config["HostConfig"], config.get("Env", [])
    network = host.get("NetworkMode", "default")
    form = {
        "image": config["Image"],
        "entrypoint": config.get("Entrypoint"),
        "command": config.get("Cmd") or None,
        "work_dir": config.get("WorkingDir", ""),
        "hostname": config.get("Hostname", ""),
        "env": dict(text.split("=", 1) for text in variables if "=" in text),
        "unsetenv": [text for text in variables if "=" not in text],
        "labels": config["Labels"],
        "stdin": True,
        "terminal": config.get("Tty", False),
        "remove": True,
        "log_configuration": {"driver": "none"},
        "healthconfig": config["Healthcheck"],
        "netns": {"nsmode": _NETWORKS.get(network, "bridge")},
        "networks": None if network in _NETWORKS else {network: {}},
        "shm_size": host.get("ShmSize") or None,
        "devices": [{"path": name} for name in cdi_names(config)],
        "volumes": [{"Dest": path} for path in config.get("Volumes", {})],
        "mounts": list(map(_mount, host.get("Mounts", []))),
        "r_limits": [
            {"type": limit["Name"], "soft": limit["Soft"] % 2**64, "hard": limit["Hard"] % 2**64}
            for limit in host.get("Ulimits", [])
        ],
        "selinux_opts": ["disable"] if host.get("SecurityOpt") else None,
    }
    if memory := host.get("Memory"):
        form["resource_limits"] = {"memory": {"limit": memory, "swap": host["MemorySwap"]}}
    return form


def _mount(mount: dict[str, Any]) -> dict[str, Any]:
    options = ["rbind", "ro" if mount["ReadOnly"] else "rw"]
    source, target = mount["Source"], mount["Target"]
    return {"type": "bind", "source": source, "destination": target, "options": options}
