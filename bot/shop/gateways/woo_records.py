"""Models of WooCommerce's JSON, and their conversion to orders and payouts."""

import re
from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel

from bot.clock import now
from bot.shop.gateways.gateway import Outcome, Payout
from bot.shop.money import rounded
from bot.shop.orders import items
from bot.shop.orders.statuses import StatusFlags, read_refund, status
from bot.shop.tables import Order


def tagged(reference: str) -> str:
    return f"Refund [sportello:{reference}]"


class WooRefund(BaseModel):
    id: int
    amount: Decimal
    reason: str | None = None
    refunded_payment: bool = False

    def payout(self) -> Payout:
        tag = re.search(r"\[sportello:([^\]]+)\]", self.reason or "")
        if tag and not self.refunded_payment:
            # The record is saved before the shop calls its gateway, and deleted if that fails.
            detail = (
                "WooCommerce has recorded the refund, but not that the money went. "
                "If it did not, delete the refund from the order there first."
            )
            return Payout(Outcome.UNKNOWN, self.amount, tag[1], str(self.id), detail)
        return Payout(Outcome.PAID, self.amount, tag[1] if tag else None, str(self.id))


class Billing(BaseModel):
    email: str | None = None


class Charge(BaseModel):
    total: Decimal
    total_tax: Decimal = Decimal(0)

    @property
    def paid(self) -> Decimal:
        return self.total + self.total_tax


class LineItem(Charge):
    name: str
    quantity: Decimal

    def line(self) -> items.Line:
        # Goods sold by weight count as one unit, so they are returned whole.
        return items.Line(self.name, int(self.quantity) if self.quantity % 1 == 0 else 1, self.paid)


class Refunded(BaseModel):
    total: Decimal


class WooOrder(BaseModel):
    id: int
    number: str | int
    status: str
    currency: str
    total: Decimal
    shipping_total: Decimal = Decimal(0)
    shipping_tax: Decimal = Decimal(0)
    billing: Billing
    transaction_id: str | None = None
    date_paid: datetime | None = None
    date_completed: datetime | None = None
    line_items: list[LineItem] = []
    fee_lines: list[Charge] = []
    refunds: list[Refunded] = []

    def order(self) -> Order:
        flags = status(self.status, was_paid=self.date_paid is not None)
        listed = sum((abs(refund.total) for refund in self.refunds), Decimal(0))
        refunded, unclear = read_refund(flags, listed, self.total)
        shipping = self.shipping_total + self.shipping_tax
        lines = [item.line() for item in self.line_items if item.quantity > 0 and item.paid >= 0]
        goods = self.total - shipping - sum(fee.paid for fee in self.fee_lines)
        return Order(
            id=str(self.number).lstrip("#"),
            email=(self.billing.email or "").strip().lower(),
            total=rounded(self.total, self.currency),
            currency=self.currency,
            shipping=rounded(shipping, self.currency),
            refunded=rounded(refunded or Decimal(0), self.currency),
            items=items.stored(lines, self.currency),
            splittable=items.add_up(lines, [goods], self.currency),
            returned=Decimal(0),
            shipped_on=self.date_completed.date() if self.date_completed else None,
            fulfilled=StatusFlags.FULFILLED in flags,
            cancelled=StatusFlags.CANCELLED in flags,
            unpaid=StatusFlags.UNPAID in flags
            or not (
                self.date_paid
                or flags & (StatusFlags.FULFILLED | StatusFlags.REFUNDED | StatusFlags.UNCLEAR)
            ),
            unclear_status=f"Status: {self.status}" if unclear else None,
            payment_id=self.transaction_id or None,
            remote_id=str(self.id),
            as_of=now(),
        )
