"""Edits the copies of the database that upgrades and restores leave in `backups/`."""

import asyncio
import hashlib
import shutil
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, inspect, select, table, text
from sqlalchemy.exc import DBAPIError

from bot.errors import OperatorError
from bot.store import archive, folder, schema_version
from bot.store.connect import connect
from bot.store.database import Database, Tx
from bot.store.migrate import BACKUPS, format_of, upgrade
from bot.store.sqlite import SQLite

REPLACED, RESTORING, _EDITING = "replaced", ".restoring-", ".editing-"
_TRANSIENT_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)

Change = Callable[[Database, Tx], Awaitable[None]]


def set_aside(home: Path) -> list[Path]:
    """Return the folders in which restores have put what they replaced."""
    return sorted((home / BACKUPS).glob(f"{REPLACED}-*"))


def find(home: Path, live: Database) -> list[Path]:
    names = {archive.DATABASE, live.file.name} if isinstance(live, SQLite) else {archive.DATABASE}
    files = [each / name for each in set_aside(home) for name in names]
    return [*sorted((home / BACKUPS).glob("format-*.zip")), *filter(Path.is_file, files)]


def remove_leftovers(home: Path) -> None:
    """Delete the temporary folders left by edits and restores that were killed."""
    for path in (*(home / BACKUPS).glob(f"{_EDITING}*"), *home.glob(f"{RESTORING}*")):
        shutil.rmtree(path)


def may_pass(error: Exception) -> bool:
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
    with TemporaryDirectory(prefix=_EDITING, dir=home / BACKUPS) as work:
        file = Path(work, archive.DATABASE)
        manifest = archive.read_manifest(path) if path.suffix == ".zip" else None
        if manifest:
            await archive.unpack(path, Path(work))
        else:
            await asyncio.to_thread(archive.duplicate, path, file)
        async with connect(file) as db:
            if not await _changed(db, change):
                return
            # A snapshot is a rebuilt file, so it holds no bytes of the deleted rows.
            async with archive.snapshot(db, Path(work)) as snapshot:
                if manifest:
                    await asyncio.to_thread(snapshot.repack, path, manifest)
                else:
                    await asyncio.to_thread(_replace, path, snapshot.file)


async def _changed(db: Database, change: Change) -> bool:
    if (version := await format_of(db)) is None:
        raise OperatorError("It holds no data of Sportello's.")
    await upgrade(db)
    async with db.write() as tx:
        run = (await tx.connection()).run_sync
        before = await run(_digest)
        await change(db, tx)
        await tx.flush()
        if await run(_digest) == before:
            return False
        await run(schema_version.downgrade, version)
    return True


def _digest(connection: Connection) -> bytes:
    digest = hashlib.sha256()
    for name in inspect(connection).get_table_names():
        for row in connection.execute(select(text("*")).select_from(table(name))):
            digest.update(repr(tuple(row)).encode())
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
