"""Notices a GPU that another program is filling: a full GPU poses as a cuDNN or cuBLAS error."""

import re
from collections.abc import Sequence

from torch_matrix.errors import MatrixError
from torch_matrix.executors.hosts import Host
from torch_matrix.model.device import Gpu
from torch_matrix.util.files import show_size

#: A desktop takes less than this share of a GPU's memory.
_MUCH = 0.25
_GPU_ERROR = re.compile(r"(?i)cuda|cudnn|cublas|cufft|cusolver|nccl|out of memory")


def may_be_lack_of_memory(message: str) -> bool:
    return bool(_GPU_ERROR.search(message))


def memory_warning(host: Host, gpus: Sequence[Gpu]) -> str:
    """Say which of these GPUs, on which no cell runs now, are being filled; "" if none is."""
    try:
        return describe_full([gpu for gpu in host.probe_gpus() if gpu in gpus])
    except MatrixError:
        return ""


def describe_full(gpus: Sequence[Gpu]) -> str:
    full = [
        f"{show_size(gpu.memory_used)} of the {show_size(gpu.memory)} of GPU {gpu.index}"
        for gpu in gpus
        if gpu.memory_used > _MUCH * gpu.memory > 0
    ]
    if not full:
        return ""
    return (
        f"Another program holds {' and '.join(full)}. Too little free memory can show as a cuDNN "
        "or cuBLAS error."
    )
