import re

import pytest

from bot.chat import access
from bot.chat.events import MessageReceived
from tests.support.scripted import Held


@pytest.fixture
async def bot(bench):
    return await bench.start(access="invite")


async def test_a_stranger_asks_the_admins_once_and_costs_no_model_time(bot):
    for text in "Hello", "Hello?", "/agent":
        assert "by invitation" in await bot.user.say(text)
    assert len(bot.admin.messages) == 1 and bot.model.requests == []
    await bot.admin.tap("Allow")
    assert "You can use this bot now" in bot.user.messages[-1].text
    assert not bot.second_admin.button("Block")
    assert await bot.user.say("Hello") == "Fine."


async def test_a_blocked_person_hears_nothing(bot):
    await bot.user.say("Hello")
    await bot.admin.tap("Block")
    assert await bot.user.say("Hello") == ""
    assert len(bot.admin.messages) == 1


async def test_an_invitation_lets_one_person_in(bot):
    code = re.search(r"start=(\w+)", await bot.admin.say("/invite"))[1]
    assert "Hello!" in await bot.user.say(f"/start {code}")
    assert "by invitation" in await bot.other.say(f"/start {code}")
    assert "Only an admin" in await bot.user.say("/invite")


async def test_the_first_admins_link_works_once_and_only_the_latest(bench):
    await bench.start(access="invite", admins=[])
    old, code = [await bench.db.write_with_retry(access.first_admin_code) for _ in range(2)]
    assert "no admin" in await bench.other.say(f"/start {old}")
    assert "You're an admin now" in await bench.user.say(f"/start {code}")
    assert "by invitation" in await bench.other.say(f"/start {code}")
    assert await bench.db.write_with_retry(access.first_admin_code) is None
    await bench.user.say("/people 10")
    await bench.user.tap("User 10")
    assert "without an admin" in await bench.user.tap("Make a member")


async def test_a_removed_admins_old_buttons_are_dead(bot):
    async def make(label):
        await bot.admin.say("/people user 10")
        await bot.admin.tap("User 10")
        await bot.admin.tap(label)

    await bot.user.say("Hello")
    await make("Make an admin")
    await bot.other.say("Let me in")
    await make("Make a member")
    assert "Only an admin" in await bot.user.tap("Allow")
    assert "by invitation" in await bot.other.say("Now?")


async def test_the_owners_admins_cannot_be_changed_from_a_phone(bot):
    await bot.admin.say("/people 2")
    assert "set by the owner" in await bot.admin.tap("2")
    assert not bot.admin.messages[-1].buttons


async def test_admins_lists_stay_out_of_groups(bot):
    for command in "/people", "/pending", "/invite":
        assert "private" in await bot.in_group(bot.admin).say(command)


async def test_an_agent_can_be_for_admins_only(bench):
    bench.agent("secret", default=False, entry={"admins_only": True})
    await bench.start()
    await bench.user.say("/agent")
    assert not bench.user.button("Secret")
    assert "Only an admin" in await bench.user.say("/agent secret")
    assert "Secret" in await bench.admin.say("/agent secret")


async def test_a_flood_is_refused_once_and_delays_nobody(bench):
    await bench.start()

    def said(actor, n):
        return MessageReceived(
            key=f"{n}", chat_key=actor.chat_key, author=actor.author, text="/help"
        )

    await bench.app.mailbox.accept(
        [*(said(bench.user, n) for n in range(300)), said(bench.other, -1)]
    )
    messages = await bench.channel.settle()
    assert [message.chat_key for message in messages].index(bench.other.chat_key) <= 1
    assert len(bench.user.messages) == 61
    assert "more than 60 messages" in bench.user.messages[-1].text


async def test_the_queue_and_a_persons_share_of_it_are_bounded(bench, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.MAX_TURNS_EACH", 2)
    await bench.start(queue_limit=3)
    bench.model.replies = [Held()]
    for text in "a", "b", "c":
        await bench.user.send(text)
    await bench.sees(bench.user, "2 of your messages are already waiting")
    for text in "d", "e":
        await bench.other.send(text)
    await bench.sees(bench.other, "Too many people")


async def test_a_message_past_the_limit_is_refused_before_the_model(bench):
    await bench.start()
    assert "at most 40000 characters" in await bench.user.say("x" * 40_001)
    assert bench.model.requests == []


async def test_an_event_that_cannot_even_be_refused_blocks_nobody(bench, monkeypatch):
    await bench.start()
    with monkeypatch.context() as patch:
        patch.setattr("bot.chat.access.admit", None)
        assert await bench.user.say("Hello") == ""
    assert await bench.user.say("Hello") == "Fine."


async def test_an_invitation_counts_even_if_the_agents_are_broken(bot):
    code = re.search(r"start=(\w+)", await bot.admin.say("/invite"))[1]
    (bot.home / "agents" / "agents.json").write_text("{")
    await bot.restart()
    assert "The admins have been told" in await bot.user.say(f"/start {code}")
    assert "/stop" in await bot.user.say("/help")


async def test_if_the_admins_group_is_lost_what_waits_goes_to_each_admin(bot):
    group = bot.in_group(bot.admin)
    await group.say("/cards")
    await bot.user.say("Hello")
    await bot.app.mailbox.unreachable(group.chat_key, "kicked")
    assert "asks to use the bot\n«User 10»" in await bot.admin.hear()


async def test_a_talkative_customer_holds_up_no_card(bench):
    await bench.start()
    await bench.user.say("/human")
    for n in range(40):
        await bench.user.send(f"line {n}")
    with bench.app.mailbox.watch_activity() as watch:
        while await bench.app.mailbox.busy():
            await watch.wait()
    [message] = [x for x in await bench.channel.settle() if x.chat_key == bench.admin.chat_key]
    assert message.text.count("«line ") == 40
