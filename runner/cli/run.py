"""`matrix run`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from runner.cli import options as shared


def run(
    file: shared.File = shared.MATRIX_FILE,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    env: shared.Envs = None,
    case: shared.Cases = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, max=512, help="Cells at once on a host.")
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run each cell this often.")
    ] = None,
    shard: shared.Shard = "",
    rerun: shared.Rerun = False,
    isolation: shared.Isolation = shared.Process.AUTO,
    share_gpu: Annotated[
        int, typer.Option(min=1, max=64, metavar="N", help="Cells at once on each GPU.")
    ] = 1,
    as_json: shared.Json = False,
) -> None:
    """Build the environments, run the cases in them and print the table."""
    from rich.console import Console

    from runner.cli.progress import showing_progress
    from runner.execute.confirm import confirm
    from runner.execute.ledger import Ledger
    from runner.execute.options import Options
    from runner.execute.run import run_cells
    from runner.plan.cells import NO_CASES
    from runner.report import render
    from runner.report.merge import merge
    from runner.report.terminal import print_run
    from runner.store.folder import PAGE
    from runner.store.results import MEASURED, show_age
    from runner.store.writer import Store
    from runner.workspace import Workspace

    options = Options(jobs, repeat, rerun, isolation is shared.Process.FRESH, share_gpu)
    workspace = Workspace(file)
    plan = workspace.plan(gpu, env or (), case or (), shard)
    if not plan.cases:
        raise workspace.spec.document.error(("cases",), "there are no cases", NO_CASES)
    with Store(out or workspace.default_out) as store, closing(workspace.sessions):
        ledger = Ledger(store, workspace.settings, workspace.catalog, options)
        store.begin(ledger.manifest(plan, str(file)))
        try:
            with showing_progress() as progress:
                dropped = [f"Dropped {name}: {why}." for name, why in plan.dropped.items()]
                if len(dropped) > 5:
                    dropped = [f"{len(dropped)} combinations do not exist; `matrix plan` says why."]
                for note in (*store.warnings, *plan.notes, *dropped):
                    progress.note(note)
                tally = run_cells(plan.cells, workspace.hosts, ledger, progress, workspace.dispatch)
                if repeat is None and not workspace.spec.file.slurm:
                    confirm(tally, workspace.hosts, ledger, progress, workspace.sessions)
        except KeyboardInterrupt:
            print("Interrupted. Finished cells are kept; run again to resume.", file=sys.stderr)
            tally, store.interrupted = None, True
        results = merge([store.run()])
        page = store.folder / PAGE
        if store.page_is_stale():
            from runner.report.html import write_html

            write_html(results, page)
    if tally is None:
        raise typer.Exit(130)

    if as_json:
        print(render(results, "json"), end="")
    elif results.cells:
        print_run(results, Console())
    summary = f"{tally.ran} run, {tally.reused} reused." if tally.measured else "No case ran."
    if tally.reused:
        newest, oldest = show_age(max(tally.reused_from)), show_age(min(tally.reused_from))
        ages = oldest if newest == oldest else f"{newest} to {oldest}"
        summary += f" Reused results are {ages} old; --rerun runs them again."
    if others := sum(cell.status in MEASURED for cell in results.cells) - tally.measured:
        summary += f" {others:,} more in the table are of earlier runs, and set no exit status."
    print(f"\n{summary} Report: {page}", file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(tally.exit_status)
