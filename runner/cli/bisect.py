"""`matrix bisect`."""

import json
import shlex
from typing import Annotated

import typer

from runner.cli import options as shared
from runner.errors import CancelledError, InputError


def bisect(
    case: Annotated[
        str, typer.Argument(metavar="CASE", help="A script, a case's folder, or a case's name.")
    ],
    good: Annotated[str, typer.Option(metavar="V", help="A release on which it passes.")],
    bad: Annotated[str, typer.Option(metavar="V", help="One on which it fails: later or earlier.")],
    backend: Annotated[
        str, typer.Option(metavar="B", help="[default: docker where an engine answers, else local]")
    ] = "",
    gpu: shared.Gpus = "all",
    cuda: Annotated[
        str, typer.Option(metavar="V", help="[default: each release's default build]")
    ] = "",
    python: Annotated[
        str, typer.Option(metavar="V", help="[default: one that each release has wheels for]")
    ] = "",
    file: shared.OptionalFile = None,
    out: shared.Out = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run the case this often on each release.")
    ] = None,
    rerun: shared.Rerun = False,
    isolation: shared.Isolation = shared.Process.AUTO,
    as_json: shared.Json = False,
) -> None:
    """Find the torch release that broke a case, or fixed it."""
    from runner.cli.progress import showing_progress
    from runner.execute.ledger import Ledger
    from runner.execute.options import Options
    from runner.experiments import bisect_output
    from runner.experiments.bench import Bench
    from runner.experiments.bisect import Bisect
    from runner.experiments.releases import Releases
    from runner.experiments.setup import Setup, Subject
    from runner.store.writer import Store

    setup = Setup(file)
    cases = setup.cases([case])
    if len(names := dict.fromkeys(one.name for one, _ in cases)) > 1:
        raise InputError(f"{case!r} matches {len(names)} cases", f"Name one: {', '.join(names)}.")
    releases = Releases.parse(setup, good, bad, backend, cuda, python)
    hosts, columns = setup.hosts({releases.backend}, gpu)
    subjects = [Subject(column, *one) for column in columns for one in cases]

    options = Options(repeat=repeat, rerun=rerun, fresh=isolation is shared.Process.FRESH)
    # The folder's manifest is left alone, so that the table of a run there stays as it is.
    # For the same reason, repeats have a folder of their own.
    with Store(out or setup.default_out) as store, Store(store.folder / "bisect") as repeats:
        ledger = Ledger(store, setup.settings, setup.catalog, options)
        try:
            with showing_progress() as progress:
                bench = Bench(setup, hosts, repeats, progress)
                search = Bisect(releases.environment, hosts, ledger, bench)
                found = search.run(releases.names, subjects)
        except KeyboardInterrupt:
            raise CancelledError("interrupted; run again to resume") from None

    subject = found.subject
    flags = {
        "--good": found.boundary.good if found.boundary else releases.names[0],
        "--bad": found.boundary.bad if found.boundary else releases.names[-1],
        "--backend": releases.backend,
        "--gpu": subject.column.name if subject.column.is_gpu else "none",
        "--cuda": releases.cuda,
        "--python": releases.python,
        "-f": file,
        "--repeat": repeat,
        "--isolation": options.fresh and "fresh",
    }
    which = case if case.endswith("]") else case + subject.label.removeprefix(subject.case.name)
    words = [str(word) for flag in flags.items() if flag[1] for word in flag]
    command = shlex.join(["matrix", "bisect", which, *words, "--rerun"])
    answer = bisect_output.document(found, command)
    print(json.dumps(answer, indent=2) if as_json else bisect_output.text(answer))
