"""`matrix check`."""

from pathlib import Path
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared


def check(
    torch: Annotated[str, typer.Option(metavar="V", help="A release: 1.7.1, 2.1, latest.")] = "",
    cuda: Annotated[
        str, typer.Option(metavar="V", help="10.2, cu118 or cpu. Default: the default index's.")
    ] = "",
    gpu: Annotated[
        str, typer.Option(metavar="G", help="A name or sm_86. Default: this machine's GPUs.")
    ] = "",
    driver: Annotated[str, typer.Option(metavar="V", help="As in 535.104.05, or 535.")] = "",
    source: Annotated[
        str, typer.Option(metavar="wheel|conda", help="Default: conda with --channel, else wheel.")
    ] = "",
    channel: Annotated[str, typer.Option(metavar="NAME", help="A conda channel.")] = "",
    wheel: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read this wheel, of torch or not.")
    ] = None,
    python: Annotated[
        str, typer.Option(metavar="PATH", help="Read this interpreter or environment.")
    ] = "",
    image: Annotated[
        str, typer.Option(metavar="NAME", help="Read this image; --python is then a path in it.")
    ] = "",
    platform: Annotated[
        str,
        typer.Option(
            metavar="x86_64|aarch64|macos-arm64|macos-x86_64",
            help="Default: the one that the GPU comes with, else this machine's.",
        ),
    ] = "",
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Say whether a build of torch, or a whole environment, can run on a GPU, and what to change.

    With only --gpu, list what works on it. With nothing, check this machine.
    """
    result = torch_matrix.check(
        torch=torch,
        cuda=cuda,
        gpu=gpu,
        driver=driver,
        source=source,
        channel=channel,
        wheel=wheel,
        python=python,
        image=image,
        platform=platform,
    )
    print(result.to_json() if as_json else result)
