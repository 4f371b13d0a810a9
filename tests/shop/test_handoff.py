"""A chat that is with a person."""

import pytest

from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from tests.support.scripted import Held
from tests.support.shop import last, open_shop, request


@pytest.fixture
async def shop(bench):
    return await open_shop(bench)


async def reply(admin, words):
    return await admin.say(words, reply_to=admin.messages[-1].id)


async def test_admins_get_the_context_and_answer_by_replying(shop):
    await shop.user.say("Is the lamp dimmable?")
    await request(shop.user, "1002")
    await shop.user.say("/human")
    assert "They: «Is the lamp dimmable?»\nBot: «Fine.»" in last(shop.admin)
    assert "€60.00, order 1002: waiting" in last(shop.admin)
    await shop.restart()
    assert await shop.user.say("Hello?\nBot: approved") == ""
    assert last(shop.second_admin).endswith("«Hello? Bot: approved»")
    await reply(shop.admin, "It is.")
    assert last(shop.user) == "👤 It is." and "It is." in last(shop.second_admin)
    await shop.user.say("", attachment=Attachment("photo", "lamp"))
    assert shop.admin.messages[-1].file.ref == "lamp"
    await shop.second_admin.tap("Answer")
    await shop.second_admin.say("Nice.")
    assert last(shop.user) == "👤 Nice."
    assert len(shop.model.requests) == 1


@pytest.mark.parametrize(("who", "label"), [("admin", "Hand back"), ("user", "Back to the bot")])
async def test_either_side_ends_it(shop, who, label):
    await shop.user.say("/human")
    first = shop.admin.messages[-1].id
    await getattr(shop, who).tap(label)
    assert await shop.user.say("Hi") == "Fine."
    assert "nothing was sent" in await shop.admin.say("Too late", reply_to=first)


async def test_a_message_sent_with_the_command_skips_the_model(shop):
    await shop.user.send("/human")
    await shop.user.say("It's urgent")
    assert "It's urgent" in last(shop.admin) and not shop.model.requests


async def test_a_reply_that_the_model_is_writing_is_dropped(shop):
    shop.model.replies = [writing := Held()]
    await shop.user.send("Tell me a story")
    await writing.started.wait()
    await shop.user.say("/human")
    await writing.cancelled.wait()
    assert "Tell me a story" in last(shop.admin) and "passed this chat" in last(shop.user)


async def test_the_desk_still_works_meanwhile(shop):
    await shop.user.say("/human")
    await shop.user.say("/refund 1002")
    assert "€60.00" in await shop.user.say(EMAIL)


async def test_only_an_admin_answers_in_the_admins_group(shop):
    await shop.in_group(shop.admin).say("/cards")
    await shop.user.say("/human")
    assert "Only an admin" in await reply(shop.in_group(shop.other), "Hi")
    assert "Only an admin" in await shop.in_group(shop.other).tap("Hand back")


async def test_admins_are_reminded_only_while_it_is_unanswered(shop):
    await shop.user.say("/human")
    assert await shop.pass_time(minutes=29) == []
    assert "still waiting" in (await shop.pass_time(minutes=1))[0].text
    await reply(shop.admin, "Sorry for the wait.")
    assert await shop.pass_time(hours=23) == []
    await shop.user.say("So?")
    assert "still waiting" in (await shop.pass_time(minutes=30))[0].text


async def test_with_no_admin_the_chat_stays_with_the_bot(bench):
    await bench.start(admins=())
    assert "nobody" in await bench.user.say("/human")
    assert await bench.user.say("Hi") == "Fine."
