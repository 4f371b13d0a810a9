"""Opens a database from its location, and upgrades it to the current schema version."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, StatementError

from bot.errors import MissingExtra, OperatorError
from bot.store import schema_version
from bot.store.database import AlreadyRunning, Database, StoreUnavailable
from bot.store.migrate import back_up, upgrade, version_of
from bot.store.sqlite import SQLite

if TYPE_CHECKING:
    from bot.store.postgres.database import Postgres

DatabaseLocation = Path | URL
"""A location is the path of a SQLite file or the URL of a PostgreSQL database."""
LockMode = Literal["any", "none", "webhooks"]
"""The lock mode says which running bots may use a PostgreSQL database while we have it open: any
bots, none, or only bots that use webhooks.
"""


def parse_location(raw_url: str, what: str) -> DatabaseLocation:
    try:
        url = make_url(raw_url)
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
    location: DatabaseLocation, lock_mode: LockMode = "any", home: Path | None = None
) -> AsyncIterator[Database]:
    """Open a database, and create or upgrade its tables if necessary.

    An upgrade first writes a backup under `home`. The default `home` is the SQLite file's folder,
    or the working folder for PostgreSQL.
    """
    async with connect(location, lock_mode) as db:
        with explained(f"Cannot open the database {db.name}"):
            if (found := await version_of(db)) is None:
                await upgrade(db)
            elif found != schema_version.known()[-1]:
                default_home = location.parent if isinstance(location, Path) else Path.cwd()
                await _upgrade_exclusively(db, home or default_home)
        yield db


async def _upgrade_exclusively(db: Database, home: Path) -> None:
    """Back up and upgrade a database, but only while no other bot is using it.

    A bot of the older version would keep writing to tables that have changed.
    """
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
    location: DatabaseLocation, lock_mode: LockMode = "any"
) -> AsyncIterator[Database]:
    """Open a database at whatever schema version it has, without upgrading it."""
    db = SQLite(location) if isinstance(location, Path) else _postgres(location)
    try:
        if lock_mode != "any" and not isinstance(db, SQLite):
            with explained(f"Cannot open the database {db.name}"):
                await db.cluster.join(alone=lock_mode == "none")
        yield db
    finally:
        await db.close()


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn a database error into an `OperatorError` whose message starts with `failure`."""
    try:
        yield
    except StoreUnavailable as error:
        raise OperatorError(f"{failure}: {error.cause}") from error
    except StatementError as error:
        cause = str(error.orig) or type(error.orig).__name__
        raise OperatorError(f"{failure}: {cause}") from error


def _postgres(url: URL) -> "Postgres":
    try:
        from bot.store.postgres.database import Postgres
    except ModuleNotFoundError:
        raise MissingExtra("PostgreSQL", "postgres") from None
    return Postgres(url)
