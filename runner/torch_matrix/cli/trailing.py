"""Lets a command end with `-- COMMAND`, apart from its own arguments."""

from typing import Any

import typer
from typer.core import TyperCommand


class WithTrailingCommand(TyperCommand):
    """Keeps the words after `--` for `trailing_command`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            index = args.index("--")
            args, ctx.meta["command"] = args[:index], args[index + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def trailing_command(context: typer.Context) -> list[str]:
    return list(context.meta.get("command", ()))
