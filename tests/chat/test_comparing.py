"""Giving a plan to another agent, and finding an agent by its name."""

from datetime import timedelta

import pytest

from bot.cli import home
from tests.support.files import attach
from tests.support.stopped_clock import stopped_clock

PLAN = "Open a bakery next to the station"
BUTTON = "Ask another agent"


@pytest.fixture
async def bot(bench):
    await bench.start()
    await bench.user.say("/agent red-team")
    return bench


def offers(actor):
    return sum(BUTTON in x.label for each in actor.messages for row in each.buttons for x in row)


async def test_two_taps_give_the_plan_and_not_the_small_talk_or_a_follow_up(bot):
    for text in "Hi", PLAN, "Why would the rent be a problem for me?":
        await bot.user.say(text)
    assert offers(bot.user) == 1
    assert PLAN in await bot.user.tap(BUTTON)
    assert not any(bot.user.button(name) for name in ("Red Team", "Shop"))
    assert "now talking to No System Prompt" in await bot.user.tap("No System Prompt")
    assert bot.model.last == [("user", PLAN)]
    await bot.user.say("And then?")
    assert [text for _, text in bot.model.last] == [PLAN, "Fine.", "And then?"]


async def test_the_other_persona_starts_its_procedure_in_a_new_conversation(bot):
    bot.agent(prompt="P", default=False, procedure=[{"instruction": x} for x in ("One", "Two")])
    for text in "/agent tester", "An older matter", "/agent red-team", PLAN, "/compare":
        await bot.user.say(text)
    await bot.user.tap("Tester")
    assert bot.model.last == [("system", "P"), ("user", f"{PLAN}\n\n[One]")]


async def test_a_much_longer_message_or_one_replied_to_becomes_the_plan(bot):
    await bot.user.say("Can you help me today?")
    await bot.user.say(long := f"{PLAN}. " * 5)
    for quote, given in (None, long), ("Sell by post", "Sell by post"):
        await bot.user.say("/compare", quote=quote)
        await bot.user.tap("No System Prompt")
        assert bot.model.last == [("user", given)]


async def test_a_plan_in_a_file_goes_along(bot):
    await bot.user.say("", attachment=attach(bot, "document", PLAN.encode(), "plan.txt"))
    await bot.user.say("/compare")
    await bot.user.tap("No System Prompt")
    await bot.user.say("Will it work?")
    assert PLAN in bot.model.last[0][1] and bot.model.last[0][0] == "user"


async def test_an_agents_name_after_compare_is_not_taken_for_the_plan(bot):
    assert "First send me a plan" in await bot.user.say("/compare Black Swan")
    await bot.user.say(PLAN)
    assert "now talking to No System Prompt" in await bot.user.say("/compare no system")
    assert bot.model.last == [("user", PLAN)]
    assert "«Sell swan boats»" in await bot.user.say("/compare Sell swan boats")


async def test_a_reply_to_a_file_gives_that_file_and_never_another_plan(bot):
    file = attach(bot, "document", b"Sell by post", "plan.txt")
    await bot.user.say("Look", attachment=file, remote_id="1")
    for text in "/new", PLAN:
        await bot.user.say(text)
    assert "First send me a plan" in await bot.user.say("/compare", quoted_id="9")
    await bot.user.say("/compare no system", quote="Look", quoted_id="1")
    assert "Sell by post" in bot.model.last[0][1]


async def test_a_reply_to_one_part_of_a_paste_gives_all_of_it(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    with stopped_clock():
        await bot.user.send("First half", remote_id="1")
        await bot.user.send("Second half", remote_id="2")
    await bot.user.hear()
    await bot.user.say("/compare no system", quote="Second half", quoted_id="2")
    assert bot.model.last == [("user", "First half\nSecond half")]


async def test_a_paste_after_compare_is_given_whole_when_it_comes_in_parts(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    first = " ".join([PLAN] * 70)
    with stopped_clock():
        await bot.user.send(f"/compare {first}", remote_id="1")
        await bot.user.send("Second half", remote_id="2")
    await bot.user.hear()
    await bot.user.tap("No System Prompt")
    assert bot.model.last == [("user", f"{first}\nSecond half")]


async def test_plain_replies_groups_and_a_shops_customers_get_no_button(bot):
    await bot.other.say(PLAN)
    group = bot.in_group(bot.other)
    await group.say("/agent red-team", is_group_admin=True)
    await group.say(PLAN)
    assert "group's admins" in await group.say("/compare")
    home.open_shop(bot.home)
    bot.agent(prompt="Answer about our shop.", entry={"admins_only": False})
    customer = bot.channel.actor(30)
    assert await customer.say(PLAN) == "Fine."
    assert "no other agent" in await customer.say("/compare")
    assert [offers(each) for each in (bot.other, group, customer)] == [0, 0, 0]


async def test_an_undone_plan_cannot_be_given(bot):
    assert "First send me a plan" in await bot.user.say("/compare")
    for text in PLAN, "/compare", "/undo":
        await bot.user.say(text)
    assert not offers(bot.user)
    assert "no longer active" in await bot.user.tap("Black Swan")


async def test_an_agent_is_found_by_its_name_or_a_part_in_any_language(bot):
    for words, name in {
        "RED  team": "Red Team",
        "cigno néro": "Black Swan",
        "swan": "Black Swan",
        "role play": "RolePlay",
        "nego": "Negotiation",
    }.items():
        assert (await bot.user.say(f"/agent {words}")).startswith(name)
    assert "Who would" in await bot.user.say("/agent b")
    assert [x.label for x in bot.user.messages[-1].buttons[0]] == [
        "Black Swan",
        "Behavioural Economics",
    ]
    assert "no agent" in await bot.user.say("/agent ?!")
    home.open_shop(bot.home)
    assert "no agent" in await bot.user.say("/agent Black Swan")
