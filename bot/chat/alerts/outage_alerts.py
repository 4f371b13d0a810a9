"""Tells the admins once when an outage begins, and once when it ends.

Each process compares its own `OutageMonitor` with the stored outages, which all processes share.
"""

import asyncio
from datetime import datetime, timedelta
from functools import partial

from babel.dates import format_timedelta
from sqlalchemy import delete, select

from bot.clock import now
from bot.locales import Text, in_each_language, t
from bot.outages import Dependency, Failure, OutageMonitor
from bot.runtime.recovery import faults
from bot.store import people, recovery
from bot.store.database import Database, Tx
from bot.store.notifications import OUTAGES
from bot.store.tables import EndedOutage, Outage, Outgoing

CHECK_SECONDS = 20.0
STILL_FAILING = timedelta(minutes=3)
"""Another process's failed attempt keeps an outage open for this long."""
RECENT = timedelta(hours=6)
STEADY = timedelta(minutes=10)
"""A third recent outage is over once the service has worked this long, a fourth after twice as
long, and so on. A service that flaps therefore has one long outage.
"""
STALE = timedelta(days=1)
"""An outage is closed when no attempt has failed for this long."""


async def resume(db: Database) -> None:
    """Take over the outages from before a restart. Close those of services that are not set up."""

    async def close_unused(tx: Tx) -> None:
        for row in await _stored(tx):
            if db.outages.is_removed(row.service):
                await _close(tx, db.outages, _failure_of(row), "removed")

    await db.write_with_retry(close_unused)
    for row in await db.write_with_retry(_stored):
        db.outages.take_over(_failure_of(row))


async def serve(db: Database) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(recovery.serve(db))
        group.create_task(db.run_on(OUTAGES, partial(_report, db)))


async def status_lines(tx: Tx, monitor: OutageMonitor) -> list[Text]:
    """Describe every process's outages, and this process's shorter failures too."""
    stored = {row.service: _failure_of(row) for row in await _stored(tx)}
    recovered = {each.service: each for each in monitor.ended if each.service in stored}
    return [
        describe("unsteady" if each.ended_at else "status", monitor, each)
        for each in (stored | recovered | monitor.failing).values()
    ]


async def _report(db: Database) -> float | None:
    """Store and report what has changed. Return the seconds until the next check."""
    monitor = db.outages
    async with db.read() as tx:
        rows = await _stored(tx)
    for row in rows:  # The process that reported an outage may have stopped.
        if not (_fails_elsewhere(db, row) or any(x.service == row.service for x in monitor.ended)):
            monitor.take_over(_failure_of(row))
    outages = monitor.open_outages()
    latest = {each.service: each for each in outages}
    if latest:
        async with db.write() as tx:
            going_on = [each for each in latest.values() if not await _update(tx, db, each)]
        for each in outages:
            if each not in going_on:
                monitor.forget(each)
    return CHECK_SECONDS if rows or latest or db.is_shared else None


async def _update(tx: Tx, db: Database, failure: Failure) -> bool:
    """Bring one stored outage up to date. Return whether nothing is left to report of it."""
    await tx.execute(delete(EndedOutage).where(EndedOutage.ended_at < now() - RECENT))
    ends = list(await tx.scalars(select(EndedOutage.ended_at).filter_by(service=failure.service)))
    row = await tx.get(Outage, failure.service)
    if row is None and (failure.failed_at is None or any(x > failure.failed_at for x in ends)):
        return True  # Another process has reported the end.
    if failure.ended_at is None:
        return await _keep_open(tx, db, failure, row)
    if row:
        row.assign(failed_at=_without(row, db.outages.process) or row.failed_at)
        failure.since = row.since
    if now() - failure.ended_at < STEADY * (len(ends) - 1) or (row and _fails_elsewhere(db, row)):
        return False
    await _close(tx, db.outages, failure, "ended")
    tx.add(EndedOutage(service=failure.service, ended_at=failure.ended_at))
    return True


async def _keep_open(tx: Tx, db: Database, failure: Failure, row: Outage | None) -> bool:
    """Store a failure that goes on. Return True if it is stale, and has been closed instead."""
    if row is None:
        row = Outage(service=failure.service, cause="", since=failure.since, failed_at={})
        tx.add(row)
        if failure.service != Dependency.DATABASE:  # `database_alert.py` sends that alert.
            await people.tell_admins(
                tx, describe("began", db.outages, failure), tag=_tag(failure), staff=False
            )
    if failure.failed_at:
        ours = {db.outages.process: failure.failed_at.isoformat()}
        row.assign(cause=failure.cause, failed_at=row.failed_at | ours)
    if faults.kind_of(failure.service) in (faults.AGENT, faults.INDEX, faults.TEXTS):
        return False  # A broken file stays broken, whether or not anyone uses it.
    if now() - max(map(datetime.fromisoformat, row.failed_at.values()), default=row.since) < STALE:
        return False
    await _close(tx, db.outages, failure, "stale")
    return True


async def _close(tx: Tx, monitor: OutageMonitor, failure: Failure, key: str) -> None:
    """Report the end. If the first alert is still unsent, this one takes its place."""
    await tx.execute(delete(Outage).filter_by(service=failure.service))
    await tx.execute(delete(Outgoing).filter_by(tag=_tag(failure)))
    await people.tell_admins(tx, describe(key, monitor, failure), staff=False)


def _fails_elsewhere(db: Database, row: Outage) -> bool:
    times = map(datetime.fromisoformat, _without(row, db.outages.process).values())
    return db.is_shared and any(now() - each < STILL_FAILING for each in times)


def _without(row: Outage, process: str) -> dict[str, str]:
    return {other: time for other, time in row.failed_at.items() if other != process}


async def _stored(tx: Tx) -> list[Outage]:
    return list(await tx.scalars(select(Outage).order_by(Outage.since)))


def _failure_of(row: Outage) -> Failure:
    return Failure(row.service, row.cause, row.since, lasting=True)


def _tag(failure: Failure) -> str:
    return f"outage:{failure.service}"


def describe(key: str, monitor: OutageMonitor, failure: Failure) -> Text:
    """Return the text for this key of `[outage]`, or of `[fault]` for an owner's file."""
    if faults.kind_of(failure.service):
        return t(f"fault.{key}", cause=failure.cause)
    service, built_in = failure.service, failure.service in tuple(Dependency)
    length = max((failure.ended_at or now()) - failure.since, timedelta(seconds=1))
    return t(
        f"outage.{key}",
        service=t(f"dependency.{service}") if built_in else service,
        effect=t(f"outage_effect.{service}") if built_in else monitor.effects.get(service, ""),
        cause=failure.cause,
        length=in_each_language(lambda language: format_timedelta(length, locale=language)),
    )
