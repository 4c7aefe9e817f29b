"""The Python API of matrix. Each function does what the command of the same name does.

    import torch_matrix

    results = torch_matrix.run("matrix.yaml", gpu="none")
    [cell.status for cell in results.cells]
    torch_matrix.check(torch="1.8.1", cuda="10.2", gpu="sm_86").verdict

Bad input raises `InputError`, and any other trouble of the runner's own raises `MatrixError`.
External commands and engine calls go to the logger `torch_matrix`, at level DEBUG.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch_matrix.analysis.findings import Finding as Finding
    from torch_matrix.api.bounds import bounds as bounds
    from torch_matrix.api.check import check as check
    from torch_matrix.api.clean import clean as clean
    from torch_matrix.api.clean import list_cache as list_cache
    from torch_matrix.api.diagnose import diagnose as diagnose
    from torch_matrix.api.init import init as init
    from torch_matrix.api.results import Results as Results
    from torch_matrix.api.results import load as load
    from torch_matrix.api.run import run as run
    from torch_matrix.api.search import bisect as bisect
    from torch_matrix.api.search import diff as diff
    from torch_matrix.api.trace import trace as trace
    from torch_matrix.api.upgrade import upgrade as upgrade
    from torch_matrix.catalog.check_result import CheckResult as CheckResult
    from torch_matrix.cleaning import CacheListing as CacheListing
    from torch_matrix.cleaning import CleanResult as CleanResult
    from torch_matrix.diagnosis.result import DiagnoseResult as DiagnoseResult
    from torch_matrix.errors import InputError as InputError
    from torch_matrix.errors import MatrixError as MatrixError
    from torch_matrix.model.result import Result as Result
    from torch_matrix.search.bisect.result import BisectResult as BisectResult
    from torch_matrix.search.bounds.result import BoundsResult as BoundsResult
    from torch_matrix.search.diff.result import DiffResult as DiffResult
    from torch_matrix.search.init.result import InitResult as InitResult
    from torch_matrix.search.trace.result import TraceResult as TraceResult
    from torch_matrix.search.upgrade.result import UpgradeResult as UpgradeResult
    from torch_matrix.trials.options import Progress as Progress

# Each name is imported on first use, so that a command pays only for its own part.
_MODULES = {
    "BisectResult": "torch_matrix.search.bisect.result",
    "BoundsResult": "torch_matrix.search.bounds.result",
    "CacheListing": "torch_matrix.cleaning",
    "CheckResult": "torch_matrix.catalog.check_result",
    "CleanResult": "torch_matrix.cleaning",
    "DiagnoseResult": "torch_matrix.diagnosis.result",
    "DiffResult": "torch_matrix.search.diff.result",
    "Finding": "torch_matrix.analysis.findings",
    "InitResult": "torch_matrix.search.init.result",
    "InputError": "torch_matrix.errors",
    "MatrixError": "torch_matrix.errors",
    "Progress": "torch_matrix.trials.options",
    "Result": "torch_matrix.model.result",
    "Results": "torch_matrix.api.results",
    "TraceResult": "torch_matrix.search.trace.result",
    "UpgradeResult": "torch_matrix.search.upgrade.result",
    "bisect": "torch_matrix.api.search",
    "bounds": "torch_matrix.api.bounds",
    "check": "torch_matrix.api.check",
    "clean": "torch_matrix.api.clean",
    "diagnose": "torch_matrix.api.diagnose",
    "diff": "torch_matrix.api.search",
    "list_cache": "torch_matrix.api.clean",
    "init": "torch_matrix.api.init",
    "load": "torch_matrix.api.results",
    "run": "torch_matrix.api.run",
    "trace": "torch_matrix.api.trace",
    "upgrade": "torch_matrix.api.upgrade",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
