"""GPUs, and the columns of the table that stand for them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    """One GPU of a host."""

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
