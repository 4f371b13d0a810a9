"""Sending goods back, products that are not taken back, and orders that ship meanwhile."""

from decimal import Decimal

import pytest

from bot.locales.catalogue import written_date
from bot.shop.orders.samples import EMAIL
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Refund, RefundStage
from tests.shop.test_quotes import ITEMS, due, order, refund
from tests.support.shop import (
    PAY_AT_ONCE,
    add_order,
    approve,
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
from tests.support.woocommerce_server import WooServer

ADDRESS = 'return_address = """\nReturns {desk}\n1 High Street\n"""\n'
SHOWN = "Returns {desk}\n1 High Street"
SHIPPED = [{"fulfilled": True}, {"partly_shipped": True}, {"tracking_number": "AB123"}]


@pytest.mark.parametrize("age", [2, 25])
async def test_a_card_has_no_sentence_that_addresses_the_customer(bench, age):
    shop = await open_shop(bench, 'country = "IT"')
    await add_order(shop, "7001", Decimal(40), shipped_on=days_ago(age + 3), delivered_on=None)
    offer = await quote(shop.user, "7001")
    assert "You pay the return postage" in offer and ("send /human" in offer) == (age > 14)
    await shop.user.tap("Request refund")
    rule = card(shop.admin).partition("Rule:")[2].partition("Earlier refunds")[0]
    assert "we refund" in rule and "you" not in rule.lower()


async def test_an_approval_says_where_by_when_and_who_pays(bench):
    shop = await open_shop(bench, ADDRESS + "return_days = 10")
    assert "You pay the return postage" in await quote(shop.user, "1001")
    await shop.user.tap("Request refund")
    assert "don’t send anything yet" in (early := await quote(shop.user, "1001")) and SHOWN in early
    await shop.admin.tap("Approve")
    facts = SHOWN, f"by {written_date(days_ago(-10), 'en')}", "You pay the return postage"
    assert all(fact in last(shop.user) for fact in facts)
    await shop.pass_time(days=2)
    for question in f"/refund where do I send 1001? {EMAIL}", "/refund_status":
        answer = await shop.user.say(question)
        assert all(fact in answer for fact in facts) and "can’t offer" not in answer
    await shop.admin.tap("Goods received")
    assert SHOWN not in last(shop.user) + await shop.user.say("/refund_status")


async def test_a_question_about_posting_is_about_the_open_return(bench):
    shop = await open_shop(bench, ADDRESS)
    for customer in shop.user, shop.other:
        await customer.say("/agent shop")
    await approve(shop, "1002")
    await shop.pass_time(days=2)
    assert SHOWN in await shop.user.say("where do I send the parcel?")
    assert "order 1002" not in await shop.other.say("where do I send the parcel?")


async def test_keeping_the_goods_of_an_approved_return_is_told_to_the_admins(bench):
    shop = await open_shop(bench, ADDRESS)
    await shop.user.say("/agent shop")
    await approve(shop, "1002")
    words = "I will keep the order, it suits the room after all"
    assert "already approved" in await shop.user.say(words)
    await shop.user.say("yes")
    assert words in last(shop.admin) and "no longer wants" in last(shop.admin)


async def test_news_of_a_posted_return_reaches_a_person(bench):
    words = "I have posted it, tracking RR123456789IT"
    shop = await open_shop(bench, ADDRESS)
    await shop.user.say("/agent shop")
    await approve(shop, "1002")
    assert "to a person" in await shop.user.say(words)
    assert words in last(shop.admin) and "waiting for the goods" in last(shop.admin)


async def test_a_shop_that_pays_at_once_still_gives_its_address(bench):
    shop = await open_shop(bench, PAY_AT_ONCE + ADDRESS + 'return_postage = "shop"')
    assert SHOWN in (said := await approve(shop, "1001")) and "We pay the return postage" in said


async def test_without_an_address_both_sides_are_told(bench):
    shop = await open_shop(bench)
    assert "For the return address, send /human" in await approve(shop, "1001")
    assert "no return_address" in card(shop.admin)


def test_a_fee_is_taken_once_for_each_return():
    bought, fee = order("100.00", items=ITEMS), {"return_fee": {"eur": "4.90"}}
    assert due(bought, **fee) == "95.10"
    assert due(bought, [refund("95.10")], **fee) == "0.00"
    assert due(bought, items={"Mug": 1}, **fee) == "10.10"
    assert due(bought, [refund("10.10", items={"Mug": 1})], **fee) == "80.10"
    assert due(order("3.00"), **fee) == "0.00"
    assert due(order("100.00", currency="USD"), **fee) == "100.00"
    assert due(order("100.00", delivered_on=None), undelivered=100, **fee) == "100.00"


async def test_a_request_keeps_its_fee(bench):
    shop = await open_shop(bench, "return_fee = { EUR = 5 }")
    assert "fee of €5.00" in await quote(shop.user, "1001")
    await shop.user.tap("Request refund")
    (shop.home / "policy.toml").write_text("return_fee = { EUR = 9 }")
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("1001", "75.00", "approved")]


@pytest.mark.parametrize("country", [{}, {"country": "IT"}])
def test_excluded_products_are_left_out(country):
    bought, policy = order("105.00", shipping=5, items=ITEMS), {"excluded": ["POT"], **country}
    assert due(bought, **policy) == "30.00"
    assert due(bought, items={"Pot": 1}, **policy) == "0.00"
    assert due(bought, items={"Pot": 1, "Mug": 1}, **policy) == "15.00"
    assert due(bought, [refund(30, items={"Mug": 2})], **policy) == "0.00"
    assert due(order("105.00", items=ITEMS, splittable=False), **policy) == "0.00"


@pytest.mark.parametrize(
    ("entry", "name", "excluded"),
    [
        ("gift cards", "E-Giftcard 50", True),
        ("personalizz", "Accappatoio (Personalizzato)", True),
        ("gravé", "BRACELET GRAVE", True),
        ("tea", "White apron", False),
        ("bras", "Bracelet", False),
    ],
)
def test_an_entry_matches_from_the_start_of_a_word(entry, name, excluded):
    assert RefundPolicy(excluded=[entry]).excludes(name) == excluded


async def test_the_quote_names_what_is_excluded(bench):
    shop = await open_shop(bench, 'excluded = ["tea-pot", "Desk Lamp"]')
    offer = await quote(shop.user, "1001")
    assert "€30.00" in offer and "unless they are faulty: 1 × «Teapot»" in offer
    await shop.user.tap("Request refund")
    assert [each.items for each in await shop.rows(Refund)] == [{"Mug": 2}]
    assert "can’t offer" in await quote(shop.user, "1002")
    assert labels(shop.user) == ["Faulty, wrong or never came", "Talk to a person"]


@pytest.mark.parametrize(
    ("words", "buttons"),
    [
        ("1001", ["Request refund", "Only some items", "Faulty, wrong or never came"]),
        ("1001, the teapot", ["Request refund", "Change the items", "Faulty, wrong or never came"]),
        ("1001 except the mug", ["Mug", "Teapot", "Everything"]),
        ("1001, only the teapot, the rest is lovely", ["Done", "+ Mug", "Pick again"]),
        ("1002 is broken", ["Faulty, wrong or never came", "No, just a return"]),
        ("1002", ["Request refund", "Faulty, wrong or never came", "Add a reason or photos"]),
        ("1002, it is too dim for my desk", ["Request refund", "Faulty, wrong or never came"]),
        ("2001", ["Cancel the order", "Faulty, wrong or never came", "Talk to a person"]),
    ],
)
async def test_a_quote_offers_the_likeliest_three_steps(bench, words, buttons):
    shop = await open_shop(bench)
    await add_order(shop, "2001", "45.00", delivered_on=None)
    await shop.user.say(f"/refund {EMAIL} {words}")
    assert labels(shop.user) == buttons


@pytest.mark.parametrize(
    ("words", "offer"),
    [("one mug", "€15.00"), ("the mugs", "€30.00"), ("the teapot", "unless they are faulty")],
)
async def test_the_item_that_a_message_names_is_quoted(bench, words, offer):
    shop = await open_shop(bench, 'excluded = ["teapot"]')
    said = await shop.user.say(f"/refund {words} of order 1001, {EMAIL}")
    assert offer in said and ("can’t offer" in said) == (words == "the teapot")


async def test_money_in_place_of_a_waiting_replacement_is_a_claim(bench):
    shop = await open_shop(bench)
    await quote(shop.user, "1001")
    for label in "Faulty", "Teapot", "Done", "Done", "replacement":
        await shop.user.tap(label)
    assert "faulty, wrong or missing?" in await quote(shop.user, "1001")
    for label in "Faulty", "Done", "Request refund":
        await shop.user.tap(label)
    assert await ledger(shop) == [("1001", "50.00", "pending")]
    assert "not made good twice" in card(shop.admin)


async def test_an_approved_discount_is_taken_off_an_automatic_refund(bench):
    shop = await open_shop(bench, '[automatic]\nup_to = 99\ncurrency = "EUR"')
    await shop.user.say(f"/refund can I have 20% back on order 1001? {EMAIL}")
    await shop.user.tap(labels(shop.user)[0])
    await shop.admin.tap("Approve")
    await request(shop.user, "1001")
    assert await ledger(shop) == [("1001", "16.00", "approved"), ("1001", "64.00", "approved")]


async def test_the_rule_for_cancelled_orders_does_not_top_up_a_cancellation(bench):
    shop = await open_shop(bench, "undelivered = 50\ncancelled = 100")
    await add_order(shop, "2001", "40.00", delivered_on=None)
    await approve(shop, "2001")
    await change_order(shop, "2001", cancelled=True)
    assert "can’t offer" in await quote(shop.user, "2001")


async def test_items_that_are_picked_are_not_asked_for_again_by_a_claim(bench):
    shop = await open_shop(bench)
    await quote(shop.user, "1001")
    for label in "Only some items", "Mug", "1", "Done", "Faulty", "Done", "Request refund":
        await shop.user.tap(label)
    assert [(x.claim, x.items) for x in await shop.rows(Refund)] == [(True, {"Mug": 1})]


@pytest.fixture
async def woo(monkeypatch):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("ships", [False, True])
async def test_a_live_order_is_read_again_before_its_cancellation_is_paid(woo, bench, ships):
    shop, live = await open_shop(bench), woo.add_order("3001", EMAIL, "30.00")
    await quote(shop.user, "3001")
    await shop.user.tap("Cancel the order")
    await shop.user.tap("Cancel the order")
    if ships:
        live |= {"status": "completed", "date_completed": f"{days_ago(1)}T09:00:00"}
    await shop.admin.tap("Approve")
    [held] = await shop.rows(Refund)
    assert held.stage == (RefundStage.NEEDS_REVIEW if ships else RefundStage.PAID)
    assert (live["status"] == "completed") == ships
    assert ("was sent before" in last(shop.user)) == ships
    assert ("Order 3001 is cancelled" in last(shop.user)) != ships


@pytest.fixture
async def unsent(bench):
    shop = await open_shop(bench, PAY_AT_ONCE + ADDRESS + "undelivered = 100")
    await add_order(shop, "2001", "45.00", delivered_on=None)
    await request(shop.user, "2001")
    return shop


@pytest.mark.parametrize("change", SHIPPED)
async def test_an_order_that_ships_before_approval_is_not_paid_as_undelivered(unsent, change):
    assert "Don’t ship" in card(unsent.admin)
    await change_order(unsent, "2001", **change)
    await unsent.sees(unsent.admin, "Approve now cancels the request")
    await unsent.admin.tap("Approve")
    assert "has been sent since the request" in last(unsent.user)
    assert await ledger(unsent) == [("2001", "45.00", "cancelled")]


async def test_an_order_that_ships_before_payment_is_held(unsent):
    await unsent.admin.tap("Approve")
    assert SHOWN not in last(unsent.user)
    await change_order(unsent, "2001", shipped_on=days_ago(0))
    await unsent.sees(unsent.admin, "Don’t pay")
    await unsent.admin.tap("Go ahead")
    assert SHOWN in last(unsent.user)
    assert labels(unsent.admin)[:3] == ["Goods received", "Pay now", "Call it off"]


async def test_a_partly_shipped_order_goes_to_a_person(bench):
    shop = await open_shop(bench, "undelivered = 100")
    await add_order(shop, "2001", "45.00", delivered_on=None, partly_shipped=True)
    assert "Only part of the order" in await quote(shop.user, "2001")
    assert "Request refund" not in labels(shop.user)
