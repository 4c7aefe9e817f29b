"""Runs cells as Slurm jobs, one for each environment and column."""

from collections.abc import Collection

from torch_matrix.catalog import Catalog
from torch_matrix.executors.base import Order
from torch_matrix.executors.hosts import Host, Site
from torch_matrix.executors.slurm.cluster import cluster_host
from torch_matrix.executors.slurm.dispatch import Dispatcher
from torch_matrix.spec.matrix_file import Spec


class SlurmExecutor:
    queue = "through Slurm"

    def __init__(self, spec: Spec, site: Site) -> None:
        self._spec, self.site = spec, site

    def find_hosts(self, backends: Collection[str], catalog: Catalog) -> list[Host]:
        return [cluster_host(self._spec, catalog, self.site, backends)]

    def run(self, order: Order) -> None:
        assert self._spec.file.slurm is not None
        Dispatcher(self._spec.file.slurm, self.site.settings, order).run(order.cells)
