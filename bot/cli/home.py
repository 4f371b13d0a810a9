"""Creates the data folder, and opens the agents and the database in it."""

import asyncio
import json
import logging
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError

if TYPE_CHECKING:
    from bot.store.connect import DatabaseLocation, LockMode
    from bot.store.database import Database, Tx

log = logging.getLogger(__name__)

T = TypeVar("T")

DATABASE = "sportello.db"
STARTED = ".started"
STATES = "states"
"""The model's KV cache snapshots are kept in this subfolder of the cache folder."""


def create(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OperatorError(f"Cannot use {home} as the data folder: {error.strerror}.") from error


def is_new(home: Path) -> bool:
    """Return whether the bot has never run in this folder and `agents.json` is still as shipped."""
    return not has_chosen_agents(home) and not (home / STARTED).exists()


def has_chosen_agents(home: Path) -> bool:
    """Return whether the owner's `agents.json` differs from that of a new data folder."""
    from bot.runtime.agents import install, shipped

    index = agents_folder(home) / "agents.json"
    try:
        return json.loads(index.read_bytes()) not in (install.new_index(), shipped.index())
    except (OSError, ValueError, RecursionError):
        return True


def agents_folder(home: Path) -> Path:
    """Return the owner's agents folder, which is created or migrated first if necessary."""
    from bot.runtime.agents import install
    from bot.store.backups.copies import REPLACED
    from bot.store.migrate import BACKUPS

    if {each.name for each in home.glob("agents/[!.]*")} <= {"faq"}:
        _fill_agents(home)
    originals = home / BACKUPS / f"{REPLACED}-{now():%Y%m%d-%H%M%S}-agents" / "agents"
    try:
        if install.migrate(home / "agents", originals):
            log.warning("The agents' files now hold only your edits. Copies are in %s", originals)
    except OSError as error:
        log.warning("The shipped agents stay as they were, because of this error: %s", error)
    return home / "agents"


def _fill_agents(home: Path) -> None:
    """Write the shipped agents. An owner may already have made the folder, for their FAQ."""
    from bot.runtime.agents import install

    create(home)
    with TemporaryDirectory(prefix=".agents-", dir=home) as work:
        copy, agents = Path(work, "agents"), home / "agents"
        try:
            install.create(copy)
        except shutil.Error as error:  # It lists every file that failed, each with its cause.
            raise OperatorError(f"Cannot write {agents}: {error.args[0][0][-1]}") from None
        try:
            copy.rename(agents)  # A complete folder appears at once.
        except OSError:
            if not agents.is_dir():
                raise
            for each in copy.iterdir():
                if not (agents / each.name).exists():  # Another process may have been quicker.
                    each.rename(agents / each.name)


def choose_agents(home: Path, *, shop: bool) -> None:
    """Write into `agents.json` whether users get only `shop`, or Assistant and the others."""
    from bot.runtime.agents import jsonfile

    index_file = agents_folder(home) / "agents.json"
    index = json.loads(index_file.read_bytes())
    index["default"] = "shop" if shop else "assistant"
    for agent in index["agents"]:
        agent["admins_only"] = shop and agent["id"] != "shop"
    jsonfile.write(index_file, index)


def open_shop(home: Path) -> None:
    """Set the bot up as a shop: anyone may write to it, and customers get only the `shop` agent."""
    choose_agents(home, shop=True)
    add_setting(home, "ACCESS", "open")


def add_setting(home: Path, name: str, value: str) -> None:
    create(home)
    with (home / ".env").open("a", encoding="utf-8") as env:
        env.write(f"\nSPORTELLO_{name}={value}\n")


def database(
    settings: Settings, lock_mode: "LockMode" = "any"
) -> "AbstractAsyncContextManager[Database]":
    from bot.store.connect import open_database

    return open_database(database_address(settings), lock_mode, settings.home)


def query(settings: Settings, read: "Callable[[Tx], Awaitable[T]]") -> T:
    """Open the database for one read transaction, in a command that has no event loop."""

    async def run() -> T:
        async with database(settings) as db, db.read() as tx:
            return await read(tx)

    return asyncio.run(run())


def database_address(settings: Settings) -> "DatabaseLocation":
    from bot.store.connect import parse_location

    create(settings.home)
    if settings.database_url is None:
        return settings.home / DATABASE
    return parse_location(settings.database_url, "SPORTELLO_DATABASE_URL")


def has_database(settings: Settings) -> bool:
    """Return False if the settings name a SQLite file that connecting would create."""
    address = database_address(settings)
    return not isinstance(address, Path) or address.is_file()


def sole_instance(settings: Settings) -> AbstractContextManager[None]:
    """Return a lock that keeps a second bot off a SQLite database.

    For PostgreSQL this lock does nothing, because the server holds the lock: see `LockMode`.
    """
    from bot.store.sqlite import locked

    address = database_address(settings)
    return locked(address) if isinstance(address, Path) else nullcontext()
