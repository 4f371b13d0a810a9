"""Makes a backup each day, checks it, and deletes the oldest ones."""

import asyncio
import logging
import shutil
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from rich.filesize import decimal
from sqlalchemy import select

from bot.cli import backup, home
from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError
from bot.outages import Dependency
from bot.retry import Backoff
from bot.store.backups import archive, copies
from bot.store.connect import connect, explained
from bot.store.database import AlreadyRunning, Database
from bot.store.migrate import BACKUPS
from bot.store.sqlite import locked
from bot.store.tables import Erasure, Example

log = logging.getLogger(__name__)

INTERVAL = timedelta(days=1)
CHECK_SECONDS = 600.0
SPARE_BYTES = 100_000_000
"""A backup leaves this much of the disk free, so that it cannot stop the database."""


async def serve(settings: Settings, db: Database) -> NoReturn:
    backoff = Backoff(CHECK_SECONDS)
    while True:
        try:
            # Compressing takes seconds, so the work has its own thread and its own connection.
            await asyncio.to_thread(make_if_due, settings)
        except AlreadyRunning as error:  # An erasure or another process is using the folder.
            await asyncio.sleep(backoff.after(error))
        except (OperatorError, OSError) as error:
            db.outages.failed(Dependency.BACKUP, str(error))
            await asyncio.sleep(backoff.after(error))
        else:
            db.outages.succeeded(Dependency.BACKUP)
            backoff.reset()
            await asyncio.sleep(CHECK_SECONDS)


def latest(folder: Path) -> tuple[datetime, Path] | None:
    """Return the newest daily backup that opens. One from a wrong clock's future is ignored."""
    for path in reversed(copies.daily(folder)):
        with suppress(OperatorError, OSError):
            if (taken_at := archive.read_manifest(path).taken_at) <= now():
                return taken_at, path
    return None


def make_if_due(settings: Settings) -> None:
    if not _is_due(settings):
        return
    (folder := settings.home / BACKUPS).mkdir(mode=0o700, exist_ok=True)
    # An erasure takes this lock too, so it cannot miss a backup that is being written.
    with locked(folder):
        if not _is_due(settings):
            return
        copies.remove_leftovers(settings.home)
        path = backup.unused(folder, copies.DAILY, ".zip")
        with explained("No backup was written"):
            asyncio.run(_write_checked(settings, path))
        # The backups are counted, so a bot that was off for a month does not lose them all at once.
        earlier = [each for each in reversed(copies.daily(settings.home)) if each != path]
        for each in earlier[settings.backup_days - 1 :]:
            each.unlink()
    log.info("The daily backup is %s (%s).", path, decimal(path.stat().st_size))


def _is_due(settings: Settings) -> bool:
    last = latest(settings.home)
    return last is None or now() - last[0] >= INTERVAL


async def _write_checked(settings: Settings, path: Path) -> None:
    """Write the backup in a hidden folder, and give it its name only after it has been unpacked."""
    files = backup.files_to_save(settings, path)
    _require_room(settings, [source for source, _ in files])
    with TemporaryDirectory(prefix=copies.WORKING, dir=path.parent) as work:
        await backup.write(settings, draft := Path(work, path.name), files)
        await archive.unpack(draft, Path(work))
        if await _holds_erased_examples(Path(work, archive.DATABASE)):
            raise OperatorError("No backup was written: a person's data is still being erased.")
        draft.replace(path)
        archive.sync(path.parent)


def _require_room(settings: Settings, files: list[Path]) -> None:
    if isinstance(database := home.database_address(settings), Path):
        files = [*files, database]
    # The zip and its unpacked contents are on the disk together.
    needed = 2 * sum(each.stat().st_size for each in files if each.is_file()) + SPARE_BYTES
    if (free := shutil.disk_usage(settings.home / BACKUPS).free) < needed:
        raise OperatorError(
            f"No backup was written: it needs {decimal(needed)} of disk, "
            f"and {settings.home / BACKUPS} has {decimal(free)} free."
        )


async def _holds_erased_examples(file: Path) -> bool:
    """An erasure deletes a person's accepted examples last, after it has finished the backups."""
    async with connect(file) as db, db.read() as tx:
        theirs = select(Example.id).join(Erasure, Erasure.person_id == Example.person_id)
        return await tx.scalar(theirs.limit(1)) is not None
