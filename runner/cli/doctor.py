"""`matrix doctor`."""

import json
from dataclasses import asdict

import typer

from runner.cli import options as shared


def doctor(
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Say what is missing on this machine, and how to fix it."""
    from runner.doctor import examine
    from runner.settings import load_settings
    from runner.util.redact import Redactor

    findings = list(examine(load_settings()))
    hide = Redactor()
    if as_json:
        print(hide(json.dumps({"findings": [asdict(finding) for finding in findings]}, indent=1)))
    else:
        for finding in findings:
            print(hide(f"{finding.severity:<8}{finding.subject}: {finding.message}"))
            if finding.remedy:
                print(f"{'':<8}{finding.remedy}")
    raise typer.Exit(3 if any(finding.severity == "error" for finding in findings) else 0)
