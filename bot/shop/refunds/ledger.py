"""The refunds that were asked for, and what they leave of an order."""

from collections.abc import Sequence
from decimal import Decimal

from sqlalchemy import select

from bot.shop.tables import Order, Refund, RefundEvent, RefundStage, Status
from bot.store.database import Tx

RESERVING = (Status.APPROVED, Status.PAID, Status.FAILED, Status.UNKNOWN)
"""These count against their order's balance."""
_SENT = (RefundStage.PROCESSING, RefundStage.UNKNOWN, RefundStage.PAID)


async def of_order(tx: Tx, order_id: str) -> Sequence[Refund]:
    return (await tx.scalars(select(Refund).filter_by(order_id=order_id).order_by(Refund.id))).all()


async def by_key(tx: Tx, key: str) -> Refund:
    return (await tx.scalars(select(Refund).filter_by(key=key))).one()


def record_event(refund: Refund, event: str, by: str | None = None, note: str = "") -> None:
    """Write down what happened. An event that is a status becomes the refund's."""
    if isinstance(event, Status):
        refund.status = event
    refund.events.append(RefundEvent(event=event, amount=refund.amount, by=by or "", note=note))


def latest(refund: Refund, *events: str) -> RefundEvent | None:
    return next((entry for entry in reversed(refund.events) if entry.event in events), None)


def reserving(refunds: Sequence[Refund]) -> list[Refund]:
    return [refund for refund in refunds if refund.status in RESERVING]


def total(refunds: Sequence[Refund]) -> Decimal:
    return sum((refund.amount for refund in refunds), Decimal(0))


def external_refunded(order: Order, refunds: Sequence[Refund]) -> Decimal:
    """What the order was refunded outside the ledger, for a quote.

    An unpaid refund of just that amount was probably made in the shop's dashboard, so it counts
    once. Nobody pays it until an admin has said, since payments go by `unmatched_amount`.
    """
    outside = unmatched_amount(order, refunds)
    for refund in reserving(refunds):
        alike = outside - refund.amount == refund.external_refunded and _is_older(refund, order)
        if alike and refund.stage not in _SENT:
            outside = refund.external_refunded
    return outside


def unmatched_amount(order: Order, refunds: Sequence[Refund]) -> Decimal:
    """Return what the shop or its gateway has refunded that is none of the ledger's refunds.

    The result never falls below what a refund that still stands has seen, until `correct`.
    """
    matched = [refund for refund in refunds if latest(refund, "matched")]
    return max(
        order.refunded - total(in_shops_sum(order, refunds)),
        order.refunded_at_gateway - total(_fitting(order.refunded_at_gateway, matched)),
        *(refund.external_refunded for refund in reserving(refunds)),
    )


def in_shops_sum(order: Order, refunds: Sequence[Refund]) -> list[Refund]:
    """Return the refunds that are taken to be part of the order's own refunded sum.

    A gateway's refund counts if it is older than the order's data. One that was paid by hand
    counts only once an admin has said so, because the sum may be another refund's.
    """
    by_gateway = [refund for refund in refunds if refund.gateway and refund.stage in _SENT]
    matched = [refund for refund in refunds if latest(refund, "matched")]
    older = [refund for refund in by_gateway if _is_older(refund, order) and refund not in matched]
    return _fitting(order.refunded, [*matched, *older])


def unmatched(order: Order, refunds: Sequence[Refund]) -> Refund | None:
    """Return a refund paid by hand that may be in the shop's sum, if the answer matters.

    The answer does not matter where the order has nothing left either way.
    """
    outside = unmatched_amount(order, refunds)
    left = order.total - total(reserving(refunds)) - outside
    for refund in refunds:
        by_hand = refund.status == Status.PAID and not refund.gateway
        fits = outside - refund.amount >= refund.external_refunded and left + refund.amount > 0
        if by_hand and fits and not latest(refund, "matched"):
            return refund
    return None


async def correct(tx: Tx, order_id: str, refunded: Decimal) -> None:
    """Record the owner's word that the shop has refunded no more than this."""
    for refund in await of_order(tx, order_id):
        refund.external_refunded = min(refund.external_refunded, refunded)


def _fitting(refunded: Decimal, refunds: Sequence[Refund]) -> list[Refund]:
    """Return the refunds that a bare sum has grown enough to hold, largest first."""
    held: list[Refund] = []
    for refund in sorted(refunds, key=lambda refund: -refund.amount):
        if refunded - total(held) - refund.amount >= refund.external_refunded:
            held.append(refund)
    return held


def _is_older(refund: Refund, order: Order) -> bool:
    """Return whether the refund was approved before the order's data was read."""
    return refund.approved_at is not None and refund.approved_at <= order.as_of
