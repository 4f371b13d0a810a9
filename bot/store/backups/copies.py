"""Edits the bot's own copies in `backups/`: the daily ones, and those of upgrades and restores."""

import asyncio
import hashlib
import shutil
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import DBAPIError

from bot.errors import OperatorError
from bot.store import schema_version
from bot.store.backups import archive, folder
from bot.store.connect import connect
from bot.store.database import AlreadyRunning, Database, Tx
from bot.store.migrate import BACKUPS, upgrade, version_of
from bot.store.sqlite import SQLite, locked

DAILY, REPLACED, RESTORING, WORKING = "sportello-daily", "replaced", ".restoring-", ".editing-"
_TRANSIENT_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


@dataclass(frozen=True)
class Copy:
    """A copy that is open for editing."""

    path: Path
    db: Database
    files: Path
    """A zip's other files are unpacked here. The folder is missing if it has none."""


Change = Callable[[Copy, Tx], Awaitable[None]]


def daily(home: Path) -> list[Path]:
    """Return the daily backups, oldest first."""
    return sorted((home / BACKUPS).glob(f"{DAILY}-*.zip"))


def set_aside(home: Path) -> list[Path]:
    """Return the folders in which restores have put what they replaced."""
    return sorted((home / BACKUPS).glob(f"{REPLACED}-*"))


def find(home: Path, live: Database) -> list[Path]:
    names = {archive.DATABASE, live.file.name} if isinstance(live, SQLite) else {archive.DATABASE}
    files = [each / name for each in set_aside(home) for name in names]
    upgrades = sorted((home / BACKUPS).glob("format-*.zip"))
    return [*upgrades, *daily(home), *filter(Path.is_file, files)]


def remove_leftovers(home: Path) -> None:
    """Delete the temporary folders left by backups, edits and restores that were killed."""
    for path in (*(home / BACKUPS).glob(f"{WORKING}*"), *home.glob(f"{RESTORING}*")):
        shutil.rmtree(path)
    for path in (home / BACKUPS).glob(f"{archive.SNAPSHOT}*"):
        # The owner's `sportello backup` may still be writing this one.
        with suppress(AlreadyRunning), locked(path / archive.DATABASE):
            shutil.rmtree(path)


def is_transient(error: Exception) -> bool:
    """Return whether an error is transient, such as a full disk or a lock, so a retry may work."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in _TRANSIENT_ERRORS
    return isinstance(cause, OSError) and not isinstance(cause, PermissionError)


async def edit(path: Path, home: Path, change: Change) -> None:
    """Apply `change` to a copy of the database, and replace the copy with an atomic rename.

    The copy is upgraded first, so `change` sees the current tables, and is then downgraded to its
    own schema version. If no row changes, the copy is not written.
    """
    # After a cancellation, a thread may still write here. `remove_leftovers` deletes its files.
    with TemporaryDirectory(prefix=WORKING, dir=home / BACKUPS, ignore_cleanup_errors=True) as work:
        file = Path(work, archive.DATABASE)
        manifest = archive.read_manifest(path) if path.suffix == ".zip" else None
        if manifest:
            await archive.unpack(path, Path(work))
        else:
            await asyncio.to_thread(archive.duplicate, path, file)
        async with connect(file) as db:
            copy = Copy(path, db, Path(work, archive.FILES))
            if not await _changed(copy, file, change):
                return
            # A snapshot is a rebuilt file, so it holds no bytes of the deleted rows.
            async with archive.snapshot(db, Path(work)) as snapshot:
                if manifest:
                    await asyncio.to_thread(snapshot.repack, path, manifest, copy.files)
                else:
                    await asyncio.to_thread(_replace, path, snapshot.file)


async def _changed(copy: Copy, file: Path, change: Change) -> bool:
    if (version := await version_of(copy.db)) is None:
        raise OperatorError("It holds no data of Sportello's.")
    await upgrade(copy.db)
    before = await asyncio.to_thread(_digest, file)
    async with copy.db.write() as tx:
        await change(copy, tx)
    if await asyncio.to_thread(_digest, file) == before:
        return False
    async with copy.db.write() as tx:
        await (await tx.connection()).run_sync(schema_version.downgrade, version)
    return True


def _digest(file: Path) -> bytes:
    digest = hashlib.sha256()
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    with closing(sqlite3.connect(file)) as connection:
        for (name,) in connection.execute(tables).fetchall():
            for row in connection.execute('SELECT * FROM "{}"'.format(name.replace('"', '""'))):
                digest.update(repr(row).encode())
    return digest.digest()


def _replace(path: Path, edited: Path) -> None:
    # SQLite merged and removed the file's log when we read the file. If a log still exists,
    # another program has the file open.
    if any(each.exists() for each in folder.with_companions(path)[1:]):
        raise OSError(f"another program has {path} open")
    edited.chmod(0o600)
    archive.sync(edited)
    edited.replace(path)
    archive.sync(path.parent)
