import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import pytest
from sqlalchemy import select

from bot.channels.telegram import Telegram, rate_limit
from bot.chat.alerts import outage_alerts
from bot.chat.events import EVENT
from bot.chat.pending.listing import announce
from bot.chat.transport.mailbox import Mailbox
from bot.store import outbox, people
from bot.store.chat_key import ChatKey
from bot.store.connect import open_database
from bot.store.tables import Incoming
from tests.support.bot_api import PATIENCE


class ChannelHarness:
    """The channel on a real database, with the test in the core's place."""

    def __init__(self, api, db):
        self.api, self.db, self.mailbox = api, db, Mailbox(db, announce)
        self.menus = []
        self.connections = 0

    @asynccontextmanager
    async def serving(self, **settings):
        settings = {"token": self.api.token, "api_url": self.api.url} | settings
        self.channel = Telegram(
            self.mailbox, menus=self._menus, on_connect=self._connect, **settings
        )
        self.task = asyncio.create_task(self.channel.serve(self._running))
        try:
            yield self
        finally:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task

    async def events(self):
        """The inbox, once every update is confirmed."""
        await self.api.confirmed()
        async with self.db.read() as tx:
            rows = await tx.scalars(select(Incoming.event).order_by(Incoming.id))
            return [EVENT.validate_json(row) for row in rows]

    async def said(self):
        return [event.text for event in await self.events()]

    async def send(self, to, *texts, topic=0, buttons=(), **options):
        async with self.db.write() as tx:
            chat = await people.find_chat(
                tx, ChatKey("telegram", str(to.id), topic), private=to.id > 0
            )
            for text in texts:
                outbox.send(tx, chat, text, buttons, **options)

    async def edit_tagged(self, tag, text=None, buttons=()):
        async with self.db.write() as tx:
            await outbox.edit_tagged(tx, tag, text, buttons)

    async def withdraw(self, tag):
        async with self.db.write() as tx:
            await outbox.delete_tagged(tx, tag)

    async def settled(self):
        """Wait until no message is pending."""
        async with asyncio.timeout(PATIENCE):
            while await self.mailbox.pending("telegram"):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    @asynccontextmanager
    async def _running(self, service):
        await outage_alerts.resume(self.db)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(service())
            tasks.create_task(outage_alerts.serve(self.db))
            yield

    async def _menus(self):
        return self.menus

    async def _connect(self):
        assert self.mailbox.link
        self.connections += 1


@pytest.fixture
def bob(api):
    return api.user(12, "Bob")


@pytest.fixture
async def closed(api, sqlite_file, monkeypatch):
    """An office whose channel is not yet serving."""
    monkeypatch.setattr("bot.clock.offset", timedelta(0))
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    async with open_database(sqlite_file) as db:
        yield ChannelHarness(api, db)


@pytest.fixture
async def office(closed):
    async with closed.serving():
        yield closed


@pytest.fixture
async def admin(closed, api):
    async with closed.db.write() as tx:
        await people.configure_admins(tx, [("telegram", 1)])
    return api.user(1, "Olga")


@pytest.fixture
def unpaced(api, monkeypatch):
    api.flood_control = False
    monkeypatch.setattr(rate_limit, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(rate_limit, "STATUS_EDIT_SECONDS", 0)
