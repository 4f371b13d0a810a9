"""Models of a Shopify order, and its conversion to the desk's `Order`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

from pydantic import AwareDatetime

from bot.clock import now
from bot.shop import countries
from bot.shop.gateways.shopify.api import Page, Record
from bot.shop.gateways.shopify.transactions import Amount, Money, Node, Noted, Transaction, total
from bot.shop.money import rounded
from bot.shop.orders import items, phones
from bot.shop.parcels import LINK, Parcel, order_columns
from bot.shop.tables import Order

_OPEN_RETURNS = ("RETURN_REQUESTED", "IN_PROGRESS", "INSPECTION_COMPLETE")


class Charge(Record):
    price: Money
    discount_allocations: list[Amount]
    """These include the line's share of any discount on the whole order."""
    tax_lines: list[Amount]

    def paid(self, taxes_included: bool) -> Decimal:
        tax = 0 if taxes_included else total(self.tax_lines)
        return self.price - total(self.discount_allocations) + tax


class LineItem(Node, Charge):
    name: str
    quantity: int
    """This and the amounts include the units that have been refunded or removed."""
    refundable_quantity: int
    unfulfilled_quantity: int
    requires_shipping: bool
    restockable: bool

    @property
    def waiting(self) -> int:
        """The number of units that the shop has still to send."""
        return min(self.unfulfilled_quantity, self.refundable_quantity) * self.requires_shipping


class Units(Record):
    line_item: Node
    quantity: int | None


class RefundedLines(Noted):
    refund_line_items: Page[Units]


class Tracking(Record):
    company: str | None = None
    number: str | None = None
    url: str | None = None


class Fulfilment(Record):
    status: str
    display_status: str | None
    requires_shipping: bool
    created_at: AwareDatetime
    estimated_delivery_at: AwareDatetime | None
    delivered_at: AwareDatetime | None
    tracking_info: list[Tracking]
    fulfillment_line_items: Page[Units]

    def parcels(self, names: dict[str, str], zone: tzinfo) -> Iterator[Parcel]:
        """Yield a parcel for each tracking number. With several, their contents are not known."""

        def day(moment: datetime | None) -> date | None:
            return moment.astimezone(zone).date() if moment else None

        contents: Counter[str] = Counter()
        if len(self.tracking_info) <= 1 and not self.fulfillment_line_items.has_next:
            for units in self.fulfillment_line_items.nodes:
                if name := names.get(units.line_item.id):
                    contents[name] += units.quantity or 0
        is_download = not (self.requires_shipping or self.display_status == "READY_FOR_PICKUP")
        for tracking in self.tracking_info or [Tracking()]:
            yield Parcel(
                carrier=tracking.company or None,
                tracking_number=tracking.number or None,
                tracking_url=tracking.url if LINK.fullmatch(tracking.url or "") else None,
                shipped_on=day(self.created_at),
                expected_on=day(self.estimated_delivery_at),
                delivered_on=day(self.delivered_at or (self.created_at if is_download else None)),
                items=dict(+contents),
                sent=True,
                arrived=self.display_status in ("DELIVERED", "PICKED_UP"),
            )


class Address(Record):
    country_code_v2: str | None
    phone: str | None = None


class Dispute(Record):
    status: str


class Heading(Node):
    name: str
    confirmation_number: str | None = None
    email: str | None

    @property
    def known_as(self) -> str:
        return self.name.lstrip("#")

    @property
    def buyer(self) -> str:
        return (self.email or "").strip().lower()


class ShopifyOrder(Heading):
    phone: str | None
    billing_address: Address | None
    shipping_address: Address | None
    presentment_currency_code: str
    taxes_included: bool
    cancelled_at: datetime | None
    return_status: str
    disputes: list[Dispute]
    total_price_set: Money
    total_tax_set: Money | None
    total_received_set: Money
    total_refunded_set: Money
    line_items: Page[LineItem]
    shipping_lines: Page[Charge]
    transactions: list[Transaction]
    refunds: list[RefundedLines]
    fulfillments: list[Fulfilment]

    @property
    def shipping(self) -> Decimal:
        charges = self.shipping_lines.nodes
        return sum((each.paid(self.taxes_included) for each in charges), Decimal(0))

    @property
    def payments(self) -> list[Transaction]:
        """The payments that Shopify can send back. For cash, its refund would move nothing."""
        paid = [each for each in self.transactions if each.is_payment]
        return [] if any(each.manual_payment_gateway for each in paid) else paid

    def named_lines(self) -> list[tuple[str, LineItem]]:
        """Return the lines that are in `Order.items`, each with its name there."""
        kept = self._kept()
        names = items.names([line for _, line in kept], self.presentment_currency_code)
        return [(name, item) for name, (item, _) in zip(names, kept, strict=True)]

    def units_booked(self, reference: str | None) -> Counter[str]:
        """Count each line's units in all attempts at one refund, or else in the admin's own."""
        booked: Counter[str] = Counter()
        for refund in self.refunds:
            if _without_attempt(refund.reference) == _without_attempt(reference):
                for units in refund.refund_line_items.nodes:
                    booked[units.line_item.id] += units.quantity or 0
        return booked

    def order(self, zone: tzinfo = UTC) -> Order:
        currency, price = self.presentment_currency_code, self.total_price_set
        lines = [line for _, line in self._kept()]
        bought = [
            self._line(item, item.quantity) for item in self.line_items.nodes if item.quantity
        ]
        returned = sum(x.paid for x in bought) - sum((x.paid for x in lines), Decimal(0))
        # Shopify's own sum leaves out the refunds that are still pending.
        refunded = max(self.total_refunded_set, total(x for x in self.transactions if x.is_refund))
        is_complete = not any(each.refund_line_items.has_next for each in self.refunds)
        addresses = filter(None, (self.shipping_address, self.billing_address))
        country = next(filter(None, (each.country_code_v2 for each in addresses)), None)
        phone = self.phone or (self.billing_address and self.billing_address.phone)
        tax = self.total_tax_set
        short = items.shortfall(returned, refunded, currency) if self.total_received_set else None
        return Order(
            id=self.known_as,
            confirmation=self.confirmation_number,
            email=self.buyer,
            phone=phones.normalised(phone or ""),
            country=countries.code(country) if country else None,
            total=rounded(price, currency),
            currency=currency,
            tax=None if tax is None else rounded(tax, currency),
            one_tax_rate=tax is not None and items.have_one_tax_rate(bought, price, tax, currency),
            shipping=rounded(self.shipping, currency),
            refunded=rounded(refunded, currency),
            items=items.stored(lines, currency),
            splittable=is_complete and items.add_up(bought, [price - self.shipping], currency),
            returned=rounded(returned, currency),
            cancelled=self.cancelled_at is not None,
            unpaid=price > 0 and not self.total_received_set,
            unclear_status="; ".join(filter(None, [*self._doubts(), short])) or None,
            payment_id=next((each.id for each in self.payments), None),
            remote_id=self.id,
            as_of=now(),
            **self._parcel_columns(zone),
        )

    def _kept(self) -> list[tuple[LineItem, items.Line]]:
        """Return the lines, less what was refunded or removed in Shopify's admin.

        The bot's own refunds stay in, because the ledger takes those off.
        """
        gone = self.units_booked(None)
        left = ((item, item.quantity - gone[item.id]) for item in self.line_items.nodes)
        return [(item, self._line(item, count)) for item, count in left if count > 0]

    def _line(self, item: LineItem, count: int) -> items.Line:
        paid, tax = item.paid(self.taxes_included), total(item.tax_lines)
        return items.Line(
            item.name, count, paid * count / item.quantity, tax=tax * count / item.quantity
        )

    def _doubts(self) -> Iterator[str]:
        """Yield each reason why a person must look before money is promised."""
        yield from (f"Dispute: {each.status}" for each in self.disputes if each.status != "WON")
        if self.return_status in _OPEN_RETURNS:
            yield f"Return in Shopify: {self.return_status}"
        if self.total_received_set not in (0, self.total_price_set):
            yield f"Received: {self.total_received_set} of {self.total_price_set}"

    def _parcel_columns(self, zone: tzinfo) -> dict[str, Any]:
        lines = self.named_lines()
        names = {item.id: name for name, item in lines}
        done = (each for each in self.fulfillments if each.status == "SUCCESS")
        sent = [parcel for each in done for parcel in each.parcels(names, zone)]
        waiting: Counter[str] = Counter()
        for name, item in lines:
            waiting[name] += item.waiting
        rest = [Parcel(items=dict(+waiting))] if +waiting or not sent else []
        parcels = [*sent, *rest]
        return order_columns(parcels) | {
            "fulfilled": bool(sent),
            "partly_shipped": bool(sent and rest),
            "arrived": all(parcel.arrived for parcel in parcels),
        }


def _without_attempt(reference: str | None) -> str | None:
    return reference and reference.rpartition("-")[0]
