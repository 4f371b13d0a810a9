"""What is for admins reaches only those who are admins when it is delivered."""

import pytest
from sqlalchemy import update

from bot.store import people
from bot.store.tables import Chat, Outgoing
from tests.support.bench import ADMIN
from tests.support.shop import last, open_shop, request


@pytest.fixture
async def shop(bench):
    await open_shop(bench)
    await bench.other.say("/help")
    await make_other(bench, "Make an admin")
    return bench


async def make_other(bench, label):
    await bench.admin.say("/people 11")
    await bench.admin.tap("User 11")
    return await bench.admin.tap(label)


def screen(actor):
    return "\n".join(message.text for message in actor.messages)


async def test_cards_held_for_a_removed_admin_never_arrive(shop):
    await shop.app.mailbox.unreachable(shop.other.chat_key, "blocked")
    await request(shop.user, "1002")
    await shop.user.say("/human")
    await shop.admin.say("Hello", reply_to=shop.admin.messages[-1].id)
    await make_other(shop, "Make a member")
    await shop.other.say("/help")
    assert "User 10" not in screen(shop.other)
    assert not [row for row in await shop.rows(Outgoing) if row.pending]


async def test_a_removed_admins_card_does_not_get_the_outcome(shop):
    await request(shop.user, "1002")
    await make_other(shop, "Make a member")
    await shop.admin.tap("Reject with a reason")
    await shop.admin.say("It was worn.")
    assert "It was worn." in screen(shop.second_admin) and "worn" not in screen(shop.other)
    assert not [row for row in await shop.rows(Outgoing) if row.pending]


async def test_a_removed_admins_group_is_told_and_what_waits_goes_to_the_admins(shop):
    group = shop.in_group(shop.other)
    await group.say("/cards")
    await request(shop.user, "1002")
    heard = await make_other(shop, "Make a member")
    assert "order 1002" in heard and "may still be" not in heard
    await shop.admin.tap("1")
    await shop.admin.tap("Reject")
    await request(shop.user, "1001")
    assert "no longer an admin" in last(group) and "Rejected" not in screen(group)
    assert "private" in await shop.in_group(shop.admin).say("/pending")


async def test_whoever_removes_an_admin_is_warned_of_the_group_that_stays(shop):
    await shop.in_group(shop.admin).say("/cards")
    assert "(id 11) may still be a member" in await make_other(shop, "Remove and block")
    assert await make_other(shop, "Make a member") == ""


@pytest.mark.parametrize("recorded", [True, False])
async def test_at_start_up_a_group_without_an_admin_lapses(shop, recorded):
    group = shop.in_group(shop.second_admin)
    await group.say("/cards")
    await request(shop.user, "1002")
    if not recorded:
        await shop.execute(update(Chat).values(cards_admin_id=None))
    await shop.stop()
    await shop.start(admins=[ADMIN] if recorded else [1, 2])
    assert "order 1002" in await shop.admin.hear()
    assert "send /cards again" in last(group)
    assert "Cards come to this group" in await shop.in_group(shop.admin).say("/cards")


async def test_the_owner_is_warned_of_a_group_that_stays(shop, caplog):
    await shop.in_group(shop.admin).say("/cards")
    await shop.stop()
    await shop.start(admins=[ADMIN])
    assert "Person 2 is no longer an admin, but may still be a member" in caplog.text


async def test_turning_cards_off_moves_what_waits_and_what_is_unsent(shop):
    group = shop.in_group(shop.admin)
    await group.say("/cards")
    await request(shop.user, "1002")
    await shop.app.mailbox.unreachable(group.chat_key, "kicked")
    await shop.channel.settle()
    shop.channel.screen.clear()
    async with shop.db.write() as tx:
        [chat] = await people.admin_groups(tx)
        await people.tell_admins(tx, "Check the payment.", chat=chat)
    assert await group.say("/cards") == "Cards no longer come to this group."
    assert "Check the payment." in screen(shop.admin) and "order 1002" in screen(shop.admin)
