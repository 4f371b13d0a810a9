"""The `sportello refunds` commands, which list and export the ledger."""

from pathlib import Path
from typing import Annotated

import typer

from bot.errors import OperatorError

app = typer.Typer(help="Read the ledger of refunds.", no_args_is_help=True)

LISTED = ("id", "order", "amount", "currency", "status", "requested_at")


@app.command("list")
def list_refunds(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the refunds, oldest first."""
    import json

    rows = _rows()
    if as_json:
        print(json.dumps(rows))
    elif not rows:
        print("No refunds yet.")
    else:
        lines = [LISTED, *([row[name] for name in LISTED] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(map(str.ljust, line, widths)).rstrip())


@app.command()
def export(
    path: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    period: Annotated[
        str | None, typer.Option(help='Only this period, such as "last month" or 2026-Q1.')
    ] = None,
) -> None:
    """Write the ledger for a spreadsheet, with who decided what and when."""
    from bot.shop.refunds import csv_export

    rows = _rows(period)
    try:
        path.write_bytes(csv_export.as_csv(rows).encode())
    except OSError as error:
        raise OperatorError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {len(rows)} refund{'s' * (len(rows) != 1)} to {path}.")


def _rows(written: str | None = None) -> list[dict[str, str]]:
    import asyncio

    from bot.cli import home, report, settings
    from bot.shop.refunds import csv_export

    loaded = settings.load()
    period = None if written is None else report.period_of(loaded, written)

    async def read() -> list[dict[str, str]]:
        async with home.database(loaded) as database, database.read() as tx:
            return await csv_export.rows(tx, period)

    return asyncio.run(read())
