"""The policy file and the arithmetic."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from bot.errors import OperatorError
from bot.shop.refunds import ledger, policy_file
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import Order, Refund, Status

TODAY = date(2026, 6, 30)
NOON = datetime(2026, 6, 30, 12, tzinfo=UTC)
ITEMS = [
    {"name": "Mug", "quantity": 2, "price": "15"},
    {"name": "Pot", "quantity": 1, "price": "70"},
]


def order(total="120.00", days=1, shipping=0, refunded=0, **fields):
    amounts = {
        "total": Decimal(total),
        "shipping": Decimal(shipping),
        "refunded": Decimal(refunded),
    }
    usual = {
        "currency": "EUR",
        "items": [],
        "splittable": True,
        "returned": Decimal(0),
        "refunded_at_gateway": Decimal(0),
        "delivered_on": TODAY - timedelta(days),
        "as_of": NOON,
    }
    return Order(**amounts, **usual | fields)


def refund(amount, external_refunded=0, hours=-1, items=None):
    return Refund(
        amount=Decimal(amount),
        external_refunded=Decimal(external_refunded),
        approved_at=NOON + timedelta(hours=hours),
        status=Status.PAID,
        gateway="woocommerce",
        items=items or {},
    )


def due(order, refunds=(), items=None, **policy):
    return str(
        OrderBalance.of(order, refunds).quote(RefundPolicy(**policy), TODAY, items or {}).amount
    )


@pytest.mark.parametrize(
    ("days", "amount"), [(0, "120.00"), (14, "120.00"), (15, "60.00"), (30, "60.00"), (31, "0.00")]
)
def test_default_tiers(days, amount):
    assert due(order(days=days)) == amount


@pytest.mark.parametrize(
    ("total", "currency", "amount"),
    [("0.05", "EUR", "0.03"), ("1001", "JPY", "501"), ("1.001", "KWD", "0.501")],
)
def test_rounding_is_by_the_minor_unit(total, currency, amount):
    assert due(order(total, 20, currency=currency)) == amount


def test_what_counts_as_delivery():
    shipped = {"shipped_on": TODAY - timedelta(17)}
    assert due(order(delivered_on=None, **shipped)) == "120.00"
    assert due(order(delivered_on=None, **shipped), transit_days=2) == "60.00"
    assert due(order(days=10, **shipped), count_from="shipping") == "60.00"


def test_undelivered_cancelled_and_unpaid_orders():
    assert due(order(delivered_on=None)) == due(order(days=-3)) == "0.00"
    assert due(order(delivered_on=None), undelivered=100) == "120.00"
    assert due(order(cancelled=True)) == "0.00"
    assert due(order(cancelled=True), cancelled=90) == "108.00"
    assert not OrderBalance.of(order(unpaid=True), []).quote(RefundPolicy(), TODAY, {}).claimable


def test_items_carry_their_share_of_a_discount_and_the_last_brings_the_shipping():
    bought = order("95.00", shipping=5, items=ITEMS)
    assert due(bought, items={"Mug": 1}) == "13.50"
    assert due(bought, refund_shipping=False) == "90.00"
    returned = [refund("27.00", items={"Mug": 2})]
    assert due(bought, returned, {"Mug": 1}) == "0.00"
    assert due(bought, returned, {"Pot": 1}) == due(bought, returned) == "68.00"


def test_a_return_at_a_better_tier_does_not_eat_the_later_one():
    assert due(order("100", 20, items=ITEMS), [refund(30, items={"Mug": 2})]) == "35.00"


@pytest.mark.parametrize(
    ("imported", "ours", "outside"),
    [
        (60, [refund(60)], 0),  # In both.
        (80, [refund(60)], 20),  # In both, and one from the dashboard.
        (20, [refund(60)], 20),  # The shop's system does not know of ours.
        (60, [refund(60, hours=1)], 60),  # The import is older than ours.
        (60, [refund(60, external_refunded=60)], 60),  # It was there before ours.
        (0, [refund(40, external_refunded=20)], 20),  # A stale file.
        (60, [refund(10), refund(60)], 0),
    ],
)
def test_a_refund_counts_once(imported, ours, outside):
    assert ledger.external_refunded(order(refunded=imported), ours) == outside


def test_the_day_is_the_shops(tmp_path):
    (tmp_path / "policy.toml").write_text('time_zone = "Pacific/Auckland"')
    assert policy_file.load(tmp_path).day_of(NOON + timedelta(hours=1)) == date(2026, 7, 1)


def test_tiers_may_come_in_any_order_from_notepad(tmp_path):
    written = "tiers = [{days = 60, percent = 12.5}, {days = 7, percent = 100}]\r\n"
    (tmp_path / "policy.toml").write_text(written, encoding="utf-8-sig")
    assert (
        "entro 7 giorni: 100%\n• da 8 a 60 giorni: 12,5%"
        in policy_file.load(tmp_path).describe()["it"]
    )


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("tiers = [{days = 7, percent = 150}]", "tiers.0.percent"),
        ("tiers = [{days = 7, percent = 9}, {days = 7, percent = 1}]", "same days"),
        ("transit = 3", "transit"),
        ('time_zone = "Mars/Base"', "time_zone"),
        ('time_zone = "Europe"', "time_zone"),
        ("undelivered = nan", "undelivered"),
        ('country = "EU"', "no country"),
        ("return_fee = 4.90", "with its currency"),
        ("return_fee = { EURO = 4.90 }", "with its currency"),
        ("return_fee = { EUR = -1 }", "return_fee.EUR"),
        ('excluded = "gift card"', "a list"),
        ('excluded = ["gift card", " "]', "a list"),
        ("\ntransit_days = ", "line 2|end of document"),
    ],
)
def test_a_broken_policy_names_its_fault(tmp_path, written, cause):
    (tmp_path / "policy.toml").write_text(written)
    with pytest.raises(OperatorError, match=cause):
        policy_file.load(tmp_path)


def test_the_manual_shows_the_real_defaults(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/shop/policy.md").read_text(encoding="utf-8")
    defaults, returns, _hours, automatic = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "policy.toml").write_text(defaults + automatic)
    assert policy_file.load(tmp_path) == RefundPolicy(automatic={"up_to": 20, "currency": "EUR"})
    (tmp_path / "policy.toml").write_text(returns)
    described = policy_file.load(tmp_path).describe()["en"]
    for fact in "By law", "€4.90", "personalised, gift card", "Returns\nVia Roma 1", "You pay":
        assert fact in described
