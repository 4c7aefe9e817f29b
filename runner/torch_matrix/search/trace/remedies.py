"""The remedies that an error gives itself, and those that `diagnose` knows for it."""

import re
from typing import Any

from torch_matrix.trials.attempt import Outcome

#: The words of an error, and each change of `agent/tracing/changes.py` that they ask for.
_ASKED_FOR: list[tuple[str, list[dict[str, Any]]]] = [
    (r"Use \.reshape\(", [{"rename": "reshape"}]),
    (r"Use true_divide or floor_divide", [{"rename": "floor_divide"}, {"rename": "true_divide"}]),
    (r"\.detach\(\)\.numpy\(\) instead", [{"convert": "detach"}, {"convert": "fetch"}]),
    (r"Use Tensor\.cpu\(\)", [{"convert": "fetch"}]),
    (r"Please clone\(\) the tensor|make a clone", [{"convert": "clone"}]),
    (r"[Cc]all \.contiguous\(\)", [{"convert": "contiguous"}]),
    (r"requires the return_complex parameter", [{"keyword": "return_complex=False"}]),
]
_KEYWORD = re.compile(r"(?i)\b(?:pass|set|specify|use|with) `?(\w+=(?:True|False))\b")
#: Flags that give up a protection, or that belong to another call than the one that raises.
_NEVER_PASSED = ("weights_only", "retain_graph", "requires_grad", "warn_only")


def asked_for(error: str) -> list[dict[str, Any]]:
    """Return the changes to its call that an error's own words ask for."""
    changes = [change for words, its in _ASKED_FOR if re.search(words, error) for change in its]
    keywords = [word for word in _KEYWORD.findall(error) if not word.startswith(_NEVER_PASSED)]
    return changes + [{"keyword": word} for word in keywords if {"keyword": word} not in changes]


def known_remedy(outcome: Outcome, torch: str) -> str:
    """Return what `diagnose` advises for a failed run, if it knows that very error; else ""."""
    from torch_matrix.diagnosis.diagnosis import diagnose_text

    diagnosis = diagnose_text(f"PyTorch version: {torch}\n{outcome.message}")
    if (verdict := diagnosis.verdict) is None or not diagnosis.evidence.hits:
        return ""
    return f"{verdict.summary} {verdict.remedy}" if verdict.remedy else ""
