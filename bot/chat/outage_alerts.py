"""Tells the admins once when an outage begins, and once when it ends."""

from datetime import timedelta
from functools import partial
from typing import NoReturn

from babel.dates import format_timedelta
from sqlalchemy import delete, select

from bot.clock import now
from bot.locales import LANGUAGES, Text, t
from bot.outages import Failure, OutageMonitor
from bot.store import people
from bot.store.database import Database, Tx
from bot.store.notifications import OUTAGES
from bot.store.tables import Outage, Outgoing


async def resume(db: Database) -> None:
    """Take over the outages from before a restart, so that their ends are reported."""
    for row in await db.write_with_retry(_stored):
        failure = Failure(row.service, row.cause, row.since, lasting=True)
        db.outages.failing.setdefault(row.service, failure)


async def serve(db: Database) -> NoReturn:
    await db.run_on(OUTAGES, partial(_report, db))


async def status_lines(tx: Tx, monitor: OutageMonitor) -> list[Text]:
    """Describe every process's outages, and this process's shorter failures too."""
    stored = {row.service: Failure(row.service, row.cause, row.since) for row in await _stored(tx)}
    return [_text("status", each) for each in (stored | monitor.failing).values()]


async def _report(db: Database) -> None:
    ended = list(db.outages.ended)
    lasting = [failure for failure in db.outages.failing.values() if failure.lasting]
    if not (ended or lasting):
        return
    async with db.write() as tx:
        for failure in ended:
            await _report_end(tx, failure)
        for failure in lasting:
            if await tx.get(Outage, failure.service) is None:
                tx.add(Outage(service=failure.service, cause=failure.cause, since=failure.since))
                await people.tell_admins(tx, _text("began", failure), tag=_tag(failure))
    del db.outages.ended[: len(ended)]


async def _report_end(tx: Tx, failure: Failure) -> None:
    """Report the end. If the first alert is still unsent, this one takes its place."""
    await tx.execute(delete(Outage).filter_by(service=failure.service))
    await tx.execute(delete(Outgoing).filter_by(tag=_tag(failure)))
    await people.tell_admins(tx, _text("ended", failure))


async def _stored(tx: Tx) -> list[Outage]:
    return list(await tx.scalars(select(Outage).order_by(Outage.since)))


def _tag(failure: Failure) -> str:
    return f"outage:{failure.service}"


def _text(key: str, failure: Failure) -> Text:
    length = max((failure.ended_at or now()) - failure.since, timedelta(seconds=1))
    return t(
        f"outage.{key}",
        service=t(f"dependency.{failure.service}"),
        effect=t(f"outage_effect.{failure.service}"),
        cause=failure.cause,
        length={language: format_timedelta(length, locale=language) for language in LANGUAGES},
    )
