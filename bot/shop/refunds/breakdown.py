"""Working out what a refund pays for, so that the shop can book its items and their tax."""

from collections import Counter
from decimal import Decimal

from bot.shop.gateways import Breakdown
from bot.shop.money import rounded
from bot.shop.refunds import ledger, quotes
from bot.shop.tables import Refund


def of(refund: Refund, balance: quotes.OrderBalance) -> Breakdown:
    """`balance` must not include the refund."""
    order, left = balance.order, balance.kept
    items = Counter(refund.items) or left or order.bought
    shipping = Decimal(0)
    if refund.with_shipping and items >= left and not (refund.is_discount or order.replacements):
        shipping = min(order.shipping * refund.percent / 100, refund.amount)
        if refund.amount < balance.allows(refund):  # A lowered refund is for the goods first.
            shipping = max(shipping - (balance.allows(refund) - refund.amount), Decimal(0))
    return Breakdown(
        items=dict(items),
        shipping=rounded(shipping, refund.currency),
        keeps_goods=quotes.keeps_goods(refund) or not left,
        restock=refund.unsent and not refund.is_discount,
        returned=not refund.claim and ledger.latest(refund, "goods_received") is not None,
    )
