"""The shop's country, and the EU's right of withdrawal."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from bot import clock
from bot.shop.refunds import csv_export, law, policy_file
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import Refund
from tests.shop.test_quotes import order
from tests.support.shop import (
    add_order,
    card,
    change_order,
    days_ago,
    labels,
    last,
    ledger,
    open_shop,
    quote,
    request,
)

ITALY = 'country = "IT"\ntime_zone = "Europe/Rome"\nreturn_address = "Via Roma 1, Torino"\n'
STRICT = {
    "tiers": [{"days": 7, "percent": 80}],
    "count_from": "shipping",
    "refund_shipping": False,
    "return_fee": {"EUR": 5},
}


def due(day, policy, **fields):
    balance = OrderBalance.of(order(shipping=10, **fields), [])
    return str(balance.quote(RefundPolicy(**policy), day, {}).amount)


@pytest.mark.parametrize(
    ("country", "delivered", "last_day"),
    [
        ("IT", "2026-12-01", "2026-12-15"),
        ("IT", "2026-12-05", "2026-12-21"),  # Day 14 is a Saturday.
        ("IT", "2026-11-24", "2026-12-09"),  # It is a holiday in Italy alone.
        ("DE", "2026-11-24", "2026-12-08"),
        ("DE", "2026-12-11", "2026-12-28"),  # Christmas, and then a weekend.
        ("DE", "2026-12-18", "2027-01-04"),
        ("DE", "2026-03-20", "2026-04-07"),  # Good Friday to Easter Monday.
        ("HU", "2026-11-28", "2026-12-14"),  # Hungary works on that Saturday.
    ],
)
def test_day_14_moves_past_weekends_and_holidays(country, delivered, last_day):
    delivered, last_day = date.fromisoformat(delivered), date.fromisoformat(last_day)
    assert due(last_day, {"country": country}, delivered_on=delivered) == "120.00"
    after = date.fromordinal(last_day.toordinal() + 1)
    assert due(after, {"country": country}, delivered_on=delivered) == "60.00"


def test_every_country_of_the_eu_has_a_calendar():
    assert len(law.MEMBER_STATES) == 27
    for country in law.EU:
        assert RefundPolicy(country=country).eu_country == country
        assert law.last_day(country, date(2026, 12, 11)) > date(2026, 12, 25)


@pytest.mark.parametrize("policy", [{}, {"country": "US"}, {"country": "UK"}, {"country": "CH"}])
def test_elsewhere_the_tiers_count_as_written(policy):
    assert due(date(2026, 12, 21), policy, delivered_on=date(2026, 12, 5)) == "60.00"


def test_the_law_overrides_every_rule_that_gives_less():
    dates = {"shipped_on": date(2026, 6, 1), "delivered_on": date(2026, 6, 4)}
    assert due(date(2026, 6, 5), STRICT, **dates) == "83.00"
    in_france = STRICT | {"country": "FR"}
    assert due(date(2026, 6, 5), in_france, **dates) == "120.00"
    assert due(date(2026, 6, 18), in_france, **dates) == "120.00"
    assert due(date(2026, 6, 19), in_france, **dates) == "0.00"


def test_the_period_starts_with_the_last_parcel():
    day, italy, sent = date(2026, 6, 30), {"country": "IT"}, date(2026, 5, 1)
    assert due(day, italy, delivered_on=None) == "120.00"
    assert due(day, italy, delivered_on=None, shipped_on=sent, partly_shipped=True) == "120.00"
    assert due(day, italy, delivered_on=None, shipped_on=sent) == "0.00"
    assert due(day, italy, delivered_on=None, shipped_on=sent, expected_on=day) == "120.00"
    assert due(day, italy, delivered_on=None, fulfilled=True) == "0.00"
    assert due(day, italy, delivered_on=None, arrived=True) == "0.00"
    assert due(day, italy, delivered_on=None, arrived=True, shipped_on=sent) == "0.00"
    assert due(day, italy, unpaid=True) == "0.00"


@pytest.fixture
async def italy(bench):
    """It is Monday 21 December 2026 in Rome, and order 2001 came on Saturday the 5th."""
    clock.offset += datetime(2026, 12, 21, 9, 30, tzinfo=UTC) - clock.now()
    shop = await open_shop(bench, ITALY)
    await add_order(shop, "2001", "90.00", delivered_on=date(2026, 12, 5))
    return shop


async def test_a_withdrawal_is_acknowledged_with_its_date_and_time(italy):
    assert "until 21 Dec 2026" in await quote(italy.user, "2001")
    said = await italy.user.tap("Request refund")
    assert re.search(r"withdrawal from order 2001 on 21 Dec 2026 at 10:3\d CET", said)
    for fact in ("€90.00 is due by 4 Jan 2027", "Via Roma 1", "goods by 4 Jan 2027", "You pay"):
        assert fact in said
    assert labels(italy.user) == ["Drop my request"]
    assert "pay by 4 Jan 2027" in card(italy.admin)
    assert "Via Roma 1" in await quote(italy.user, "2001")


async def test_a_withdrawal_never_expires_and_the_admins_are_reminded_until_it_is_paid(italy):
    await request(italy.user, "2001")
    for days, words in (2, "Still waiting"), (9, "must be paid by 4 Jan 2027"):
        await italy.pass_time(days=days)
        await italy.sees(italy.admin, words)
    await italy.restart()
    await italy.admin.tap("Approve")
    await italy.pass_time(days=60)
    await italy.sees(italy.admin, "was due to be paid by 4 Jan 2027")
    assert labels(italy.admin)[:3] == ["Goods received", "Pay now", "Call it off"]
    await italy.admin.tap("Goods received")
    await italy.admin.tap("Mark paid")
    assert await italy.pass_time(days=30) == []
    assert await ledger(italy) == [("2001", "90.00", "paid")]


async def test_an_undecided_withdrawal_can_be_approved_months_later(italy):
    await request(italy.user, "2001")
    await italy.pass_time(days=100)
    await italy.sees(italy.admin, "was due to be paid")
    await italy.admin.tap("Approve")
    assert await ledger(italy) == [("2001", "90.00", "approved")]
    assert "goods by 4 Jan 2027" in last(italy.user)


async def test_a_late_return_is_an_ordinary_request(italy):
    assert "asked an admin" in await request(italy.user, "1002")
    await italy.pass_time(days=4)
    await italy.sees(italy.user, "expired")


async def test_a_dropped_withdrawal_has_no_reminders(italy):
    await request(italy.user, "2001")
    await italy.user.tap("Drop my request")
    assert await italy.pass_time(days=30) == []


async def test_an_automatic_withdrawal_is_acknowledged_too(italy):
    (italy.home / "policy.toml").write_text(ITALY + '[automatic]\nup_to = 99\ncurrency = "EUR"')
    said = await request(italy.user, "2001")
    assert "received your withdrawal" in said and "is approved" in said


async def test_a_withdrawal_stands_when_the_order_ships_meanwhile(italy):
    await add_order(italy, "2002", "40.00", delivered_on=None)
    assert "Via Roma" not in await request(italy.user, "2002")
    assert "Don’t ship" in card(italy.admin)
    await change_order(italy, "2002", shipped_on=days_ago(0))
    await italy.sees(italy.admin, "it asks the customer to send the goods back")
    await italy.admin.tap("Approve")
    assert "before it could be stopped" in last(italy.user) and "Via Roma 1" in last(italy.user)
    [refund] = await italy.rows(Refund)
    assert (refund.stage, refund.amount) == ("goods", Decimal(40))
    async with italy.db.read() as tx:
        assert "User 1" in (await csv_export.rows(tx))[0]["decided_by"]


async def test_a_waiting_withdrawal_does_not_stop_forget(italy):
    await request(italy.user, "2001")
    assert "will be withdrawn" in await italy.user.say("/forget")
    await italy.user.tap(labels(italy.user)[0])
    assert await ledger(italy) == [("2001", "90.00", "cancelled")]


def questions(admin):
    return sum("Which country" in message.text for message in admin.messages)


async def test_the_admins_of_a_shop_are_asked_for_the_country_once(bench):
    bench.asks_for_country = True
    shop = await open_shop(bench)
    await shop.sees(shop.admin, "Which country")
    await shop.restart()
    await request(shop.user, "1002")
    assert (questions(shop.admin), questions(shop.second_admin), questions(shop.user)) == (1, 1, 0)


async def test_a_shop_that_has_a_country_is_not_asked(bench):
    bench.asks_for_country = True
    shop = await open_shop(bench, 'country = "US"')
    await request(shop.user, "1002")
    assert questions(shop.admin) == 0


async def test_an_admin_sets_the_country_and_the_rest_of_the_file_stays(bench):
    rest = '# Ours\ntransit_days = 4\n[automatic]\nup_to = 5\ncurrency = "EUR"\n'
    shop = await open_shop(bench, rest)
    await shop.user.say("/country DE")
    assert "don’t know the country «Atlantis»" in await shop.admin.say("/country Atlantis")
    assert (shop.home / "policy.toml").read_text() == rest
    assert "outside the EU" in await shop.admin.say("/country uk")
    await shop.admin.say("/country")
    assert "now Italy" in await shop.admin.say("Italia")
    assert (shop.home / "policy.toml").read_text().replace('country = "IT"\n\n', "") == rest
    assert policy_file.load(shop.home).country == "IT"


async def test_a_shop_without_a_policy_file_gets_one(bench):
    shop = await open_shop(bench)
    await shop.admin.say("/country de")
    assert policy_file.load(shop.home) == RefundPolicy(country="DE")


async def test_the_first_reply_of_a_desk_says_that_it_is_automatic(bench):
    shop = await open_shop(bench)
    shop.model.replies = ["Hello."]
    assert await shop.user.say("Hi") == "Hello."
    first = await shop.user.say("/refund 1002")
    assert first.startswith("🤖 This desk is automatic") and "email" in first
    await shop.restart()
    assert "automatic" not in await shop.user.say("/refund 1001")
    assert "è automatico" in await shop.channel.actor(12, "it").say("/start shop")
    assert "automatic" in await shop.other.say("/human")
    await request(hasty := shop.channel.actor(13), "1002")
    assert hasty.messages[0].text.startswith("🤖") and "› Request" in hasty.messages[0].text
