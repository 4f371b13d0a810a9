"""An admin's words reach only the customer for whom they were meant."""

from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from bot.runtime.actions import Attachment
from bot.store.tables import Run, Step
from tests.chat.test_forgetting import MARK, erase, holders, zoe  # noqa: F401
from tests.support.shop import last, ledger, open_shop, request


@pytest.fixture
async def shop(bench):
    """User 11 has a refund request, and user 10 is waiting for a person."""
    await open_shop(bench)
    await request(bench.other, "1002")
    bench.card = bench.admin.messages[-1].id
    await bench.user.say("/human")
    return bench


def heard(actor):
    return [message.text for message in actor.messages if message.text.startswith("👤")]


async def test_prompts_and_confirmations_name_the_customer(shop):
    assert "(id 10)" in await shop.admin.tap("Answer")
    assert (await shop.admin.say("Hello")).startswith("Sent to «User 10» (id 10).")
    assert "Sent to «User 10»" in await shop.admin.say("More", reply_to=shop.admin.messages[-1].id)
    assert "(id 11)" in await shop.admin.tap("Lower amount")
    assert "(id 11)" in await shop.admin.say("70")
    assert "(id 11)" in await shop.admin.tap("with a reason")
    assert "(id 11)" in await shop.admin.say("Worn", reply_to=shop.card)
    assert heard(shop.user) == ["👤 Hello", "👤 More"] and "Worn" in last(shop.other)


async def test_a_new_prompt_visibly_closes_the_old_one(shop):
    await shop.admin.tap("Answer")
    old = shop.admin.messages[-1].id
    assert "closed my question about «User 10»" in await shop.admin.tap("with a reason")
    assert "Closed" in shop.channel.screen[old].text and not shop.channel.screen[old].buttons
    assert "nothing was sent" in await shop.admin.say("For the first", reply_to=old)
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    assert not heard(shop.user) and not shop.model.requests


async def test_an_answer_sent_just_before_the_next_tap_goes_to_its_own_prompt(shop):
    await shop.admin.tap("Answer")
    await shop.admin.send("Hello")
    await shop.admin.tap("with a reason")
    assert heard(shop.user) == ["👤 Hello"] and not shop.model.requests


async def test_a_reply_to_another_hand_off_closes_the_prompt(shop):
    await shop.admin.tap("Answer")
    await shop.other.say("/human")
    answer = await shop.admin.say("For 11", reply_to=shop.admin.messages[-1].id)
    assert "closed my question about «User 10»" in answer and "Sent to «User 11»" in answer
    await shop.admin.say("One more line")
    assert heard(shop.other) == ["👤 For 11"] and not heard(shop.user)


async def test_words_written_under_a_hand_off_are_offered_to_its_customer(shop):
    for words in "Hello", "We open at ten":
        assert await shop.admin.say(words) == f"Send this to «User 10» (id 10)?\n«{words}»"
    await shop.admin.tap("Send")
    assert "Send this to" in await shop.admin.say("Tell me a joke")
    assert not shop.model.requests
    await shop.admin.tap("for the bot")
    assert "Send this to" not in await shop.admin.say("And another")
    assert heard(shop.user) == ["👤 We open at ten"]
    assert {"Tell me a joke", "And another"} <= {run.input_text for run in await shop.rows(Run)}


async def test_an_edited_answer_is_offered_to_its_customer(shop):
    card = shop.admin.messages[-1].id
    await shop.admin.say("On Monday", reply_to=card)
    assert "Send this to" in await shop.admin.say("On Friday", reply_to=card, edited=True)
    await shop.admin.tap("Send")
    assert heard(shop.user) == ["👤 On Monday", "👤 On Friday"]


async def test_a_refused_amount_is_asked_again_unless_a_colleague_has_decided(shop):
    await shop.admin.tap("Lower amount")
    for amount in "10%", "700":
        assert "type the amount" in await shop.admin.say(amount)
    await shop.second_admin.tap("Approve")
    assert "type the amount" not in await shop.admin.say("40")
    assert await ledger(shop) == [("1002", "60.00", "approved")] and not shop.model.requests


async def test_a_reply_to_anything_else_is_not_the_answer(shop):
    await shop.admin.say("/status")
    status = shop.admin.messages[-1].id
    await shop.admin.tap("Answer")
    prompt = shop.admin.messages[-1].id
    assert "reaches nobody" in await shop.admin.say("No", reply_to=shop.card)
    assert "another message" in await shop.admin.say("Hm", reply_to=status)
    await shop.admin.say("Yes", reply_to=prompt)
    assert heard(shop.user) == ["👤 Yes"] and not shop.model.requests


async def test_a_reply_in_the_group_waits_for_its_authors_tap(shop):
    group, colleague = shop.in_group(shop.admin), shop.in_group(shop.second_admin)
    await group.say("/cards")
    await shop.user.say("Anyone?")
    message = group.messages[-1].id
    question = await group.say("@marco can you take this?", reply_to=message)
    assert question == "Send this to «User 10» (id 10)?\n«@marco can you take this?»"
    assert "someone else's" in await colleague.tap("Send")
    await group.tap("Cancel")
    assert not heard(shop.user) and not group.button("Send")
    await group.say("Here", reply_to=message, attachment=Attachment("photo", "label"))
    send = group.button("Send").data
    for _ in range(2):
        await group.press(send)
    assert "Sent to «User 10»" in await group.hear()
    assert heard(shop.user) == ["👤 Here"] and shop.user.messages[-1].file.ref == "label"


@pytest.mark.parametrize(("label", "sent"), [("Yes, send it", ["👤 Sorry"]), ("Cancel", [])])
async def test_a_late_answer_waits_for_a_tap(shop, label, sent):
    await shop.admin.tap("Answer")
    await shop.pass_time(minutes=16)
    for words in "Hm", "Well", "Sorry":
        question = await shop.admin.say(words)
    assert "(id 10)" in question and "«Sorry»" in question and not heard(shop.user)
    await shop.admin.tap(label)
    assert heard(shop.user) == sent and not shop.model.requests
    assert not shop.admin.button("Yes, send it")


async def test_a_late_voice_note_waits_for_a_tap(shop):
    await shop.admin.tap("Answer")
    await shop.pass_time(minutes=16)
    question = await shop.admin.say("", attachment=Attachment("voice", "sorry"))
    assert "Send this to" in question and not heard(shop.user) and not shop.model.requests
    await shop.admin.tap("Send")
    assert shop.user.messages[-1].file.ref == "sorry"


async def test_an_amount_that_does_not_fit_is_asked_again_and_a_late_one_is_confirmed(shop):
    await shop.admin.tap("Lower amount")
    assert "nothing was decided" in await shop.admin.say("let us make it forty")
    await shop.pass_time(minutes=16)
    await shop.admin.say("40")
    assert await ledger(shop) == [("1002", "60.00", "pending")] and not shop.model.requests
    await shop.admin.tap("Yes, send it")
    assert await ledger(shop) == [("1002", "40.00", "approved")]


@pytest.mark.parametrize("delay", [timedelta(0), timedelta(minutes=16)])
async def test_a_prompt_that_named_nobody_takes_no_answer(shop, delay):
    await shop.admin.tap("Answer")
    await shop.execute(delete(Step).where(Step.payload["name"].as_string() == "handoff_question"))
    await shop.execute(update(Run).values(subject_id=None))
    await shop.pass_time(seconds=delay.total_seconds())
    assert "start again" in await shop.admin.say("Hello")
    assert not heard(shop.user) and not shop.model.requests


async def test_forget_erases_the_name_from_prompts_and_ends_them(bench, zoe):  # noqa: F811
    await open_shop(bench)
    await request(zoe, "1002")
    await zoe.say("/human")
    await bench.admin.tap("Answer")
    await bench.admin.say(f"Dear {MARK}")
    await bench.admin.say("/trace")
    await bench.second_admin.tap("Lower amount")
    await bench.second_admin.tap("Answer")
    await bench.second_admin.say(f"Late {MARK}")
    prompt = bench.second_admin.messages[-1].id
    await bench.admin.say("/export")
    assert "Zoe" not in bench.admin.messages[-1].file.content
    await erase(bench, zoe)
    assert await holders(bench) == []
    assert MARK not in "".join(message.text for message in bench.second_admin.messages)
    assert "nothing was sent" in await bench.second_admin.say("Hi", reply_to=prompt)
    assert not [run for run in await bench.rows(Run) if run.state == "asking"]
