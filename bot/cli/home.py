"""Creates the data folder, and opens the agents and the database in it."""

import json
import shutil
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from bot.bundled import bundled
from bot.cli.settings import Settings
from bot.errors import OperatorError

if TYPE_CHECKING:
    from bot.store.connect import DatabaseLocation, LockMode
    from bot.store.database import Database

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
    """Return whether the owner's `agents.json` differs from the shipped one."""
    index, shipped = agents_folder(home) / "agents.json", bundled("agents/agents.json")
    try:
        return bool(json.loads(index.read_bytes()) != json.loads(shipped.read_bytes()))
    except (OSError, ValueError, RecursionError):
        return True


def agents_folder(home: Path) -> Path:
    """Return the owner's agents folder, and copy the shipped agents there if it is missing.

    An existing folder is never overwritten.
    """
    if not (home / "agents").exists():
        create(home)
        with TemporaryDirectory(prefix=".agents-", dir=home) as work:
            copy = Path(work, "agents")  # The copy is renamed only once it is complete.
            shutil.copytree(bundled("agents"), copy, copy_function=shutil.copyfile)
            try:
                copy.rename(home / "agents")
            except OSError:
                if not (home / "agents").exists():  # If it exists, another process created it.
                    raise
    return home / "agents"


def choose_agents(home: Path, *, shop: bool) -> None:
    """Write into `agents.json` whether users get only the `shop` agent, or every agent."""
    index_file = agents_folder(home) / "agents.json"
    index = json.loads(index_file.read_bytes())
    if shop:
        index["default"] = "shop"
    for agent in index["agents"]:
        agent["admins_only"] = shop and agent["id"] != "shop"
    with TemporaryDirectory(prefix=".agents-", dir=index_file.parent) as work:
        new = Path(work, index_file.name)  # A running bot must never read half a file.
        new.write_text(json.dumps(index, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        new.replace(index_file)


def open_shop(home: Path) -> None:
    """Set the bot up as a shop: anyone may write to it, and customers get only the `shop` agent."""
    choose_agents(home, shop=True)
    with (home / ".env").open("a", encoding="utf-8") as env:
        env.write("\nSPORTELLO_ACCESS=open\n")


def database(
    settings: Settings, lock_mode: "LockMode" = "any"
) -> "AbstractAsyncContextManager[Database]":
    from bot.store.connect import open_database

    return open_database(database_address(settings), lock_mode, settings.home)


def database_address(settings: Settings) -> "DatabaseLocation":
    from bot.store.connect import address_of

    create(settings.home)
    if settings.database_url is None:
        return settings.home / DATABASE
    return address_of(settings.database_url, "SPORTELLO_DATABASE_URL")


def sole_instance(settings: Settings) -> AbstractContextManager[None]:
    """Return a lock that keeps a second bot off a SQLite database.

    For PostgreSQL this lock does nothing, because the server holds the lock: see `LockMode`.
    """
    from bot.store.sqlite import locked

    address = database_address(settings)
    return locked(address) if isinstance(address, Path) else nullcontext()
