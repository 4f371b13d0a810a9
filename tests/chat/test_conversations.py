import json
from datetime import timedelta

import pytest

from bot.chat.events import MessageReceived
from bot.clock import now
from bot.store.tables import Incoming
from tests.support.scripted import Held
from tests.support.stopped_clock import stopped_clock


@pytest.fixture
async def bot(bench):
    return await bench.start()


async def test_the_default_agent_sends_no_system_message(bot):
    await bot.user.say("Hello")
    assert bot.model.last == [("user", "Hello")]


async def test_switching_shows_the_avatar_and_resumes_each_agents_conversation(bot):
    await bot.user.say("plain words")
    await bot.user.say("/agent")
    await bot.user.tap("Red Team")
    assert bot.user.messages[-1].file.path.endswith("red-team.png")
    await bot.user.say("my plan for a bakery")
    assert [role for role, _ in bot.model.last] == ["system", "user"]
    await bot.restart()
    assert "plain words" in await bot.user.say("/agent no-system-prompt")
    await bot.user.say("more")
    assert [text for _, text in bot.model.last] == ["plain words", "Fine.", "more"]
    await bot.other.say("mine")
    assert bot.model.last == [("user", "mine")]


async def test_new_starts_afresh_and_chats_reopens_with_the_agent(bot):
    bot.agent(prompt="Be brief.", default=False)
    await bot.user.say("/agent tester")
    await bot.user.say("old plan")
    await bot.user.say("/new")
    await bot.user.say("new plan")
    assert len(bot.model.last) == 2
    await bot.user.say("/agent roleplay")
    await bot.user.say("/chats")
    await bot.user.tap("Tester: old plan")
    await bot.user.say("again")
    assert [text for _, text in bot.model.last[1:]] == ["old plan", "Fine.", "again"]
    assert "no conversations" in await bot.other.say("/chats")


async def test_an_edit_is_live_on_the_next_message(bot):
    for prompt in "One.", "Two.":
        bot.agent(prompt=prompt)
        await bot.user.say("Hi")
        assert bot.model.last[0] == ("system", prompt)


async def test_a_deleted_agent_is_said_once_and_the_default_answers(bot):
    await bot.user.say("/agent red-team")
    index = bot.home / "agents" / "agents.json"
    data = json.loads(index.read_text())
    data["agents"] = [agent for agent in data["agents"] if agent["id"] != "red-team"]
    index.write_text(json.dumps(data))
    assert "red-team is no longer available" in await bot.user.say("Hi")
    assert await bot.user.say("Hi") == "Fine."


async def test_a_missing_agent_and_a_broken_one_differ_and_cost_no_model_time(bot):
    assert "There is no agent «nobody»" in await bot.user.say("/agent nobody")
    await bot.user.say("/agent red-team")
    (bot.home / "agents" / "prompts" / "red-team.json").write_text("{\n,")
    await bot.restart()
    assert "The admins have been told" in await bot.user.say("Hi")
    assert bot.model.requests == []
    await bot.user.say("/agent no-system-prompt")
    assert await bot.user.say("Hi") == "Fine."


async def test_texts_follow_the_users_language(bot):
    italian = bot.channel.actor(20, "it-IT")
    assert await italian.say("/agent") == "Con chi vuoi parlare?"
    assert italian.button("Nessun prompt di sistema")
    assert "Who would" in await bot.channel.actor(21, "sw").say("/agent")


async def test_a_backlog_keeps_its_order_and_each_message_its_agent(bot):
    bot.agent(prompt="Be brief.", default=False)
    bot.model.loaded.clear()
    for text in "one", "/agent tester", "two", "three":
        await bot.user.send(text)
    await bot.sees(bot.user, "Tester")
    bot.model.loaded.set()
    await bot.channel.settle()
    asked = [(r.messages[0].role, r.messages[-1].content) for r in bot.model.requests]
    assert asked == [("user", "one"), ("system", "two"), ("system", "three")]


async def test_messages_sent_together_are_one_turn_but_not_those_that_only_arrive_together(
    bot, monkeypatch
):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=2))
    with stopped_clock():
        for text, ago in ("early", 60), ("first half", 0), ("second half", 0):
            await bot.user.send(text, at=now() - timedelta(seconds=ago))
    await bot.channel.settle()
    asked = [request.messages[-1].content for request in bot.model.requests]
    assert asked == ["early", "first half\nsecond half"]


@pytest.mark.parametrize("by_button", [False, True])
async def test_a_reply_streams_and_can_be_stopped(bot, monkeypatch, by_button):
    monkeypatch.setattr("bot.chat.progress.STATUS_SECONDS", 0.01)
    bot.model.replies = [held := Held()]
    await bot.user.send("A story")
    await bot.until(lambda: bot.user.button("Stop"))
    assert [draft.text for draft in bot.app.mailbox.drafts.values()] == ["Once upon"]
    heard = await (bot.user.tap("Stop") if by_button else bot.user.say("/stop"))
    assert heard == "Once upon\nStopped."
    await held.cancelled.wait()
    assert not bot.user.button("Stop") and not bot.app.mailbox.drafts
    assert await bot.user.say("Go on") == "Fine."


async def test_the_stop_button_stops_only_its_own_reply(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.progress.STATUS_SECONDS", 0.01)
    bot.model.replies = [Held()]
    await bot.user.send("A story")
    await bot.until(lambda: bot.user.button("Stop"))
    await bot.user.send("A poem")
    assert await bot.user.tap("Stop") == "Once upon\nStopped.\nFine."


async def test_a_reply_that_a_restart_cut_is_written_again_and_leaves_no_status(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.progress.STATUS_SECONDS", 0.01)
    bot.model.replies = [Held()]
    await bot.user.send("A story")
    await bot.until(lambda: bot.user.button("Stop"))
    await bot.restart()
    await bot.channel.settle()
    assert [message.text for message in bot.user.messages] == ["Fine."]


async def test_a_quote_reaches_the_model(bot):
    await bot.user.say("Why?", quote="The sky\nis blue.")
    assert bot.model.last == [("user", "> The sky\n> is blue.\n\nWhy?")]


async def test_in_a_group_speakers_are_named_topics_apart_and_only_admins_switch(bot, monkeypatch):
    general, topic = bot.in_group(bot.user), bot.in_group(bot.other, topic=7)
    await general.say("Hello")
    await topic.say("Ciao")
    assert bot.model.last == [("user", "User 11: Ciao")]
    assert "group's admins" in await general.say("/agent red-team")
    assert "Red Team" in await general.say("/agent red-team", is_group_admin=True)
    monkeypatch.setattr("bot.chat.progress.STATUS_SECONDS", 0.01)
    bot.model.replies = [Held()]
    await topic.send("A story")
    await bot.sees(topic, "Once upon …")


async def test_the_inbox_keeps_no_words_once_they_are_handled(bot):
    assert "There is no /nope" in await bot.user.say("/nope")
    assert [row.event for row in await bot.rows(Incoming)] == [""]


async def test_parts_stay_together_however_long_the_inbox_takes(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=0.05))
    monkeypatch.setattr("bot.chat.worker.now", lambda: now() + timedelta(hours=1))
    crowd = [bot.channel.actor(100 + n) for n in range(5)]
    await bot.app.mailbox.accept(
        [
            MessageReceived(
                key=f"{one.chat_key}{text}", chat_key=one.chat_key, author=one.author, text=text
            )
            for one in crowd
            for text in "ab"
        ]
    )
    await bot.channel.settle()
    assert [request.messages[-1].content for request in bot.model.requests] == ["a\nb"] * 5


async def test_a_paste_past_the_limit_is_refused_once_and_whole(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    with stopped_clock():
        for _ in range(13):
            await bot.user.send("x" * 4000)
    assert await bot.user.hear() == "That is too long: I take at most 40000 characters at a time."


async def test_another_bots_command_in_a_group_gets_no_answer(bot):
    assert await bot.in_group(bot.user).say("/roll") == ""
