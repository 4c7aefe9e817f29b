"""Describes builds of torch, CUDA, cuDNN and GPUs, and judges what runs on what."""

from runner.catalog.catalog import Catalog
from runner.catalog.cuda_names import (
    cudnn_from_int,
    parse_arch,
    parse_cuda,
    sm_name,
    split_arch_list,
    variant_of,
)
from runner.catalog.gpu_names import gpu_matches
from runner.catalog.install import (
    companion_requirement,
    conda_channels,
    conda_specs,
    default_python,
    install_line,
    link_pages,
    pip_requirements,
)
from runner.catalog.model import Cudnn, GpuModel, Toolkit
from runner.catalog.rules import Judgement, Verdict, judge, smallest_change, working_builds
from runner.catalog.tables import load, with_tables
from runner.model.build import Build

__all__ = [
    "Build", "Catalog", "Cudnn", "GpuModel", "Judgement", "Toolkit", "Verdict",
    "companion_requirement", "conda_channels", "conda_specs", "cudnn_from_int", "default_python",
    "gpu_matches", "install_line", "judge", "link_pages", "load", "parse_arch", "parse_cuda",
    "pip_requirements", "sm_name", "smallest_change", "split_arch_list", "variant_of",
    "with_tables", "working_builds",
]  # fmt: skip
