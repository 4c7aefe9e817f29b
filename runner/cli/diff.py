"""`matrix diff`."""

import json
from typing import Annotated

import typer

from runner.cli import options as shared
from runner.errors import CancelledError, InputError


def diff(
    environments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV_A ENV_B]",
            help="Two environments of the matrix file.  [default: your Python and its Docker twin]",
        ),
    ] = None,
    file: shared.OptionalFile = None,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    case: Annotated[
        list[str] | None,
        typer.Option(
            "--case",
            metavar="CASE",
            help="A script, a case's folder, or a name or glob of cases. May be repeated.",
        ),
    ] = None,
    python: Annotated[
        str, typer.Option(metavar="PATH", help="The interpreter to twin, in place of `python`.")
    ] = "",
    repeat: Annotated[
        int, typer.Option(min=1, max=1000, help="Runs on each side before a difference counts.")
    ] = 8,
    as_json: shared.Json = False,
) -> None:
    """Run the cases in two environments, and find what makes them end differently."""
    from runner.cli.progress import showing_progress
    from runner.experiments import diff_output
    from runner.experiments.bench import Bench
    from runner.experiments.diff import run_diff
    from runner.experiments.setup import Setup, Subject
    from runner.experiments.twin import current_interpreter
    from runner.files import write_atomically
    from runner.store.writer import Store

    if environments and len(environments) != 2:
        raise InputError(
            f"a diff takes two environments, not {len(environments)}",
            "Name two, or none to compare your Python with its twin in Docker.",
        )
    if environments and python:
        raise InputError("--python is for a diff that names no environments", "Leave one out.")
    setup = Setup(file)
    if environments:
        a, b = map(setup.environment, environments)
        if a is b:
            raise InputError(f"both sides are {a.name}", "Name two environments.")
    else:
        a, b = setup.with_file_options(current_interpreter(python)), None
    cases = setup.cases(case or ())
    hosts, columns = setup.hosts({a.backend, b.backend if b else "docker"}, gpu)
    subjects = [Subject(column, *one) for column in columns for one in cases]

    if out and out.is_file():
        raise InputError(f"{out} is a file", "Give --out a folder.")
    with Store((out or setup.default_out) / "diff") as store:
        try:
            with showing_progress() as progress:
                found = run_diff(Bench(setup, hosts, store, progress), a, b, subjects, repeat)
        except KeyboardInterrupt:
            raise CancelledError from None
        answer = diff_output.document(found)
        as_text = json.dumps(answer, indent=2)
        write_atomically(store.folder / "diff.json", as_text + "\n")
    print(as_text if as_json else diff_output.text(answer))
