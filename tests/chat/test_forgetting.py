"""/export, /forget and the retention time."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import update

from bot.api import Flow, tool, workflow
from bot.chat.events import Author
from bot.clock import now
from bot.shop.orders.samples import EMAIL
from bot.store.base import Base
from bot.store.tables import Conversation, Erasure, Example, HistoryMessage, Person, Role
from bot.store.user_data import HoldsUserData
from tests.support import shop
from tests.support.files import attach
from tests.support.scripted import Held

MARK = "zqxjv"
"""In every word of the person who asks to be forgotten, and in their name."""


@tool(needs_approval=True)
async def engrave(words: str) -> str:
    """Engrave a ring."""
    return words


@workflow(command="Engrave")
def ring(flow: Flow):
    flow.call(engrave, words=flow.goal)


@pytest.fixture
def zoe(bench):
    author = Author(id="77", name=f"Zoe {MARK}", username=f"{MARK}_zoe", language="en")
    return replace(bench.channel.actor(77), author=author)


async def claim(actor, order):
    await shop.quote(actor, order)
    await actor.tap("Faulty")
    if actor.button("Everything"):
        await actor.tap("Everything")
    await actor.say(f"Torn {MARK}reason")
    await actor.tap("Done")
    await actor.tap("Request refund")


async def leave_words_everywhere(bench, zoe):
    bench.agent(prompt="Be kind.", memory=True)
    await shop.open_shop(bench, shop.PAY_AT_ONCE)
    bench.app.services.registry.add([engrave, ring])
    bench.model.default = f"So you say {MARK}echo."
    await zoe.say(f"/remember {MARK}fact")
    await zoe.say(f"/pin {MARK}pin")
    for n in range(6):  # Enough to move rows between pages.
        await zoe.say(f"{MARK}chat{n} " * 40)
    await zoe.say(
        "Read", attachment=attach(bench, "document", f"{MARK}doc ".encode() * 900, "a.md")
    )
    await bench.in_group(zoe).say(f"{MARK}group")
    bench.model.default = "Fine."
    await bench.in_group(bench.other).say("Another's words")
    await bench.execute(update(Conversation).values(summary=f"{MARK}summary"))
    for command in "/chats", "/memory", "/trace":
        await zoe.say(command)
    await bench.in_group(bench.other).say("/chats")
    await claim(zoe, "1002")
    await bench.admin.tap("Approve")  # It is now owed, on a card of the admins'.
    await bench.admin.say("/refunds")
    await bench.admin.tap("Export")
    await zoe.say(f"/ring {MARK}done")
    await bench.admin.tap("Approve")
    await claim(zoe, "1001")
    await zoe.say(f"/ring {MARK}waiting")
    await bench.admin.say("/people")
    await bench.admin.tap("Zoe")
    for leave in True, False:
        await zoe.say("/human")
        await zoe.say(f"{MARK}handoff")
        if leave:
            await zoe.tap("Back to the bot")


async def erase(bench, actor):
    await actor.say("/forget")
    await actor.press(actor.button("Erase").data)
    await bench.sees(actor, "Erased.")
    await bench.channel.settle()


async def holders(bench):
    """The tables and the files in which the mark can be found."""
    async with bench.db.read() as tx:
        tables = Base.metadata.sorted_tables
        rows = {table.name: (await tx.execute(table.select())).all() for table in tables}
    files = [file for file in bench.home.rglob("*") if file.is_file()]
    return [
        *(f"{name}: {row}" for name in rows for row in rows[name] if MARK in str(tuple(row))),
        *(file.name for file in files if MARK.encode() in file.read_bytes()),
    ]


async def test_none_of_their_words_stays_on_disk_and_what_is_owed_is_still_paid(bench, zoe):
    await leave_words_everywhere(bench, zoe)
    assert len(await holders(bench)) > 50
    question = await zoe.say("/forget")
    assert all(words in question for words in ("withdrawn", "books", "backups", "messaging app"))
    await zoe.tap("Cancel")
    assert zoe.button("Erase") is None and len(await holders(bench)) > 50
    await erase(bench, zoe)
    assert await holders(bench) == []
    assert len(set(bench.model.forgotten) - {""}) == 2
    assert [line.text for line in await bench.rows(HistoryMessage)] == [
        "User 11: Another's words",
        "Fine.",
    ]
    assert [status for *_, status in await shop.ledger(bench)] == ["approved", "cancelled"]
    assert bench.admin.button("Approve") is None
    await bench.admin.tap("paid")
    assert (await shop.ledger(bench))[0][2] == "paid" and "1002" in shop.last(zoe)
    assert await holders(bench) == []
    assert await zoe.say("Hello again") == "Fine."
    assert bench.model.last == [("system", "Be kind."), ("user", "Hello again")]


async def test_words_that_were_no_turn_or_were_undone_go_too(bench, zoe):
    await shop.open_shop(bench)
    await zoe.say("/refund 1001")
    await zoe.say(f"{MARK}@example.com")
    await bench.in_group(zoe).say(f"{MARK} secret")
    await bench.in_group(zoe).say("/undo")
    await erase(bench, zoe)
    assert await holders(bench) == [] and len(set(bench.model.forgotten) - {""}) == 2


async def test_an_admins_late_reply_does_not_bring_their_words_back(bench, zoe):
    await bench.start()
    await zoe.say("/human")
    await zoe.say(f"{MARK} trouble")
    passed_on = bench.admin.messages[-1]
    await erase(bench, zoe)
    assert bench.admin.button("Answer") is None and "id 77 went back" in shop.last(bench.admin)
    answer = await bench.admin.say("Sorry", reply_to=passed_on.id, quote=passed_on.text)
    assert "nothing was sent" in answer
    with bench.app.mailbox.watch_activity() as erasures:
        while await bench.rows(Erasure):
            await erasures.wait(0.05)
    assert await holders(bench) == []


async def test_an_admins_erasure_leaves_the_customers_cards(bench):
    await shop.open_shop(bench)
    await shop.request(bench.user, "1002")
    await erase(bench, bench.admin)
    await bench.admin.tap("Approve")
    assert await shop.ledger(bench) == [("1002", "60.00", "approved")]


async def test_a_blocked_person_can_still_erase(bench, zoe):
    await bench.start()
    await zoe.say(MARK)
    await bench.execute(update(Person).filter_by(id=77).values(role=Role.BLOCKED))
    await erase(bench, zoe)
    assert await holders(bench) == [] and await zoe.say("Hello?") == ""


async def test_the_export_has_their_words_and_nobody_elses(bench, zoe):
    await leave_words_everywhere(bench, zoe)
    assert "private" in await bench.in_group(zoe).say("/export")
    await zoe.say("/export")
    content = next(x.file.content for x in reversed(zoe.messages) if x.file)
    for kind in "fact", "pin", "chat5", "doc", "group", "reason", "echo", "waiting":
        assert f"{MARK}{kind}" in content
    assert json.loads(content)["emails"] == [EMAIL] and "Another's" not in content


async def test_a_reply_under_way_is_stopped_and_leaves_nothing(bench, zoe):
    await bench.start()
    bench.model.replies = [held := Held(MARK)]
    await zoe.send(f"{MARK} story")
    await held.started.wait()
    await zoe.send("/forget")
    await bench.sees(zoe, "Shall I erase")
    await zoe.press(zoe.button("Erase").data)
    await bench.sees(zoe, "Erased.")
    assert held.cancelled.is_set() and await holders(bench) == []


async def test_an_accepted_example_leaves_the_agents_file_with_its_vector(bench, zoe, caplog):
    await shop.open_shop(bench)
    await zoe.say("/start")
    async with bench.db.write() as tx:
        fields = {"agent": "shop", "intent": "refund", "text": f"{MARK} money", "accepted": True}
        tx.add(Example(person_id=77, **fields))
    # The first release also wrote an accepted example into the agent's file.
    own = {"extends": "shop", "intents": [{"id": "refund", "examples": [f"{MARK} money"]}]}
    (bench.home / "agents/prompts/shop.json").write_text(json.dumps(own))
    await bench.app.selector.classifier._examples.encode([f"{MARK} money", "Someone else's"])
    assert "shop.json" in await holders(bench)
    file = bench.home / "agents/prompts/shop.json"
    file.write_text(f"{(sound := file.read_text())},")
    await zoe.say("/forget")
    await zoe.press(zoe.button("Erase").data)
    await bench.until(lambda: "cannot be erased yet" in caplog.text)
    assert "Erased." not in await zoe.hear()
    file.write_text(sound)
    await bench.restart()
    await bench.sees(zoe, "Erased.")
    assert await holders(bench) == []
    assert len(list((bench.home / "cache/examples").iterdir())) == 1


@pytest.mark.sqlite
async def test_it_is_not_called_done_while_a_reader_holds_the_log_nor_lost_at_a_restart(
    bench, zoe, caplog
):
    await bench.start()
    await zoe.say(MARK)
    with closing(sqlite3.connect(bench.home / "sportello.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM messages").fetchall()
        await zoe.say("/forget")
        await zoe.press(zoe.button("Erase").data)
        await bench.until(lambda: "still reading" in caplog.text)
        await bench.stop()
    assert "Erased." not in [message.text[:7] for message in zoe.messages]
    await bench.restart()
    await bench.sees(zoe, "Erased.")
    assert await holders(bench) == []


async def test_old_words_expire_but_facts_and_open_requests_stay(bench, zoe):
    zoe = replace(zoe, author=Author(id="77", name="Zoe"))
    await shop.open_shop(bench, shop.PAY_AT_ONCE, keep_days=30)
    await zoe.say(f"{MARK} long ago")
    await zoe.say("/remember I cycle")
    await claim(zoe, "1002")
    await bench.admin.tap("Reject")
    await shop.approve(bench, "1001")
    await shop.add_order(bench, "7", "10.00")
    await shop.request(bench.user, "7")
    await bench.other.say("/human")
    for table in Base.metadata.sorted_tables:
        for name in {"created_at", "requested_at"} & {*table.c.keys()}:
            await bench.execute(table.update().values({name: now() - timedelta(days=31)}))
    await zoe.say("Lately")
    await bench.restart()
    await bench.until(lambda: bench.model.forgotten)
    while await bench.rows(Erasure):
        await bench.channel.settle()
    assert await holders(bench) == []
    assert [line.text for line in await bench.rows(HistoryMessage)] == ["Lately", "Fine."]
    assert "the bot again" in await bench.other.tap("Back to the bot")
    assert "I cycle" in await zoe.say("/memory")
    await bench.admin.tap("paid")
    await bench.admin.tap("Approve")
    assert [status for *_, status in await shop.ledger(bench)] == ["rejected", "paid", "approved"]


async def test_the_export_and_the_order_keep_the_start_of_a_long_handoff(bench, zoe, monkeypatch):
    monkeypatch.setattr("bot.chat.handoff.handoff_log.KEPT_LINES", 2)
    await shop.open_shop(bench)
    await shop.quote(zoe, "1001")
    await zoe.say("/human")
    await zoe.say(f"The lid is cracked {'badly ' * 400}{MARK}end")
    await bench.admin.say("We will send a new lid.", reply_to=bench.admin.messages[-1].id)
    for text in "When will it come?", "I am away on Monday":
        await zoe.say(text)
    assert "a new lid" in await bench.admin.say("/order 1001")
    await zoe.say("/export")
    content = next(x.file.content for x in reversed(zoe.messages) if x.file)
    assert all(content.count(x) == 1 for x in (f"{MARK}end", "a new lid", "away on Monday"))
    await erase(bench, zoe)
    assert await holders(bench) == []


async def test_erasures_beyond_one_batch_are_finished_too(bench, zoe, monkeypatch):
    monkeypatch.setattr("bot.chat.privacy.cleanup.BATCH", 1)
    await bench.start()
    await zoe.say(MARK)
    await bench.in_group(zoe).say(MARK)
    await erase(bench, zoe)
    assert await holders(bench) == []


def test_every_table_that_names_a_person_erases_itself_or_is_known_to_purge():
    purged = {"approvals", "documents", "examples", "facts", "faq_entries", "handoff_waits"}
    purged |= {"handoffs", "messages", "outbox", "runs"}
    without_words = {"erasures", "ownership_attempts", "web_visitors"}
    erase_themselves = {each.__tablename__ for each in HoldsUserData.__subclasses__()}
    tables = {table.name for table in Base.metadata.sorted_tables if "person_id" in table.c}
    assert tables - erase_themselves == purged | without_words
