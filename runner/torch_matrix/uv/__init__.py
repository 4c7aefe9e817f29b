"""The one adapter for uv. Every call to it is in `commands`, and its English is read in `messages`.

pyproject.toml bounds the releases of uv, and CI tries both ends.
"""

from torch_matrix.uv.commands import PackageRequest, Python, Sources, Uv, export_lock
from torch_matrix.uv.locked import File, Locked
from torch_matrix.uv.messages import (
    conflict_in,
    failed_build_in,
    is_about_the_platform,
    is_index_trouble,
    is_out_of_reach,
    lacks_wheels,
    names_python,
    needs_other_torch,
    too_new_in,
)

__all__ = [
    "File",
    "Locked",
    "PackageRequest",
    "Python",
    "Sources",
    "Uv",
    "conflict_in",
    "export_lock",
    "failed_build_in",
    "is_about_the_platform",
    "is_index_trouble",
    "is_out_of_reach",
    "lacks_wheels",
    "names_python",
    "needs_other_torch",
    "too_new_in",
]
