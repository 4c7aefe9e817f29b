"""Says what each backend is, for code that must decide something without running one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackendKind:
    #: Cells run in an image, and see nothing of the host unless it is given to them.
    is_container: bool
    #: A Docker engine runs it. So it can be on another host, and cannot be in a Slurm job.
    uses_engine: bool = False
    #: It has a /dev/shm, a memory limit and ulimits of its own.
    sets_limits: bool = False


BACKENDS = {
    "local": BackendKind(is_container=False),
    "docker": BackendKind(is_container=True, uses_engine=True, sets_limits=True),
    "apptainer": BackendKind(is_container=True),
}


def backend_kind(name: str) -> BackendKind:
    """Return what a backend is. One that a later release stored is taken for a container."""
    return BACKENDS.get(name, BackendKind(is_container=True))
