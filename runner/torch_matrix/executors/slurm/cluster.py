"""Turns the `slurm` settings into the cluster's columns, and each column's job request."""

import math
import re
from collections.abc import Collection

from torch_matrix.catalog import Catalog
from torch_matrix.executors.hosts import Host, Site
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.device import Gpu
from torch_matrix.plan.columns import UNKNOWN_GPU, absent_column
from torch_matrix.spec.matrix_file import Slurm, SlurmRequest, Spec

DEFAULT_SECONDS = 3600
_GPU_GRES = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+$)[^:]+)?(?::(\d+))?")


def gpu_count(gres: str) -> int:
    found = (_GPU_GRES.fullmatch(item) for item in gres.split(","))
    return sum(int(match[1] or 1) for match in found if match)


def gpu_columns(slurm: Slurm) -> list[str]:
    """Return the GPU columns. If no kind is named, the `gres` itself names the column."""
    named = [label for label in slurm.gpus if label != "cpu"]
    return named or ([slurm.gres] if gpu_count(slurm.gres) else [])


def request_for(slurm: Slurm, column: str) -> SlurmRequest:
    own = slurm.gpus.get(column, SlurmRequest())
    request = SlurmRequest().model_copy(
        update={key: getattr(own, key) or getattr(slurm, key) for key in SlurmRequest.model_fields}
    )
    items = [item for item in request.gres.split(",") if item]
    if column == "cpu" and not own.gres:
        items = [item for item in items if not gpu_count(item)]
    elif column != "cpu" and not gpu_count(request.gres):
        items.append("gpu:1")
    return request.model_copy(update={"gres": ",".join(items)})


def sbatch_parameters(request: SlurmRequest) -> dict[str, str | int | None]:
    """Return the request as submitit's parameters. None leaves a line out."""
    words = ("partition", "account", "qos", "gres", "constraint")
    return {
        **{key: getattr(request, key) or None for key in words},
        "time": math.ceil((request.time or DEFAULT_SECONDS) / 60),
        "cpus_per_task": request.cpus,
        "mem": f"{math.ceil(request.memory / 2**20)}M" if request.memory else None,
    }


def cluster_host(spec: Spec, catalog: Catalog, site: Site, backends: Collection[str]) -> Host:
    """Return a host with the GPUs that jobs will ask for, so that planning needs no Slurm."""
    slurm = spec.file.slurm
    assert slurm is not None
    if spec.file.hosts:
        raise spec.document.error(
            ("hosts",),
            "`hosts` and `slurm` cannot share a file",
            "Run two files, and join their folders with `matrix report`.",
        )
    if any(backend_kind(name).uses_engine for name in backends):
        raise spec.document.error(
            ("slurm",),
            "Slurm jobs cannot use the docker backend",
            "Use `backend: apptainer`, which runs the same images, or `backend: local`.",
        )
    gpus: list[Gpu] = []
    for label in gpu_columns(slurm):
        arch = absent_column(label, catalog, []).arch if label in slurm.gpus else ""
        if label in slurm.gpus and not arch:
            key_path = ("slurm", "gpus", label)
            raise spec.document.error(key_path, f"no GPU is known as {label!r}", UNKNOWN_GPU)
        for _ in range(min(gpu_count(request_for(slurm, label).gres), 64)):
            gpus.append(Gpu(len(gpus), "", label, arch, 0, ""))
    return Host("Slurm", slurm.cpus or 1, gpus).add(site.own_backends(backends), site.settings)
