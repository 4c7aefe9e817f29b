"""Registers the commands.

A command's module imports only typer and light modules at its top, and the rest inside the
function, so that `matrix --help` and `matrix check` start quickly.
"""

import importlib
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import WithTrailingCommand

COMMANDS = (
    "run", "plan", "report", "check", "diagnose", "diff", "bisect", "trace", "upgrade", "bounds",
    "render", "shell", "init", "doctor", "clean",
)  # fmt: skip


class _Commands(TyperGroup):
    """Hides the secrets in a usage error, which quotes the words that it did not expect."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # typer does not export the class of these errors.
            if hasattr(error, "format_message") and hasattr(error, "message"):
                from torch_matrix.util.redact import public_text

                error.message = public_text(error.message, sys.argv)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("matrix", version("torch-matrix"))
        raise typer.Exit


@app.callback()
def _root(
    _version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
    verbose: shared.Verbose = False,
) -> None:
    """Run a PyTorch reproducer across versions of torch, CUDA and cuDNN, and across GPUs."""


for _name in COMMANDS:
    _class = (
        WithTrailingCommand
        if _name in ("init", "run", "plan", "shell", "diff", "bisect", "trace", "upgrade", "bounds")
        else None
    )
    app.command(_name, cls=_class)(
        getattr(importlib.import_module(f"torch_matrix.cli.{_name}"), _name)
    )
