"""Describes builds of torch, CUDA, cuDNN and GPUs, and judges what runs on what."""

from torch_matrix.catalog.catalog import Catalog
from torch_matrix.catalog.cuda_names import (
    cudnn_from_int,
    parse_arch,
    parse_cuda,
    sm_name,
    split_arch_list,
    variant_of,
)
from torch_matrix.catalog.gpu_names import gpu_matches
from torch_matrix.catalog.install import (
    companion_requirement,
    conda_channels,
    conda_specs,
    default_python,
    install_line,
    link_pages,
    pip_requirements,
)
from torch_matrix.catalog.model import Cudnn, GpuModel, Toolkit
from torch_matrix.catalog.rules import Judgement, Verdict, judge, smallest_change, working_builds
from torch_matrix.catalog.tables import load, with_tables
from torch_matrix.model.build import Build

__all__ = [
    "Build", "Catalog", "Cudnn", "GpuModel", "Judgement", "Toolkit", "Verdict",
    "companion_requirement", "conda_channels", "conda_specs", "cudnn_from_int", "default_python",
    "gpu_matches", "install_line", "judge", "link_pages", "load", "parse_arch", "parse_cuda",
    "pip_requirements", "sm_name", "smallest_change", "split_arch_list", "variant_of",
    "with_tables", "working_builds",
]  # fmt: skip
