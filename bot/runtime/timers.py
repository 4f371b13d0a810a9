"""One table and one loop run everything that happens at a set time."""

import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial
from typing import NoReturn

from sqlalchemy import delete, select

from bot.clock import now
from bot.locales import t
from bot.runtime.recovery import error_alerts
from bot.runtime.recovery.crash_guard import CrashGuard, KeepsCrashing, allow_retry
from bot.store import people
from bot.store.database import Database, StoreUnavailable, Tx
from bot.store.notifications import IDLE, TIMERS
from bot.store.tables import Timer

log = logging.getLogger(__name__)

Handler = Callable[[Tx, int], Awaitable[None]]
"""A handler takes the timer's subject id. It runs in the transaction that deletes the timer."""

LONGEST_WAIT_SECONDS = 60.0
"""The loop reads the clock at least this often, because the machine's clock can be set."""
AFTER_AN_ERROR = timedelta(minutes=5)
AFTER_CRASHES = timedelta(days=1)

_NEXT = select(Timer).order_by(Timer.due_at).limit(1)


async def schedule(tx: Tx, kind: str, subject_id: int, due_at: datetime) -> None:
    """Set a timer. It replaces any other of this kind for this subject."""
    await tx.merge(Timer(kind=kind, subject_id=subject_id, due_at=due_at))


async def cancel(tx: Tx, kind: str, subject_id: int) -> None:
    await tx.execute(delete(Timer).filter_by(kind=kind, subject_id=subject_id))


async def serve(
    db: Database, handlers: Mapping[str, Handler], guard: CrashGuard, risky: Collection[str]
) -> NoReturn:
    """`risky` lists the kinds of timer whose handlers run a plugin's code."""
    await db.run_on(TIMERS, partial(_fire_next, db, handlers, guard, risky))


async def _fire_next(
    db: Database, handlers: Mapping[str, Handler], guard: CrashGuard, risky: Collection[str]
) -> float | None:
    """Fire the earliest timer if it is due. Return the seconds until the next check."""
    async with db.read() as tx:
        timer = await tx.scalar(_NEXT)
    if timer is None:
        return None
    if (wait := (timer.due_at - now()).total_seconds()) > 0:
        return min(wait, LONGEST_WAIT_SECONDS)
    if timer.kind in risky and db.assignment.node_index > 0:
        return 1  # The guard would take a second process at the same work for a crash.
    key = f"timer:{timer.kind}:{timer.subject_id}"
    try:
        async with guard.watching(key) if timer.kind in risky else nullcontext(), db.write() as tx:
            current = await tx.get(Timer, (timer.kind, timer.subject_id))
            if current and current.due_at <= now():  # Another process may have fired it.
                await tx.delete(current)
                await tx.flush()
                await handlers[timer.kind](tx, timer.subject_id)
    except StoreUnavailable:
        raise
    except KeepsCrashing:
        async with db.write() as tx:
            alert = t("set_aside.timer_alert", timer=key, count=await allow_retry(tx, key))
            await people.tell_admins(tx, alert, staff=False)
            await schedule(tx, timer.kind, timer.subject_id, now() + AFTER_CRASHES)
    except Exception as error:
        log.exception("The timer %s %s failed.", timer.kind, timer.subject_id)
        await error_alerts.report(db, error)
        async with db.write() as tx:
            await schedule(tx, timer.kind, timer.subject_id, now() + AFTER_AN_ERROR)
    db.hub.publish(IDLE)
    return 0
