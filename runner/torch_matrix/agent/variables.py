"""Which environment variables may be recorded."""

import re
from typing import Dict, Mapping

_RELEVANT = re.compile(
    r"(CUDA|CUDNN|CUBLAS|NCCL|GLOO|NVIDIA|TORCH|PYTORCH|TRITON|ATEN|OMP|GOMP|KMP|MKL|OPENBLAS|DNNL"
    r"|ONEDNN|MALLOC|LC)_\w+|TORCH[A-Z]+_\w+|LD_LIBRARY_PATH|LD_PRELOAD|GLIBC_TUNABLES|LANG|TZ"
    r"|PYTHON(HASHSEED|OPTIMIZE|WARNINGS|MALLOC|UTF8)"
)
# The runner sets these for each cell.
_OURS = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES"}
_SECRET = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|(^|_)(KEY|AUTH|PASS|PAT)($|_)",
    re.IGNORECASE,
)


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def relevant(environ: Mapping[str, str]) -> Dict[str, str]:
    """The variables that are known to change how torch behaves."""
    return {
        name: value
        for name, value in sorted(environ.items())
        if _RELEVANT.fullmatch(name) and name not in _OURS and not is_secret(name)
    }
