"""Claims, exchanges, cancellations, changes and their status, with the shipped desk."""

from decimal import Decimal

import numpy as np
import pytest

from bot.api import Flow, tool, workflow
from bot.clock import now
from bot.runtime.actions import Attachment
from bot.shop.cases import mentions, watching
from bot.shop.cases.claim import REMEDIES
from bot.shop.cases.table import Case
from bot.shop.orders import samples
from bot.shop.orders.samples import EMAIL
from bot.store.tables import Approval, Restore
from tests.support.shop import (
    add_order,
    card,
    change_order,
    days_ago,
    labels,
    last,
    ledger,
    quote,
    request,
)
from tests.support.woocommerce_server import WooServer

NAMES = "Mug", "Teapot", "Linen shirt - S", "Linen shirt - M", "Candle"
FIVE_ITEMS = [{"name": name, "quantity": 1, "price": "10.00"} for name in NAMES]


@tool(needs_approval=True)
def engrave() -> None:
    """Engrave something."""


@workflow(command="Engrave")
def engraving(flow: Flow):
    flow.call(engrave)


@pytest.fixture
async def woo(monkeypatch):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def shop(bench, monkeypatch):
    """`await shop.about(intent, words, order)` opens a conversation on that intent."""
    await bench.start(engraving, engrave)
    async with bench.db.write() as tx:
        await samples.add_samples(tx)
    await bench.user.say("/agent shop")

    async def about(intent, words, order=None, **more):
        async def fitted(training, text):
            return np.log([1 if each.id == intent else 1e-6 for each in training.intents])

        monkeypatch.setattr(bench.app.selector.classifier, "_fitted", fitted)
        return await bench.user.say(f"{words} #{order} {EMAIL}" if order else words, **more)

    bench.about = about
    return bench


async def taps(shop, *each):
    """Tap these buttons in turn. No question on the way may have more than three."""
    for label in each:
        assert len(labels(shop.user)) <= 3
        assert any(label in shown for shown in labels(shop.user)), last(shop.user)
        heard = await shop.user.tap(label)
    return heard


async def cases(shop):
    return [(case.kind, case.items, case.status) for case in await shop.rows(Case)]


async def unshipped(shop, total="30.00", **fields):
    await add_order(shop, "2001", total, delivered_on=None, **fields)


def files(shop):
    return [(x.file.kind, x.file.ref) for x in shop.admin.messages if x.file]


async def test_a_claim_asks_for_nothing_that_was_said_or_sent(shop):
    words = "one of the 2 mugs is broken, I'd like my money back"
    said = await shop.about("claim", words, "1001", attachment=Attachment("photo", "shards"))
    assert "So far: 1 × «Mug»" in said
    assert "refund €15.00?" in await taps(shop, "Done")
    await taps(shop, "Request refund")
    assert card(shop.admin).count(words) == 1 and files(shop) == [("photo", "shards")]
    await shop.admin.tap("Approve")
    assert "goods back" not in last(shop.user)
    await shop.admin.tap("Mark paid")
    assert await ledger(shop) == [("1001", "15.00", "paid")] and not await cases(shop)


async def test_a_late_claim_gathers_any_evidence_and_ends_in_a_replacement(shop):
    assert "what went wrong" in await shop.about("claim", "A problem", "1003")
    await shop.user.say("The seam opened")
    for file in Attachment("video", "film"), Attachment("document", "report", "report.pdf"):
        await shop.user.say("", attachment=file)
    assert "a refund of €45.00" in await taps(shop, "Done")
    await taps(shop, "A replacement")
    assert "A problem" in card(shop.admin) and "«The seam opened»" in card(shop.admin)
    assert files(shop) == [("video", "film"), ("document", "report")]
    await shop.admin.tap("Approve")
    assert "will send you a replacement" in last(shop.user)
    assert await cases(shop) == [("replacement", {"Scarf": 1}, "approved")]
    assert "already been granted" in await shop.about("claim", "It's torn", "1003")


async def test_a_part_uses_up_nothing(shop):
    await shop.about("claim", "It's cracked, but I want no refund", "1002")
    await taps(shop, "I have no photo", "A spare part")
    await shop.admin.tap("Approve")
    assert await cases(shop) == [("part", {"Desk lamp": 1}, "approved")]
    assert "€60.00" in await quote(shop.user, "1002")


async def test_a_typed_remedy_and_a_typed_quantity_are_confirmed(shop):
    await shop.about("claim", "One mug is chipped", "1001")
    assert "So far: 2 × «Mug»" in await shop.user.say("sorry, actually 2")
    await taps(shop, "Done", "I have no photo")
    assert "Shall I ask the shop to refund €30.00" in await shop.user.say("I prefer the money")
    assert not await ledger(shop)
    await shop.user.say("yes")
    assert await ledger(shop) == [("1001", "30.00", "pending")]


async def test_gathering_ends_once_a_card_is_full(shop):
    await shop.about("claim", "A problem", "1003")
    for n in range(10):
        heard = await shop.user.say("", attachment=Attachment("photo", str(n)))
    assert "10 files" in heard
    await taps(shop, "A replacement")
    assert len(files(shop)) == 10


async def test_an_item_of_unknown_price_can_be_replaced_but_gets_no_quote(shop):
    await change_order(shop, "1001", splittable=False)
    await shop.about("claim", "The teapot is broken", "1001")
    assert "can’t work out a refund" in await taps(shop, "Done", "I have no photo")
    assert labels(shop.user) == ["A replacement", "A spare part", "Talk to a person"]


async def test_a_claim_on_an_order_that_seems_unshipped_is_not_turned_away(shop):
    await unshipped(shop)
    assert "hasn’t been shipped" in await shop.about("claim", "It is broken", "2001")
    await taps(shop, "It has arrived", "I have no photo", "A replacement")
    assert await cases(shop) == [("replacement", {}, "pending")]


@pytest.mark.parametrize(
    ("answers", "picked"),
    [
        (["[More", "[More", "[Candle", "[Done"], ["Candle"]),
        (["[More", "[More", "[Everything"], NAMES),
        (["[More", "[More", "[More", "[Mug", "[Add an", "[Teapot", "[Done"], ["Mug", "Teapot"]),
        (["2, 5", "[Done"], ["Teapot", "Candle"]),
        (["9", "the shirt in M and the candles", "no"], ["Linen shirt - M", "Candle"]),
        (["[Mug", "and the candle too", "[Done"], ["Mug", "Candle"]),
        (["[Mug", "[Pick again", "[Teapot", "[Done"], ["Teapot"]),
    ],
)
async def test_items_are_picked_with_three_buttons_or_by_typing(shop, answers, picked):
    await add_order(shop, "2001", "50.00", items=FIVE_ITEMS)
    assert "5. «Candle»" in await shop.about("claim", "Something is broken", "2001")
    for answer in answers:
        await (taps(shop, answer[1:]) if answer[0] == "[" else shop.user.say(answer))
    await taps(shop, "I have no photo", "A replacement")
    assert await cases(shop) == [("replacement", dict.fromkeys(picked, 1), "pending")]


async def test_a_quantity_above_what_was_bought_is_asked_again(shop):
    await add_order(shop, "2001", "60.00", items=[{"name": "Plate", "quantity": 6, "price": "10"}])
    await shop.about("claim", "Plates arrived broken", "2001")
    assert labels(shop.user) == ["1", "2", "6"]
    assert "How many" in await shop.user.say("7")
    await shop.user.say("four")
    assert "€40.00" in await taps(shop, "I have no photo")


async def test_an_exchange_says_how_to_send_the_item_which_then_cannot_be_refunded(shop):
    (shop.home / "policy.toml").write_text('return_address = "Via Roma 1"')
    await add_order(shop, "2001", "50.00", items=FIVE_ITEMS)
    said = await shop.about("exchange", "The M shirt is tight, can I have an L?", "2001")
    assert "1 × «Linen shirt - M»" in said
    await taps(shop, "Done", "Send the request")
    assert "can I have an L?" in card(shop.admin) and "Up to day 14" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "Via Roma 1" in last(shop.user) and "€" not in last(shop.user)
    assert "Via Roma 1" in await shop.user.say("/refund_status")
    assert "€40.00" in await quote(shop.user, "2001")


async def test_an_exchange_asks_for_what_and_leaves_out_a_refunded_item(shop):
    await shop.about("claim", "Both mugs are broken, refund please", "1001")
    await taps(shop, "Done", "I have no photo", "Request refund")
    await shop.admin.tap("Approve")
    assert "in place of 1 × «Teapot»" in await shop.about("exchange", "Can I swap?", "1001")
    await shop.user.say("The glass one")
    assert not await cases(shop)
    await shop.user.say("yes")
    assert "«The glass one»" in card(shop.admin)
    assert await cases(shop) == [("exchange", {"Teapot": 1}, "pending")]


async def test_an_exchange_before_shipping_becomes_a_change(shop):
    await unshipped(shop)
    await shop.about("exchange", "I need it in blue", "2001")
    await taps(shop, "Change the order", "Send the request")
    assert "change of item in order 2001" in card(shop.admin) and "Don’t ship" in card(shop.admin)


async def test_a_cancellation_is_urgent_and_refunds_through_the_ledger(shop):
    await unshipped(shop)
    assert "€30.00 back" in await shop.about("cancel", "Ordered by mistake", "2001")
    await shop.user.say("yes")
    for words in "cancellation", "Urgent", "Don’t ship", "Ordered by mistake":
        assert words in card(shop.admin)
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("2001", "30.00", "approved")]
    assert "already been granted" in await shop.about("change_order", "New address", "2001")


@pytest.mark.parametrize("unpaid", [False, True])
async def test_an_order_that_ships_before_the_tap_is_not_cancelled(shop, unpaid):
    await unshipped(shop, unpaid=unpaid)
    await shop.about("cancel", "Stop it", "2001")
    await taps(shop, "Cancel the order")
    await change_order(shop, "2001", shipped_on=days_ago(0))
    await shop.admin.tap("Approve")
    assert "can't go ahead" in last(shop.user) and "/refund" in last(shop.user)
    assert [status for *_, status in [*await ledger(shop), *await cases(shop)]] == ["cancelled"]


async def test_an_unpaid_order_is_cancelled_without_money(shop):
    await unshipped(shop, unpaid=True)
    assert "no record of a payment" in await shop.about("cancel", "Stop it", "2001")
    await taps(shop, "Cancel the order")
    await shop.admin.tap("Approve")
    assert last(shop.user) == "Order 2001 is cancelled." and not await ledger(shop)
    assert "Cancel the order in the shop yourself" in card(shop.admin)


async def test_a_cancelled_item_is_refunded_once(shop):
    await unshipped(shop, "56.00", items=FIVE_ITEMS, shipping=Decimal(6))
    await shop.about("cancel", "Cancel just the candle, keep the rest of", "2001")
    assert "1 × «Candle», and send the rest? You would get €10.00" in await taps(shop, "Done")
    await shop.user.say("yes")
    for words in "removal of items", "Urgent", "Don’t ship those", "About: 1 × «Candle»":
        assert words in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "will come without 1 × «Candle»" in last(shop.user)
    assert "Don’t ship those" in last(shop.admin) and "Cancel it" not in last(shop.admin)
    await shop.admin.tap("Mark paid")
    assert "€46.00 back" in await shop.about("cancel", "Now cancel the whole order", "2001")
    await shop.user.say("yes")
    assert await ledger(shop) == [("2001", "10.00", "paid"), ("2001", "46.00", "pending")]


async def test_cancelling_one_of_several_alike_leaves_a_live_order_open(woo, shop):
    line = {"name": "Vase", "quantity": 3, "total": "30.00", "total_tax": "0"}
    order = woo.add_order("3001", EMAIL, "30.00", line_items=[line])
    await shop.about("cancel", "Cancel one vase", "3001")
    await taps(shop, "Done", "Cancel these items")
    await shop.admin.tap("Approve")
    assert await ledger(shop) == [("3001", "10.00", "paid")] and order["status"] != "cancelled"


async def test_naming_an_item_does_not_stop_the_whole_order_being_cancelled(shop):
    await unshipped(shop, "50.00", items=FIVE_ITEMS)
    await shop.about("cancel", "Cancel my teapot order", "2001")
    assert "€50.00 back" in await taps(shop, "Done", "The whole order")
    assert not await ledger(shop)
    await taps(shop, "Cancel the order")
    assert await ledger(shop) == [("2001", "50.00", "pending")]


async def test_a_cancelled_item_of_unknown_price_leaves_later_refunds_to_a_person(shop):
    await unshipped(shop, "50.00", items=FIVE_ITEMS, splittable=False)
    await shop.about("cancel", "Drop the candle from", "2001")
    await taps(shop, "Done", "Cancel these items")
    assert "settle the money yourself" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert await cases(shop) == [("removal", {"Candle": 1}, "approved")]
    assert "a person must decide" in await quote(shop.user, "2001")


async def test_a_lowered_claim_leaves_the_goods_open_to_another(shop):
    await shop.about("claim", "It is scratched, refund please", "1002")
    await taps(shop, "I have no photo", "Request refund")
    await shop.admin.tap("Lower amount")
    await shop.admin.say("10")
    await shop.about("claim", "Now it is broken", "1002")
    assert "a refund of €110.00" in await taps(shop, "I have no photo")


async def test_an_item_that_never_came_is_not_paid_once_its_parcel_is_delivered(shop):
    sent = {"shipped_on": str(days_ago(9))}
    mug, teapot = ({"items": {name: 1}, **sent} for name in NAMES[:2])
    arrived = {"delivered_on": str(days_ago(0))}
    fields = {"items": FIVE_ITEMS[:2], "shipped_on": days_ago(9), "split": [mug | arrived, teapot]}
    await unshipped(shop, "20.00", **fields)
    await shop.about("claim", "I opened the box today and the teapot never came", "2001")
    await taps(shop, "Done")  # Nobody is asked for a photo of what never came.
    assert not any("part" in label for label in labels(shop.user))
    await taps(shop, "Request refund")
    await change_order(shop, "2001", split=[mug | arrived, teapot | arrived])
    await shop.admin.tap("Approve")
    assert "approved" not in [status for *_, status in await ledger(shop)]


async def test_a_replacement_after_a_restore_has_a_warning(shop):
    async with shop.db.write() as tx:
        tx.add(Restore(lost_since=now(), restored_at=now()))
    await shop.about("claim", "It is broken", "1002")
    await taps(shop, "I have no photo", "A replacement")
    assert "restored from a backup" in card(shop.admin)


@pytest.mark.parametrize("intent", ["cancel", "change_order"])
async def test_a_shipped_order_is_offered_a_return(shop, intent):
    await unshipped(shop, shipped_on=days_ago(1))
    assert "already been shipped" in await shop.about(intent, "About", "2001")
    assert "€30.00" in await taps(shop, "Return it")
    assert not shop.admin.messages


async def test_a_withdrawal_from_a_shipped_order_is_not_refused_as_too_late(shop):
    await unshipped(shop, shipped_on=days_ago(1))
    assert "you can get €30.00" in await shop.about("cancel", "I hereby withdraw", "2001")


async def test_the_number_of_items_that_came_is_not_taken_for_the_number_missing(shop):
    assert "How many" in await shop.about("claim", "I only got 1 mug, not both", "1001")


async def test_an_address_in_the_opening_message_is_not_asked_for(shop):
    await unshipped(shop)
    await shop.about("change_order", "Wrong address! It is Via Garibaldi 45, 10122 Torino.", "2001")
    await taps(shop, "Send the request")
    for words in "new address for order 2001", "Urgent", "Don’t ship", "Via Garibaldi 45":
        assert words in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "confirmed your change" in last(shop.user)


@pytest.mark.parametrize(
    ("intent", "opening", "wish"),
    [
        ("change_order", "I need to change the address of", "12 New Street, Bath BA1 1AA"),
        ("change_order", "Can it come later?", "On Friday"),
        ("exchange", "Can I swap", "In green, please"),
    ],
)
async def test_an_answer_that_states_no_wish_sends_no_card(shop, intent, opening, wish):
    await unshipped(shop, shipped_on=days_ago(9) if intent == "exchange" else None)
    await shop.about(intent, opening, "2001")
    assert "sent nothing yet" in await shop.user.say("hold on, let me check")
    assert not await cases(shop)
    await shop.user.say(wish)
    assert f"«{wish}»" in card(shop.admin)


async def test_an_address_that_starts_with_its_number_is_not_asked_for(shop):
    await unshipped(shop)
    await shop.about("change_order", "Change the address to 5 Oak St, York for", "2001")
    assert labels(shop.user)[0] == "Send the request"


async def test_a_waiting_change_gets_a_warning_when_its_order_ships(shop):
    await unshipped(shop)
    await shop.about("change_order", "Can it come on Friday?", "2001")
    await taps(shop, "Send the request")
    await change_order(shop, "2001", shipped_on=days_ago(0))
    await watching.update_cards(shop.db, shop.home)
    await shop.channel.settle()
    assert "already left" in card(shop.admin) and "Approve now cancels" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "not carried out" in await shop.user.say("/refund_status")


async def test_a_waiting_replacement_gets_a_warning_when_its_item_is_refunded(shop):
    await shop.about("claim", "It is broken", "1002")
    await taps(shop, "I have no photo", "A replacement")
    await watching.update_cards(shop.db, shop.home)
    assert not any("has changed" in str(each.card) for each in await shop.rows(Approval))
    await shop.about("claim", "Do send the money for the broken lamp instead", "1002")
    await taps(shop, "I have no photo", "Request refund")
    await shop.admin.tap("Approve")
    await watching.update_cards(shop.db, shop.home)
    assert "Approve now cancels" in (await shop.rows(Approval))[0].card["details"]["en"]


@pytest.mark.parametrize(
    "words",
    [
        "non voglio il rimborso, voglio la sostituzione",
        "I don’t want a refund but a replacement",
        "Ersatz bitte, keine Erstattung",
    ],
)
def test_a_remedy_that_is_refused_is_not_wished(words):
    assert mentions.wished(words, *REMEDIES) == ["replacement"]


async def test_an_item_of_a_short_list_can_be_picked_by_its_number(shop):
    await shop.about("claim", "Something is broken", "1001")
    assert "So far: 1 × «Teapot»" in await shop.user.say("2")


async def test_a_yes_that_answers_nothing_gets_the_question_again(shop):
    await shop.about("claim", "Something is broken")
    assert "order number" in await shop.user.say("yes")
    await shop.user.say(f"1001 {EMAIL}")
    assert "Which items" in await shop.user.say("yes")
    assert "So far: 1 × «Teapot»" in await taps(shop, "Teapot")


async def test_an_address_that_follows_the_card_is_added_to_it(shop):
    await unshipped(shop)
    await shop.about("change_order", "I need to change the address of", "2001")
    await taps(shop, "already said")
    await shop.user.say("12 New Street, Bath BA1 1AA")
    assert "12 New Street" in str((await shop.rows(Approval))[0].card["messages"])


async def test_a_missing_date_is_asked_for(shop):
    await unshipped(shop)
    assert "When would" in await shop.about("change_order", "Can it come later?", "2001")
    await shop.user.say("After 7 January")
    assert "new delivery date" in card(shop.admin) and "«After 7 January»" in card(shop.admin)


async def test_the_live_shop_is_read_again_after_the_tap(woo, shop):
    order = woo.add_order("3001", EMAIL, "30.00")
    await shop.about("change_order", "Can it come on Friday?", "3001")
    await taps(shop, "Send the request")
    order |= {"status": "completed", "date_completed": f"{days_ago(1)}T09:00:00"}
    await shop.admin.tap("Approve")
    assert "already left" in last(shop.user) and "Not done" in card(shop.admin)
    assert await cases(shop) == [("change", {}, "cancelled")]


async def test_a_case_stands_if_the_live_shop_is_down_and_its_card_says_so(woo, shop):
    woo.add_order("3001", EMAIL, "30.00")
    await shop.about("change_order", "Can it come on Friday?", "3001")
    await taps(shop, "Send the request")
    woo.down = True
    await shop.admin.tap("Approve")
    assert "couldn’t reach the shop" in card(shop.admin)
    assert await cases(shop) == [("change", {}, "approved")]


async def test_a_live_order_is_cancelled_in_the_shop(woo, shop):
    order = woo.add_order("3001", EMAIL, "30.00", status="pending", date_paid=None)
    await shop.about("cancel", "Stop it", "3001")
    await taps(shop, "Cancel the order")
    await shop.admin.tap("Approve")
    assert order["status"] == "cancelled" and "now cancelled in the shop" in card(shop.admin)


@pytest.mark.parametrize("refunded", [False, True])
async def test_a_live_orders_replacement_outlasts_the_next_reading(woo, shop, refunded):
    line = {"name": "Vase", "quantity": 1, "total": "30.00", "total_tax": "0"}
    woo.add_order("3001", EMAIL, "30.00", date_completed=f"{days_ago(5)}T09:00", line_items=[line])
    await shop.about("claim", "It is smashed, please replace it", "3001")
    await taps(shop, "I have no photo", "A replacement")
    if refunded:
        woo.dashboard_refund("3001", "10.00")
    await shop.admin.tap("Approve")
    assert [status for *_, status in await cases(shop)] == ["cancelled" if refunded else "approved"]
    assert ("€20.00" if refunded else "replaced or exchanged") in await quote(shop.user, "3001")


async def test_the_status_covers_a_refund_made_in_the_shop(shop):
    await change_order(shop, "1002", refunded=Decimal(120))
    assert "order number" in await shop.about("refund_status", "Where is my money?")
    assert "€120.00 refunded on order 1002" in await shop.user.say(f"1002 {EMAIL}")
    assert "€120.00 refunded on order 1002" in await shop.user.say("/refund_status")
    assert "€" not in await shop.other.say("/refund_status 1002")


async def test_the_status_covers_every_open_request(shop):
    await request(shop.user, "1001")
    await shop.about("exchange", "I'd prefer it in black", "1002")
    await taps(shop, "Send the request")
    await shop.user.say("/engraving")
    said = await shop.user.say("/refund_status")
    assert "€80.00 on order 1001 is waiting" in said
    assert "decision: exchange for order 1002" in said and "decision: engrave" in said
    assert "1001" not in await shop.user.say("/refund_status 1002")


async def test_a_refund_that_nobody_knows_of_becomes_a_card(shop):
    assert "no record" in await shop.about("refund_status", "I sent it back in May", "1003")
    await taps(shop, "Ask the shop")
    assert "expected refund on order 1003" in card(shop.admin) and "in May" in card(shop.admin)
