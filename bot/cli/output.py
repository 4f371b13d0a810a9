"""Prints what the commands have to say."""

import sys
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def at_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def tell(message: str) -> None:
    """Print a message on standard error, so that standard output holds only a command's results."""
    typer.echo(message, err=True)


def print_table(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> None:
    lines = [columns, *([row[name] for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
