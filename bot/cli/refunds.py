"""The `sportello refunds` commands, which list and export the ledger."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import home
from bot.cli.output import AsJson, print_table
from bot.cli.settings import Settings, load
from bot.errors import OperatorError

if TYPE_CHECKING:
    from bot.shop.reports.periods import Period

app = typer.Typer(help="Read the ledger of refunds.", no_args_is_help=True)

LISTED = ("id", "order", "amount", "currency", "status", "requested_at")


@app.command("list")
def list_refunds(
    as_json: AsJson = False,
) -> None:
    """List the refunds, oldest first."""
    rows = _rows(load())
    if as_json:
        print(json.dumps(rows))
    elif not rows:
        print("No refunds yet.")
    else:
        print_table(LISTED, rows)


@app.command()
def export(
    path: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    period: Annotated[
        str | None, typer.Option(help='Only this period, such as "last month" or 2026-Q1.')
    ] = None,
) -> None:
    """Write the ledger for a spreadsheet, with who decided what and when."""
    from bot.cli import report
    from bot.shop.refunds import csv_export

    settings = load()
    rows = _rows(settings, None if period is None else report.period_of(settings, period))
    try:
        path.write_bytes(csv_export.as_csv(rows).encode())
    except OSError as error:
        raise OperatorError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {len(rows)} refund{'s' * (len(rows) != 1)} to {path}.")


def _rows(settings: Settings, period: "Period | None" = None) -> list[dict[str, str]]:
    from bot.shop.refunds import csv_export

    return home.query(settings, lambda tx: csv_export.rows(tx, period))
