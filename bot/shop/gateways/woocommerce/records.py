"""Models of WooCommerce's JSON, and their conversion to orders."""

import html
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from bot.clock import now
from bot.shop import countries
from bot.shop.money import rounded
from bot.shop.orders import items, phones
from bot.shop.orders.statuses import StatusFlags, read_refund, status
from bot.shop.orders.woo_tracking import Fulfilment, Lenient, Meta, OrderMeta
from bot.shop.parcels import Parcel, order_columns
from bot.shop.tables import Order


class Address(BaseModel):
    country: Lenient[str] = None


class Billing(Address):
    email: str | None = None
    phone: Lenient[str] = None

    @property
    def address(self) -> str:
        return (self.email or "").strip().lower()


class Tax(BaseModel):
    id: int
    """The id of the tax rate."""
    total: Lenient[Decimal] = None


class Charge(BaseModel):
    id: int = 0
    total: Decimal
    total_tax: Decimal = Decimal(0)
    taxes: list[Tax] = []

    @property
    def paid(self) -> Decimal:
        return self.total + self.total_tax


class LineItem(Charge):
    name: str
    quantity: Decimal

    def line(self) -> items.Line:
        # Goods sold by weight count as one unit, so they are returned whole.
        quantity = int(self.quantity) if self.quantity % 1 == 0 else 1
        return items.Line(self.name, quantity, self.paid, tax=self.total_tax)


class Refunded(BaseModel):
    total: Decimal
    reason: Lenient[str] = None


class Numbered(BaseModel):
    id: int
    number: str | int

    @property
    def known_as(self) -> str:
        return str(self.number).lstrip("#")


class WooOrder(Numbered):
    status: str
    currency: str
    total: Decimal
    shipping_total: Decimal = Decimal(0)
    shipping_tax: Decimal = Decimal(0)
    total_tax: Lenient[Decimal] = None
    billing: Billing
    shipping: Lenient[Address] = None
    payment_method: str = ""
    transaction_id: str | None = None
    date_paid: datetime | None = None
    date_completed: datetime | None = None
    line_items: list[LineItem] = []
    shipping_lines: list[Charge] = []
    fee_lines: list[Charge] = []
    refunds: list[Refunded] = []
    meta_data: Meta[OrderMeta] = OrderMeta.model_construct()
    _returned: Decimal = Decimal(0)

    def take_off(self, item_id: int | None, quantity: Decimal) -> None:
        """Remove refunded units from a line, with their share of its price and its taxes."""
        for item in (each for each in self.goods if each.id == item_id):
            left = max(item.quantity - quantity, Decimal(0))
            share = left / item.quantity
            self._returned += item.paid * (1 - share)
            item.quantity = left
            item.total, item.total_tax = item.total * share, item.total_tax * share
            for tax in item.taxes:
                tax.total = tax.total and tax.total * share

    @property
    def refunded(self) -> Decimal:
        return sum((abs(refund.total) for refund in self.refunds), Decimal(0))

    @property
    def goods(self) -> list[LineItem]:
        return [item for item in self.line_items if item.quantity > 0 and item.paid >= 0]

    @property
    def flags(self) -> StatusFlags:
        return status(self.status, was_paid=self.date_paid is not None)

    def parcels(self, fulfilments: Sequence[Fulfilment]) -> list[Parcel]:
        """Return the fulfilments that have left, and then any goods that are still to be sent."""
        names = {item.id: html.unescape(item.name) for item in self.line_items}
        sent = [each.parcel(names) for each in fulfilments if each.is_fulfilled]
        waiting: Counter[str] = Counter()
        for item in self.goods:
            waiting[names[item.id]] += item.line().quantity
        for parcel in sent:
            waiting -= Counter(parcel.items)
        completed = StatusFlags.FULFILLED in self.flags and StatusFlags.PARTLY not in self.flags
        if sent and waiting and not completed and all(parcel.items for parcel in sent):
            return [*sent, Parcel(items=dict(waiting))]
        return sent

    def order(self, parcels: Sequence[Parcel] | None = None) -> Order:
        """Convert the order. Without `parcels`, the stored order keeps what it knows of them."""
        flags = self.flags
        refunded, unclear = read_refund(flags, self.refunded, self.total)
        shipping = self.shipping_total + self.shipping_tax
        lines = [item.line() for item in self.goods]
        goods = self.total - shipping - self._returned - sum(fee.paid for fee in self.fee_lines)
        short = items.shortfall(self._returned, refunded or Decimal(0), self.currency)
        return Order(
            id=self.known_as,
            email=self.billing.address,
            phone=phones.normalised(self.billing.phone or ""),
            total=rounded(self.total, self.currency),
            currency=self.currency,
            shipping=rounded(shipping, self.currency),
            refunded=rounded(refunded or Decimal(0), self.currency),
            items=items.stored(lines, self.currency),
            splittable=items.add_up(lines, [goods], self.currency),
            returned=rounded(self._returned, self.currency),
            cancelled=StatusFlags.CANCELLED in flags,
            unpaid=StatusFlags.UNPAID in flags
            or not (
                self.date_paid
                or flags & (StatusFlags.FULFILLED | StatusFlags.REFUNDED | StatusFlags.UNCLEAR)
            ),
            unclear_status=f"Status: {self.status}" if unclear else short,
            payment_id=self.transaction_id or None,
            remote_id=str(self.id),
            as_of=now(),
            **self._shipping(parcels),
            **self._for_the_books(lines),
        )

    def _for_the_books(self, lines: Sequence[items.Line]) -> dict[str, Any]:
        """Return the country and the tax, as far as the shop gives them."""
        columns: dict[str, Any] = {}
        written = (self.shipping and self.shipping.country) or self.billing.country
        if written and (country := countries.code(written)):
            columns["country"] = country
        if (tax := self.total_tax) is not None:
            columns["tax"] = rounded(tax, self.currency)
            columns["one_tax_rate"] = items.have_one_tax_rate(lines, self.total, tax, self.currency)
        return columns

    def _shipping(self, parcels: Sequence[Parcel] | None) -> dict[str, Any]:
        """Return the columns about shipping, except those that should keep their stored value."""
        completed = StatusFlags.FULFILLED in self.flags
        # If a completed order has no tracking here, it keeps what a file has given it.
        columns = {} if completed and not parcels else order_columns(parcels or [Parcel()])
        for name in "delivered_on", "expected_on":  # Only a file can give these.
            columns.pop(name, None)
        if self.date_completed:
            columns["shipped_on"] = self.date_completed.date()
        sent = [parcel.sent for parcel in parcels or ()]
        columns["fulfilled"] = completed or any(sent)
        columns["partly_shipped"] = StatusFlags.PARTLY in self.flags or not all(sent)
        if StatusFlags.ARRIVED in self.flags or not completed:  # Otherwise a file may know more.
            columns["arrived"] = StatusFlags.ARRIVED in self.flags
        return {name: value for name, value in columns.items() if value or parcels is not None}
