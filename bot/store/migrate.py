"""Upgrades a database to the current schema version, and writes the backup before an upgrade."""

import asyncio
import logging
from pathlib import Path

from bot.errors import OperatorError
from bot.store import schema_version
from bot.store.database import Database

log = logging.getLogger(__name__)

BACKUPS = "backups"


async def upgrade(db: Database) -> None:
    async with db.write() as tx:
        await (await tx.connection()).run_sync(schema_version.upgrade)


async def version_of(db: Database) -> str | None:
    """Return a database's schema version, or None if the database is new."""
    async with db.read() as tx:
        return await (await tx.connection()).run_sync(schema_version.of, db.name)


async def back_up(db: Database, home: Path) -> None:
    from bot.store.backups import archive

    folder = home / BACKUPS
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        async with archive.snapshot(db, folder) as snapshot:
            # Each schema version has one backup, so an upgrade that fails at every start cannot
            # fill the disk.
            path = folder / f"format-{snapshot.version}.zip"
            await asyncio.to_thread(snapshot.pack, path)
    except OSError as error:
        raise OperatorError(
            f"{db.name} must be upgraded, but the backup before that cannot be written to "
            f"{folder}: {error.strerror}. The database is untouched."
        ) from error
    log.warning("Upgrading the database. It was backed up to %s", path)
