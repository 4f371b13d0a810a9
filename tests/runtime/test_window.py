import asyncio
from itertools import pairwise

import pytest
from sqlalchemy import update

from bot.llm.model import ModelError
from bot.runtime.prompt.context_window import SUMMARISE
from bot.store.notifications import WARMUP
from bot.store.tables import Conversation, HistoryMessage
from tests.support.scripted import Held, calls

CONTEXT = 600


def words(n, count=40):
    return " ".join([f"turn{n}"] * count)


def summarising(request):
    return request.messages[-1].content == SUMMARISE


@pytest.fixture
async def bot(bench):
    bench.model.context = CONTEXT
    bench.model.default = lambda request, _: "NOTES" if summarising(request) else "Fine."
    bench.agent(prompt="Be brief.")
    return await bench.start()


async def talk(bot, turns):
    for n in turns:
        await bot.user.say(words(n))


def notices(bot, words="older turns"):
    return sum(words in message.text for message in bot.user.messages)


def turns_asked(bot):
    return [request for request in bot.model.requests if not summarising(request)]


async def test_old_turns_become_a_summary_rarely_and_the_history_stays_whole(bot):
    await talk(bot, range(30))
    asked = turns_asked(bot)
    for request in asked:
        assert await bot.model.count(request) + request.max_tokens <= CONTEXT
        assert request.messages[0].content == "Be brief."
    prompt = " ".join(message.content for message in asked[-1].messages)
    assert "NOTES" in prompt and "turn0 " not in prompt and "turn28" in prompt
    new_starts = sum(
        list(after.messages[: len(before.messages)]) != list(before.messages)
        for before, after in pairwise(asked)
    )
    assert 3 <= new_starts <= 6
    assert new_starts <= notices(bot) <= new_starts + 1  # The last may be done ahead.
    assert len(await bot.rows(HistoryMessage)) == 60
    assert len(bot.model.forgotten) >= new_starts


async def test_a_summary_is_asked_on_top_of_the_prompt_already_read(bot):
    await talk(bot, range(12))
    first = next(n for n, request in enumerate(bot.model.requests) if summarising(request))
    before, summary = (request.messages for request in bot.model.requests[first - 1 : first + 1])
    assert list(summary[:-1]) == list(before[: len(summary) - 1])


async def test_idle_time_reads_an_agents_prompt_and_prunes_ahead(bot):
    await bot.user.say("/agent tester")
    await bot.until(lambda: bot.model.warmed)
    assert [message.content for message in bot.model.warmed[0].messages] == ["Be brief."]
    await talk(bot, range(9))
    await bot.sees(bot.user, "summarised")
    assert bot.model.requests[-1].idle
    await bot.until(lambda: any("NOTES" in x.content for x in bot.model.warmed[-1].messages[1:2]))


async def test_pins_and_a_character_sheet_hold_after_three_prunes(bot):
    bot.agent(prompt="Be brief.", keep_first=2)
    await bot.user.say("You are Mira, a lighthouse keeper.")
    await bot.user.say("You have one eye.")
    await bot.user.say("My cat is called Ugo.")
    await bot.user.say("/pin")
    await bot.user.say("/pin Never swear.")
    await talk(bot, range(25))
    assert notices(bot) >= 3
    prompt = "\n".join(message.content for message in turns_asked(bot)[-1].messages)
    for kept in "You are Mira, a lighthouse keeper.", "one eye", "called Ugo.", "Never swear.":
        assert prompt.count(kept) == 1


@pytest.mark.parametrize(("context", "limit"), [(8192, 3000), (600, 300)])
async def test_pins_have_a_limit(bot, context, limit):
    bot.model.context = context
    await bot.app.services.queue.info()
    assert f"at most {limit} " in await bot.user.say("/pin " + "x" * (limit + 1))
    assert await bot.rows(HistoryMessage) == []


async def pins(bot):
    return [line.text for line in await bot.rows(HistoryMessage) if line.pinned]


async def test_a_pin_takes_the_message_being_answered_and_outlives_a_retry(bot):
    await bot.user.say("Hello")
    bot.model.replies = [held := Held("Noted")]
    await bot.user.send("No peanuts")
    await held.started.wait()
    await bot.user.send("/pin")
    await bot.sees(bot.user, "word for word: «No peanuts»")
    held.released.set()
    await bot.channel.settle()
    assert await pins(bot) == ["No peanuts"]
    await bot.user.say("/retry")
    assert await pins(bot) == ["No peanuts"]


async def test_unpin_takes_away_words_that_were_only_a_pin(bot):
    for text in "Hello", "/pin", "/pin Speak French.", "/unpin", "Well?":
        await bot.user.say(text)
    assert [text for _, text in bot.model.last] == ["Be brief.", "Hello", "Fine.", "Well?"]
    assert await pins(bot) == []


@pytest.mark.parametrize("junk", ["Understood.", "Ok"])
async def test_a_nod_does_not_replace_a_summary(bot, junk):
    notes = iter(["The cat is called Ugo."])
    bot.model.default = lambda request, _: next(notes, junk) if summarising(request) else "Fine."
    await talk(bot, range(20))
    assert notices(bot, "dropped") >= 1 and "Ugo" in turns_asked(bot)[-1].messages[1].content


async def test_a_conversation_that_was_left_is_not_pruned(bot):
    await talk(bot, range(2))
    await bot.user.say("/new")
    await bot.execute(update(HistoryMessage).values(text=words(0, CONTEXT // 4)))
    left, _ = await bot.rows(Conversation)
    bot.db.hub.publish(WARMUP, str(left.id))
    warmed = len(bot.model.warmed)
    await bot.user.say("Hi")
    await bot.until(lambda: len(bot.model.warmed) > warmed)
    assert not notices(bot) and not any(map(summarising, bot.model.requests))


async def test_a_call_is_never_parted_from_its_result(bot):
    def reply(request, _):
        if summarising(request) or request.messages[-1].role == "tool":
            return "Fine."
        return calls(("calculator", {"expression": "1+1"}))

    bot.agent(tools=["calculator"])
    bot.model.default = reply
    await talk(bot, range(20))
    assert notices(bot) >= 2
    for request in bot.model.requests:
        made = [n for n, message in enumerate(request.messages) if message.calls]
        results = [n for n, message in enumerate(request.messages) if message.role == "tool"]
        assert results == [n + 1 for n in made]
        assert all(message.role != "system" for message in request.messages)


async def test_if_summarising_fails_the_turns_are_dropped_and_the_user_is_told(bot):
    bot.model.default = lambda request, _: ModelError("no") if summarising(request) else "Fine."
    await talk(bot, range(14))
    assert notices(bot, "dropped") >= 1
    assert "turn0" not in turns_asked(bot)[-1].messages[1].content


async def test_a_message_that_cannot_fit_costs_no_history(bot):
    await bot.user.say("Remember me.")
    assert "too long for me" in await bot.user.say(words(1, CONTEXT))
    await bot.user.say("Well?")
    assert [text for _, text in bot.model.last] == ["Be brief.", "Remember me.", "Fine.", "Well?"]


async def test_a_prompt_that_cannot_fit_is_named_as_the_cause(bot):
    bot.agent(prompt=words(0, CONTEXT))
    assert "prompt is too long" in await bot.user.say("Hi")
    assert bot.model.requests == []


async def test_context_shows_what_each_part_takes(bot):
    await bot.user.say("one two three")
    assert await bot.user.say("/context") == (
        "14 of 600 tokens are in use.\nAgent's prompt: 6\nSummary and older pins: 0\nTurns: 8"
    )
    bot.model.loaded = asyncio.Event()
    assert "still loading" in await bot.user.say("/context")


async def test_an_outage_costs_no_memory(bot):
    await talk(bot, range(3))
    bot.model.default = ModelError("down")
    assert "isn't answering" in await bot.user.say(words(3, 350))
    bot.model.default = "Fine."
    await bot.user.say("Back?")
    assert bot.model.last[1] == ("user", words(0)) and not notices(bot)


async def test_context_on_a_hung_model_holds_up_nobody(bot, monkeypatch):
    monkeypatch.setattr(bot.app.services.registry.tools["count_context"], "timeout", 600)
    bot.model.loaded = asyncio.Event()
    await bot.user.send("/context")
    await bot.other.send("/help")
    await bot.sees(bot.other, "/agent")
    assert bot.user.messages == []


async def test_an_opening_too_long_to_keep_is_summarised_like_the_rest(bot):
    bot.agent(keep_first=8)
    for _ in range(12):
        assert (await bot.user.say(" ".join("я" * 100))).endswith(("Fine.", "word for word."))
    assert notices(bot) >= 1


async def test_pins_that_leave_no_room_are_named_as_the_cause(bot):
    await bot.user.say("/pin x")
    await bot.execute(
        update(HistoryMessage).values(text="x " * CONTEXT)
    )  # In the days of a larger context.
    assert "/unpin" in await bot.user.say("Hi")
    await bot.user.say("/unpin")
    assert (await bot.user.say("Hi")).endswith("Fine.")
    for request in bot.model.requests:
        assert await bot.model.count(request) + request.max_tokens <= CONTEXT
