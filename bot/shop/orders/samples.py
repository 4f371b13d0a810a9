"""The sample orders of the demo and of evaluations, and the demo's FAQ."""

from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from bot.clock import now
from bot.locales import localize
from bot.shop.parcels import Parcel, order_columns
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.database import Tx

EMAIL = "customer@example.com"

_ITEMS = {
    "1001": [("Mug", 2, "15.00"), ("Teapot", 1, "50.00")],
    "1002": [("Desk lamp", 1, "120.00")],
    "1003": [("Scarf", 1, "45.00")],
    "1004": [("Tablecloth", 1, "60.00"), ("Vase", 1, "35.00")],
    "1005": [("Blanket", 1, "70.00")],
    "1006": [("Candle", 2, "12.00")],
}


async def add_samples(tx: Tx) -> None:
    """Add three delivered orders, or reset their dates relative to today if they exist."""
    for number, days in {"1001": 5, "1002": 20, "1003": 60}.items():
        await _add(tx, number, Parcel(delivered_on=_day(-days)))


async def add_undelivered(tx: Tx) -> None:
    """Add an order that is on its way in two parcels, one that has not left, and a late one."""
    parcels = _shipped("EX1004A", 2, {"Tablecloth": 1}), _shipped("EX1004B", 1, {"Vase": 1})
    await _add(tx, "1004", *parcels)
    await _add(tx, "1005", Parcel(expected_on=_day(6)))
    await _add(tx, "1006", _shipped("EX1006", 12, {}))


def write_faq(agents: Path, language: str) -> None:
    (agents / "faq").mkdir(exist_ok=True)
    (agents / "faq/sample.md").write_text(localize(t("demo.faq"), language), encoding="utf-8")


def _shipped(number: str, days_ago: int, items: dict[str, int]) -> Parcel:
    link = f"https://example.com/track/{number}"
    return Parcel("Example Post", number, link, _day(-days_ago), _day(4 - days_ago), items=items)


def _day(from_today: int) -> date:
    return RefundPolicy().day_of(now()) + timedelta(from_today)


async def _add(tx: Tx, number: str, *parcels: Parcel) -> None:
    lines = _ITEMS[number]
    order = Order(
        id=number,
        email=EMAIL,
        total=sum(Decimal(price) * quantity for _, quantity, price in lines),
        currency="EUR",
        items=[{"name": name, "quantity": n, "price": price} for name, n, price in lines],
        as_of=now(),
        **order_columns(parcels),
    )
    await tx.merge(order)
