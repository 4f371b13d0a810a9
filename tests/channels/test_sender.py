"""The sender that the website chat and WhatsApp share, with a delivery that raises."""

import asyncio

from bot import retry
from bot.chat.transport.sender import MAX_ERRORS, Sender
from bot.store import outbox, people
from bot.store.chat_key import ChatKey


async def test_each_message_gets_its_own_attempts_before_it_is_given_up(bench, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_SECONDS", 0)
    await bench.start()
    mailbox, tried, done = bench.app.mailbox, [], asyncio.Event()
    async with bench.db.write() as tx:
        chat = await people.find_chat(tx, ChatKey("web", "v1"))
        for text in "broken", "unlucky", "last":
            outbox.send(tx, chat, text)

    async def deliver(message):
        tried.append(message.text)
        if message.text == "broken" or tried[-2:] == ["broken", "unlucky"]:
            raise ValueError
        await mailbox.mark_delivered(message, "1")
        if message.text == "last":
            done.set()

    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(Sender(mailbox, "web", deliver).serve())
        await done.wait()
        serving.cancel()
    assert tried[: MAX_ERRORS + 3] == ["broken"] * MAX_ERRORS + ["unlucky", "unlucky", "last"]
