"""The refunds that were approved in a period, by reason and by product, in each currency."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeVar

from sqlalchemy import select

from bot.shop.money import divided
from bot.shop.refunds import ledger
from bot.shop.reports.periods import Period
from bot.shop.tables import Order, Refund
from bot.store.database import Tx

K = TypeVar("K")

BATCH = 200


@dataclass
class Sum:
    count: int = 0
    amount: Decimal = Decimal(0)

    def add(self, amount: Decimal) -> None:
        self.count, self.amount = self.count + 1, self.amount + amount


@dataclass
class Refunds:
    """The refunds in one currency."""

    total: Sum = field(default_factory=Sum)
    by_reason: dict[str, Sum] = field(default_factory=dict)
    by_product: dict[str | None, Sum] = field(default_factory=dict)
    """A refund counts for each of its products. None stands for an order that lists no items."""


async def approved_in(tx: Tx, period: Period) -> dict[str, Refunds]:
    """Return the refunds that are paid or still owed, by currency."""
    granted = Refund.status.in_(ledger.RESERVING)
    approved = select(Refund.order_id).where(granted, period.holds(Refund.approved_at))
    numbers = (await tx.scalars(approved.distinct())).all()
    found = defaultdict[str, Refunds](Refunds)
    for start in range(0, len(numbers), BATCH):
        of_orders = Refund.order_id.in_(numbers[start : start + BATCH])
        query = select(Refund, Order).outerjoin(Order, Order.id == Refund.order_id)
        query = query.where(granted, of_orders, Refund.approved_at < period.end)
        returned = defaultdict[str, Counter[str]](Counter)
        for refund, order in await tx.execute(query.order_by(Refund.approved_at)):
            if refund.approved_at and refund.approved_at >= period.start:
                _count(found[refund.currency], refund, order, returned[refund.order_id])
            returned[refund.order_id].update(refund.items)
        await asyncio.sleep(0)
    return {
        currency: Refunds(
            each.total, _largest_first(each.by_reason), _largest_first(each.by_product)
        )
        for currency, each in sorted(found.items())
    }


def _count(sums: Refunds, refund: Refund, order: Order | None, returned: Counter[str]) -> None:
    sums.total.add(refund.amount)
    sums.by_reason.setdefault(_reason(refund), Sum()).add(refund.amount)
    for product, amount in _shares(refund, order, returned):
        sums.by_product.setdefault(product, Sum()).add(amount)


def _reason(refund: Refund) -> str:
    if refund.is_discount:
        return "discount"
    if refund.claim:
        return "faulty" if refund.parcels_delivered is None else "lost"
    return "cancelled" if refund.cancels or refund.unsent else "returned"


def _shares(
    refund: Refund, order: Order | None, returned: Counter[str]
) -> list[tuple[str | None, Decimal]]:
    """Divide a refund among its products by their prices, so that the shares add up to it.

    A refund of the whole order is for the items that earlier refunds have not `returned`.
    """
    ordered = order.bought if order else Counter[str]()
    if not (items := refund.items or ordered - returned or ordered):
        return [(None, refund.amount)]
    prices = {line["name"]: Decimal(line["price"]) for line in (order.items if order else ())}
    weights = {name: prices.get(name, Decimal(0)) * count for name, count in items.items()}
    if not any(weights.values()):
        weights = {name: Decimal(count) for name, count in items.items()}
    weights = {name: x for name, x in weights.items() if x}  # A free gift cost the shop no refund.
    shares = divided(refund.amount, [*weights.values()], refund.currency)
    return list(zip(weights, shares, strict=True))


def _largest_first(sums: Mapping[K, Sum]) -> dict[K, Sum]:
    return dict(sorted(sums.items(), key=lambda pair: -pair[1].amount))
