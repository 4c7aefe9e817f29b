"""`matrix bisect`."""

from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import trailing_command
from torch_matrix.errors import CancelledError


def bisect(
    context: typer.Context,
    good: Annotated[str, typer.Option(metavar="V", help="A release, commit or day that is good.")],
    bad: Annotated[str, typer.Option(metavar="V", help="One that is bad: later or earlier.")],
    case: Annotated[
        str, typer.Argument(metavar="[CASE]", help="A script, a case's folder, or a case's name.")
    ] = "",
    package: Annotated[
        str, typer.Option(metavar="NAME", help="Search this package's releases.  [default: torch]")
    ] = "",
    git: Annotated[bool, typer.Option("--git", help="Search the project's commits.")] = False,
    date: Annotated[
        bool, typer.Option("--date", help="Search days, with the requirements as of each.")
    ] = False,
    value: Annotated[
        str,
        typer.Option(metavar="NAME", help="Follow this number, such as loss. Or NAME=PATTERN."),
    ] = "",
    slower: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Follow the time: bad is so many times slower."),
    ] = None,
    test: Annotated[
        str, typer.Option(metavar="ID", help="Follow this test of a suite: its id, name or glob.")
    ] = "",
    env: Annotated[
        str,
        typer.Option(metavar="NAME", help="Start from this environment, or this file's."),
    ] = "",
    torch: Annotated[
        str, typer.Option(metavar="V", help="With --package, --git or --date: the torch to use.")
    ] = "",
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
    with_: shared.With = None,
    requirements: shared.Requirements = None,
    install: shared.Install = "",
    timeout: shared.Timeout = "",
    steps: shared.Steps = None,
    cuda_on_cpu: shared.CudaOnCpu = False,
    out: shared.Out = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run the case this often on each one.")
    ] = None,
    rerun: shared.Rerun = False,
    reuse: shared.Reuse = False,
    isolation: shared.Isolation = shared.Process.AUTO,
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Find the release, commit or day that broke a case, changed a number or slowed it down."""
    from torch_matrix.cli.progress import showing_progress

    command = trailing_command(context)
    if not case and len(command) == 1 and command != ["pytest"]:
        case = command.pop()
    try:
        with showing_progress() as progress:
            result = torch_matrix.bisect(
                case,
                good=good,
                bad=bad,
                env=env,
                backend=backend,
                gpu=gpu,
                cuda=cuda,
                python=python,
                file=file,
                command=command,
                package=package,
                git=git,
                date=date,
                test=test,
                value=value,
                slower=slower,
                torch=torch,
                with_=with_,
                requirements=requirements,
                install=install,
                timeout=timeout,
                steps=steps,
                cuda_on_cpu=cuda_on_cpu,
                out=out,
                repeat=repeat,
                rerun=rerun,
                reuse=reuse,
                isolation=isolation.value,
                progress=progress,
            )
    except KeyboardInterrupt:
        raise CancelledError("interrupted; run again to resume") from None
    print(result.to_json() if as_json else result)
