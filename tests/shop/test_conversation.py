"""One conversation with the shipped desk. A keyword fixes each message's intent."""

import numpy as np
import pytest

from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from bot.store.tables import Handoff, Run
from tests.support.shop import add_order, card, labels, last, ledger, open_shop, request

KEYWORDS = {
    "order_status": ("where", "tracking"),
    "refund": ("return", "too small", "money back"),
    "exchange": ("exchange",),
    "cancel": ("please cancel",),
    "policy": ("policy",),
    "other": ("hold on", "weather"),
}
RETURN = f"I want to return order 1001, {EMAIL}"
WAYS_OUT = ["Another topic", "Talk to a person"]


@pytest.fixture
async def desk(bench, monkeypatch):
    await open_shop(bench)
    await bench.user.say("/agent shop")

    async def fitted(training, text):
        hits = [any(x in text.lower() for x in KEYWORDS.get(i.id, ())) for i in training.intents]
        return np.log([1 if hit else 1e-4 for hit in hits])

    monkeypatch.setattr(bench.app.selector.classifier, "_fitted", fitted)
    return bench


def photo(ref):
    return {"attachment": Attachment("photo", ref)}


def files(admin):
    return [message.file.ref for message in admin.messages if message.file]


async def test_a_follow_up_asks_nothing_again(desk):
    await desk.user.say(f"Where is order 1001? {EMAIL}")
    assert "you can get €80.00" in await desk.user.say("I'd like to return it")
    await desk.user.tap("Request refund")
    assert "1001 was delivered" in await desk.user.say("and the tracking number?")
    assert "1002 was delivered" in await desk.user.say("and where is 1002?")
    assert "Which order?" in await desk.user.say("where is my other order?")


@pytest.mark.parametrize("words", ["Ich habe die Nummer nicht", "ho perso il numero"])
async def test_a_customer_may_lack_the_number_of_their_other_order(desk, words):
    await desk.user.say(f"Where is order 1001? {EMAIL}")
    await desk.user.say("where is my other order?")
    assert "I don’t have it" in labels(desk.user)
    question = desk.user.messages[-1].text
    assert question not in await desk.user.say(words)
    assert not any(label.startswith("1001") for label in labels(desk.user))


async def test_the_order_is_forgotten_after_a_pause(desk):
    await desk.user.say(f"Where is order 1001? {EMAIL}")
    await desk.pass_time(minutes=31)
    assert "Which order?" in await desk.user.say("Where is my parcel?")


@pytest.mark.parametrize(
    "messages",
    [
        ["Where is my parcel?", f"it's 1001 and my email is {EMAIL}"],
        ["Where is my parcel?", EMAIL, "1001"],
        ["Where is my parcel?", "#1001", EMAIL.replace("@", " @ ")],
        [f"Where is my parcel? {EMAIL}", "1001"],
        ["Order 1001", EMAIL, "Where is it?"],
        [f"Where is 1010? {EMAIL}", "sorry, I meant 1001"],
    ],
)
async def test_the_number_and_the_email_come_in_any_order(desk, messages):
    for message in messages:
        await desk.user.say(message)
    assert "1001 was delivered" in last(desk.user)


async def test_a_wrong_email_is_not_tried_again_unasked(desk):
    await desk.user.say("Where is 1001? else@example.com")
    assert "Which email" in await desk.user.say("Can I return it?")


async def test_words_and_photos_from_before_and_after_reach_the_card(desk):
    assert "What is it about?" in await desk.user.say("", **photo("first"))
    await desk.user.say("I want to return the shoes", **photo("second"))
    assert "order number" in await desk.user.say("They are far too small for me")
    assert "order number" in await desk.user.say("", **photo("third"))
    await desk.user.say(f"1001 {EMAIL}", **photo("fourth"))
    await desk.user.say("here's a pic", **photo("fifth"))
    await desk.user.say("yes")
    assert files(desk.admin) == ["first", "second", "third", "fourth", "fifth"]
    assert "added that to your request" in await desk.user.say("", **photo("sixth"))
    assert "added that to your request" in await desk.user.say("The left one is also too small")
    assert files(desk.admin)[5:] == ["sixth"]
    text = next(x.text for x in desk.admin.messages if x.buttons)
    for words in "I want to return the shoes", "far too small", "The left one":
        assert words in text


async def test_a_requests_photos_stay_off_the_next_card(desk):
    await desk.user.say(RETURN, **photo("shoes"))
    await desk.user.tap("Request refund")
    await desk.user.say("I want to return order 1002")
    await desk.user.tap("Request refund")
    assert files(desk.admin) == ["shoes"] and "order 1001," not in card(desk.admin).split("Earl")[0]


@pytest.mark.parametrize(
    "words", ["yes", "Yes please!", "ok", "sì grazie", "Ja, bitte", "request refund"]
)
async def test_a_typed_yes_does_what_the_button_would(desk, words):
    await desk.user.say(RETURN)
    await desk.user.say(words)
    assert await ledger(desk) == [("1001", "80.00", "pending")]


@pytest.mark.parametrize(
    "words",
    [["ok thanks"], ["yes, but only one"], ["ok?"], ["What is the policy?", "ok"], ["refund?"]],
)
async def test_an_unclear_yes_requests_nothing(desk, words):
    await desk.user.say(RETURN)
    for each in words:
        await desk.user.say(each)
    assert await ledger(desk) == []
    await desk.user.tap("Request refund")
    assert await ledger(desk) == [("1001", "80.00", "pending")]


@pytest.mark.parametrize("words", ["no thanks", "never mind, I'll keep it", "lascia stare"])
async def test_never_mind_closes_the_question(desk, words):
    await desk.user.say(RETURN)
    await desk.user.say(words)
    assert desk.user.button("Request refund") is None and labels(desk.user) == []
    assert await ledger(desk) == []


@pytest.mark.parametrize(
    "words",
    [
        "never mind, I'll keep it",
        "anzi no scusate, ho cambiato idea, lo tengo. annullate la richiesta",
        "anzi no, ci ho ripensato, lo tengo",
        "Ich behalte es doch",
    ],
)
async def test_never_mind_withdraws_the_request(desk, words):
    await desk.user.say(RETURN)
    await desk.user.tap("Request refund")
    await desk.user.say(words)
    assert await ledger(desk) == [("1001", "80.00", "cancelled")]


@pytest.mark.parametrize("words", ["I don't want to keep it", "Can I keep it?", "non lo tengo"])
async def test_other_talk_of_keeping_withdraws_nothing(desk, words):
    await desk.user.say(RETURN)
    await desk.user.tap("Request refund")
    await desk.user.say(words)
    assert await ledger(desk) == [("1001", "80.00", "pending")]


async def test_taking_back_another_order_withdraws_nothing(desk):
    await desk.user.say(RETURN)
    await desk.user.tap("Request refund")
    assert "Shall I drop" not in await desk.user.say("Don't cancel order 1002")
    assert await ledger(desk) == [("1001", "80.00", "pending")]
    assert "for order 1001?" in await desk.user.say("Don't cancel order 1001")


async def test_a_vague_never_mind_is_confirmed_and_the_rest_is_answered(desk):
    await desk.user.say(RETURN)
    await desk.user.tap("Request refund")
    assert "Shall I drop your request" in await desk.user.say("never mind, where is 1002?")
    answer = await desk.user.say("no")
    assert "still open" in answer and "1002 was delivered" in answer
    assert await ledger(desk) == [("1001", "80.00", "pending")]


@pytest.mark.parametrize(
    "words", ["no, I meant where is it", "I don't want a return, where is the parcel?"]
)
async def test_a_correction_changes_the_topic_and_keeps_the_order(desk, words):
    await desk.user.say(RETURN)
    assert "1001 was delivered" in await desk.user.say(words)
    assert desk.user.button("Request refund") is None


async def test_two_wishes_are_taken_in_turn(desk):
    first = await desk.user.say(f"{RETURN}. Also, where is order 1002?")
    assert "€80.00" in first and "After that I'll come to «Also, where is order 1002?»" in first
    assert "1002 was delivered" in await desk.user.tap("Request refund")
    assert await ledger(desk) == [("1001", "80.00", "pending")]


async def test_one_wish_in_two_sentences_is_not_split(desk):
    await desk.user.say(f"Order 1001 is too small, {EMAIL}. Can I have my money back?")
    await desk.user.tap("Request refund")
    assert "asked an admin" in last(desk.user)


@pytest.mark.parametrize(
    ("words", "reply"),
    [
        ("Hi there", "Hello! How can I help?"),
        ("Great, thanks a lot!", "You're welcome!"),
        ("ok", "All right. Write if you need anything else."),
    ],
)
async def test_small_talk_gets_a_short_reply(desk, words, reply):
    assert (await desk.user.say(words)).endswith(reply)
    assert labels(desk.user) == []


async def test_an_answer_names_its_topic_and_leaves_two_ways_out(desk):
    assert "Topic: Where is my order?\n" in await desk.user.say("Where is it?")
    assert labels(desk.user) == ["I don’t have it", *WAYS_OUT]
    await desk.user.say(f"1001 {EMAIL}")
    assert labels(desk.user)[-2:] == WAYS_OUT
    await desk.user.tap("Another topic")
    assert len(labels(desk.user)) == 3
    await desk.user.tap("More topics")
    assert "€80.00" in await desk.user.tap("I want a refund")


async def test_a_person_is_a_tap_or_a_word_away_from_any_question(desk):
    await desk.user.say("Where is it?")
    await desk.user.tap("Talk to a person")
    assert "Where is it?" in last(desk.admin)
    await desk.admin.tap("Hand back")
    await desk.user.say(RETURN)
    await desk.user.say("operator please")
    assert await desk.rows(Handoff)


async def test_the_same_answer_twice_offers_a_person(desk):
    assert "repeating" not in await desk.user.say(f"Where is order 1001? {EMAIL}")
    assert "repeating" in await desk.user.say("But where is it?")
    assert labels(desk.user)[-2:] == ["Talk to a person", "Another topic"]


async def test_asking_for_the_topic_twice_offers_a_person(desk):
    await desk.user.say("Hm, that thing")
    assert "repeating" in await desk.user.say("You know, the thing")
    assert labels(desk.user)[1:] == ["Talk to a person", "More topics…"]


async def test_a_waiting_conversation_survives_a_restart(desk):
    await desk.user.say("I want to return order 1001", **photo("shoes"))
    await desk.restart()
    await desk.user.say(EMAIL)
    await desk.user.say("yes")
    assert files(desk.admin) == ["shoes"]


async def test_a_yes_after_another_answer_brings_the_question_back(desk):
    await desk.user.say(RETURN)
    await desk.user.say("What is the policy?")
    assert "€80.00" in await desk.user.say("yes")
    assert labels(desk.user)[0] == "Request refund" and await ledger(desk) == []


async def test_remarks_without_a_topic_keep_the_question_open(desk):
    await desk.user.say("Where is it?")
    for remark in "hold on, I'll look", "it was a gift from my aunt", "thanks", "hello":
        await desk.user.say(remark)
    assert "1001 was delivered" in await desk.user.say(f"1001 {EMAIL}")


async def test_a_command_takes_the_photos_sent_just_before(desk):
    await desk.user.say("", **photo("shoes"))
    await request(desk.user, "1001")
    assert files(desk.admin) == ["shoes"]


async def test_a_person_gets_the_photos_and_the_opening_message(desk):
    await desk.user.say("Where is the blue sofa?", **photo("label"))
    for _ in range(7):
        await desk.user.say("1001 or 1002")
    await desk.user.tap("I don’t have it")
    await desk.user.tap("Talk to a person")
    assert files(desk.admin) == ["label"]
    assert any("blue sofa?»" in message.text for message in desk.admin.messages)


async def test_forgetting_erases_what_was_kept(desk):
    await desk.user.say("", **photo("shoes"))
    await desk.user.say("I want to return the shoes. Also, where is the sofa?")
    await desk.user.say("/forget")
    await desk.user.tap("Erase")
    assert [run for run in await desk.rows(Run) if run.said or run.next_wish] == []


async def test_an_email_that_does_not_fit_the_next_order_is_asked_for(desk):
    await add_order(desk, "4001", "10.00", email="else@example.com")
    await desk.user.say(f"Where is order 1001? {EMAIL}")
    assert "Which email address did you use for order 4001?" in await desk.user.say(
        "Where is 4001?"
    )
    assert "can’t find" in await desk.user.say(EMAIL)


async def test_an_urgent_request_is_not_dropped_by_a_vague_word(desk):
    await add_order(desk, "4001", "10.00", delivered_on=None)
    await desk.user.say(f"Please cancel order 4001, {EMAIL}")
    await desk.user.say("yes")
    await desk.user.say("Stop it please!")
    assert "Shall I drop your request" in await desk.user.say("no need")
    assert await ledger(desk) == [("4001", "10.00", "pending")]
    await desk.user.say("yes")
    assert await ledger(desk) == [("4001", "10.00", "cancelled")]


async def test_details_and_files_join_the_request_after_an_unclear_message(desk):
    await desk.user.say(RETURN)
    await desk.user.say("yes")
    assert "added that" in await desk.user.say("ann@example.com")
    await desk.user.say("What about that matter?")
    await desk.user.say("", **photo("statement"))
    assert files(desk.admin) == ["statement"]


async def test_taking_back_an_approved_request_tells_the_admins(desk):
    await desk.user.say(RETURN)
    await desk.user.say("yes")
    await desk.admin.tap("Approve")
    assert "already approved" in await desk.user.say("I changed my mind, I'll keep it")
    await desk.user.say("yes")
    assert "no longer wants request 1" in last(desk.admin)
    assert await ledger(desk) == [("1001", "80.00", "approved")]


async def test_an_address_joins_the_fresh_card(desk):
    await desk.user.say(RETURN)
    await desk.user.say("yes")
    await desk.user.say("Via Garibaldi 45, 10122 Torino")
    assert "Garibaldi" in last(desk.admin)


async def test_another_number_alone_keeps_the_topic(desk):
    await desk.user.say(RETURN)
    assert "1002: you can get" in await desk.user.say("no wait, I meant order 1002")


async def test_two_numbers_are_offered_in_turn(desk):
    assert "Which one first?" in await desk.user.say(f"Where are orders 1001 and 1002? {EMAIL}")
    assert "1002 was delivered" in await desk.user.tap("1002")
    assert "1001 was delivered" in await desk.user.say("1001")


async def test_what_is_not_wanted_is_not_taken_for_the_topic(desk):
    await desk.user.say("Where is it?")
    assert "order number" in await desk.user.say("I don't want a return")
    await desk.user.say(RETURN)
    await desk.user.say("I don't want a return")
    assert "I want a refund" not in labels(desk.user) and "More topics…" in labels(desk.user)


async def test_a_tracking_number_is_no_order(desk):
    await desk.user.say(f"Where is order 1001? {EMAIL}")
    assert "1001 was delivered" in await desk.user.say("The tracking is RR123456789IT")


async def test_the_request_that_is_named_is_the_one_taken_back(desk):
    for number in "1001", "1002":
        await request(desk.user, number)
    assert "for order 1001?" in await desk.user.say("Order 1001, never mind, I'll keep it")
