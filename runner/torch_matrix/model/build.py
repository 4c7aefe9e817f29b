"""A published build of torch."""

from dataclasses import dataclass
from typing import Literal

from torch_matrix.model.platform import X86

Source = Literal["wheel", "conda"]
#: Packages of which each release is built against one torch.
COMPANIONS = ("torchvision", "torchaudio")


@dataclass(frozen=True)
class Build:
    """Describes one build of torch. An empty string means unknown."""

    torch: str
    #: `cu102` or `cpu`.
    variant: str = ""
    source: Source = "wheel"
    channel: str = ""
    #: `10.2` or `cpu`.
    cuda: str = ""
    cudnn: str = ""
    #: The package that cuDNN is loaded from; empty where it is linked statically or bundled.
    cudnn_package: str = ""
    #: Architectures with machine code, such as `8.6`, `9.0a` or `10.0f`.
    sass: tuple[str, ...] = ()
    #: Architectures with PTX, which the driver can compile for later GPUs.
    ptx: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    #: A plain `pip install torch==X` gives this build.
    default: bool = False
    #: CUDA, cuDNN and the architectures were read from the binaries.
    measured: bool = False
    #: False for a placeholder, which lets a build outside the catalogue run all the same.
    known: bool = True
    torchvision: str = ""
    torchaudio: str = ""
    #: Architectures that it has code for and is known to fail on; `note` says how.
    fails_on: tuple[str, ...] = ()
    note: str = ""
    #: Its platform; "" for installed files that do not say.
    machine: str = X86

    @property
    def label(self) -> str:
        """Return a name like `1.7.1+cu101` or `1.8.2+cu102 (conda, pytorch-lts)`."""
        version = f"{self.torch}+{self.variant}" if self.variant else self.torch
        if self.source == "wheel":
            return version if self.machine in (X86, "") else f"{version} ({self.machine})"
        return f"{version} (conda, {self.channel})" if self.channel else f"{version} (conda)"
