"""Limiting the attempts to prove an order, and keeping the date of a delayed request."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, func, select

from bot.api import Context
from bot.clock import now
from bot.shop.orders.shops import digits_of
from bot.shop.refunds.quotes import DATE_KEPT
from bot.shop.tables import DelayedRequest, Order, VerificationAttempt
from bot.store.database import Tx

TRIES_PER_PERSON = 5
TRIES_PER_ORDER = 10
TRY_LIFETIME = timedelta(days=1)


async def person_is_locked(tx: Tx, ctx: Context, spare: int = 0) -> bool:
    theirs = VerificationAttempt.person_id == ctx.user.id
    return await _count(tx, ctx, theirs) >= TRIES_PER_PERSON + spare


async def order_is_locked(tx: Tx, ctx: Context, number: str, order: Order | None) -> bool:
    """Return whether the order has had too many attempts and no admin has exempted this user."""
    delayed = await tx.get(DelayedRequest, (ctx.user.id, order.id)) if order else None
    if delayed and delayed.unlocked_at and delayed.unlocked_at > now() - TRY_LIFETIME:
        return False
    tried, names = VerificationAttempt.order_id, {number.lower()}
    if digits := digits_of(number):  # "1001" and "EN1001" may be one order, so they share a limit.
        alike = await tx.scalars(select(tried).where(tried.contains(digits)))
        names |= {each for each in alike if digits_of(each) == digits}
    return await _count(tx, ctx, tried.in_(names)) >= TRIES_PER_ORDER


async def record_attempt(tx: Tx, ctx: Context, number: str) -> VerificationAttempt:
    """Record this call as one attempt. A repeat of the same call is not counted again."""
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


async def _count(tx: Tx, ctx: Context, condition: ColumnElement[bool]) -> int:
    expired = VerificationAttempt.at < now() - TRY_LIFETIME
    await tx.execute(delete(VerificationAttempt).where(expired))
    others = select(func.count()).where(VerificationAttempt.key != ctx.key, condition)
    return await tx.scalar(others) or 0
