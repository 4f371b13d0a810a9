"""The *Where is it* flow, from the customer's words to an answer or a lost-parcel card."""

from datetime import timedelta

import numpy as np
import pytest

from bot.clock import now
from bot.shop.cases.table import Case
from bot.shop.orders import samples
from bot.shop.orders.samples import EMAIL
from bot.shop.parcels import Parcel, order_columns
from bot.shop.tables import Refund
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


async def report_twice(shop, number, words="It never came."):
    await ask(shop, number, words)
    await shop.admin.tap("Approve")
    return await ask(shop, number, words)


async def statuses(shop):
    return [refund.status for refund in await shop.rows(Refund)]


async def test_a_lost_parcel_has_no_spare_part_and_nothing_to_post(shop):
    told = await report_twice(shop, "1006")
    assert "a replacement, or a refund of €24.00" in told and "post anything" not in told
    assert "A spare part" not in labels(shop.user)


@pytest.mark.parametrize("remedy", ["Request refund", "A replacement"])
@pytest.mark.parametrize("change", ["delivered_on", "arrived"])
async def test_a_delivery_before_the_tap_ends_the_remedy(shop, remedy, change):
    await report_twice(shop, "1006")
    await shop.user.tap(remedy)
    await change_order(shop, "1006", **{change: change == "arrived" or days_ago(0)})
    if remedy == "Request refund":
        await shop.until(lambda: "Approve now cancels" in card(shop.admin))
    await shop.admin.tap("Approve")
    assert "recorded as delivered since the request" in last(shop.user)
    ended = await statuses(shop) + [status for *_, status in (await cases(shop))[1:]]
    assert ended == ["cancelled"]


@pytest.mark.parametrize("remedy", ["Request refund", "A replacement"])
@pytest.mark.parametrize(("comes", "status"), [("Vase", "cancelled"), ("Mug", "approved")])
async def test_only_the_delivery_of_the_missing_items_counts(shop, remedy, comes, status):
    def parcels(delivered=None):
        names = "Mug", "Vase"
        return order_columns(
            [Parcel(items={x: 1}, sent=True, arrived=x == delivered) for x in names]
        )

    items = [{"name": name, "quantity": 1, "price": "15"} for name in ("Mug", "Vase")]
    await add(shop)
    await change_order(shop, "2001", items=items, **parcels())
    await report_twice(shop, "2001")
    for label in "Vase", "Done", remedy:
        await shop.user.tap(label)
    await change_order(shop, "2001", **parcels(comes))
    await shop.admin.tap("Approve")
    assert await statuses(shop) + [x for *_, x in (await cases(shop))[1:]] == [status]


async def test_a_delivery_that_was_disputed_can_be_refunded(shop):
    await report_twice(shop, "1001")
    await shop.user.tap("Request refund")
    assert "The shop’s record at the request: Delivered." in card(shop.admin)
    await shop.admin.tap("Approve")
    assert await statuses(shop) == ["approved"]


async def test_a_delivery_before_the_payment_holds_it_until_an_admin_goes_ahead(shop):
    await report_twice(shop, "1006")
    await shop.user.tap("Request refund")
    await shop.admin.tap("Approve")
    await change_order(shop, "1006", delivered_on=days_ago(0))
    await shop.sees(shop.admin, "recorded as delivered since")
    assert "a delivery has been recorded" in await shop.user.say("/refund_status")
    await shop.admin.tap("Go ahead")
    await shop.admin.tap("Mark paid")
    assert await statuses(shop) == ["paid"]


async def test_a_replacement_is_named_and_can_be_asked_after(shop):
    await report_twice(shop, "1006")
    await shop.user.tap("A replacement")
    await shop.pass_time(hours=1)  # An earlier message would be added to the request.
    assert "Waiting for a decision: replacement" in await ask(shop, "1006", "Where is my order?")
    await shop.admin.tap("Approve")
    told = await ask(shop, "1006", "It never came.")
    assert f"Approved on {day(0)}: replacement for order 1006" in told
    await shop.user.tap("Ask the shop for it")
    await shop.admin.tap("Answer")
    await shop.admin.say("It left today as EX99.")
    assert "EX99" in last(shop.user)


@pytest.mark.parametrize("second", [Parcel(sent=True), Parcel()])
async def test_a_second_report_that_cannot_be_priced_asks_the_admins_for_a_remedy(shop, second):
    await add(shop, **order_columns([Parcel(delivered_on=days_ago(5)), second]))
    await report_twice(shop, "2001")
    assert "This is a further report" in card(shop.admin) and "Approve" not in labels(shop.admin)
    assert "added" in await ask(shop, "2001", "It never came, I said.")
    assert len(await cases(shop)) == 2 and not await statuses(shop)


@pytest.mark.parametrize(("total", "money"), [("30", "refund of €30.00"), ("0", "")])
async def test_an_order_that_never_left_is_cancelled_and_then_said_to_be(shop, total, money):
    await add_order(shop, "2001", total, delivered_on=None, expected_on=days_ago(3))
    await report_twice(shop, "2001")
    assert "A replacement" not in labels(shop.user)
    await shop.user.tap("Cancel the order")
    assert "Don’t ship" in card(shop.admin)
    await shop.admin.tap("Approve")
    told = await ask(shop, "2001")
    assert "Order 2001 is cancelled." in told and money in told and "no record" not in told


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
