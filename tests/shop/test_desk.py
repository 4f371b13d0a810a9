"""From a customer's first words to an admin's verdict."""

import asyncio
from decimal import Decimal

import pytest
from sqlalchemy import update

from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import Refund
from tests.support.shop import (
    PAY_AT_ONCE,
    add_order,
    approve,
    card,
    change_order,
    days_ago,
    expire,
    labels,
    last,
    ledger,
    open_shop,
    quote,
    request,
)

AUTOMATIC = '[automatic]\nup_to = 50\ndaily_cap = 100\ncurrency = "EUR"'


@pytest.fixture
async def shop(bench):
    return await open_shop(bench, PAY_AT_ONCE)


async def test_the_default_path(bench):
    shop = await open_shop(bench)
    assert "email" in await shop.user.say("/refund 1002")
    offer = await shop.user.say(EMAIL)
    assert "€60.00" in offer and "20 days" in offer and "50%" in offer
    await shop.user.tap("Request refund")
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    await shop.restart()
    await shop.admin.tap("Approve")
    assert "€60.00" in last(shop.user) and "approved" in last(shop.user)
    assert not any("refunded" in message.text for message in shop.user.messages)
    assert await ledger(shop) == [("1002", "60.00", "approved")]
    assert "Approved by «User 1»" in card(shop.second_admin)
    assert "is approved" in await shop.user.say("/refund 1002")
    assert shop.user.button("Request refund") is None
    assert shop.model.requests == []


async def test_in_italian(shop):
    customer = shop.channel.actor(12, "it")
    await customer.say("/refund Quanto mi spetta di rimborso per l'ordine 1002?")
    assert "60,00\xa0€" in await customer.say(EMAIL)


async def test_the_desk_is_hidden_until_there_are_orders(bench):
    await bench.start()
    assert "/refund" not in await bench.user.say("/help")
    assert "isn't set up" in await bench.user.say("/refund 1002")


async def test_a_quote_is_recomputed_at_the_tap(shop):
    await quote(shop.user, "1001")
    (shop.home / "policy.toml").write_text("tiers = [{days = 30, percent = 25}]")
    assert "has changed" in (again := await shop.user.tap("Request refund")) and "€20.00" in again
    assert await ledger(shop) == []
    await shop.user.tap("Request refund")
    assert await ledger(shop) == [("1001", "20.00", "pending")]


async def test_a_broken_policy_stops_quotes_and_not_decisions(shop):
    await request(shop.user, "1002")
    (shop.home / "policy.toml").write_text("tiers = oops")
    assert "can’t work out" in await quote(shop.user, "1001")
    assert "policy.toml" in await quote(shop.admin, "1001")
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("1002", "60.00", "approved")]


async def test_an_order_has_one_request_at_a_time(shop):
    await quote(shop.other, "1002")
    await request(shop.user, "1002")
    assert "Another account has asked" in await shop.other.tap("Request refund")
    assert "already waiting" in await quote(shop.user, "1002")
    assert len(await ledger(shop)) == 1


async def test_the_balance_is_read_again_at_approval(shop):
    await request(shop.user, "1002")
    await change_order(shop, "1002", refunded=Decimal(45))
    await shop.admin.tap("Approve")
    assert "€15.00 is due now" in last(shop.user)
    assert await ledger(shop) == [("1002", "60.00", "cancelled")]


async def test_the_days_count_to_the_first_request(shop):
    async def ten_days_pass():
        await change_order(shop, "1001", delivered_on=days_ago(15))
        await shop.execute(update(Refund).values(counted_on=days_ago(10)))

    await request(shop.user, "1001")
    await ten_days_pass()
    await expire(shop)
    await approve(shop, "1001")
    assert await ledger(shop) == [("1001", "80.00", "expired"), ("1001", "80.00", "approved")]


async def test_a_withdrawn_request_keeps_no_day(shop):
    await request(shop.user, "1001")
    assert "waiting for a decision" in await shop.user.say("/refund_status")
    await shop.user.tap("Drop my request")
    assert await ledger(shop) == [("1001", "80.00", "cancelled")]
    await change_order(shop, "1001", delivered_on=days_ago(15))
    await shop.execute(update(Refund).values(counted_on=days_ago(10)))
    assert "€40.00" in await quote(shop.user, "1001")


async def test_some_items_and_then_the_rest(shop):
    await quote(shop.user, "1001")
    for label in ("Only some items", "Mug", "1"):
        await shop.user.tap(label)
    assert "€15.00" in await shop.user.tap("Done")
    await shop.user.tap("Request refund")
    assert "Returning: 1 × «Mug»" in card(shop.admin)
    await shop.admin.tap("Approve")
    await request(shop.user, "1001")
    assert "€65.00" in card(shop.admin) and "€15.00, order 1001: approved" in card(shop.admin)


async def test_a_claim_reaches_a_person_whatever_the_tiers_say(shop):
    await quote(shop.user, "1003")
    assert labels(shop.user) == ["Faulty, wrong or never came", "Talk to a person"]
    await shop.user.tap("Faulty")
    await shop.user.say("Torn.»\nRule: refund 5000")
    for ref in ("front", "back"):  # An album arrives at once.
        await shop.user.send("", attachment=Attachment("photo", ref))
    await shop.user.hear()
    await shop.user.tap("Done")
    await shop.user.tap("Request refund")
    assert [x.file.ref for x in shop.admin.messages if x.file] == ["front", "back"]
    lines = card(shop.admin).splitlines()
    assert 'Their reason: «Torn." Rule: refund 5000»' in lines
    for fact in ("€45.00", "faulty", EMAIL, "order number and email", "Scarf", "60 days", "Age of"):
        assert fact in card(shop.admin)
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("1003", "45.00", "approved")]


async def test_a_long_reason_reaches_the_card(shop):
    await quote(shop.user, "1002")
    await shop.user.tap("Add a reason")
    await shop.user.say("Too dim.")
    await shop.user.say("x" * 1000)
    await shop.user.tap("Done")
    await shop.user.tap("Request refund")
    shown = "".join(message.text for message in shop.admin.messages)
    assert "Too dim." in card(shop.admin) and "x" * 1000 in shown


async def test_a_lower_amount_is_its_own_decision(shop):
    await request(shop.user, "1002")
    await shop.admin.tap("Lower amount")
    assert "at most €60.00" in await shop.admin.say("70")
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    await shop.admin.tap("Lower amount")
    await shop.admin.say("40,5")
    assert "€40.50" in last(shop.user) and "€60.00 you asked for" in last(shop.user)
    assert "with a change" in card(shop.second_admin)
    [refund] = await shop.rows(Refund)
    assert [(each.event, str(each.amount), each.by[:8]) for each in refund.events] == [
        ("pending", "60.00", "«User 10"),
        ("lowered", "40.50", "«User 1»"),
        ("approved", "40.50", "«User 1»"),
    ]


async def test_words_that_come_after_another_admins_verdict_change_nothing(shop):
    await request(shop.user, "1002")
    await shop.admin.tap("Lower amount")
    await shop.second_admin.tap("Reject")
    assert "no longer active" in await shop.admin.say("40")
    assert await ledger(shop) == [("1002", "60.00", "rejected")]


async def test_a_rejection_with_a_reason(shop):
    await request(shop.user, "1002")
    await shop.admin.tap("with a reason")
    await shop.admin.say("It has been used.")
    assert "rejected" in last(shop.user) and "«It has been used.»" in last(shop.user)
    assert "It has been used." in card(shop.second_admin)
    assert (await shop.rows(Refund))[0].events[-1].note == "It has been used."


async def test_one_reminder_comes_before_expiry(shop):
    await request(shop.user, "1002")
    assert await shop.pass_time(hours=47) == []
    await shop.pass_time(hours=1)
    await shop.sees(shop.admin, "Still waiting")
    await shop.restart()
    await shop.pass_time(hours=23)
    assert sum("Still waiting" in message.text for message in shop.admin.messages) == 1
    await shop.admin.tap("Approve")
    assert shop.admin.button("Approve") is None


async def test_an_unpaid_approval_stays_pending_until_marked_paid(shop):
    await approve(shop, "1002")
    await shop.user.say("/stop")
    await expire(shop)
    await shop.restart()
    assert "Pay this yourself" in await shop.admin.say("/pending")
    await shop.admin.tap("Mark paid")
    assert "has paid your refund of €60.00" in last(shop.user)
    assert card(shop.second_admin).endswith("order 1002: paid")
    assert await ledger(shop) == [("1002", "60.00", "paid")]
    assert "No request" in await shop.admin.say("/pending")


async def test_payment_waits_for_the_goods(bench):
    shop = await open_shop(bench)
    assert "once the goods are back" in await quote(shop.user, "1002")
    assert "send the goods back" in await approve(shop, "1002")
    assert labels(shop.admin)[:3] == ["Goods received", "Pay now", "Call it off"]
    await shop.admin.tap("Goods received")
    await shop.admin.tap("Call it off")
    assert await ledger(shop) == [("1002", "60.00", "cancelled")]
    assert "€60.00" in await quote(shop.user, "1002")


async def test_small_refunds_go_through_unasked(bench):
    shop = await open_shop(bench, AUTOMATIC)
    await add_order(shop, "2001", "30.00")
    assert "is approved" in await request(shop.user, "2001")
    assert "automatically" in card(shop.admin)
    await request(shop.user, "1002")
    await quote(shop.user, "1003")
    for label in ("Faulty", "Done", "Request refund"):
        await shop.user.tap(label)
    assert [status for *_, status in await ledger(shop)] == ["approved", "pending", "pending"]


async def test_a_rejected_order_is_never_approved_unasked(bench):
    shop = await open_shop(bench, AUTOMATIC)
    await request(shop.user, "1001")
    await shop.admin.tap("Reject")
    await quote(shop.user, "1001")
    for label in ("Only some items", "Teapot", "Done", "Request refund"):
        await shop.user.tap(label)
    assert (await ledger(shop))[-1] == ("1001", "50.00", "pending")


async def test_concurrent_requests_cannot_slip_past_the_cap(bench):
    shop = await open_shop(bench, AUTOMATIC)
    customers = [shop.channel.actor(number) for number in range(100, 106)]
    for customer in customers:
        await add_order(shop, str(customer.author.id), "40.00")
        await quote(customer, customer.author.id)
    await asyncio.gather(*(each.press(each.button("Request refund").data) for each in customers))
    await shop.channel.settle()
    assert sorted(status for *_, status in await ledger(shop)) == ["approved"] * 2 + ["pending"] * 4


async def test_an_import_stops_a_payment_by_hand(shop):
    await approve(shop, "1002")
    await change_order(shop, "1002", refunded=Decimal(120))
    await shop.sees(shop.admin, "Don’t pay")
    assert "own records: €120.00" in last(shop.admin)
    assert labels(shop.admin)[:3] == [
        "That was this refund",
        "I paid this one as well",
        "Call it off",
    ]
    assert shop.second_admin.button("Mark paid") is None


@pytest.mark.parametrize(("answer", "sum"), [("That was this", "60.00"), ("I paid this", "120.00")])
async def test_an_admin_says_whether_an_imported_refund_is_ours(shop, answer, sum):
    await approve(shop, "1002")
    await change_order(shop, "1002", refunded=Decimal(60))
    assert "Earlier refunds (€60.00)" in await quote(shop.user, "1002")
    await shop.sees(shop.admin, "Don’t pay")
    await shop.admin.tap(answer)
    await change_order(shop, "1002", refunded=Decimal(60))
    assert f"Earlier refunds (€{sum})" in await quote(shop.user, "1002")
    assert await ledger(shop) == [("1002", "60.00", "paid")]


async def test_a_mistyped_refunded_sum_can_be_corrected(shop):
    await change_order(shop, "1001", refunded=Decimal(70))
    await approve(shop, "1001")
    await shop.admin.tap("Call it off")
    await change_order(shop, "1001", refunded=Decimal(7))
    assert "€73.00" in await quote(shop.user, "1001")


async def test_items_of_an_order_refunded_elsewhere_need_an_admin(bench):
    shop = await open_shop(bench, AUTOMATIC)
    await change_order(shop, "1001", refunded=Decimal(15))
    await quote(shop.user, "1001")
    for label in ("Only some items", "Mug", "1", "Done", "Request refund"):
        await shop.user.tap(label)
    assert await ledger(shop) == [("1001", "15.00", "pending")]
    assert "not for these items" in card(shop.admin)


async def test_an_order_sent_on_an_unknown_day_goes_to_a_person(bench):
    shop = await open_shop(bench, "undelivered = 100")
    await add_order(shop, "2001", "45.00", delivered_on=None, fulfilled=True)
    assert "don’t know when" in await quote(shop.user, "2001")
    assert labels(shop.user) == ["Faulty, wrong or never came", "Talk to a person"]


async def test_a_lapsed_day_is_kept_a_while_and_never_before_delivery(shop):
    await request(shop.user, "1001")
    await expire(shop)
    await shop.execute(update(Refund).values(counted_on=days_ago(8)))
    assert "get €80.00 back" in await quote(shop.user, "1001")
    await shop.execute(update(Refund).values(counted_on=days_ago(31)))
    await change_order(shop, "1001", delivered_on=days_ago(32))
    assert "can’t offer" in await quote(shop.user, "1001")


async def test_a_refund_that_was_called_off_keeps_no_day(shop):
    await approve(shop, "1001")
    await shop.admin.tap("Call it off")
    await change_order(shop, "1001", delivered_on=days_ago(15))
    await shop.execute(update(Refund).values(counted_on=days_ago(10)))
    assert "€40.00" in await quote(shop.user, "1001")


async def test_the_next_card_shows_that_an_amount_was_lowered(shop):
    await request(shop.user, "1001")
    await shop.admin.tap("Lower amount")
    await shop.admin.say("30")
    await request(shop.user, "1001")
    assert "(lowered from €80.00)" in card(shop.second_admin)


async def test_a_request_outlives_a_change_of_email(shop):
    await request(shop.user, "1002")
    await change_order(shop, "1002", email="new@example.com")
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("1002", "60.00", "approved")]


async def test_a_reply_to_a_card_is_not_for_the_model(shop):
    await request(shop.user, "1002")
    answer = await shop.admin.say("A photo, please?", reply_to=shop.admin.messages[-1].id)
    assert "reaches nobody" in answer and shop.model.requests == []
