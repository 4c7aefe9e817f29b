"""Options that several commands share, so that each has one spelling."""

import enum
from pathlib import Path
from typing import Annotated

import typer

MATRIX_FILE = Path("matrix.yaml")


class Process(str, enum.Enum):
    AUTO = "auto"
    FRESH = "fresh"


File = Annotated[Path, typer.Option("--file", "-f", help="The matrix file.")]
OptionalFile = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="The matrix file.  [default: matrix.yaml, if present]"),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where results go.  [default: reports/ beside the file]"),
]
Gpus = Annotated[
    str,
    typer.Option(
        "--gpu",
        metavar="GPUS",
        help="all (each kind present, and the CPU), none, or a list such as 0,1 or V100,cpu.",
    ),
]
Envs = Annotated[
    list[str] | None,
    typer.Option("--env", metavar="GLOB", help="Only these environments. May be repeated."),
]
Cases = Annotated[
    list[str] | None,
    typer.Option("--case", metavar="GLOB", help="Only these cases. May be repeated."),
]
Shard = Annotated[str, typer.Option(metavar="I/N", help="Only part I of N, for CI.")]
Isolation = Annotated[Process, typer.Option(help="fresh starts a new process for every cell.")]
Rerun = Annotated[bool, typer.Option("--rerun", help="Ignore stored results.")]
Reuse = Annotated[
    bool, typer.Option("--reuse", help="Take stored passes of cells that are not sealed, too.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def _show_log(wanted: bool) -> None:
    if wanted:
        from torch_matrix.util.logs import log_to_stderr

        log_to_stderr()


Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose", "-v", callback=_show_log, help="Show each external command and engine call."
    ),
]


Torches = Annotated[
    str, typer.Option("--torch", metavar="V,V", help="These releases, in place of the file's.")
]
Cudas = Annotated[str, typer.Option("--cuda", metavar="V,V", help="Such as 12.4, or cpu.")]
Pythons = Annotated[str, typer.Option("--python", metavar="V,V", help="Such as 3.11.")]
Backends = Annotated[
    str, typer.Option("--backend", metavar="B,B", help="docker, local or apptainer.")
]
With = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="REQUIREMENT", help="Install this too. May be repeated."),
]
Requirements = Annotated[
    list[str] | None,
    typer.Option(
        "--requirements", "-r", metavar="FILE", help="Install these too. May be repeated."
    ),
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=V,V", help="A package as an axis. May be repeated."),
]
Install = Annotated[
    str,
    typer.Option(
        metavar="PROJECT",
        help="Such as '.[test]', or none.  [default: without a file, the current project]",
    ),
]
Timeout = Annotated[str, typer.Option(metavar="TIME", help="For each cell, as 90 or 30m.")]
Steps = Annotated[
    int | None,
    typer.Option(metavar="N", help="End a training after N steps of its optimizer, as a pass."),
]
CudaOnCpu = Annotated[
    bool, typer.Option("--cuda-on-cpu", help="In the CPU column, send CUDA calls to the CPU.")
]
