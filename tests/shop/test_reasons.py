"""What an admin can tell a customer from a card, and what /order shows."""

import pytest

from bot.api import Amendment
from bot.shop.orders.extract import AMOUNT_ANSWER
from bot.shop.orders.samples import EMAIL
from bot.store.tables import HandoffLine, Outgoing, Step
from tests.support.shop import approve, card, last, ledger, open_shop, request


@pytest.mark.parametrize(
    ("typed", "amount", "reason"),
    [
        ("40", "40", ""),
        ("12,50", "12,50", ""),
        ("12, 50 euro", "12, 50 euro", ""),
        ("€40, box", "€40", "box"),
        ("12,50 EUR. È usato", "12,50 EUR", "È usato"),
        ("40: 2 mugs are missing", "40", "2 mugs are missing"),
        ("40 - used\nand dirty", "40", "used\nand dirty"),
        ("40\nused", "40", "used"),
        ("10 euros less than that", "10 euros less than that", ""),
    ],
)
def test_a_reason_follows_an_amount_after_a_separator(typed, amount, reason):
    assert Amendment("", "", AMOUNT_ANSWER).split(typed) == (amount, reason)


async def test_the_customer_reads_why_an_amount_is_lower(bench):
    await open_shop(bench)
    await request(bench.user, "1001")
    await bench.admin.tap("Lower amount")
    await bench.admin.say("70, the sale price was lower")
    assert "€70.00" in last(bench.user) and "Reason: «the sale price was lower»" in last(bench.user)
    await bench.admin.tap("Pay less")
    assert "at most €69.99" in await bench.admin.say("75")
    await bench.admin.tap("Pay less")
    await bench.admin.say("55, one mug came back chipped")
    assert all(each in last(bench.user) for each in ("€55.00", "€80.00", "came back chipped"))
    await bench.admin.tap("Pay less")
    await bench.admin.say("54")
    await bench.admin.tap("Mark paid")
    assert await ledger(bench) == [("1001", "54.00", "paid")]


async def test_the_customer_reads_why_a_refund_is_called_off(bench):
    await open_shop(bench)
    await approve(bench, "1001")
    await bench.admin.tap("Call it off, with a reason")
    await bench.admin.say("The parcel was empty.")
    assert "was cancelled" in last(bench.user) and "The parcel was empty." in last(bench.user)
    assert await ledger(bench) == [("1001", "80.00", "cancelled")]


async def test_an_admin_writes_from_a_card_and_gets_the_reply(bench):
    await open_shop(bench)
    await request(bench.user, "1001")
    await bench.admin.tap("Write to them")
    await bench.admin.say("Is the box still sealed?")
    assert "Is the box still sealed?" in last(bench.user)
    await bench.user.say("Yes, never opened")
    assert "Yes, never opened" in last(bench.admin)
    shown = await bench.admin.say("/order 1001")
    assert "still sealed" in shown and "never opened" in shown
    await bench.admin.tap("Approve")
    assert "is approved" in last(bench.user)


async def test_order_keeps_an_ended_chat_until_it_is_erased_and_omits_other_orders(bench):
    await open_shop(bench)
    await request(bench.user, "1001")
    await bench.user.say("/human")
    for asked, answer in (
        ("Where is the lid of the teapot?", "We will send a new lid."),
        ("The lamp in order 1002 hums at night", "Try another bulb."),
        ("In order 1001 a cup is missing too", "We will add a cup."),
    ):
        await bench.user.say(asked)
        await bench.admin.say(answer, reply_to=bench.admin.messages[-1].id)
    await bench.admin.tap("Hand back")
    shown = await bench.admin.say("/order 1001")
    assert all(words in shown for words in ("the lid", "a new lid", "cup is missing", "add a cup"))
    assert "hums" not in shown and "bulb" not in shown
    await bench.user.say("/export")
    assert b"a new lid" in bench.user.messages[-1].file.data
    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    assert not await bench.rows(HandoffLine)


async def test_order_shows_the_facts_the_requests_and_the_messages(bench):
    await open_shop(bench)
    await bench.user.say(f"/refund 1002 {EMAIL} the lamp is too tall for my desk")
    await bench.user.tap("Request refund")
    await bench.user.say(f"/refund 1001 {EMAIL} I do not like the colour of these")
    await bench.user.tap("Request refund")
    shown = await bench.admin.say("/order #1002")
    for fact in EMAIL, "€120.00", "Desk lamp", "Delivered", "€60.00", "too tall":
        assert fact in shown
    assert "colour" not in shown
    assert "refund of €60.00 for order 1002" in await bench.admin.tap("Open card")
    await bench.admin.say(f"/order {EMAIL.upper()}")
    assert "Nobody has proved" in await bench.admin.tap("1003")
    assert "no order for «9999»" in await bench.admin.say("/order 9999")
    await bench.admin.say("/order")
    assert "colour" in await bench.admin.say("1001")
    assert "Only an admin" in await bench.user.say("/order 1002")
    assert "order 1002" in card(bench.admin)
    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    stored = [x.text for x in await bench.rows(Outgoing)] + [
        x.result for x in await bench.rows(Step)
    ]
    assert "too tall" not in str(stored)
