"""Checks what the bot has stored: its admins, its outages, and the work that it has set aside."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from bot.chat.transport.files import KEPT_AT_LEAST, MAX_BYTES, MB
from bot.cli import home, saved_settings
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError
from bot.locales import localize
from bot.runtime.recovery import faults, set_aside
from bot.store import schema_version
from bot.store.chat_key import TELEGRAM
from bot.store.connect import connect
from bot.store.database import StoreUnavailable, Tx
from bot.store.migrate import version_of
from bot.store.tables import Chat, Outage, Person, Role, StoredFile

_ADD_AN_ADMIN = "Put your Telegram user id in SPORTELLO_ADMINS, or run: sportello admin-link"


async def admins(settings: Settings) -> AsyncIterator[Finding]:
    own_id = settings.token.get_secret_value().partition(":")[0] if settings.token else ""
    if own_id in map(str, settings.admins):
        yield Finding(
            "SPORTELLO_ADMINS has the bot's own id, which starts its token.", _ADD_AN_ADMIN
        )
        return
    ids, unreachable, has_group = set(settings.admins), {}, False
    async with _reading(settings) as tx:
        if tx:
            promoted = select(Person.external_id).filter_by(role=Role.ADMIN, channel=TELEGRAM)
            ids.update(map(int, await tx.scalars(promoted)))
            lost = select(Chat).filter_by(channel=TELEGRAM).where(Chat.unreachable.is_not(None))
            unreachable = {int(x.external_id): x.unreachable for x in await tx.scalars(lost)}
            group = select(Chat.id).filter_by(is_admin_group=True, unreachable=None).limit(1)
            has_group = await tx.scalar(group) is not None
    listed = ", ".join(
        f"id {each}" + (f" (cannot be reached: {unreachable[each]})" if each in unreachable else "")
        for each in sorted(ids)
    )
    if not ids:
        yield Finding("There is no admin, so nobody can approve a request.", _ADD_AN_ADMIN)
    elif unreachable.keys() >= ids and not has_group:
        yield Finding(f"{listed}.", "An admin must open the bot's chat, and press Start.")
    else:
        yield Finding(f"{listed}.")


async def outages(settings: Settings) -> AsyncIterator[Finding]:
    async with _reading(settings) as tx:
        stored = list(await tx.scalars(select(Outage).order_by(Outage.since))) if tx else []
    # The check of the agents reads their files, which may have been fixed since.
    stored = [each for each in stored if faults.kind_of(each.service) in (None, faults.PLUGIN)]
    for each in stored:
        since = f"{each.since.astimezone():%Y-%m-%d %H:%M}"
        if faults.kind_of(each.service) == faults.PLUGIN:
            yield Finding(f"Since {since}: {each.cause}", "Fix that file, and restart the bot.")
        else:
            remedy = "Fix that. The bot tells the admins, and clears this, when it works again."
            yield Finding(f"{each.service}, since {since}: {each.cause}", remedy)
    if not stored:
        yield Finding("The bot has recorded none.")


async def crashes(settings: Settings) -> AsyncIterator[Finding]:
    """List the work that was set aside. Only work that must still be done fails the check."""
    async with _reading(settings) as tx:
        found = await set_aside.unfinished(tx) if tx else []
    remedy = "Fix the plugin, and restart the bot. The bot tries this work again each day."
    for work in found:
        text = localize(work.text, "en").removeprefix("⚠️")
        yield Finding(text, remedy if work.is_retried else None)
    if not found:
        yield Finding("No work is set aside.")


async def file_store(settings: Settings) -> AsyncIterator[Finding]:
    recent = StoredFile.created_at >= now() - KEPT_AT_LEAST
    sums = select(func.sum(StoredFile.size), func.sum(StoredFile.size).filter(recent))
    async with _reading(settings) as tx:
        used, needed = (int(x or 0) for x in (await tx.execute(sums)).one()) if tx else (0, 0)
    if used:
        text = f"Customers' files take {used / MB:.0f} of {settings.files_mb:g} MB."
        quota = settings.files_mb * MB
        is_full = quota - needed < min(MAX_BYTES, quota / 10)
        yield Finding(text, "Raise SPORTELLO_FILES_MB." if is_full else None)


async def restored_services(settings: Settings) -> AsyncIterator[Finding]:
    try:
        missing = await saved_settings.missing(settings)
    except OperatorError:
        raise Skipped("database") from None
    for service in missing:
        yield Finding(*saved_settings.error_and_remedy(service, settings.home))
    if not missing:
        yield Finding("No service is missing after a restore.")


@asynccontextmanager
async def _reading(settings: Settings) -> AsyncIterator[Tx | None]:
    """Yield a transaction, or None if the database is new. The database is never changed."""
    try:
        if not home.has_database(settings):
            yield None
            return
        async with connect(home.database_address(settings)) as db:
            if (version := await version_of(db)) not in (None, schema_version.known()[-1]):
                raise Skipped("upgraded database, which the next start makes")
            async with db.read() as tx:
                yield tx if version else None
    except (OperatorError, StoreUnavailable, DBAPIError, OSError):
        raise Skipped("database") from None
