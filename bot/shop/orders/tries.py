"""The limits on tries at proving an order, and the date that a delayed buyer keeps."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, func, select

from bot.api import Context
from bot.clock import now
from bot.shop.refunds.quotes import DATE_KEPT
from bot.shop.tables import DelayedRequest, Order, VerificationAttempt
from bot.store.database import Tx

TRIES_A_PERSON = 5
TRIES_AN_ORDER = 10
TRIES_LAST = timedelta(days=1)


async def person_is_locked(tx: Tx, ctx: Context, spare: int = 0) -> bool:
    return (
        await _count(tx, ctx, VerificationAttempt.person_id == ctx.user.id)
        >= TRIES_A_PERSON + spare
    )


async def order_is_locked(tx: Tx, ctx: Context, number: str, order: Order | None) -> bool:
    """Return whether the order has had too many tries, unless an admin has let this user past."""
    delayed = await tx.get(DelayedRequest, (ctx.user.id, order.id)) if order else None
    if delayed and delayed.unlocked_at and delayed.unlocked_at > now() - TRIES_LAST:
        return False
    return await _count(tx, ctx, VerificationAttempt.order_id == number.lower()) >= TRIES_AN_ORDER


async def note(tx: Tx, ctx: Context, number: str) -> VerificationAttempt:
    """Count this call as a try, once however often it is repeated."""
    attempt = await tx.get(VerificationAttempt, ctx.key)
    attempt = attempt or VerificationAttempt(
        key=ctx.key, person_id=ctx.user.id, order_id=number.lower()
    )
    tx.add(attempt)
    return attempt


async def keep_date(tx: Tx, ctx: Context, order: Order) -> DelayedRequest:
    """Let the user's refund of this order count from today, or from an earlier delay."""
    delayed = await tx.get(DelayedRequest, (ctx.user.id, order.id))
    if delayed is None:
        tx.add(delayed := DelayedRequest(person_id=ctx.user.id, order_id=order.id, asked_at=now()))
    elif delayed.asked_at < now() - DATE_KEPT:
        delayed.asked_at = now()
    return delayed


async def kept_date(tx: Tx, ctx: Context, order: Order) -> datetime | None:
    delayed = await tx.get(DelayedRequest, (ctx.user.id, order.id))
    return delayed.asked_at if delayed else None


async def _count(tx: Tx, ctx: Context, whose: ColumnElement[bool]) -> int:
    await tx.execute(delete(VerificationAttempt).where(VerificationAttempt.at < now() - TRIES_LAST))
    return (
        await tx.scalar(select(func.count()).where(VerificationAttempt.key != ctx.key, whose)) or 0
    )
