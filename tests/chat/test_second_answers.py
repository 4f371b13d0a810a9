"""Continue, edited messages, and /retry with words."""

from datetime import timedelta

import pytest

from bot.api import tool
from bot.llm.model import Completion, ModelError
from bot.store.tables import HistoryMessage, Step, StepKind
from tests.support import shop
from tests.support.scripted import Held, calls
from tests.support.stopped_clock import stopped_clock

STAGES = [{"instruction": name, "reply": "{2}"} for name in ("One", "Two", "Three")]


def cut(text="It began with", finish="length"):
    return Completion(text, finish=finish)


def texts(bench):
    return [text for _, text in bench.model.last]


@pytest.fixture
async def bot(bench):
    return await bench.start()


@tool(repeatable=True)
async def ship() -> str:
    """Ship it."""
    return "gone"


@pytest.mark.parametrize("typed", [False, True])
async def test_continue_neither_advances_a_procedure_nor_forces_its_form(bot, typed):
    bot.agent(procedure=STAGES)
    bot.model.replies = [cut(), cut("a cold", "time"), "morning."]
    await bot.user.say("A story")
    for end in "It began with", "a cold":
        await (bot.user.say("continue") if typed else bot.user.tap("Continue"))
        assert f"after “{end}”" in texts(bot)[-1] and not bot.model.requests[-1].form
    assert bot.user.messages[-1].text == "morning." and not bot.user.button("Continue")
    await bot.user.say("Continue")
    assert texts(bot)[-1] == "Continue\n\n[Two]"


async def test_a_local_model_writes_on_from_the_cut_reply(bot):
    bot.model.obeys_prefill = True
    bot.model.replies = [cut("It began with"), " a cold morning."]
    await bot.user.say("A story")
    await bot.user.tap("Continue")
    assert texts(bot)[-1] == "A story" and bot.model.requests[-1].prefill == "It began with"
    assert bot.user.messages[-1].text == "a cold morning."


async def test_only_the_last_reply_goes_on_and_never_a_repetition(bot):
    bot.model.replies = [cut(finish="repetition"), cut()]
    await bot.user.say("a")
    assert not bot.user.button("Continue")
    await bot.user.say("b")
    await bot.user.say("c")
    assert "only the last reply" in await bot.user.tap("Continue")


async def test_neither_continue_nor_an_edit_repeats_an_effect(bench):
    bench.agent(tools=["ship"])
    await bench.start(ship)
    bench.model.replies = [calls(("ship", {})), cut()]
    await bench.user.say("Ship it", remote_id="1")
    await bench.user.tap("Continue")
    assert bench.model.requests[-1].disabled_tools == {"ship"}
    assert "already acted" in await bench.user.say("Ship two", remote_id="1", edited=True)
    assert [step.kind for step in await bench.rows(Step)].count(StepKind.CALL) == 1
    assert len(bench.model.requests) == 3


async def test_an_edit_of_the_last_message_replaces_its_turn_in_the_same_stage(bot):
    bot.agent(procedure=STAGES)
    bot.model.replies = ["A.", cut()]
    await bot.user.say("a", remote_id="1")
    await bot.user.say("b", remote_id="2")
    await bot.user.tap("Continue")
    for text in "bb", "bbb":
        assert await bot.user.say(text, remote_id="2", edited=True) == "Fine."
        assert texts(bot) == ["a\n\n[One]", "A.", f"{text}\n\n[Two]"]
    assert await bot.user.say("bbb", remote_id="2", edited=True) == ""


async def test_an_edit_stops_the_reply_in_progress(bot):
    bot.model.replies = [held := Held()]
    await bot.user.send("A stroy", remote_id="1")
    await held.started.wait()
    assert await bot.user.say("A story", remote_id="1", edited=True) == "Fine."
    await held.cancelled.wait()
    assert [row.text for row in await bot.rows(HistoryMessage)] == ["A story", "Fine."]


async def test_an_edit_changes_only_its_part_of_a_turn_that_waits_or_is_answered(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    with stopped_clock():
        for number, text in enumerate(["one", "two\nlines", "three"]):
            await bot.user.send(text, remote_id=str(number))
        await bot.user.send("1", remote_id="0", edited=True)
    await bot.user.hear()
    assert texts(bot) == ["1\ntwo\nlines\nthree"] and len(bot.model.requests) == 1
    await bot.user.say("2", remote_id="1", edited=True)
    assert texts(bot) == ["1\n2\nthree"]


async def test_an_older_edit_is_answered_only_after_a_tap_and_a_command_never(bot):
    await bot.user.say("a", remote_id="1")
    await bot.user.say("b", remote_id="2")
    assert "stands" in await bot.user.say("aa", remote_id="1", edited=True)
    assert "changes nothing" in await bot.user.say("/undo", remote_id="2", edited=True)
    await bot.user.tap("new version")
    assert texts(bot) == ["a", "Fine.", "b", "Fine.", "aa"]


async def test_retry_shows_the_model_its_reply_and_the_words_and_keeps_neither(bot):
    bot.agent(procedure=STAGES)
    bot.model.replies = ["Long.", ModelError("down"), "Short."]
    await bot.user.say("a")
    await bot.user.say("/retry shorter")
    assert await bot.user.say("/retry") == "Short."
    assert texts(bot)[:2] == ["a\n\n[One]", "Long."] and texts(bot)[2].endswith(": shorter")
    assert not bot.model.requests[-1].form
    await bot.user.say("b")
    assert texts(bot) == ["a\n\n[One]", "Short.", "b\n\n[Two]"]


async def test_retry_with_words_rewrites_the_whole_of_a_continued_reply(bot):
    bot.model.replies = [cut(), cut("a cold"), "night.", "morning.", "Short."]
    for text in "A story", "Continue", "Continue", "/retry", "/retry shorter":
        await bot.user.say(text)
    assert texts(bot)[:-1] == ["A story", "It began with a cold morning."]
    assert [row.text for row in await bot.rows(HistoryMessage)] == ["A story", "Short."]


async def test_retry_has_words_also_for_a_turn_that_failed(bot):
    bot.model.replies = [ModelError("down")]
    await bot.user.say("a")
    await bot.user.say("/retry in Italian")
    assert texts(bot) == ["a\n\n[in Italian]"]


async def test_a_long_quote_reaches_the_model_whole_also_on_a_turns_second_message(
    bot, monkeypatch
):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    plan = " ".join(f"word{n}" for n in range(588))
    with stopped_clock():
        await bot.user.send("Look.")
        await bot.user.send("Why?", quote=plan)
    await bot.user.hear()
    assert texts(bot) == [f"> {plan}\n\nLook.\nWhy?"]


async def test_an_edit_during_a_hand_off_goes_to_the_admins(bench):
    await shop.open_shop(bench)
    await bench.user.say("/human")
    await bench.user.say("Order 1001", remote_id="1")
    await bench.user.say("Order 1002", remote_id="1", edited=True)
    assert "edited) «Order 1002»" in bench.admin.messages[-1].text and not bench.model.requests
