"""Returning or cancelling only some of an order."""

from decimal import Decimal

import pytest

from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from bot.shop.parcels import Parcel, order_columns
from bot.shop.tables import Refund
from tests.shop.test_case_flows import shop, woo  # noqa: F401
from tests.support.shop import add_order, card, change_order, days_ago, labels, last, ledger

ITEMS = [
    {"name": "Mug", "quantity": 2, "price": "15.00"},
    {"name": "Teapot", "quantity": 1, "price": "50.00"},
    {"name": "Towel", "quantity": 1, "price": "20.00"},
]
FIRST = Parcel(shipped_on=days_ago(5), delivered_on=days_ago(3), items={"Mug": 2, "Towel": 1})


def parcels(**teapots):
    return order_columns([FIRST, Parcel(items={"Teapot": 1}, **teapots)])


@pytest.fixture
async def desk(shop):  # noqa: F811
    """Order 501 is delivered. Of order 504, the teapot is still in the shop."""
    await add_order(shop, "501", "106.00", items=ITEMS, shipping=Decimal(6))
    await add_order(shop, "504", "106.00", items=ITEMS, shipping=Decimal(6), **parcels())
    return shop


async def test_all_but_one_item_is_quoted_at_once_and_the_rest_is_named_later(desk):
    offer = await desk.about("refund", "I'll send back everything but the teapot,", "501")
    assert "€50.00" in offer and "Returning: 2 × «Mug», 1 × «Towel»" in offer
    await desk.user.tap("Request refund")
    await desk.admin.tap("Approve")
    offer = await desk.user.say("/refund 501")
    assert "€56.00" in offer and "the rest of the order: 1 × «Teapot»" in offer
    await desk.user.tap("Request refund")
    assert "the rest of the order: 1 × «Teapot»" in card(desk.admin)


@pytest.mark.parametrize("answer", ["all but the mugs", "not the mug"])
async def test_an_item_that_an_answer_leaves_out_is_not_the_one_picked(desk, answer):
    await desk.user.say(f"/refund 501 {EMAIL}")
    await desk.user.tap("Only some items")
    assert "1 × «Teapot», 1 × «Towel»" in await desk.user.say(answer)
    assert "€70.00" in await desk.user.tap("Done")


@pytest.mark.parametrize("topic", ["refund", "cancel"])
@pytest.mark.parametrize(
    "words",
    [
        "Just the towel, please. I still want the teapot.",
        "I'm keeping the teapot but sending back the towel,",
        "The towel, not the teapot,",
    ],
)
async def test_a_message_that_sets_an_item_apart_is_not_offered_everything(desk, topic, words):
    unshipped = {"fulfilled": False, "delivered_on": None} if topic == "cancel" else {}
    await add_order(desk, "505", "70.00", items=ITEMS[1:], **unshipped)
    heard = await desk.about(topic, words, "505")
    assert "€70.00" not in heard
    heard = await desk.user.tap("Done" if "Done" in labels(desk.user) else "Towel")
    if "Done" in labels(desk.user):
        heard = await desk.user.tap("Done")
    assert "€20.00" in heard


async def test_the_mug_may_be_one_of_two_and_the_mugs_are_both(desk):
    assert "How many" in await desk.about("refund", "I want to return the mug,", "501")
    assert "€15.00" in await desk.user.tap("1")
    assert "€30.00" in await desk.user.say("/refund 501 the mugs")


async def test_the_whole_order_is_meant_although_an_item_was_named_before(desk):
    await desk.about("claim", "The teapot is not what I hoped for,", "501")
    assert "€106.00" in await desk.about("refund", "No, I meant to return the whole order")


async def test_a_refund_of_a_lost_parcel_is_not_taken_for_a_return(desk):
    await desk.about("refund", "My parcel never came, I want my money back,", "501")
    assert labels(desk.user)[:2] == ["Faulty, wrong or never came", "No, just a return"]


@pytest.mark.parametrize("policy", ["", 'country = "IT"'])
@pytest.mark.parametrize("intent", ["cancel", "refund"])
async def test_an_unsent_item_of_a_split_order_is_cancelled_and_not_awaited(desk, policy, intent):
    (desk.home / "policy.toml").write_text(f'return_address = "Via Roma 1"\n{policy}')
    question = await desk.about(intent, "I no longer want the teapot,", "504")
    assert "but not 1 × «Teapot»" in question and "€50.00" in question
    await desk.user.say("yes")
    assert "Urgent" in card(desk.admin) and "Don’t ship" in card(desk.admin)
    await desk.admin.tap("Approve")
    assert "will come without 1 × «Teapot»" in last(desk.user)
    assert not any("Via Roma" in message.text for message in desk.user.messages)
    await desk.admin.tap("Mark paid")
    assert await ledger(desk) == [("504", "50.00", "paid")]
    assert "can’t cancel" in await desk.about("cancel", "Cancel the teapot,", "504")


async def test_an_item_that_leaves_before_the_approval_is_not_refunded(desk):
    await desk.about("cancel", "Cancel what is still to come,", "504")
    await desk.user.say("yes")
    await change_order(desk, "504", **parcels(shipped_on=days_ago(0)))
    await desk.admin.tap("Approve")
    assert await ledger(desk) == [("504", "50.00", "cancelled")]


async def test_a_delivered_item_of_a_split_order_is_not_cancelled(desk):
    assert "can’t cancel" in await desk.about("cancel", "Cancel the mugs,", "504")


async def test_an_item_that_is_still_in_the_shop_is_not_replaced(desk):
    await desk.about("claim", "The teapot is missing,", "504")
    assert "has yet to send 1 × «Teapot»" in await desk.user.tap("Done")
    await desk.user.say("no")
    assert "stays as it is" in await desk.user.tap("Keep it")


async def test_an_ok_after_the_photo_goes_on_to_the_remedy(desk):
    await desk.about("claim", "The teapot is broken,", "501")
    await desk.user.tap("Done")
    await desk.user.say("", attachment=Attachment("photo", "shards"))
    assert "a refund of €50.00" in await desk.user.say("ok")


async def test_a_live_order_that_leaves_before_the_customers_tap_gets_no_card(woo, shop):  # noqa: F811
    order = woo.add_order("502", EMAIL, "106.00")
    await shop.about("cancel", "Cancel it,", "502")
    order.update(status="completed", date_completed=f"{days_ago(0)}T00:00:00")
    assert "has already left the shop" in await shop.user.tap("Cancel the order")
    assert not await shop.rows(Refund)


@pytest.mark.parametrize(
    ("words", "amount"),
    [
        ("yes, but only one mug", "€15.00"),
        ("no just the teapot", "€50.00"),
        ("but I'll keep the mugs", "€70.00"),
    ],
)
async def test_typed_items_correct_a_quote(desk, words, amount):
    await desk.about("refund", "I want to return", "501")
    assert amount in await desk.user.say(words)
    await desk.user.say("yes")
    assert await ledger(desk) == [("501", amount[1:], "pending")]


@pytest.mark.parametrize(
    ("order", "words"), [("1002", "Why only half?"), ("501", "but why not all of it")]
)
async def test_a_question_about_the_amount_gets_its_reason_and_keeps_the_quote(desk, order, words):
    offer = await desk.user.say(f"/refund {order} {EMAIL}")
    answer = await desk.user.say(words)
    assert "follows the shop’s rules" in answer and offer in answer
    assert "Talk to a person" in labels(desk.user)
    await desk.user.say("yes")
    assert [status for *_, status in await ledger(desk)] == ["pending"]


async def test_a_correction_adds_to_the_quoted_items_or_takes_from_them(desk):
    await desk.about("refund", "I want to return the teapot,", "501")
    assert "€70.00" in await desk.user.say("and the towel too")
    assert "€20.00" in await desk.user.say("but not the teapot")


async def test_typed_items_correct_a_cancellation(desk):
    await add_order(desk, "502", "106.00", items=ITEMS, shipping=Decimal(6), delivered_on=None)
    assert "€106.00" in await desk.about("cancel", "Cancel", "502")
    assert "€50.00" in await desk.user.say("just the teapot")


@pytest.mark.parametrize("words", ["Return one of the cups,", "Vorrei rendere una delle cose,"])
async def test_a_part_of_the_order_under_an_unknown_name_is_asked_for(desk, words):
    assert "1. «Mug»" in await desk.about("refund", words, "501")


async def test_several_items_of_a_claim_are_not_asked_for_again(desk):
    words = "Two mugs are cracked and the teapot is chipped, but the towel is fine."
    assert "So far: 2 × «Mug», 1 × «Teapot»." in await desk.about("claim", words, "501")


async def test_money_for_a_parcel_that_was_reported_lost_needs_no_goods_and_no_photo(desk):
    late = {"delivered_on": None, "shipped_on": days_ago(12), "expected_on": days_ago(6)}
    await add_order(desk, "506", "56.00", **late)
    await desk.about("order_status", "Where is it?", "506")
    await desk.about("refund", "Can I have my money back?")
    assert "€56.00" in await desk.user.tap("never came")
    await desk.user.tap("Request refund")
    [refund] = await desk.rows(Refund)
    assert refund.claim and not refund.awaits_goods and refund.parcels_delivered == 0


async def test_returned_items_bear_their_share_of_a_discount(desk):
    await desk.about("discount", "Can I have 20% back on the teapot?", "501")
    await desk.user.say("yes")
    assert "20%, which is €10.00 of 1 × «Teapot»" in card(desk.admin)
    await desk.admin.tap("Approve")
    for words in "/refund 501 the teapot", "/refund 501":
        await desk.user.say(words)
        await desk.user.tap("Request refund")
        await desk.admin.tap("Approve")
    assert [amount for _, amount, _ in await ledger(desk)] == ["10.00", "45.00", "51.00"]


async def test_where_to_send_an_exchange_is_answered_again(desk):
    (desk.home / "policy.toml").write_text('return_address = "Via Roma 1"')
    await add_order(desk, "508", "40.00")
    await desk.about("exchange", "Can I have it in XL?", "508")
    await desk.user.say("yes")
    await desk.admin.tap("Approve")
    assert "Via Roma 1" in await desk.about("order_status", "Where do I send it?")
