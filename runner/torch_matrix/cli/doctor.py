"""`matrix doctor`."""

import json
from dataclasses import asdict

import typer

from torch_matrix.cli import options as shared


def doctor(
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Say what is missing on this machine, and how to fix it."""
    from torch_matrix.doctor import Check, examine
    from torch_matrix.settings import load_settings
    from torch_matrix.util.redact import Redactor

    hide = Redactor()
    findings, skipped = [], []
    for one in examine(load_settings()):
        if isinstance(one, Check):
            findings.append(asdict(one))
            text = f"{one.severity:<8}{one.subject}: {one.message}"
            if one.remedy:
                text += f"\n{'':<8}{one.remedy}"
        else:
            skipped.append(asdict(one))
            text = f"skipped {one.subject}: {one.reason}"
        if not as_json:
            print(hide(text), flush=True)
    if as_json:
        print(hide(json.dumps({"findings": findings, "skipped": skipped}, indent=1)))
    raise typer.Exit(3 if any(finding["severity"] == "error" for finding in findings) else 0)
