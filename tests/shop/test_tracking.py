"""The *Where is it* flow, from the customer's words to an answer or a lost-parcel card."""

from datetime import timedelta

import numpy as np
import pytest

from bot.clock import now
from bot.shop.cases.table import Case
from bot.shop.orders import samples
from bot.shop.orders.samples import EMAIL
from bot.shop.parcels import Parcel, order_columns
from bot.shop.texts import t as shops
from tests.support.shop import add_order, card, change_order, days_ago, labels, last, open_shop

REPORT = "Report it missing"


@pytest.fixture
async def shop(bench, monkeypatch):
    await open_shop(bench)
    async with bench.db.write() as tx:
        await samples.add_undelivered(tx)

    async def fitted(training, text):
        return np.log([1 if each.id == "order_status" else 1e-4 for each in training.intents])

    monkeypatch.setattr(bench.app.selector.classifier, "_fitted", fitted)
    for actor in bench.user, bench.other:
        await actor.say("/agent shop")
    return bench


async def ask(shop, number, words="Where is it?"):
    """Return all that the customer is told."""
    seen = len(shop.user.messages)
    await shop.user.say(f"{words} Order {number}, {EMAIL}")
    return "\n".join(message.text for message in shop.user.messages[seen:])


async def add(shop, **fields):
    await add_order(shop, "2001", "30", **{"delivered_on": None, **fields})


async def cases(shop):
    return [(case.kind, case.order_id, case.status) for case in await shop.rows(Case)]


def day(ago):
    return shops("case.on", date=days_ago(ago))["en"].removeprefix("on ")


async def test_each_parcel_has_its_tracking_and_date(shop):
    told = await ask(shop, "1004")
    assert (
        f"Parcel 2 was shipped on {day(1)}.\n1 × «Vase»\nIt should arrive by {day(-3)}.\n"
        "Carrier: Example Post\nTracking number: EX1004B\nhttps://example.com/track/EX1004B"
    ) in told
    assert "EX1004A" in told and REPORT not in labels(shop.user) and not await cases(shop)


async def test_a_parcel_that_waits_is_named(shop):
    parcels = Parcel(delivered_on=days_ago(1)), Parcel(items={"Lid": 2}, expected_on=days_ago(-9))
    await add(shop, **order_columns(parcels))
    told = await ask(shop, "2001")
    assert f"Parcel 1 was delivered on {day(1)}." in told
    assert f"Parcel 2 has not been shipped yet.\n2 × «Lid»\nIt should arrive by {day(-9)}." in told


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "no record yet of order 2001 being shipped"),
        ({"shipped_on": -2}, "should be shipped on"),
        ({"shipped_on": 1}, "estimate that it will arrive by"),
        ({"shipped_on": 1, "unpaid": True}, "I have no tracking number"),
        ({"shipped_on": 1, "delivered_on": -2}, "It should arrive by"),
        ({"unpaid": True, "expected_on": 3}, "has not recorded its payment"),
        ({"cancelled": True, "expected_on": 3}, "was cancelled"),
        ({"refunded": 30, "expected_on": 3}, "was refunded"),
        ({"refunded": 30, "shipped_on": 9, "expected_on": 3}, "was shipped on"),
        ({"unclear_status": "Status: In giacenza"}, "I can’t tell where order 2001 is"),
        ({"arrived": True, "expected_on": 3}, "is recorded as delivered"),
        ({"shipped_on": 4, "expected_on": 0}, "It should arrive by"),
    ],
)
async def test_an_order_that_is_not_late_gets_an_answer_and_no_case(shop, fields, expected):
    await add(shop, **{n: days_ago(x) if n.endswith("_on") else x for n, x in fields.items()})
    assert expected in await ask(shop, "2001")
    assert not await cases(shop)


async def test_old_data_is_called_old(shop):
    await add(shop, as_of=now() - timedelta(days=3))
    assert "The shop last updated my records on" in await ask(shop, "2001")
    assert "last updated" not in await ask(shop, "1005")


async def test_past_the_expected_date_one_case_is_opened(shop):
    told = await ask(shop, "1006")
    assert f"It should have arrived by {day(8)}" in told and "I've asked an admin" in told
    for fact in "missing delivery of order 1006", "https://example.com/track/EX1006", EMAIL:
        assert fact in card(shop.admin)
    told = await ask(shop, "1006", "And the tracking number?")
    assert "EX1006" in told and "already has your report" in told
    await ask(shop, "1006", "The neighbours say it never came.")
    assert "The neighbours say" in card(shop.admin)
    await shop.restart()
    await shop.admin.tap("Approve")
    assert "The shop is looking for order 1006" in last(shop.user)
    assert await cases(shop) == [("lost_parcel", "1006", "approved")]


async def test_a_parcel_that_the_shop_has_looked_for_becomes_a_claim(shop):
    await ask(shop, "1006")
    await shop.admin.tap("Approve")
    assert "a refund of €24.00" in await ask(shop, "1006", "It has still not arrived.")
    await shop.user.tap("A replacement")
    await shop.admin.tap("Approve")
    await ask(shop, "1006", "It never came.")
    assert [kind for kind, *_ in await cases(shop)] == ["lost_parcel", "replacement"]


async def test_of_a_split_order_only_the_missing_items_are_claimed(shop):
    await ask(shop, "1004", "One parcel is lost.")
    await shop.admin.tap("Approve")
    assert "Which items have not come?" in await ask(shop, "1004", "It never came.")
    await shop.user.tap("Vase")
    assert "a refund of €35.00" in await shop.user.tap("Done")


async def test_a_report_that_was_dropped_is_not_made_again_unasked(shop):
    await ask(shop, "1006")
    await shop.user.tap("Drop my request")
    await ask(shop, "1006", "What was the link?")
    assert await cases(shop) == [("lost_parcel", "1006", "cancelled")]
    assert labels(shop.user)[0] == REPORT


@pytest.mark.parametrize(
    ("number", "words", "opens"),
    [
        ("1001", "It never came!", True),
        ("1001", "I haven’t received it.", True),
        ("1004", "My parcel is lost.", True),
        ("1004", "It hasn't arrived yet.", False),
        ("1004", "I never got the confirmation email.", False),
        ("1004", "I lost the tracking link.", False),
        ("2001", "non è arrivato niente, il tracking è fermo a Bologna.", True),
        ("2001", "si lo so ma NON È ARRIVATO.", True),
        ("2001", "Das Paket ist nicht angekommen.", True),
        ("2001", "Gibt es eine Sendungsnummer?", False),
    ],
)
async def test_the_customers_words_open_a_case(shop, number, words, opens):
    await add(shop, shipped_on=days_ago(12))
    await ask(shop, number, words)
    assert await cases(shop) == [("lost_parcel", number, "pending")] * opens


async def test_an_estimate_that_has_passed_only_offers_the_case(shop):
    await add(shop, shipped_on=days_ago(12))
    assert f"would have expected it by about {day(9)}" in await ask(shop, "2001")
    assert labels(shop.user)[0] == REPORT and len(labels(shop.user)) <= 3
    assert not await cases(shop)
    await shop.user.tap(REPORT)
    assert await cases(shop) == [("lost_parcel", "2001", "pending")]


@pytest.mark.parametrize(
    ("number", "answer", "opens"),
    [
        ("2001", "yes please", True),
        ("2001", "no", False),
        ("1001", "ok", False),
    ],
)
async def test_a_typed_answer_to_the_offer(shop, number, answer, opens):
    await add(shop, shipped_on=days_ago(12))
    await ask(shop, number)
    await shop.user.say(answer)
    assert len(await cases(shop)) == opens


async def test_a_follow_up_asks_nothing_again(shop):
    await ask(shop, "1004")
    assert "EX1004A" in await shop.user.say("and the tracking number?")
    await shop.user.say("it never came")
    assert await cases(shop) == [("lost_parcel", "1004", "pending")]
    assert "it never came" in card(shop.admin)


async def test_a_parcel_that_arrives_meanwhile_is_not_looked_for(shop):
    await ask(shop, "1006")
    await change_order(shop, "1006", delivered_on=days_ago(0))
    await shop.admin.tap("Approve")
    assert [status for *_, status in await cases(shop)] != ["approved"]
    assert "looking for" not in last(shop.user)


async def test_a_stranger_gets_no_tracking(shop):
    await shop.other.say("Where is order 1006? It never came. thief@example.com")
    assert not any("EX1006" in message.text for message in shop.other.messages)
    assert not await cases(shop)
