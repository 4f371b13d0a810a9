"""What a refund looks like in WooCommerce: its reason, and the lines that book its tax."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from babel.languages import get_official_languages
from pydantic import BaseModel, Field, OnErrorOmit

from bot.locales import language_of, localize
from bot.shop.gateways.gateway import Breakdown, Outcome, Payout, shortened
from bot.shop.gateways.woocommerce.records import Charge, WooOrder
from bot.shop.money import divided, rounded
from bot.shop.orders import items
from bot.shop.orders.woo_tracking import Lenient, Meta
from bot.shop.texts import t

_REFERENCE = re.compile(r"\bRF-([A-Z\d_-]+-\d+)\b")
_FIRST_RELEASES_TAG = re.compile(r"\[sportello:([^\]]+)\]")


def reason(reference: str, country: str | None) -> str:
    """Return a refund's reason, which the shop prints in its emails to the customer.

    The reference has to be here, because the shop saves private data only after it has paid.
    """
    language = language_of(next(iter(get_official_languages(country or "")), None))
    return f"{localize(t('status.reference'), language)}: RF-{shortened(reference).upper()}"


def reference_in(reason: str | None) -> str | None:
    new, old = (each.search(reason or "") for each in (_REFERENCE, _FIRST_RELEASES_TAG))
    return old[1] if old else new[1].lower() if new else None


class _LineMeta(BaseModel):
    item_id: Lenient[int] = Field(None, alias="_refunded_item_id")


class _RefundedLine(BaseModel):
    quantity: Decimal = Decimal(0)
    meta_data: Meta[_LineMeta] = _LineMeta.model_construct()


class WooRefund(BaseModel):
    id: int
    amount: Decimal
    reason: str | None = None
    refunded_payment: bool = False
    line_items: list[OnErrorOmit[_RefundedLine]] = []

    def payout(self) -> Payout:
        reference = reference_in(self.reason)
        if reference and not self.refunded_payment:
            # The record is saved before the shop calls its gateway, and deleted if that fails.
            detail = (
                "WooCommerce has recorded the refund, but not that the money went. "
                "If it did not, delete the refund from the order there first."
            )
            return Payout(Outcome.UNKNOWN, self.amount, reference, str(self.id), detail)
        return Payout(Outcome.PAID, self.amount, reference, str(self.id))


class Part(NamedTuple):
    """The part of an order's line that a refund is for."""

    line: Charge
    paid: Decimal
    quantity: Decimal = Decimal(0)


def line_items(order: WooOrder, amount: Decimal, breakdown: Breakdown) -> list[dict[str, Any]]:
    """Divide an amount among the order's lines, and each line's share among its tax rates."""
    shipping = [Part(line, line.paid) for line in order.shipping_lines if line.paid > 0]
    goods = _goods(order, breakdown)
    if whole := sum(line.paid for line in order.goods):  # A quote spreads fees over the items too.
        share = sum(part.paid for part in goods) / whole
        goods += [Part(fee, fee.paid * share) for fee in order.fee_lines if fee.paid > 0]
    return [
        *_booked(amount - breakdown.shipping, goods, order.currency),
        *_booked(breakdown.shipping, shipping, order.currency),
    ]


def _goods(order: WooOrder, breakdown: Breakdown) -> list[Part]:
    """Find the refund's items. If they are not known, it is a lower price for all of them."""
    names = items.names([item.line() for item in order.goods], order.currency)
    wanted, parts = Counter(breakdown.items), []
    for name, item in zip(names, order.goods, strict=True):
        units = item.line().quantity
        if count := min(wanted[name], units):
            wanted[name] -= count
            returned = Decimal(0) if breakdown.keeps_goods else item.quantity * count / units
            parts.append(Part(item, item.paid * count / units, returned))
    return parts or [Part(item, item.paid) for item in order.goods]


def _booked(amount: Decimal, parts: Sequence[Part], currency: str) -> Iterator[dict[str, Any]]:
    shares = divided(amount, [part.paid for part in parts], currency)
    for (line, _, quantity), share in zip(parts, shares, strict=True):
        taxed = [(tax.id, tax.total) for tax in line.taxes if tax.total and share]
        taxes = {rate: rounded(share * total / line.paid, currency) for rate, total in taxed}
        if share or quantity:
            yield {
                "id": line.id,
                "quantity": int(quantity) if quantity % 1 == 0 else float(quantity),
                "refund_total": float(share - sum(taxes.values())),
                "refund_tax": [{"id": x, "refund_total": float(tax)} for x, tax in taxes.items()],
            }
