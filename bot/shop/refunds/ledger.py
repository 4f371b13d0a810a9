"""Reading and recording refunds, and comparing them with the shop's own refunded sum."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import takewhile

from sqlalchemy import select

from bot.shop.tables import Order, Refund, RefundEvent, RefundStage, Status
from bot.store.database import Tx

RESERVING = (Status.APPROVED, Status.PAID, Status.FAILED, Status.UNKNOWN)
"""A refund with one of these statuses reduces its order's balance."""
OWED = (Status.APPROVED, Status.FAILED, Status.UNKNOWN)
ACTIVE = (Status.PENDING, *RESERVING)
SHOP_GATEWAYS = "shopify", "woocommerce"
"""The only gateways whose refunds are sure to be in the shop's own refunded sum."""
_SENT = (RefundStage.PROCESSING, RefundStage.UNKNOWN, RefundStage.PAID)


async def of_order(tx: Tx, order_id: str) -> Sequence[Refund]:
    return (await tx.scalars(select(Refund).filter_by(order_id=order_id).order_by(Refund.id))).all()


async def by_key(tx: Tx, key: str) -> Refund:
    return (await tx.scalars(select(Refund).filter_by(key=key))).one()


def record_event(refund: Refund, event: str, by: str | None = None, note: str = "") -> None:
    """Add an event to the refund's history. If the event is a `Status`, also set the status."""
    if isinstance(event, Status):
        refund.status = event
    refund.events.append(RefundEvent(event=event, amount=refund.amount, by=by or "", note=note))


def latest(refund: Refund, *events: str) -> RefundEvent | None:
    return next((each for each in reversed(refund.events) if each.event in events), None)


def notes(refund: Refund) -> list[str]:
    """Return the latest event's note, after the gateway's own answer if the outcome is unknown."""
    unknown = [*takewhile(lambda each: each.event == Status.UNKNOWN, reversed(refund.events))]
    return [*dict.fromkeys(x.note for x in [*unknown[-1:], refund.events[-1]] if x.note)]


def reserving(refunds: Sequence[Refund]) -> list[Refund]:
    return [refund for refund in refunds if refund.status in RESERVING]


def total(refunds: Sequence[Refund]) -> Decimal:
    return sum((refund.amount for refund in refunds), Decimal(0))


def external_refunded(order: Order, refunds: Sequence[Refund]) -> Decimal:
    """Return the amount refunded outside the ledger, for use in a quote.

    If that amount has grown by exactly the amount of an approved, unpaid refund, the owner probably
    paid that refund in the shop's dashboard, so the quote counts it once. Payments use
    `unmatched_amount` instead, so the refund is not paid until an admin has reviewed it.
    """
    outside = unmatched_amount(order, refunds)
    for refund in reserving(refunds):
        alike = outside - refund.amount == refund.external_refunded and _is_older(refund, order)
        if alike and refund.stage not in _SENT:
            outside = refund.external_refunded
    return outside


def unmatched_amount(order: Order, refunds: Sequence[Refund]) -> Decimal:
    """Return the amount refunded by the shop or its gateway that matches no refund in the ledger.

    The result is at least the `external_refunded` of every reserving refund. Only `correct` and an
    admin's "same refund" lower those values, so an old export cannot free money again.
    """
    # A gateway's refunds are left out of `refunded_at_gateway` already, by their reference.
    matched = [refund for refund in refunds if not refund.gateway and latest(refund, "matched")]
    return max(
        order.refunded - total(in_shop_refunded(order, refunds)),
        order.refunded_at_gateway - total(_fitting(order.refunded_at_gateway, matched)),
        *(refund.external_refunded for refund in reserving(refunds)),
    )


def in_shop_refunded(order: Order, refunds: Sequence[Refund]) -> list[Refund]:
    """Return the refunds that are taken to be part of the order's own refunded sum.

    A live shop records the refunds that it pays, so such a refund counts if it is older than the
    order's data. A refund paid by hand or through Stripe counts only once an admin has said so,
    because the shop's sum may be a different refund of the same amount.
    """
    by_shop = [each for each in refunds if each.gateway in SHOP_GATEWAYS and each.stage in _SENT]
    matched = [refund for refund in refunds if latest(refund, "matched")]
    older = [refund for refund in by_shop if _is_older(refund, order) and refund not in matched]
    return _fitting(order.refunded, [*matched, *older])


def unmatched(order: Order, refunds: Sequence[Refund]) -> Refund | None:
    """Return a refund, paid by hand or sent through Stripe, that may be in the shop's sum.

    Return None if the answer does not matter, because the order has nothing left either way.
    """
    outside = unmatched_amount(order, refunds)
    # Stripe's own list tells its refunds apart, so only the shop's sum can hide one of those.
    in_sum = order.refunded - total(in_shop_refunded(order, refunds))
    candidates = [
        refund
        for refund in refunds
        if refund.stage in _SENT
        and refund.gateway not in SHOP_GATEWAYS
        and not latest(refund, "matched")
        and (in_sum if refund.gateway else outside) - refund.amount >= refund.external_refunded
    ]
    left = order.total - total(reserving(refunds)) - outside
    if left + min(total(candidates), outside) <= 0:
        return None
    return min(candidates, key=lambda refund: refund.status != Status.PAID, default=None)


async def correct(tx: Tx, order_id: str, refunded: Decimal) -> None:
    """Lower each refund's `external_refunded` to the sum that the owner has confirmed."""
    for refund in await of_order(tx, order_id):
        refund.external_refunded = min(refund.external_refunded, refunded)


def _fitting(refunded: Decimal, refunds: Sequence[Refund]) -> list[Refund]:
    """Return the refunds that can be part of the sum `refunded`, trying the largest first.

    A refund fits if the sum exceeds the refund's `external_refunded` by at least its amount.
    """
    held: list[Refund] = []
    for refund in sorted(refunds, key=lambda refund: -refund.amount):
        if refunded - total(held) - refund.amount >= refund.external_refunded:
            held.append(refund)
    return held


def _is_older(refund: Refund, order: Order) -> bool:
    """Return whether the refund was approved before the order's data was read."""
    return refund.approved_at is not None and refund.approved_at <= order.as_of
