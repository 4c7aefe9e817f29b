"""Runs a few cells again and again without the scheduler, while their GPUs stay leased."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from torch_matrix.executors.cell_runner import CellRunner
from torch_matrix.executors.gpu_locks import GpuLocks
from torch_matrix.executors.hosts import Host
from torch_matrix.executors.leases import Leases
from torch_matrix.executors.scheduler import make_environment
from torch_matrix.executors.sessions import Sessions
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import usable_together
from torch_matrix.trials.options import Options, Progress
from torch_matrix.util.cancel import Cancel


@contextmanager
def cell_runners(
    cells: Sequence[Cell],
    hosts: Sequence[Host],
    sessions: Sessions,
    progress: Progress,
    holds_gpus: bool = False,
) -> Iterator[list[CellRunner]]:
    """Yield a runner for each cell. They share one case.

    With `holds_gpus`, the caller has other runners open, and these use the GPUs of those.
    """
    options, cancel, runners = Options(jobs=1, repeat=1), Cancel(), []
    leased: set[Host] = set(hosts if holds_gpus else ())
    with ExitStack() as stack:
        for cell in cells:
            backend, column = cell.env.backend, cell.column
            host = next(h for h in hosts if h.can_reach(backend) and h.serves(backend, column))
            stack.enter_context(host.stay(cell.env).using())
            make_environment(host, cell.env, cell.env.name, progress, cancel)
            if host not in leased and (gpus := host.gpus_of(column)):
                count = min(usable_together(gpus), cell.case.most_gpus)
                host.gpus = stack.enter_context(Leases().hold(gpus, count, False, None)).gpus
                leased.add(host)
            leases = Leases(locks=GpuLocks(is_wanted=False))
            runners.append(
                CellRunner(
                    host, cell.env, column, [cell.case], sessions, leases, options, progress, cancel
                )
            )
            stack.callback(runners[-1].release)
        yield runners
