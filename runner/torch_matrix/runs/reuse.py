"""Decides whether a stored result may stand for a cell.

No hook sees every way in which a program reads data. So only a sealed cell, which can read nothing
but what its key covers, is spared by default.
"""

from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import MEASURED, Result
from torch_matrix.trials.options import Options
from torch_matrix.util.files import digest


def project_digest(case: Case) -> str:
    """Return a digest of the content of the folders that a case sees."""
    return digest([project.content_digest for project in case.projects])


def is_sealed(cell: Cell) -> bool:
    """Whether a cell runs in a container with no network, and with no folder of the host."""
    env = cell.env
    if not env.kind.uses_engine or env.network or env.mounts:  # Apptainer may keep the network.
        return False
    return all(project.is_hashed_whole for project in cell.case.projects)


def may_stand(result: Result, cell: Cell, options: Options, resumed_since: str) -> bool:
    """Whether a result with the cell's key is taken. An interrupted run keeps all that it has."""
    if result.status in MEASURED and len(result.attempts) < options.repeats(cell.case):
        return False
    if "" < resumed_since <= result.finished:
        return True
    ended_well = result.status == "pass" or result.as_expected
    return ended_well and (options.reuse or is_sealed(cell))
