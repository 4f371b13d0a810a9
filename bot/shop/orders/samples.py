"""The demo's orders."""

from datetime import timedelta
from decimal import Decimal

from bot.clock import now
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order
from bot.store.database import Tx

EMAIL = "customer@example.com"

_ORDERS = {
    "1001": (5, [("Mug", 2, "15.00"), ("Teapot", 1, "50.00")]),
    "1002": (20, [("Desk lamp", 1, "120.00")]),
    "1003": (60, [("Scarf", 1, "45.00")]),
}


async def add_samples(tx: Tx) -> None:
    """Add the sample orders, or reset their dates relative to today if they exist."""
    today = RefundPolicy().day_of(now())
    for number, (days, lines) in _ORDERS.items():
        order = Order(
            id=number,
            email=EMAIL,
            total=sum(Decimal(price) * quantity for _, quantity, price in lines),
            currency="EUR",
            items=[{"name": name, "quantity": n, "price": price} for name, n, price in lines],
            delivered_on=today - timedelta(days),
            as_of=now(),
        )
        await tx.merge(order)
