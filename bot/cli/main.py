"""The `sportello` command. Each command imports what it needs, so that --help is quick."""

import atexit
import errno
import gc
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bot import __version__
from bot.cli import agents, logs, models, orders, refunds
from bot.cli.output import AsJson, tell
from bot.cli.settings import load
from bot.errors import OperatorError, first_error

app = typer.Typer(
    help="A Telegram bot with a local model, and an admin's tap before anything irreversible.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(agents.app, name="agents")
app.add_typer(models.app, name="models")
app.add_typer(orders.app, name="orders")
app.add_typer(refunds.app, name="refunds")

CANNOT_WRITE = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.EROFS)
USING_HTTP = ("setup", "run", "chat", "demo", "route", "eval", "models", "agents")
"""An unusable proxy stops these commands. `doctor` reports it as one of its findings."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sportello {__version__}")
        raise typer.Exit


@app.callback()
def _prepare(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    if context.invoked_subcommand in USING_HTTP:
        from bot import proxies

        proxies.prepare()


@app.command()
def setup() -> None:
    """Start here: ask for the Telegram token, and then serve Telegram."""
    from bot.cli import serve

    serve.setup(load())


@app.command()
def run() -> None:
    """Serve Telegram."""
    from bot.cli import serve

    serve.run(load())


@app.command()
def chat() -> None:
    """Talk to the same bot, on the same data, in the terminal."""
    from bot.cli import local

    local.chat(load())


@app.command()
def demo(
    web: Annotated[
        bool, typer.Option("--web", help="Show a customer's chat and the admin's in a browser.")
    ] = False,
) -> None:
    """Try the bot, with sample orders and a separate database."""
    from bot.cli import local

    local.demo(load(), in_browser=web)


@app.command("admin-link")
def admin_link() -> None:
    """Print the link that makes the first admin. The bot can keep running."""
    from bot.cli import first_admin

    first_admin.print_link(load())


@app.command()
def trace(
    run: Annotated[int | None, typer.Argument(help="A run's number.", min=1, max=2**62)] = None,
    last: Annotated[int, typer.Option(help="How many runs to show.", min=1, max=10**6)] = 5,
) -> None:
    """Show the steps of the latest runs, or of one."""
    from bot.cli import inspection

    inspection.trace(load(), run, last)


@app.command()
def report(
    period: Annotated[
        list[str] | None,
        typer.Argument(help="week (the default), last week, month, last month or 2026-03."),
    ] = None,
    as_json: AsJson = False,
    chart: Annotated[Path | None, typer.Option(help="Also write the chart, as a PNG.")] = None,
) -> None:
    """Show the shop's conversations, waiting times, refunds and unanswered questions."""
    from bot.cli.report import show

    show(load(), " ".join(period or ["week"]), chart, as_json=as_json)


@app.command()
def route(agent: Annotated[str, typer.Option(help="An agent that has intents.")]) -> None:
    """Read one message per line, and print each message's intent as a line of JSON."""
    from bot.cli import inspection

    inspection.route(load(), agent)


@app.command("eval")
def evaluate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Files of cases. The default is agents/evals/*.jsonl."),
    ] = None,
    k: Annotated[int, typer.Option("-k", help="Trials of each case.", min=1, max=1000)] = 1,
    call_price: Annotated[float, typer.Option(help="The price of one model call.", min=0)] = 0.001,
    handoff_price: Annotated[float, typer.Option(help="The price of one hand-off.", min=0)] = 2.0,
    as_json: AsJson = False,
    transcripts: Annotated[
        bool, typer.Option("--transcripts", help="Also print the trials that succeed.")
    ] = False,
) -> None:
    """Play scripted conversations through the bot, and measure their outcomes."""
    from bot.cli.evaluation.command import evaluate

    prices = call_price, handoff_price
    if not evaluate(load(), files or [], k, prices, as_json=as_json, transcripts=transcripts):
        raise typer.Exit(1)


@app.command()
def doctor(
    as_json: AsJson = False,
) -> None:
    """Check the set-up, and say how to fix what is wrong."""
    from bot.cli.doctor.command import examine

    if not examine(as_json=as_json):
        raise typer.Exit(1)


@app.command()
def health() -> None:
    """Exit with status 0 while the bot on this data folder is serving, and otherwise with 1."""
    from bot.cli.health import problem

    if found := problem(home := load().home):
        raise OperatorError(found)
    print(f"The bot on {home} is serving.")


@app.command()
def service(
    path: Annotated[
        Path | None, typer.Argument(help="Where to write it. The default is the data folder.")
    ] = None,
) -> None:
    """Write a systemd unit that runs this installation, as this account."""
    from bot.cli.systemd import write_unit

    write_unit(load(), path)


@app.command()
def backup(
    path: Annotated[str, typer.Argument(help="The file to write, or a folder, such as nightly/.")],
) -> None:
    """Save the database and the agents in one file. The bot can keep running."""
    from bot.cli.backup import back_up

    back_up(load(), path)


@app.command()
def restore(
    path: Annotated[Path, typer.Argument(help="A backup, or a folder to take the newest from.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set aside the data that is here.")
    ] = False,
) -> None:
    """Restore a backup, on this machine or another."""
    from bot.cli.restore import restore

    restore(load(), path, replace=replace)


@app.command()
def give_up(
    service: Annotated[str, typer.Argument(help="shopify, stripe, woocommerce or email.")],
) -> None:
    """Let a restored bot run without a service that it used before."""
    from bot.cli import saved_settings

    saved_settings.give_up(load(), service.lower())


@app.command()
def move(
    url: Annotated[str, typer.Argument(help="postgresql://user@host/name or sqlite:////path.db")],
) -> None:
    """Copy the data to an empty database, PostgreSQL or SQLite."""
    from bot.cli.move import move

    move(load(), url)


def _run() -> None:
    try:
        app()
    except Exception as error:
        from bot.store.database import StoreUnavailable

        if isinstance(error, StoreUnavailable):
            raise OperatorError(f"The database cannot be used: {error.cause}") from error
        if isinstance(error, OSError) and error.errno in CANNOT_WRITE:
            name = error.filename2 or error.filename or "a file"
            raise OperatorError(f"Cannot use {name}: {error.strerror}.") from error
        raise


def _mention_full_disk() -> None:
    """SQLite often reports a full disk as a mere "disk I/O error"."""
    with suppress(OperatorError, OSError):
        if shutil.disk_usage(folder := load().home).free < 1_000_000:
            tell(f"The disk that holds {folder} is full.")


def main() -> None:
    # Imports create many objects and no garbage. With the default threshold, the garbage
    # collector spends a third of a short command's time scanning those objects.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.umask(0o077)  # Only the owner's account may read the files that hold chats and orders.
    logs.start()
    try:
        _run()
    except* OperatorError as errors:
        print(first_error(errors), file=sys.stderr)
        _mention_full_disk()
        sys.exit(1)
    except* BrokenPipeError:
        os._exit(1)  # The pipe is closed, so a normal exit would fail again when it flushes.
