"""The table of orders."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.shop.parcels import DATES, TRACKING, Parcel, Progress, progress_of
from bot.shop.tables.amount import Amount
from bot.store.base import Base
from bot.store.notifications import Notification

ORDERS = "orders"
"""The notification topic for a change to an order or a refund."""


class Order(Base):
    """An order as the shop's own system last described it."""

    __tablename__ = "orders"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The number that the customer knows, without its `#`."""
    confirmation: Mapped[str | None] = mapped_column(index=True)
    """The code on Shopify's thank-you page, in upper case. Two orders may have the same."""
    email: Mapped[str] = mapped_column(index=True)
    """The buyer's email address in lower case, or empty if the order has none."""
    phone: Mapped[str | None]
    """The buyer's phone number, as `phones.normalised` writes it. It is never the recipient's."""
    country: Mapped[str | None]
    """The two-letter code of the country to which the goods go, or else of the billing address."""
    total: Mapped[Decimal] = mapped_column(Amount)
    currency: Mapped[str]
    tax: Mapped[Decimal | None] = mapped_column(Amount)
    """The part of the total that is tax, or None if the shop's data does not say."""
    one_tax_rate: Mapped[bool] = mapped_column(default=False)
    """If true, the shop's data shows that every part of the total is taxed at the same rate."""
    shipping: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of the total that paid for delivery."""
    refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The shop's own refunded sum at `as_of`. The sum may include the ledger's refunds."""
    refunded_at_gateway: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The sum of the gateway's refunds that match no active refund of the ledger, at last check."""
    items: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    """Each item has a `name`, a `quantity` and the `price` paid for one unit, as a string.

    In an order that is partly shipped, an item may also be marked `unshipped`.
    """
    splittable: Mapped[bool] = mapped_column(default=True)
    """If true, the items add up to the total, so each item can be returned alone."""
    returned: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of `refunded` that paid for goods which the shop has taken out of `items`."""
    replacements: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The items that were replaced or exchanged, by their case's key. An import keeps them."""
    unclear_status: Mapped[str | None]
    """A status that the bot does not understand, such as `Status: Contestato`."""
    unclear_cell: Mapped[str | None]
    """A cell of an unknown column that may record a refund, such as `Chargeback: yes`."""
    shipped_on: Mapped[date | None]
    expected_on: Mapped[date | None]
    delivered_on: Mapped[date | None]
    carrier: Mapped[str | None]
    tracking_number: Mapped[str | None]
    tracking_url: Mapped[str | None]
    split: Mapped[list[dict[str, Any]] | None] = mapped_column(JSON(none_as_null=True))
    """The parcels of an order that has several. Read them through `parcels`."""
    fulfilled: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that the order was sent or delivered, with or without a date."""
    partly_shipped: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that some of the order is still to be sent."""
    arrived: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that the order was delivered, with or without a date."""
    cancelled: Mapped[bool] = mapped_column(default=False)
    unpaid: Mapped[bool] = mapped_column(default=False)
    """If true, the shop has not received the total, so there is nothing to refund."""
    payment_id: Mapped[str | None]
    """A Stripe charge or PaymentIntent, or the transaction of a live shop's order."""
    remote_id: Mapped[str | None]
    """The live shop's id for the order, which may differ from the order number."""
    as_of: Mapped[datetime] = mapped_column(default=now)

    @property
    def bought(self) -> Counter[str]:
        """The quantity of each item, by name."""
        counts: Counter[str] = Counter()
        for line in self.items:
            counts[line["name"]] += line["quantity"]
        return counts

    @property
    def unclear(self) -> str:
        """The shop's data that a person must read before any money is promised or paid."""
        return "; ".join(filter(None, [self.unclear_status, self.unclear_cell]))

    @property
    def parcels(self) -> list[Parcel]:
        """The order's parcels. There is at least one, and goods still to be sent are one too."""
        if self.split:
            parcels = [self._updated(each, self.split) for each in self.split]
        else:
            columns = {name: getattr(self, name) for name in (*TRACKING, *DATES)}
            sent = bool(self.fulfilled or self.partly_shipped)
            parcels = [Parcel(**columns, sent=sent, arrived=bool(self.arrived))]
        if self.partly_shipped and all(parcel.is_dispatched for parcel in parcels):
            waiting = {x["name"]: x["quantity"] for x in self.items or () if x.get("unshipped")}
            parcels.append(Parcel(items=waiting))
        return parcels

    def _updated(self, stored: dict[str, Any], split: list[dict[str, Any]]) -> Parcel:
        """Return a stored parcel, with what another import has said of the order as a whole."""
        parcel = Parcel.from_json(stored)
        parcel = replace(
            parcel,
            delivered_on=parcel.delivered_on or self.delivered_on,
            sent=parcel.sent or bool(self.fulfilled and not self.partly_shipped),
            arrived=parcel.arrived or bool(self.arrived),
        )
        shared = ("carrier", "shipped_on", "expected_on") if parcel.is_dispatched else ()
        unknown = (name for name in shared if not any(name in each for each in split))
        return replace(parcel, **{name: getattr(self, name) for name in unknown})

    def progress(self, today: date) -> Progress:
        """Return how far the goods have come, whether or not the order is cancelled or paid."""
        return progress_of(self.parcels, today)

    def has_left(self, today: date, items: Mapping[str, int] = {}) -> bool:
        """Return whether any of these items may have left the shop. No items means all."""
        held_back = bool(items) and Counter(items) <= self.unshipped(today)
        return self.progress(today) != Progress.UNSHIPPED and not held_back

    def unshipped(self, today: date) -> Counter[str]:
        """Return the items that the shop lists in parcels which have not left."""
        waiting = (each for each in self.parcels if each.progress(today) == Progress.UNSHIPPED)
        return sum((Counter(parcel.items) for parcel in waiting), Counter())

    def parcels_delivered(self, items: Collection[str], today: date) -> int:
        """Count the delivered parcels that may hold any of these items. No items means all."""
        delivered = (each for each in self.parcels if each.progress(today) == Progress.DELIVERED)
        return sum(
            not (items and x.items) or not x.items.keys().isdisjoint(items) for x in delivered
        )

    def is_undated(self, today: date) -> bool:
        """Return whether all of the goods have left, and the shop does not say when."""
        all_left = self.progress(today) in (Progress.SHIPPED, Progress.DELIVERED)
        return all_left and not (self.shipped_on or self.delivered_on)

    def notifications(self) -> Iterator[Notification]:
        yield Notification(ORDERS)
