"""GPUs, and the columns of the table that stand for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gpu:
    """One GPU of a host, or one MIG device. That has the index and the minor of its GPU."""

    index: int
    uuid: str
    name: str
    #: Compute capability, such as `9.0`.
    arch: str
    #: Bytes; 0 where the GPU shares the host's memory.
    memory: int
    driver: str
    #: N of /dev/nvidiaN; None where the driver does not say.
    minor: int | None = None
    #: Bytes that programs held when it was probed.
    memory_used: int = field(default=0, compare=False)

    @property
    def is_mig(self) -> bool:
        return self.uuid.startswith("MIG-")

    @property
    def cuda_name(self) -> str:
        """Return what picks it in CUDA_VISIBLE_DEVICES, with CUDA_DEVICE_ORDER=PCI_BUS_ID."""
        return self.uuid if self.is_mig else str(self.index)


def usable_together(gpus: Sequence[Gpu]) -> int:
    """Return how many of these one process can use. CUDA gives it only one MIG device."""
    return 1 if any(gpu.is_mig for gpu in gpus) else len(gpus)


@dataclass(frozen=True)
class Column:
    """The CPU, or one kind of GPU."""

    name: str
    arch: str = ""
    #: False where no such GPU takes part in the run, so that its cells are predicted.
    present: bool = True

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"


CPU = Column("cpu")


def with_gpu(name: str, gpu: str) -> str:
    """Return `lstm on V100`, and for the CPU just `lstm`."""
    return name if gpu == "cpu" else f"{name} on {gpu}"
