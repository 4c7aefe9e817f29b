"""Decides whether `matrix trace` could tell more about a failure."""

import re

from torch_matrix.model.result import Result

#: What torch's calls raise, and what a script raises about their results.
_ERRORS = re.compile(r"(torch\.[\w.]*)?(Runtime|Accelerator|Index|Value|Assertion|LinAlg)Error")
_NOT_A_CALL = re.compile(r"(?i)out of memory|numpy|no kernel image|shared memory|driver|worker")


def is_traceable(cell: Result) -> bool:
    """Return whether a script's failure may lie in one call into torch. A test names its own."""
    if cell.tests or not cell.torch or _NOT_A_CALL.search(cell.signature):
        return False
    if cell.status == "fail":
        return bool(_ERRORS.match(cell.signature))
    return cell.status == "wrong" or (cell.status == "crash" and "memory" not in cell.signature)
