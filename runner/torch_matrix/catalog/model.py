"""Defines the rows of the catalogue."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Toolkit:
    """Describes a CUDA release: the driver that it needs and the GPUs that it supports."""

    cuda: str
    #: The Linux driver that it came with: the least that can compile its PTX.
    driver: str
    #: The least driver under minor-version compatibility; empty before CUDA 11.
    compatible_driver: str = ""
    min_arch: str = ""
    max_arch: str = ""
    #: The architectures below `max_arch` that came out after it.
    lacks: tuple[str, ...] = ()

    @property
    def least_driver(self) -> str:
        return self.compatible_driver or self.driver


@dataclass(frozen=True)
class Cudnn:
    """Describes a cuDNN release and the GPUs that it supports."""

    cudnn: str
    min_arch: str = ""
    max_arch: str = ""


@dataclass(frozen=True)
class GpuModel:
    """Describes a GPU product."""

    name: str
    #: Compute capability, such as `8.6`.
    arch: str
    family: str = ""
    #: The sizes that it is sold in.
    memory_gb: tuple[int, ...] = ()
    #: The platform of the processor that it is built together with; "" for a card.
    machine: str = ""
