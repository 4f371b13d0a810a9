"""These checks test the data folder, the database and the admins, and migrate nothing."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from rich.filesize import decimal
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from bot.cli import daily_backup, home
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store import schema_version
from bot.store.backups import archive
from bot.store.chat_key import TELEGRAM
from bot.store.connect import connect, explained
from bot.store.database import Database
from bot.store.migrate import version_of
from bot.store.sqlite import SQLite
from bot.store.tables import Chat, Person, Role

LOCK_SECONDS = 10
MIN_FREE_BYTES = 100_000_000
_FIX_OWNERSHIP = "Run Sportello as the account that owns it, or change its owner."
_ADD_AN_ADMIN = "Put your Telegram user id in SPORTELLO_ADMINS, or run: sportello admin-link"


async def folder(settings: Settings) -> AsyncIterator[Finding]:
    home.create(settings.home)
    free = shutil.disk_usage(settings.home).free
    if not os.access(settings.home, os.W_OK | os.X_OK):
        yield Finding(f"{settings.home} cannot be written to.", _FIX_OWNERSHIP)
    elif free < MIN_FREE_BYTES:
        yield Finding(f"{settings.home} has only {decimal(free)} free.", "Make room on that disk.")
    else:
        yield Finding(f"{settings.home}, with {decimal(free)} free.")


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


async def admins(settings: Settings) -> AsyncIterator[Finding]:
    own_id = settings.token.get_secret_value().partition(":")[0] if settings.token else ""
    if own_id in map(str, settings.admins):
        yield Finding(
            "SPORTELLO_ADMINS has the bot's own id, which starts its token.", _ADD_AN_ADMIN
        )
        return
    try:
        stored = await _stored_admins(settings)
    except (OperatorError, DBAPIError):
        raise Skipped("database") from None
    if stored is None:
        yield Finding("The admins can be checked once the next start has upgraded the database.")
        return
    promoted, unreachable, has_group = stored
    ids = sorted({*settings.admins, *promoted})
    listed = ", ".join(
        f"id {each}" + (f" (cannot be reached: {unreachable[each]})" if each in unreachable else "")
        for each in ids
    )
    if not ids:
        yield Finding("There is no admin, so nobody can approve a request.", _ADD_AN_ADMIN)
    elif unreachable.keys() >= set(ids) and not has_group:
        yield Finding(f"{listed}.", "An admin must open the bot's chat, and press Start.")
    else:
        yield Finding(f"{listed}.")


async def _stored_admins(
    settings: Settings,
) -> tuple[list[int], dict[int, str | None], bool] | None:
    """Return the admins appointed in chat, the unreachable chats, and if a group gets cards.

    Return None for a database that has not been upgraded yet.
    """
    address = home.database_address(settings)
    if isinstance(address, Path) and not address.exists():
        return [], {}, False
    async with connect(address) as db:
        if (version := await version_of(db)) is None:
            return [], {}, False
        if version != schema_version.known()[-1]:
            return None
        async with db.read() as tx:
            promoted = select(Person.external_id).filter_by(role=Role.ADMIN, channel=TELEGRAM)
            lost = (
                select(Chat.external_id, Chat.unreachable)
                .filter_by(channel=TELEGRAM)
                .where(Chat.unreachable.is_not(None))
            )
            group = select(Chat.id).filter_by(is_admin_group=True, unreachable=None).limit(1)
            return (
                [int(each) for each in await tx.scalars(promoted)],
                {int(chat_id): why for chat_id, why in await tx.execute(lost)},
                await tx.scalar(group) is not None,
            )
