"""Writes and reads backups, which are zip files.

Every later version must read this layout, so add to it, but never change or remove anything.

manifest.json   a `Manifest`
sportello.db    the database as a SQLite file, even if it came from PostgreSQL
files/...       the owner's and the plugins' files, by their path in the data folder
"""

import asyncio
import json
import os
import shutil
import sqlite3
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import AwareDatetime, BaseModel

from bot.clock import now
from bot.errors import OperatorError
from bot.store import copying, schema_version
from bot.store.backups.folder import is_reserved, is_sqlite
from bot.store.database import Database, StoreUnavailable
from bot.store.sqlite import SQLite, locked

LAYOUT = 1
MANIFEST, DATABASE, FILES = "manifest.json", "sportello.db", "files"
SNAPSHOT = ".sportello-"
MAX_MANIFEST_BYTES = 1_000_000


class Manifest(BaseModel):
    sportello_backup: int
    """This number is the version of the zip file's layout."""
    format: str
    """This is the database's schema version. Existing backups store it under this key."""
    taken_at: AwareDatetime
    rows: dict[str, int]
    settings: dict[str, str | None] = {}
    """These settings were set on the old bot. One that may hold a secret has the value None."""


@dataclass(frozen=True)
class Snapshot:
    file: Path
    version: str
    """This is the schema version of the database in `file`."""
    taken_at: datetime
    rows: dict[str, int]

    def pack(
        self,
        path: Path,
        files: Iterable[tuple[Path, Path]] = (),
        settings: Mapping[str, str | None] | None = None,
    ) -> None:
        """Write the backup to `path` with an atomic rename, so `path` must be on the same disk.

        Each item of `files` is a pair: a file's path, and its path relative to the data folder.
        """
        manifest = Manifest(
            sportello_backup=LAYOUT,
            format=self.version,
            taken_at=self.taken_at,
            rows=self.rows,
            settings=dict(settings or {}),
        )
        partial = self.file.with_name("partial.zip")
        partial.touch(mode=0o600)
        with ZipFile(partial, "w", ZIP_DEFLATED, strict_timestamps=False) as zip:
            zip.writestr(MANIFEST, manifest.model_dump_json(indent=2))
            zip.write(self.file, DATABASE)
            for source, name in files:
                with suppress(FileNotFoundError):  # A running plugin may delete its own files.
                    zip.write(self._consistent_copy(source), FILES / name)
        sync(partial)
        partial.replace(path)
        sync(path.parent)

    def repack(self, path: Path, manifest: Manifest, unpacked: Path) -> None:
        """Replace a backup, keeping its time, its settings and the files now in `unpacked`."""
        files = [(each, each.relative_to(unpacked)) for each in sorted(unpacked.rglob("*"))]
        replace(self, taken_at=manifest.taken_at).pack(path, files, manifest.settings)

    def _consistent_copy(self, source: Path) -> Path:
        """Return the file to pack. A plugin's SQLite file may be in use, so it is copied first."""
        if not is_sqlite(source):
            return source
        copy = self.file.with_name("plugin.db")
        copy.unlink(missing_ok=True)
        try:
            duplicate(source, copy)
        except StoreUnavailable as error:
            raise OperatorError(f"No backup was written: {source}: {error.orig}.") from error
        return copy


@asynccontextmanager
async def snapshot(db: Database, folder: Path) -> AsyncIterator[Snapshot]:
    """Yield a consistent copy of a database that may be in use.

    The copy is in a hidden temporary folder inside `folder`, and is locked while it is in use.
    """
    with TemporaryDirectory(prefix=SNAPSHOT, dir=folder) as work, locked(Path(work, DATABASE)):
        file, taken_at = Path(work, DATABASE), now()
        copy = SQLite(file)
        try:
            if isinstance(db, SQLite):
                await asyncio.to_thread(duplicate, db.file, file)
            else:
                await copying.copy(db, copy)
            # A backup of a damaged database must not replace the last good backup.
            if problem := await damage(copy):
                raise OperatorError(f"{db.name} is damaged ({problem}), so it was not backed up.")
            version, rows = await _contents(copy, db.name)
        finally:
            await copy.close()  # Closing merges the write-ahead log into the file.
        if version is None:
            raise OperatorError(f"{db.name} holds no data of Sportello's.")
        yield Snapshot(file, version, taken_at, rows)


def read_manifest(path: Path) -> Manifest:
    """Return a backup's manifest, or raise `OperatorError` if this release cannot restore it."""
    with _opened(path) as zip:
        with zip.open(MANIFEST) as file:
            fields = json.loads(file.read(MAX_MANIFEST_BYTES))
        if fields["sportello_backup"] > LAYOUT:
            raise schema_version.newer(path, f"backup layout {fields['sportello_backup']}")
        manifest = Manifest.model_validate(fields)
    if manifest.format not in schema_version.known():
        raise schema_version.newer(path, f"schema version {manifest.format}")
    return manifest


async def unpack(path: Path, folder: Path) -> None:
    """Unpack a backup into an empty folder, and check its database against the manifest."""
    manifest = read_manifest(path)
    await asyncio.to_thread(_extract, path, folder)
    db = SQLite(folder / DATABASE)
    try:
        if await damage(db) or await _contents(db, str(path)) != (manifest.format, manifest.rows):
            raise OperatorError(f"{path} is damaged: its database is incomplete or corrupt.")
    finally:
        await db.close()


def _extract(path: Path, folder: Path) -> None:
    with _opened(path) as zip:
        zip.getinfo(DATABASE)
        for member in zip.infolist():
            if member.filename in (MANIFEST, f"{FILES}/"):
                continue
            top, *rest = parts = member.filename.rstrip("/").split("/")
            ours = parts == [DATABASE] or (top == FILES and rest and not is_reserved(rest[0]))
            if not ours or {"", ".", ".."} & set(parts):
                raise OperatorError(f"{path} holds {member.filename!r}, which no backup does.")
            target = folder.joinpath(*parts)
            (target if member.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if not member.is_dir():
                with zip.open(member) as packed, target.open("wb") as file:
                    shutil.copyfileobj(packed, file)
                target.chmod(0o600 | (member.external_attr >> 16 & 0o100))
                sync(target)


async def damage(db: SQLite) -> str | None:
    """Return the first problem that SQLite's integrity check finds, or None if there is none."""

    def check() -> str | None:
        try:
            with closing(sqlite3.connect(db.file)) as connection:
                verdict: str = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(error) from error
        except sqlite3.DatabaseError as error:
            return str(error)
        return None if verdict == "ok" else verdict.splitlines()[-1]

    return await asyncio.to_thread(check)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def duplicate(source: Path, target: Path) -> None:
    """Copy a SQLite file's tables exactly, without the bytes that deleted rows left behind."""
    try:
        with closing(sqlite3.connect(source, isolation_level=None)) as connection:
            connection.execute("VACUUM INTO ?", [str(target.absolute())])
    except sqlite3.Error as error:
        raise StoreUnavailable(error) from error


async def _contents(db: SQLite, name: str) -> tuple[str | None, dict[str, int]]:
    async with db.read() as tx:
        run = (await tx.connection()).run_sync
        return await run(schema_version.of, name), await run(copying.count_rows)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as zip:
            yield zip
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError):
        raise OperatorError(f"{path} is damaged, or is not a backup of Sportello's.") from None
