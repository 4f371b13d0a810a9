"""/chats: dates, search, reopening, renaming, saving and deleting."""

import json

import pytest
from sqlalchemy import select

from bot.api import tool
from bot.clock import now
from bot.llm.model import Completion
from bot.store.base import Base
from bot.store.tables import Erasure
from tests.support.files import attach
from tests.support.scripted import calls

MARK = "zqxjv"


@pytest.fixture
async def bot(bench):
    await bench.start()
    bench.model.replies = ["Hello.", "**Bread** sells."]
    for text in "A bakery", "With CAFFÈ too", "/new", "A garage":
        await bench.user.say(text)
    return bench


async def listed(actor, words=""):
    await actor.say(f"/chats {words}")
    return [row[0].label for row in actor.messages[-1].buttons if " · " in row[0].label]


async def choose(actor, purpose, title):
    await actor.say("/chats")
    await actor.tap(purpose)
    return await actor.tap(title)


async def rows_with(bench, words):
    async with bench.db.read() as tx:
        rows = [
            (x.name, row)
            for x in Base.metadata.sorted_tables
            for row in await tx.execute(select(x))
        ]
    return {name for name, row in rows if words in repr(row)}


async def test_the_list_has_dates_and_finds_words_in_any_message(bot):
    today = f"{now().day} {now():%b}"
    garage, bakery = (f"{today} · No System Prompt: A {x}" for x in ("garage", "bakery"))
    assert await listed(bot.user) == [garage, bakery]
    for words in "caffe", "Caffè bread":
        assert await listed(bot.user, words) == [bakery]
    for words in "garage bread", ".*", "(":
        assert "No conversation has" in await bot.user.say(f"/chats {words}")
    assert "No conversation has" in await bot.other.say("/chats bakery")


async def test_a_search_takes_words_as_people_type_them_and_finds_an_agents_name(bot):
    for text in "/agent red-team", "Sell l’acqua and piñatas in São Paulo, in C++":
        await bot.user.say(text)
    for words in (
        "sao",
        "PINATAS",
        '"são paulo"',
        "paulo?",
        "l'acqua",
        "c++",
        "red team",
        "team sao",
    ):
        (found,) = await listed(bot.user, words)
        assert "Red Team" in found
    assert "No conversation has" in await bot.user.say("/chats team bakery")


async def test_a_search_holds_on_the_next_page(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.commands.chats.PAGE", 1)
    for text in "/new", "Bread again", "/chats bread":
        await bot.user.say(text)
    await bot.user.tap("Older")
    assert bot.user.button("A bakery") and not bot.user.button("Older")


async def test_reopening_recalls_the_last_turn(bot):
    await bot.user.say("/chats")
    assert (await bot.user.tap("A bakery")).endswith("«With CAFFÈ too»\n**Bread** sells.")


async def test_a_conversation_is_saved_as_markdown(bot):
    await choose(bot.user, "Save", "A bakery")
    file = bot.user.messages[-1].file
    assert file.path == "a-bakery.md" and file.content.startswith("# A bakery\n")
    assert file.content.endswith(
        "## You\n\nA bakery\n\n## No System Prompt\n\nHello.\n\n"
        "## You\n\nWith CAFFÈ too\n\n## No System Prompt\n\n**Bread** sells.\n"
    )


async def test_a_name_outlasts_retry_is_exported_and_is_forgotten(bot):
    await choose(bot.user, "Rename", "A garage")
    assert f"«Cars {MARK}»" in await bot.user.say(f"Cars {MARK}")
    assert await bot.user.say("/retry") == "Fine."
    assert len(await listed(bot.user, MARK)) == 1
    await bot.user.say("/export")
    assert json.loads(bot.user.messages[-1].file.content)["titles"] == [f"Cars {MARK}"]
    await bot.user.say("/forget")
    await bot.user.tap("Erase")
    assert not await rows_with(bot, MARK)


async def test_deleting_needs_a_second_tap_and_leaves_no_trace_in_any_file(bot):
    bot.model.replies = [Completion(f"Cut {MARK}", finish="length")]
    for text in "/agent red-team", f"My secret plan is {MARK}", "/compare":
        await bot.user.say(text)
    await bot.user.say("", attachment=attach(bot, "document", MARK.encode(), f"{MARK}.txt"))
    await choose(bot.user, "Rename", "My secret")
    await bot.user.say(f"Secret {MARK}")
    await choose(bot.user, "Delete", "Secret")
    await bot.user.tap("Cancel")
    assert {"messages", "documents", "runs", "outbox"} <= await rows_with(bot, MARK)
    await choose(bot.user, "Delete", "Secret")
    await bot.user.tap("Yes, delete")
    await bot.sees(bot.user, "is deleted")
    assert not await rows_with(bot, MARK) and not await bot.rows(Erasure)
    files = [each for each in bot.home.rglob("*") if each.is_file()]
    assert not [each for each in files if MARK.encode() in each.read_bytes()]
    assert bot.model.requests[-1].chat in bot.model.forgotten
    assert len(await listed(bot.user)) == 2
    await bot.user.say("Another plan of some length")
    assert len(bot.model.last) == 2


async def test_deleting_waits_for_a_request_and_then_blanks_its_card(bench):
    @tool(needs_approval=True)
    async def engrave(words: str) -> str:
        """Engrave a ring."""
        return words

    bench.agent(tools=["engrave"])
    await bench.start(engrave)
    bench.model.replies = [calls(("engrave", {"words": MARK}))]
    await bench.user.say(f"Engrave {MARK}")
    await choose(bench.user, "Delete", "Engrave")
    assert "under way" in await bench.user.tap("Yes, delete")
    await bench.admin.tap("Approve")
    await bench.user.tap("Yes, delete")
    await bench.sees(bench.user, "is deleted")
    assert not await rows_with(bench, MARK)


async def test_in_a_group_only_its_admins_delete(bot):
    group = bot.in_group(bot.user)
    await group.say("Ours")
    await group.say("/chats", is_group_admin=True)
    for label in "Delete", "Ours", "Yes, delete":
        assert "group's admins" in await group.tap(label)
        await group.tap(label, is_group_admin=True)
    await bot.sees(group, "is deleted")
