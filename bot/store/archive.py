"""A backup is a zip file. Every later version must read this layout, so it only ever grows.

manifest.json   a `Manifest`
sportello.db    the database as a SQLite file, whichever kind it came from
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
from bot.store.database import Database, StoreUnavailable
from bot.store.folder import is_reserved, is_sqlite
from bot.store.sqlite import SQLite

LAYOUT = 1
MANIFEST, DATABASE, FILES = "manifest.json", "sportello.db", "files"
MAX_MANIFEST_BYTES = 1_000_000


class Manifest(BaseModel):
    sportello_backup: int
    """The layout."""
    format: str
    """The database's."""
    taken_at: AwareDatetime
    rows: dict[str, int]
    settings: dict[str, str | None] = {}
    """Those that were set. One that may hold a secret has no value."""


@dataclass(frozen=True)
class Snapshot:
    file: Path
    format: str
    taken_at: datetime
    rows: dict[str, int]

    def pack(
        self,
        path: Path,
        files: Iterable[tuple[Path, Path]] = (),
        settings: Mapping[str, str | None] | None = None,
    ) -> None:
        """Write the backup in one rename, so `path` must be on the snapshot's disk.

        Each of `files` is a path, and that path relative to the data folder.
        """
        manifest = Manifest(
            sportello_backup=LAYOUT,
            format=self.format,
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
                    zip.write(self._steady(source), FILES / name)
        sync(partial)
        partial.replace(path)
        sync(path.parent)

    def repack(self, path: Path, manifest: Manifest) -> None:
        """Replace a backup that holds only a database. The backup keeps its time."""
        replace(self, taken_at=manifest.taken_at).pack(path, settings=manifest.settings)

    def _steady(self, source: Path) -> Path:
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
    """One moment of a database that may be in use, as a hidden file in `folder`."""
    with TemporaryDirectory(prefix=".sportello-", dir=folder) as work:
        file, taken_at = Path(work, DATABASE), now()
        copy = SQLite(file)
        try:
            if isinstance(db, SQLite):
                await asyncio.to_thread(duplicate, db.file, file)
            else:
                await copying.copy(db, copy)
            if fault := await damage(copy):  # Or it might replace the last good backup.
                raise OperatorError(f"{db.name} is damaged ({fault}), so it was not backed up.")
            format, rows = await _contents(copy, db.name)
        finally:
            await copy.close()  # This empties its write-ahead log into the file.
        if format is None:
            raise OperatorError(f"{db.name} holds no data of Sportello's.")
        yield Snapshot(file, format, taken_at, rows)


def read_manifest(path: Path) -> Manifest:
    """Raises OwnerError unless this version can restore it."""
    with _opened(path) as zip:
        with zip.open(MANIFEST) as file:
            fields = json.loads(file.read(MAX_MANIFEST_BYTES))
        if fields["sportello_backup"] > LAYOUT:
            raise schema_version.newer(path, f"{fields['sportello_backup']} of backups")
        manifest = Manifest.model_validate(fields)
    if manifest.format not in schema_version.known():
        raise schema_version.newer(path, manifest.format)
    return manifest


async def unpack(path: Path, folder: Path) -> None:
    """Into an empty folder, and check that all of it is there."""
    manifest = read_manifest(path)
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
    db = SQLite(folder / DATABASE)
    try:
        if await damage(db) or await _contents(db, str(path)) != (manifest.format, manifest.rows):
            raise OperatorError(f"{path} is damaged: its database is not whole.")
    finally:
        await db.close()


async def damage(db: SQLite) -> str | None:
    def check() -> str | None:
        try:
            with closing(sqlite3.connect(db.file)) as connection:
                verdict: str = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(None, None, error) from error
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
        raise StoreUnavailable(None, None, error) from error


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
