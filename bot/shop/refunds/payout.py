"""Paying an approved refund at most once.

The intent to pay is committed before the gateway is asked. After that the refund is only looked up,
even after a lost answer or a crash, until an admin says that it was not paid and retries it.

A process can pause during any call to a gateway, and resume after another process has done the same
work. So the transaction after each call checks that the refund has not changed.
"""

import logging
from datetime import timedelta
from decimal import Decimal

from bot.api import Context, Report, Text, quoted
from bot.clock import now
from bot.errors import OperatorError
from bot.locales import joined
from bot.locales import t as common
from bot.runtime import timers
from bot.shop import integrations
from bot.shop.gateways import TITLES, Gateway, Outcome, Payout
from bot.shop.gateways.gateway import shortened
from bot.shop.orders import lookup
from bot.shop.orders.shops import OutOfSight
from bot.shop.refunds import breakdown, ledger, policy_file, receipt, status_text
from bot.shop.refunds.discrepancy import Discrepancy
from bot.shop.tables import Order, Refund, RefundStage, Status
from bot.shop.texts import t
from bot.store.database import StoreUnavailable, Tx

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 1800.0
"""The time limit of a tool that pays. Each request to a gateway has a much shorter limit."""
RECHECK_TIMER, FIRST_RECHECK = "refund_recheck", timedelta(days=1)
ROUNDING = Decimal("0.01")
"""A gateway may pay whole hundredths of a currency that has thousandths. The ledger follows it."""

_STATUS = {
    Outcome.PAID: Status.PAID,
    Outcome.PENDING: Status.APPROVED,
    Outcome.REFUSED: Status.FAILED,
    Outcome.UNKNOWN: Status.UNKNOWN,
}


async def advance(ctx: Context, key: str) -> Refund:
    """Pay a refund that is due, or look up one that was sent. This is always safe to repeat."""
    refund, order = await _read(ctx, key)
    try:
        if refund.stage == RefundStage.DUE:
            await _pay(ctx, refund)
        elif refund.stage in (RefundStage.PROCESSING, RefundStage.UNKNOWN):
            await _look_up(ctx, refund, order)
    except StoreUnavailable:
        raise
    except Exception as error:
        if not isinstance(error, OperatorError):
            log.exception("Refund %s could not be paid or looked up.", refund.id)
        cause = str(error) if isinstance(error, OperatorError) else type(error).__name__
        await _record_error(ctx, key, cause)
    return (await _read(ctx, key))[0]


async def find_live_attempt(ctx: Context, key: str) -> bool:
    """Return whether the gateway lists an attempt at this refund that has not failed.

    Such an attempt is recorded in the ledger. Raise `OperatorError` if the gateway cannot be asked.
    """
    refund, order = await _read(ctx, key)
    sent = ledger.latest(refund, "sent")
    if sent is None or (gateway := _named(ctx, sent.by)) is None:
        return False
    try:
        listed = await gateway.refunds(order)
    except OutOfSight:  # The bot will never know more, so the admin's word stands.
        return False
    for payout in listed:
        if _is_for(payout, refund) and payout.outcome != Outcome.REFUSED:
            async with ctx.write() as tx:
                refund = await ledger.by_key(tx, key)
                refund.gateway = gateway.name
                await _record(tx, ctx, refund, payout)
            return True
    return False


async def look_up_paid(ctx: Context, key: str) -> Refund:
    """Reopen a paid refund if its gateway no longer calls it paid, as when a bank sends it back.

    Raise `OperatorError` if the gateway cannot be asked.
    """
    seen, order = await _read(ctx, key)
    gateway = _named(ctx, seen.gateway) if seen.status == Status.PAID else None
    ours = await _attempts(ctx, gateway, seen, order) if gateway else []
    latest = next((each for each in ours if each.id == seen.gateway_id), None)
    if latest and not any(each.outcome in (Outcome.PAID, Outcome.UNKNOWN) for each in ours):
        async with ctx.write() as tx:
            refund = await ledger.by_key(tx, key)
            if not _has_changed(refund, seen):
                await _record(tx, ctx, refund, latest)
    return (await _read(ctx, key))[0]


async def note_if_paid(tx: Tx, ctx: Context, refund: Refund) -> None:
    """Call this in each transaction that may mark a refund as paid."""
    await receipt.queue_if_paid(tx, ctx, refund)
    gateway = _named(ctx, refund.gateway)
    if refund.status == Status.PAID and gateway and gateway.may_fail_later:
        await timers.schedule(tx, RECHECK_TIMER, refund.id, now() + FIRST_RECHECK)


def report(ctx: Context, refund: Refund) -> Report:
    admins = joined([status_text.for_admins(refund), *map(quoted, ledger.notes(refund))])
    return Report(status_text.with_instructions(ctx, refund), admins)


def reason(ctx: Context) -> Text | None:
    """Return the line that gives the customer the admin's reason, if there is one."""
    words = ctx.reason
    return common("approval.reason", words=quoted(words, len(words))) if words else None


async def _pay(ctx: Context, seen: Refund) -> None:
    key, number = seen.key, seen.order_id
    is_fresh = await lookup.refresh(ctx, number)
    _, order = await _read(ctx, key)
    if seen.cancels and not order.cancelled:
        await _cancel(ctx, order)
    gateway = integrations.of(ctx).gateways.for_order(order)
    if gateway and seen.unsent and not is_fresh:
        raise OperatorError("The shop cannot be read, so the order may have been sent.")
    if gateway and seen.parcels_delivered is not None and not is_fresh:
        raise OperatorError("The shop cannot be read, so the order may have been delivered.")
    earlier = await gateway.refunds(order) if gateway else []
    live = [payout for payout in earlier if payout.outcome != Outcome.REFUSED]
    async with ctx.write() as tx:
        refund = await ledger.by_key(tx, key)
        if _has_changed(refund, seen):
            return
        # An earlier attempt that an admin marked as not paid may have succeeded since.
        if gateway and (ours := next((each for each in live if _is_for(each, refund)), None)):
            refund.gateway = gateway.name
            await _record(tx, ctx, refund, ours)
            return
        if gateway:
            # A payment for a refund that was later cancelled counts as an external refund.
            held = ledger.reserving(await ledger.of_order(tx, number))
            foreign = [p.amount for p in live if not any(_is_for(p, each) for each in held)]
            (await tx.get_one(Order, number)).refunded_at_gateway = sum(foreign, Decimal(0))
        discrepancy = await Discrepancy.of(tx, refund, ctx.home)
        discrepancy.stop_if_unsafe()
        if refund.needs_review or gateway is None:
            return
        refund.gateway = gateway.name
        parts = breakdown.of(refund, discrepancy.balance)
        refund.attempts, refund.status = refund.attempts + 1, Status.UNKNOWN
        ledger.record_event(refund, "sent", gateway.name)
    payout = await gateway.pay(order, refund.amount, refund.reference, parts)
    await _record_answer(ctx, refund, payout)
    if payout.outcome == Outcome.UNKNOWN:
        await _look_up(ctx, refund, order)


async def _cancel(ctx: Context, order: Order) -> None:
    """Cancel an order in the shop. If the shop cannot do that, the card has told the admin to."""
    if lookup.can_cancel(ctx, order):
        outcome = await lookup.cancel(ctx, order.id, policy_file.today(ctx.home))
        if outcome == "by_hand":
            await ctx.tell_admins(t("task.not_cancelled", order=order.id))


def _named(ctx: Context, name: str | None) -> Gateway | None:
    return next((each for each in integrations.of(ctx).gateways if each.name == name), None)


async def _look_up(ctx: Context, refund: Refund, order: Order) -> None:
    if (gateway := _named(ctx, refund.gateway)) is None:
        raise OperatorError(f"{refund.gateway} is no longer set up.")
    ours = await _attempts(ctx, gateway, refund, order)
    # An earlier attempt's refusal says nothing about this one.
    found = [p for p in ours if p.outcome != Outcome.REFUSED or _is_latest_attempt(p, refund)]
    found.sort(key=lambda payout: payout.outcome == Outcome.REFUSED)
    nothing = Payout(
        Outcome.UNKNOWN, refund.amount, None, detail=f"{TITLES[gateway.name]} does not list it."
    )
    await _record_answer(ctx, refund, found[0] if found else nothing)


async def _attempts(ctx: Context, gateway: Gateway, refund: Refund, order: Order) -> list[Payout]:
    """Return the gateway's attempts at this refund.

    If a shop's attempt has failed, the order is read again. Its stored refunded sum may still
    include that attempt, which would then look like somebody else's refund.
    """
    ours = [payout for payout in await gateway.refunds(order) if _is_for(payout, refund)]
    is_stale = gateway.name in ledger.SHOP_GATEWAYS and Outcome.REFUSED in (x.outcome for x in ours)
    if is_stale and not await lookup.refresh(ctx, order.id):
        raise OperatorError("The shop cannot be read.")
    return ours


async def _record_answer(ctx: Context, seen: Refund, payout: Payout) -> None:
    """Record a gateway's answer.

    If the refund has changed since `seen`, the answer matters only if it says that money was sent.
    If the refund was meanwhile paid in another way, warn the admins of a double payment.
    """
    went = payout.outcome in (Outcome.PAID, Outcome.PENDING)
    async with ctx.write() as tx:
        refund = await ledger.by_key(tx, seen.key)
        if not _has_changed(refund, seen) or (went and refund.status != Status.PAID):
            await _record(tx, ctx, refund, payout)
            return
    if went and payout.id != refund.gateway_id:
        await ctx.tell_admins(t("task.paid_late", id=refund.id, order=refund.order_id))


def _has_changed(refund: Refund, seen: Refund) -> bool:
    return (refund.stage, refund.attempts) != (seen.stage, seen.attempts)


async def _record(tx: Tx, ctx: Context, refund: Refund, payout: Payout) -> None:
    event = "processing" if payout.outcome == Outcome.PENDING else _STATUS[payout.outcome]
    refund.needs_review = False
    if payout.outcome == Outcome.PAID and 0 < refund.amount - payout.amount < ROUNDING:
        refund.amount = payout.amount
    refund.status, refund.gateway_id = _STATUS[payout.outcome], payout.id or refund.gateway_id
    if (refund.events[-1].event, refund.events[-1].note) != (event, payout.detail):
        ledger.record_event(refund, event, refund.gateway, payout.detail)
    await note_if_paid(tx, ctx, refund)


async def _record_error(ctx: Context, key: str, cause: str) -> None:
    """Record an error. A refund that was not yet sent fails, and a sent one keeps its status."""
    async with ctx.write() as tx:
        refund = await ledger.by_key(tx, key)
        if refund.stage == RefundStage.DUE:
            ledger.record_event(refund, Status.FAILED, note=cause)
        elif refund.status == Status.UNKNOWN:
            ledger.record_event(refund, Status.UNKNOWN, note=cause)


async def _read(ctx: Context, key: str) -> tuple[Refund, Order]:
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, key)
        return refund, await tx.get_one(Order, refund.order_id)


def _is_for(payout: Payout, refund: Refund) -> bool:
    return shortened(payout.reference or "").startswith(shortened(f"{refund.key}-"))


def _is_latest_attempt(payout: Payout, refund: Refund) -> bool:
    return shortened(payout.reference or "") == shortened(refund.reference)
