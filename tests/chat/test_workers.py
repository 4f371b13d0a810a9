"""No chat holds up another, and a wrong clock misdirects no message."""

import asyncio
import json
from datetime import timedelta

from sqlalchemy import insert

from bot import clock
from bot.channels.in_memory import InMemoryChannel
from bot.chat.events import MessageReceived
from bot.chat.worker import ChatWorker
from bot.runtime.actions import Attachment
from bot.store.tables import Conversation, HistoryMessage, Person, Run
from tests.support.shop import EMAIL, ledger, open_shop
from tests.support.statements import statements


def hold_the_model(bench):
    release = asyncio.Event()

    async def reply(*_):
        await release.wait()
        return "Fine."

    bench.model.default = reply
    return release


async def test_a_crowded_group_leaves_room_for_a_customer(bench):
    await open_shop(bench, queue_limit=20)
    bench.agent(default=True)
    release = hold_the_model(bench)
    members = [bench.in_group(bench.channel.actor(100 + n), topic=n % 3) for n in range(30)]
    for member in members:
        await member.send("Hello")
    await bench.sees(members[0], "Too many people")
    await bench.user.send("Hello")
    await bench.until(lambda: bench.app.services.queue.waiting == 3)
    assert len([run for run in await bench.rows(Run) if not run.chat.private]) == 5
    release.set()
    assert await bench.user.hear() == "Fine."


async def test_a_refund_needs_no_place_in_a_full_queue(bench):
    await open_shop(bench, queue_limit=2)
    bench.agent(default=True)
    release = hold_the_model(bench)
    for number in 100, 101:
        await bench.channel.actor(number).send("Hello")
    await bench.until(lambda: bench.app.services.queue.waiting == 1)
    await bench.other.send("Hello")
    await bench.sees(bench.other, "Too many people")
    for text, question in ("/refund", "order number"), ("1002", "email"), (EMAIL, "€60.00"):
        await bench.user.send(text)
        await bench.sees(bench.user, question)
    release.set()
    await bench.channel.settle()
    assert await ledger(bench) == [] and bench.user.button("Request")


async def test_two_answers_that_arrive_together_answer_two_questions(bench, monkeypatch):
    await open_shop(bench)
    await bench.user.say("/refund")
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=2))
    sender = {"chat_key": bench.user.chat_key, "author": bench.user.author}
    await bench.app.mailbox.accept(
        [MessageReceived(key=text, text=text, **sender) for text in ("1002", EMAIL)]
    )
    assert "€60.00" in await bench.user.hear()


async def test_a_long_export_is_read_while_others_write(bench):
    await bench.start()
    await bench.user.say("Hello")
    [conversation] = await bench.rows(Conversation)
    line = {"conversation_id": conversation.id, "person_id": 10, "role": "user"}
    async with bench.db.write() as tx:
        await tx.execute(insert(HistoryMessage), [line | {"text": f"{n}"} for n in range(5000)])
    with statements() as seen:
        await bench.user.send("/export")
        while not any("FROM messages" in sql for sql in seen):  # noqa: ASYNC110
            await asyncio.sleep(0)
        async with bench.db.write():
            assert not any(sql.startswith("INSERT INTO outbox") for sql in seen)
    await bench.channel.settle()
    [exported] = json.loads(bench.user.messages[-1].file.content)["conversations"]
    assert [each["text"] for each in exported["messages"][2:]] == [f"{n}" for n in range(5000)]


async def test_an_admins_answer_arrives_when_our_clock_is_behind(bench):
    await bench.start()
    await bench.user.say("/human")
    await bench.admin.tap("Answer")
    await bench.admin.say("Hello", at=clock.now() + timedelta(minutes=20))
    assert bench.user.messages[-1].text == "👤 Hello" and not bench.model.requests


async def test_a_queued_turn_starts_after_the_clock_was_set_back(bench):
    await bench.start()
    release = hold_the_model(bench)
    await bench.user.send("One")
    await bench.until(lambda: bench.model.requests)
    await bench.user.send("Two")
    while len(await bench.rows(Run)) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    clock.offset -= timedelta(hours=1)
    release.set()
    assert await bench.user.hear() == "Fine.\nFine."


async def test_the_same_id_on_another_channel_is_another_person(bench):
    await bench.start()
    await bench.admin.say("/remember The safe's code is 1234")
    other_channel = InMemoryChannel(bench.app.mailbox, "web")
    namesake = other_channel.actor(1)
    assert "Only an admin" in await namesake.say("/people")
    assert "1234" not in await namesake.say("/memory")
    assert len([each for each in await bench.rows(Person) if each.external_id == "1"]) == 2


async def test_an_id_is_text(bench):
    await bench.start()
    channel = InMemoryChannel(bench.app.mailbox, "matrix")
    for external_id in "007", "7", "ann:x@example.com":
        await channel.actor(external_id).say(f"/remember I am {external_id}")
    assert "I am 007" in await (first := channel.actor("007")).say("/memory")
    assert "I am 7" not in first.messages[-1].text
    await channel.actor("ann:x@example.com").say("/human")
    await bench.channel.settle()
    assert "matrix id ann:x@example.com" in bench.admin.messages[-1].text


async def test_a_file_that_is_handled_just_as_its_turn_would_start_joins_it(bench, monkeypatch):
    def wake_at_the_deadline(worker, *, events=False, runs=False):
        wake(worker, events=events, runs=runs)
        clock.offset += debounce * events

    wake, debounce = ChatWorker.wake, timedelta(minutes=1)
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", debounce)
    monkeypatch.setattr("bot.chat.scheduling.LONGEST_DEBOUNCE", debounce)
    await bench.start()
    bench.channel.files["a"] = b"The key is under the flowerpot."
    sent_at = clock.now()
    await bench.user.send("Where is the key?", at=sent_at)
    while not await bench.rows(Run):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    monkeypatch.setattr(ChatWorker, "wake", wake_at_the_deadline)
    await bench.user.send("", at=sent_at, attachment=Attachment("document", "a", "notes.txt"))
    assert await bench.user.hear() == "Fine."
    [request] = bench.model.requests
    assert "flowerpot" in request.messages[-1].content
