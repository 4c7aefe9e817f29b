"""Parts of a dotted version. It imports nothing, so every layer may use it."""


def release(torch: str) -> str:
    """`2.1.2` of `2.1.2+cu121`."""
    return torch.partition("+")[0]


def minor(version: str) -> str:
    """`3.8` of `3.8.18`."""
    return ".".join(version.split(".")[:2])


def three_parts(version: str) -> str:
    """`9.1.0` of `9.1.0.70`."""
    return ".".join(version.split(".")[:3])


def in_series(version: str, series: str) -> bool:
    """1.10.2 is in 1.10, and not in 1.1."""
    return f"{version}.".startswith(f"{series}.")
