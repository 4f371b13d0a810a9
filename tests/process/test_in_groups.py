"""The channel and the core together, in a group."""

import asyncio

import pytest

from tests.support.openai_server import Reply


@pytest.fixture
async def group(bot, api, admin):
    await bot.start()
    return api.group(admins=[admin])


async def test_a_reply_streams_and_its_button_stops_it(bot, api, group, ann, model):
    model.replies.append(Reply("So **far**", hold=asyncio.Event()))
    group.write(ann, "@desk_bot tell a story", topic=7)
    ann.tap(await group.expect("So", button="Stop"), "Stop")
    await model.abandoned.wait()
    await bot.quiet()
    assert [(m.text, m.topic) for m in group.messages] == [("So far", 7), ("Stopped.", 7)]
    assert not api.refused()


async def test_order_details_stay_out_of_the_group(bot, group, ann):
    await bot.import_orders("1002")
    group.write(ann, "/refund@desk_bot 1002")
    await ann.expect("email")
    group.write(None, "/refund@desk_bot 1002")  # An anonymous admin has no private chat.
    await bot.quiet()
    assert len(group.texts) == 2 and "email" not in " ".join(group.texts)


async def test_cards_reach_the_admins_when_their_group_kicks_the_bot(bot, group, ann, admin):
    group.write(admin, "/cards")
    await group.expect("Cards come to this group")
    group.kick()
    ann.say("/ship box")
    await ann.expect("asked an admin")
    await admin.open_item(await admin.expect("box"), 1)
    assert "kicked" in bot.log
