"""Checks the data folder, the bot on it, the database and the backups. Nothing is upgraded."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from rich.filesize import decimal
from sqlalchemy import select

from bot.cli import daily_backup, health, home
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store import schema_version
from bot.store.backups import archive
from bot.store.connect import connect, explained
from bot.store.database import Database
from bot.store.migrate import version_of
from bot.store.sqlite import SQLite

LOCK_SECONDS = 10
MIN_FREE_BYTES = 100_000_000
_FIX_OWNERSHIP = "Run Sportello as the account that owns it, or change its owner."


async def folder(settings: Settings) -> AsyncIterator[Finding]:
    home.create(settings.home)
    free = shutil.disk_usage(settings.home).free
    if not os.access(settings.home, os.W_OK | os.X_OK):
        yield Finding(f"{settings.home} cannot be written to.", _FIX_OWNERSHIP)
    elif free < MIN_FREE_BYTES:
        yield Finding(f"{settings.home} has only {decimal(free)} free.", "Make room on that disk.")
    else:
        yield Finding(f"{settings.home}, with {decimal(free)} free.")


async def bot(settings: Settings) -> AsyncIterator[Finding]:
    """A bot that is stopped passes this check, since the doctor is run before a start."""
    if not health.is_running(settings.home):
        yield Finding("It is stopped, or has not finished starting.")
    elif problem := health.problem(settings.home):
        yield Finding(problem, "Kill the bot, and start it again.")
    else:
        yield Finding("It is serving.")


async def database(settings: Settings) -> AsyncIterator[Finding]:
    address = home.database_address(settings)
    if isinstance(address, Path):
        if not os.access(address.parent, os.W_OK):
            raise OperatorError(f"The folder {address.parent} is missing, or cannot be written to.")
        if not address.exists():
            yield Finding(f"The first start will make {address}.")
            return
        if not os.access(address, os.R_OK | os.W_OK):
            yield Finding(f"{address} cannot be written to.", _FIX_OWNERSHIP)
            return
    async with connect(address) as db:
        with explained(f"Cannot open {db.name}"):
            if isinstance(db, SQLite) and (damage := await archive.damage(db)):
                remedy = "Stop the bot, and bring back a backup: sportello restore --replace PATH"
                yield Finding(f"{db.name} is damaged ({damage}).", remedy)
                return
            format = await version_of(db)
            await take_write_lock(db)
    if format is None:
        yield Finding(f"{db.name} is new. The first start will make its tables.")
    elif format != schema_version.known()[-1]:
        yield Finding(
            f"{db.name} has schema version {format}. The next start backs it up and upgrades it."
        )
    else:
        yield Finding(f"{db.name}, schema version {format}.")


async def take_write_lock(db: Database) -> None:
    """A running bot cannot store an outage of its database, so the doctor tries the lock itself."""
    try:
        async with asyncio.timeout(LOCK_SECONDS), db.write() as tx:
            await tx.execute(select(1))
    except TimeoutError:
        raise OperatorError(f"Another program keeps {db.name} locked.") from None


async def backups(settings: Settings) -> AsyncIterator[Finding]:
    """Name the latest daily backup. A backup that fails is one of the recorded outages."""
    if not settings.backup_days:
        yield Finding("SPORTELLO_BACKUP_DAYS=0 turns the daily backup off.")
    elif last := daily_backup.latest(settings.home):
        yield Finding(f"The latest is {last[1]}, of {last[0].astimezone():%Y-%m-%d %H:%M}.")
    else:
        yield Finding("There is no daily backup yet. The next start makes one.")
