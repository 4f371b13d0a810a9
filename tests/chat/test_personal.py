"""/retry, /undo, /remember, /language, links, menus, /edit_agent and /status."""

import json

from bot.api import tool
from bot.cli import home
from bot.clock import now
from bot.llm.model import Completion, ModelError, Usage
from bot.locales import languages
from tests.support import shop
from tests.support.scripted import Held, calls


async def test_retry_replaces_the_last_answer_and_undo_the_whole_turn(bench):
    await bench.start()
    assert "no message" in await bench.user.say("/retry")
    bench.model.replies = ["One.", ModelError("down"), "Two.", "Deux."]
    await bench.user.say("a")
    await bench.user.say("b")
    assert await bench.user.say("/retry") == "Two."
    assert await bench.user.say("/retry") == "Deux."
    await bench.user.say("c")
    assert [text for _, text in bench.model.last] == ["a", "One.", "b", "Deux.", "c"]
    assert "«c»" in await bench.user.say("/undo")
    assert "«b»" in await bench.user.say("/undo")
    await bench.user.say("d")
    assert [text for _, text in bench.model.last] == ["a", "One.", "d"]


async def test_neither_touches_an_approved_action(bench):
    sent = []

    @tool(needs_approval=True)
    async def ship() -> str:
        """Ship it."""
        sent.append(1)
        return "gone"

    bench.agent(tools=["ship"])
    await bench.start(ship)
    bench.model.replies = [calls(("ship", {}))]
    await bench.user.say("Ship it")
    assert "can't repeat or take back" in await bench.user.say("/undo")
    await bench.admin.tap("Approve")
    for command in "/retry", "/undo":
        assert "can't repeat or take back" in await bench.user.say(command)
    assert sent == [1]


async def test_undo_after_a_refund_leaves_the_refund_and_the_chat_before_it(bench):
    await shop.open_shop(bench)
    await bench.user.say("Hello")
    await shop.approve(bench, "1002")
    assert "can't repeat or take back" in await bench.user.say("/undo")
    assert await shop.ledger(bench) == [("1002", "60.00", "approved")]


async def test_neither_takes_a_turn_under_way_or_someone_elses(bench):
    await bench.start()
    await bench.in_group(bench.user).say("Mine")
    assert "someone else's" in await bench.in_group(bench.other).say("/undo")
    bench.model.replies = [held := Held()]
    await bench.user.send("A story")
    await held.started.wait()
    await bench.user.send("/retry")
    await bench.sees(bench.user, "still on your last")


async def test_a_fact_reaches_only_its_persons_private_chats_with_agents_that_opt_in(bench):
    bench.agent("plain", prompt="Be brief.")
    bench.agent("empty", memory=True)
    bench.agent(prompt="Be kind.", memory=True)
    await bench.start()
    group = bench.in_group(bench.user)
    assert "private" in await group.say("/remember I am a spy")
    await bench.user.say("/remember I am   vegan")
    await bench.user.say("/new")
    await bench.user.say("Dinner?")
    assert bench.model.last[0] == ("system", "Be kind.")
    assert f"{now():%Y-%m-%d}: I am vegan" in bench.model.last[1][1]
    for actor, agent in (
        (bench.other, ""),
        (group, ""),
        (bench.user, "plain"),
        (bench.user, "empty"),
    ):
        await actor.say(f"/agent {agent}")
        await actor.say("Dinner?")
        assert "vegan" not in str(bench.model.last) and "spy" not in str(bench.model.last)
    assert "doesn't use" in await bench.user.say("/remember I cycle")


async def test_facts_are_listed_by_pages_deleted_and_limited(bench, monkeypatch):
    monkeypatch.setattr("bot.chat.commands.facts.MAX_FACTS", 6)
    await bench.start()
    for n in range(6):
        await bench.user.say(f"/remember fact {n}")
    assert "at most 6" in await bench.user.say("/remember one more")
    assert "at most 200" in await bench.user.say("/remember " + "x" * 201)
    assert "fact 5" not in await bench.user.say("/memory")
    await bench.user.tap("More")
    assert "fact 5" in shop.last(bench.user)
    await bench.user.tap("Delete 6")
    await bench.user.tap("Delete 1")
    assert [n for n in range(6) if f"fact {n}" in shop.last(bench.user)] == [1, 2, 3, 4]


async def test_a_chosen_language_outlasts_the_phones(bench):
    await bench.start()
    await bench.user.say("/language")
    assert await bench.user.tap("Italiano") == "Scriverò in italiano."
    await bench.restart()
    assert "da fermare" in await bench.user.say("/stop")
    await bench.user.say("/language")
    assert await bench.user.tap("in cui scrivo") == "I'll answer in the language that you write."
    assert await bench.user.say("/language IT") == "Scriverò in italiano."


async def test_a_link_opens_an_agent_but_grants_nothing(bench):
    bench.agent("v1.2", default=False, prompt="New")
    bench.agent("secret", default=False, entry={"admins_only": True})
    await bench.start()
    assert "can read this chat" in await bench.user.say("/start agent-v1_2")
    await bench.user.say("Hi")
    assert bench.model.last[0] == ("system", "New")
    assert "Only an admin" in await bench.user.say("/start agent-secret")
    assert "no agent «gone»" in await bench.user.say("/start agent-gone")


async def test_only_what_can_work_is_offered(bench):
    await shop.open_shop(bench)
    everything = await bench.user.say("/help")
    assert all(name in everything for name in ("/agent", "/retry", "/remember", "/forget"))
    in_group = await bench.in_group(bench.user).say("/help")
    assert "/remember" not in in_group and "/export" not in in_group
    assert "/examples" in await bench.admin.say("/help")
    assert "/examples" not in await bench.in_group(bench.admin).say("/help")
    assert len((await bench.admin.say("/help")).splitlines()) <= 18
    home.open_shop(bench.home)
    desk = await bench.user.say("/help")
    assert not any(name in desk for name in ("/agent", "/retry", "/pin", "/remember", "/status"))
    assert "/refund" in desk and "/forget" in desk
    assert "/invite" in await bench.admin.say("/help")


async def test_an_admin_makes_an_agent_and_changes_it(bench):
    await bench.start()
    assert "Only an admin" in await bench.user.say("/edit_agent")
    await bench.admin.say("/edit_agent")
    await bench.admin.tap("new one")
    assert "at most 40" in await bench.admin.say("n" * 41)
    await bench.admin.say('../Caffè "Tutor"')
    await bench.admin.say("Teaches coffee")
    assert "?start=agent-caffe-tutor" in await bench.admin.say("You teach {coffee}.")
    own = bench.home / "agents/prompts/caffe-tutor.json"
    assert json.loads(own.read_text()) == {"prompt": "You teach {coffee}."}
    await bench.user.say("/agent caffe-tutor")
    for answer, prompt in ("Cancel", "You teach {coffee}."), ("Save", "You teach tea."):
        await bench.admin.say("/edit_agent caffe-tutor")
        assert "You teach {coffee}." in await bench.admin.tap("Instructions")
        await bench.admin.say("You teach tea.")
        await bench.admin.tap(answer)
        await bench.user.say("Hi")
        assert bench.model.last[0] == ("system", prompt)
    assert list(bench.app.services.agents.problems()) == []


async def test_an_edit_keeps_the_other_keys_and_outdates_its_translation(bench):
    await bench.start()
    agents = bench.app.services.agents
    before = agents.load("red-team")
    await bench.admin.say("/edit_agent red-team")
    await bench.admin.tap("Greeting")
    await bench.admin.say("Go on.")
    await bench.admin.tap("Save")
    after = agents.load("red-team")
    assert after.text("greeting") == dict.fromkeys(languages(), "Go on.")
    assert (after.text("description"), after.sampling) == (
        before.text("description"),
        before.sampling,
    )


async def test_status_is_for_admins(bench):
    await shop.open_shop(bench)
    bench.model.replies = [Completion("Hi", usage=Usage(25, 75, completion_tokens=20, seconds=4))]
    await bench.user.say("Hello")
    await shop.request(bench.user, "1002")
    assert "Only an admin" in await bench.user.say("/status")
    status = await bench.admin.say("/status")
    for words in "0 waiting", "5.0 tokens/s", "75% of prompt", "Requests to decide: 1":
        assert words in status
