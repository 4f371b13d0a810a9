"""Detecting that an order has changed since its refund was requested.

Such a refund is not paid until an admin has reviewed it. The shop reports only a refunded sum, so
code cannot tell whether a refund made in the shop's dashboard is this refund or another.
"""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from bot.api import Text, quoted
from bot.shop.money import money
from bot.shop.refunds import ledger, policy_file
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import Order, Refund, RefundStage, Status
from bot.shop.texts import t
from bot.store.database import Tx

UNPAID = (RefundStage.GOODS, RefundStage.DUE, RefundStage.FAILED)


@dataclass(frozen=True)
class Discrepancy:
    refund: Refund
    balance: OrderBalance
    """The order's balance without this refund. Every external refund counts as a separate one."""
    shipped: bool
    """If true, the refund was asked for as that of an unsent order, and some of it has left."""
    parcels_delivered: int
    """The number of delivered parcels that may hold the refund's items."""

    @classmethod
    async def of(cls, tx: Tx, refund: Refund, home: Path) -> "Discrepancy":
        order = await tx.get_one(Order, refund.order_id)
        others = [each for each in await ledger.of_order(tx, order.id) if each is not refund]
        outside = max(refund.external_refunded, ledger.unmatched_amount(order, others))
        today = policy_file.today(home)
        shipped = refund.unsent and order.has_left(today, refund.items)
        delivered = order.parcels_delivered(refund.items, today)
        return cls(refund, OrderBalance(order, others, outside), shipped, delivered)

    @property
    def arrived(self) -> bool:
        """Whether the refund is for goods that never came, and a parcel has come since."""
        before = self.refund.parcels_delivered
        return before is not None and self.parcels_delivered > before

    @property
    def new_external_amount(self) -> Decimal:
        """The amount refunded outside the ledger since the request."""
        return self.balance.external_refunded - self.refund.external_refunded

    @property
    def due(self) -> Decimal:
        return self.balance.allows(self.refund)

    @property
    def unclear(self) -> str:
        """The order's unclear data, unless an admin has read it and said to go ahead."""
        confirmed, unclear = ledger.latest(self.refund, "confirmed"), self.balance.order.unclear
        return "" if confirmed and confirmed.note == unclear else unclear

    @property
    def unpriced(self) -> bool:
        """Whether the refund is for items of unknown price, and no admin has confirmed it."""
        refund = self.refund
        return not (self.balance.can_price(refund.items) or ledger.latest(refund, "confirmed"))

    @property
    def is_unsafe(self) -> bool:
        too_large = self.refund.amount > self.due
        changed = self.new_external_amount or self.unclear or self.unpriced or self.shipped
        return bool(changed or self.arrived or too_large)

    def causes(self) -> list[Text]:
        """Return the sentences that tell an admin why the refund is unsafe."""
        currency, external = self.balance.order.currency, self.new_external_amount
        due = money(self.due, currency)
        causes = [
            t("task.shipped") if self.shipped else None,
            t("case.arrived", order=self.refund.order_id) if self.arrived else None,
            t("task.unclear", words=quoted(self.unclear)) if self.unclear else None,
            t("task.unpriced") if self.unpriced else None,
            t("task.external", amount=money(external, currency), due=due) if external else None,
        ]
        return [cause for cause in causes if cause] or [t("task.left", due=due)]

    def stop_if_unsafe(self) -> None:
        refund = self.refund
        if refund.stage in UNPAID and self.is_unsafe:
            refund.status, refund.needs_review, refund.gateway = Status.APPROVED, True, None
            if self.shipped:
                ledger.record_event(refund, "shipped")
            if self.arrived:
                ledger.record_event(refund, "arrived")
            ledger.record_event(refund, "doubted")

    def mark_separate_refund(self) -> None:
        self.refund.needs_review = False
        self.refund.external_refunded = self.balance.external_refunded

    def mark_same_refund(self, by: str | None) -> None:
        rest = max(self.balance.external_refunded - self.refund.amount, Decimal(0))
        for other in self.balance.refunds:
            other.external_refunded = min(other.external_refunded, rest)
        self.refund.needs_review, self.refund.external_refunded = False, rest
        ledger.record_event(self.refund, "matched", by)
