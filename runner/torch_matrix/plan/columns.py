"""Chooses the table's columns: the CPU, each kind of GPU present, and GPUs that are predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_matrix.catalog import Catalog, parse_arch
from torch_matrix.errors import InputError
from torch_matrix.model.device import Column, Gpu
from torch_matrix.plan.exclude import gpu_is
from torch_matrix.spec.fields import gpu_label

_UUIDS = ("GPU-", "MIG-")


@dataclass(frozen=True)
class GpuChoice:
    """Holds what `--gpu` asks for."""

    everything: bool = False
    cpu: bool = False
    #: NVML's numbers, or UUIDs.
    devices: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, catalog: Catalog, present: Sequence[Gpu]) -> "GpuChoice":
        words = [word.strip() for word in text.split(",") if word.strip()]
        if not words:
            raise InputError("--gpu is empty", "Give all, none, numbers like 0,1 or a name.")
        if any(word.lower() == "all" for word in words):
            return cls(everything=True, cpu=True)
        # 3090 is a model, 3 is an index.
        devices = [w for w in words if (w.isdecimal() and len(w) < 3) or w.startswith(_UUIDS)]
        for device in devices:
            if not any(device in (str(gpu.index), gpu.uuid) for gpu in present):
                have = ", ".join(f"{gpu.index} ({gpu.name})" for gpu in present) or "none"
                raise InputError(f"--gpu {device}: there is no such GPU", f"Present: {have}.")
        try:
            kinds = [gpu_label(word) for word in words if word not in devices]
        except ValueError as error:
            raise InputError(f"--gpu: {error}") from None
        for kind in kinds:
            if not is_known(kind, catalog, present):
                raise InputError(f"--gpu: no GPU is known as {kind!r}", UNKNOWN_GPU)
        return cls(False, "cpu" in kinds, tuple(devices), tuple(k for k in kinds if k != "cpu"))

    def takes(self, gpu: Gpu) -> bool:
        return (
            self.everything
            or str(gpu.index) in self.devices
            or gpu.uuid in self.devices
            or any(gpu_is(kind, gpu.name, gpu.arch) for kind in self.kinds)
        )


UNKNOWN_GPU = "Name it as nvidia-smi does, or give its architecture, like sm_86."


def is_known(label: str, catalog: Catalog, present: Sequence[Gpu]) -> bool:
    return label == "cpu" or bool(absent_column(label, catalog, present).arch)


def absent_column(label: str, catalog: Catalog, present: Sequence[Gpu]) -> Column:
    model = catalog.find_gpu(label)
    seen = next((gpu.arch for gpu in present if gpu_is(label, gpu.name, gpu.arch)), "")
    return Column(label, parse_arch(label) or (model.arch if model else seen), present=False)


def columns_of(gpus: Sequence[Gpu]) -> list[Column]:
    return list(dict.fromkeys(Column(gpu.name, gpu.arch) for gpu in gpus))
