"""Schedules a waiting request's reminders and its expiry, and sends the reminders."""

from datetime import timedelta

from bot import business
from bot.clock import now
from bot.locales import t
from bot.runtime import timers
from bot.runtime.approvals import cards
from bot.store.database import Tx
from bot.store.tables import Approval, Verdict

REMIND_AFTER = 2 / 3
"""The admins are reminded after this share of a request's lifetime."""
URGENT_REMINDER = timedelta(minutes=30)
"""An urgent request gets an additional reminder after this long."""
REMINDER_TIMER, URGENT_TIMER = "approval_reminder", "approval_urgent"
EXPIRY_TIMER = "approval_expiry"


async def schedule(tx: Tx, approval: Approval, lifetime: timedelta) -> None:
    """Schedule a request's reminder and, if its card expires, its expiry `lifetime` from now.

    The reminder waits for the opening hours, and the expiry follows it, so that no request expires
    while nobody is there to see it.
    """
    hours = business.hours()
    remind_at = hours.next_open(now() + lifetime * REMIND_AFTER)
    await timers.schedule(tx, REMINDER_TIMER, approval.id, remind_at)
    if approval.card.get("expires", True):  # Older cards lack the key.
        approval.expires_at = hours.deadline(remind_at + lifetime * (1 - REMIND_AFTER))
        await timers.schedule(tx, EXPIRY_TIMER, approval.id, approval.expires_at)


async def schedule_urgent(tx: Tx, approval: Approval) -> None:
    await timers.schedule(tx, URGENT_TIMER, approval.id, now() + URGENT_REMINDER)


async def cancel(tx: Tx, approval: Approval) -> None:
    for timer in URGENT_TIMER, REMINDER_TIMER, EXPIRY_TIMER:
        await timers.cancel(tx, timer, approval.id)


async def if_pending(tx: Tx, approval_id: int) -> Approval | None:
    approval = await tx.get(Approval, approval_id)
    return approval if approval and approval.verdict == Verdict.PENDING else None


async def remind(tx: Tx, approval_id: int) -> None:
    """Send a waiting request's card again. This handles `REMINDER_TIMER`."""
    if (approval := await if_pending(tx, approval_id)) is None:
        return
    if approval.expires_at is None:
        await cards.show(tx, approval, lead=t("card.still_waiting"))
    elif approval.expires_at > now():
        hours = max(1, round((approval.expires_at - now()) / timedelta(hours=1)))
        await cards.show(tx, approval, lead=t("card.reminder", hours=hours))


async def remind_urgent(tx: Tx, approval_id: int) -> None:
    """Send an urgent request's card again. This handles `URGENT_TIMER`."""
    if approval := await if_pending(tx, approval_id):
        await cards.show(tx, approval, lead=t("card.urgent_reminder"))
