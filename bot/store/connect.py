"""From an address to a database with this version's tables."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, StatementError

from bot.errors import MissingExtra, OperatorError
from bot.store import schema_version
from bot.store.database import AlreadyRunning, Database
from bot.store.migrate import back_up, format_of, upgrade
from bot.store.sqlite import SQLite

if TYPE_CHECKING:
    from bot.store.postgres import Postgres

DatabaseLocation = Path | URL
"""A SQLite file, or a PostgreSQL database."""
LockMode = Literal["any", "none", "webhooks"]
"""Which running bots may be on a PostgreSQL database meanwhile."""


def address_of(written: str, what: str) -> DatabaseLocation:
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Path(url.database)
    raise OperatorError(
        f"{what} must look like sqlite:////path/to/file.db or postgresql://user:password@host/name"
    )


@asynccontextmanager
async def open_database(
    address: DatabaseLocation, lock_mode: LockMode = "any", home: Path | None = None
) -> AsyncIterator[Database]:
    """An upgrade first leaves a backup under `home`: by default beside the file, or here."""
    async with connect(address, lock_mode) as db:
        with explained(f"Cannot open the database {db.name}"):
            if (found := await format_of(db)) is None:
                await upgrade(db)
            elif found != schema_version.known()[-1]:
                beside = address.parent if isinstance(address, Path) else Path.cwd()
                await _upgrade_alone(db, home or beside)
        yield db


async def _upgrade_alone(db: Database, home: Path) -> None:
    """A bot of the older version would go on writing to tables that it no longer knows."""
    try:
        async with db.exclusive_lock():
            await back_up(db, home)
            await upgrade(db)
    except AlreadyRunning:
        raise OperatorError(
            f"{db.name} must be upgraded, but another Sportello is running on it. Stop it first."
        ) from None


@asynccontextmanager
async def connect(
    address: DatabaseLocation, lock_mode: LockMode = "any"
) -> AsyncIterator[Database]:
    """The database as it is, whatever its format."""
    db = SQLite(address) if isinstance(address, Path) else _postgres(address)
    try:
        if lock_mode != "any" and not isinstance(db, SQLite):
            with explained(f"Cannot open the database {db.name}"):
                await db.cluster.join(alone=lock_mode == "none")
        yield db
    finally:
        await db.close()


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except StatementError as error:
        cause = str(error.orig) or type(error.orig).__name__
        raise OperatorError(f"{failure}: {cause}") from error


def _postgres(url: URL) -> "Postgres":
    try:
        from bot.store.postgres import Postgres
    except ModuleNotFoundError:
        raise MissingExtra("PostgreSQL", "postgres") from None
    return Postgres(url)
