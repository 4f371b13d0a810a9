"""Shows the outages that the running bot has recorded."""

from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from bot.cli import home
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.runtime.recovery import faults
from bot.store import schema_version
from bot.store.connect import connect
from bot.store.migrate import version_of
from bot.store.tables import Outage

_REMEDY = "Fix that. The bot tells the admins, and clears this, when the service works again."
_FAULT_REMEDY = "Fix that file, and restart the bot."


async def recorded(settings: Settings) -> AsyncIterator[Finding]:
    try:
        outages = await _stored(settings)
    except (OperatorError, DBAPIError):
        raise Skipped("database") from None
    # The check of the agents reads their files, which may have been fixed since.
    outages = [each for each in outages if faults.kind_of(each.service) in (None, faults.PLUGIN)]
    for each in outages:
        since = f"{each.since.astimezone():%Y-%m-%d %H:%M}"
        if faults.kind_of(each.service) == faults.PLUGIN:
            yield Finding(f"Since {since}: {each.cause}", _FAULT_REMEDY)
        else:
            yield Finding(f"{each.service}, since {since}: {each.cause}", _REMEDY)
    if not outages:
        yield Finding("The bot has recorded none.")


async def _stored(settings: Settings) -> list[Outage]:
    address = home.database_address(settings)
    if isinstance(address, Path) and not address.exists():
        return []
    async with connect(address) as db:
        if await version_of(db) != schema_version.known()[-1]:
            return []
        async with db.read() as tx:
            return list(await tx.scalars(select(Outage).order_by(Outage.since)))
