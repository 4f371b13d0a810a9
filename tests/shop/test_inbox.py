"""/pending: one message that lists what waits, and turns into each item's card."""

import re

import pytest

from bot.chat.pending import listing
from bot.runtime.actions import Attachment
from bot.store.tables import Approval, Handoff, Verdict
from tests.support.shop import labels, last, open_shop
from tests.support.waiting_customers import Customers


@pytest.fixture
async def shop(bench):
    await open_shop(bench)
    bench.customers = Customers(bench)
    return bench


def inbox(admin):
    """Return the one message that is the inbox, whether it shows the list or a card."""
    [message] = [x for x in admin.messages if {"Refresh", "‹ Inbox"} & keys(x).keys()]
    return message


def keys(message):
    return {button.label: button.data for row in message.buttons for button in row}


async def tap(admin, label):
    await admin.press(keys(inbox(admin))[label])
    await admin.hear()
    return inbox(admin).text


def marks(text):
    return "".join(re.findall(r"(?m)^\d+\. (\S)", text))


async def test_a_morning_of_15_items_takes_at_most_3_taps_each(shop):
    customers, admin = shop.customers, shop.admin
    for _ in range(3):
        await customers.returning()
        await customers.chatting("Do you deliver to Malta?")
        await customers.claiming()
        await customers.asking()
        await customers.cancelling()
    before = len(admin.messages)
    assert "3 urgent, 9 requests, 3 chats" in await admin.say("/pending")
    assert len(admin.messages) == before + 1

    taps = []
    await tap(admin, "1")
    while "Next ›" in (card := keys(inbox(admin))):
        if "Goods received" in card:  # The returns are approved, and the goods are yet to come.
            break
        taps.append(1)
        await tap(admin, "Answer" if "Answer" in card else "Approve")
        taps[-1] += 1
        if "Answer" in card:
            await admin.say("Yes, certainly.")
        elif "Mark paid" in labels(admin):
            await admin.tap("Mark paid")
            taps[-1] += 1
        assert "Next ›" in labels(admin)  # It is on the last message, so nobody has to scroll.
        await admin.tap("Next ›")
    assert (len(taps), max(taps), sum(taps)) == (15, 3, 33)
    assert "Inbox: 3 to do, 3 answered" in await tap(admin, "‹ Inbox")
    assert not any(
        x.is_request and x.verdict != Verdict.APPROVED for x in await shop.rows(Approval)
    )


async def test_the_list_is_urgent_first_then_oldest_and_has_each_items_words(shop):
    await shop.customers.returning()
    await shop.admin.tap("Approve")
    await shop.customers.chatting("Hello", "Do you deliver to Malta?", "Anyone there?")
    await shop.pass_time(minutes=20)
    await shop.customers.asking()
    await shop.customers.cancelling()
    text = await shop.admin.say("/pending")
    assert marks(text) == "🚨🙋📝📌"
    assert "«User 101» · 20 min\n«Do you deliver to Malta?»" in text
    assert "«Is the lamp dimmable?»" in text


async def test_it_stays_one_message_through_cards_and_pages(shop, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    for _ in range(3):
        await shop.customers.returning()
    await shop.admin.say("/pending")
    await shop.admin.say("/pending")
    first, count = inbox(shop.admin).id, len(shop.admin.messages)
    assert "3. " in await tap(shop.admin, "1 more ›")
    assert (await tap(shop.admin, "3")).startswith("Request 3")
    assert "Rejected" in await tap(shop.admin, "Reject")
    assert marks(await tap(shop.admin, "‹ Inbox")) == "📝📝"
    assert (inbox(shop.admin).id, len(shop.admin.messages)) == (first, count)


async def test_a_number_opens_the_item_that_it_was_shown_for(shop):
    for _ in range(2):
        await shop.customers.returning()
    await shop.admin.say("/pending")
    await shop.second_admin.tap("Reject")
    text = await tap(shop.admin, "2")
    assert "has been dealt with" in text and marks(text) == "📝"


async def test_a_chats_card_has_all_that_was_said_and_takes_a_reply(shop):
    customer = await shop.customers.chatting("It hums at night. " * 20 + "Is that normal?")
    await customer.say("", attachment=Attachment("photo", "lamp"))
    await shop.admin.say("/pending")
    assert "nobody" in await shop.admin.say("Yes", reply_to=inbox(shop.admin).id)
    assert "Is that normal?»" in await tap(shop.admin, "1")
    assert shop.admin.messages[-2].file.ref == "lamp"
    await shop.admin.say("No, we will replace it.", reply_to=inbox(shop.admin).id)
    assert "we will replace it" in last(customer)
    await shop.second_admin.say("/pending")
    assert "taken by «User 1»" in inbox(shop.second_admin).text
    assert "We: «No, we will replace it.»" in await tap(shop.second_admin, "1")
    assert not shop.model.requests


async def test_an_answered_chat_goes_back_to_the_bot_after_a_quiet_day(shop):
    unanswered = await shop.customers.chatting("Where is my parcel?")
    customer = await shop.customers.chatting("Do you deliver to Malta?")
    await shop.admin.say("Yes.", reply_to=shop.admin.messages[-1].id)
    await shop.pass_time(hours=23)
    await customer.say("Thank you!")
    await shop.pass_time(hours=23)
    assert marks(await shop.admin.say("/pending")) == "🙋💬"
    await shop.restart()
    await shop.pass_time(hours=1)
    assert "talking to the bot again" in last(customer)
    assert [str(each.person_id) for each in await shop.rows(Handoff)] == [unanswered.author.id]


async def test_colleagues_see_who_has_taken_an_item_and_pass_over_it(shop):
    for _ in range(3):
        await shop.customers.returning()
    await shop.admin.say("/pending")
    await tap(shop.admin, "2")
    await tap(shop.admin, "✋ Take")
    assert "Taken by «User 1»" in shop.second_admin.messages[-2].text
    assert (await shop.second_admin.say("/pending")).count("taken by «User 1»") == 1
    await tap(shop.second_admin, "1")
    assert (await tap(shop.second_admin, "Next ›")).startswith("Request 3")
    await tap(shop.second_admin, "‹ Inbox")
    await tap(shop.second_admin, "2")
    await tap(shop.second_admin, "✋ Take over")
    assert "Taken by «User 2»" in inbox(shop.admin).text
    assert "Taken" not in await tap(shop.second_admin, "Release")


async def test_the_later_of_two_takers_sees_who_came_first(shop):
    await shop.customers.chatting()
    for admin in shop.admin, shop.second_admin:
        await admin.say("/pending")
        await tap(admin, "1")
    await tap(shop.admin, "✋ Take")
    assert "has taken the chat" in last(shop.second_admin)
    assert "Taken by «User 1»" in await tap(shop.second_admin, "✋ Take")


async def test_staff_see_what_is_above_their_limit(shop):
    await shop.other.say("Hi")
    await shop.admin.say("/people 11")
    await shop.admin.tap("User 11")
    await shop.admin.tap("staff")
    await shop.customers.chatting()
    await shop.customers.returning()
    await shop.customers.asking()
    assert re.findall("🔒|Is the lamp", await shop.other.say("/pending")) == ["🔒", "Is the lamp"]
    await tap(shop.other, "1")
    assert "Is the lamp" in await tap(shop.other, "Next ›")
    assert "🔒" not in await shop.admin.say("/pending")


async def test_a_cards_trace_is_for_the_staff(shop):
    await shop.customers.chatting()
    await shop.customers.returning()
    card = shop.admin.messages[-1].id
    trace = await shop.admin.say("/trace", reply_to=card)
    assert "request_refund order: 7101 · amount: 40.00" in trace and "→ Request refund" in trace
    assert "why: Delivered on" in trace and not set(trace) & set('{}"')
    await shop.admin.say("/pending")
    await tap(shop.admin, "1")
    assert "call_person" in await shop.admin.tap("Trace")
    await shop.in_group(shop.admin).say("/cards")
    await shop.in_group(shop.admin).say("/pending")
    await tap(shop.in_group(shop.admin), "2")
    for label in "Trace", "Next", "Take", "Inbox":
        await shop.in_group(shop.other).tap(label)
        assert "Only an admin" in last(shop.in_group(shop.other))


async def test_access_requests_are_listed_for_admins_only(bench):
    await bench.start(admins=[1], access="invite")
    await bench.second_admin.say("Hi")
    await bench.admin.say("/people 2")
    await bench.admin.tap("User 2")
    await bench.admin.tap("staff")
    await bench.user.say("Hi")
    assert "No request" in await bench.second_admin.say("/pending")
    assert "asks to use the bot" in await bench.admin.say("/pending")
    await tap(bench.admin, "1")
    await tap(bench.admin, "Allow")
    assert await bench.user.say("Hi") == "Fine."


async def test_export_and_forget_reach_the_inbox(shop):
    customer = await shop.customers.chatting("Can you ship to my clinic?")
    await shop.customers.chatting("Do you deliver to Malta?")
    await shop.admin.say("/pending")
    await shop.second_admin.say("/pending")
    await tap(shop.second_admin, "1")
    await customer.say("/export")
    assert b"my clinic" in customer.messages[-1].file.data
    await customer.say("/forget")
    await customer.tap("Erase")
    assert "Malta" in inbox(shop.admin).text
    assert not any(
        "clinic" in each.text for each in shop.admin.messages + shop.second_admin.messages
    )


async def test_next_follows_an_answer_down_the_chat_and_leaves_its_message_whole(shop):
    for question in "Do you deliver to Malta?", "Do you deliver to Cyprus?":
        await shop.customers.chatting(question)
    await shop.admin.say("/pending")
    await tap(shop.admin, "1")
    await tap(shop.admin, "Answer")
    await shop.admin.say("Yes.")
    assert "Cyprus" in await shop.admin.tap("Next ›")
    sent, card = shop.admin.messages[-2:]
    assert card == inbox(shop.admin) and sent.text.startswith("Sent to")
    assert "Edit for the FAQ" in keys(sent) and "Next ›" not in keys(sent)


async def test_words_typed_under_the_next_card_never_reach_the_last_customer(shop):
    first = await shop.customers.chatting("Do you deliver to Malta?")
    second = await shop.customers.chatting("What is my door code?")
    await shop.admin.say("/pending")
    for label in "1", "Answer", "Next ›":
        await tap(shop.admin, label)
    assert (await shop.admin.say("It is 4711.")).startswith("Send this to «User 101»")
    await shop.admin.tap("Send")
    assert "4711" in last(second) and "4711" not in last(first)
