"""The whole bot in this process: a real database and agent files, and a scripted model."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select

from bot import clock
from bot.channels.in_memory import InMemoryChannel
from bot.cli import home
from bot.cli.app import App, open_registry
from bot.cli.settings import Settings
from bot.llm.encoder.spelling import SpellingEncoder
from bot.media import web
from bot.shop.refunds import country
from bot.shop.tables import Notice
from bot.store import people
from bot.store.chat_key import ChatKey
from bot.store.notifications import TIMERS
from tests.support.scripted import ScriptedModel

USER, OTHER, ADMIN, SECOND_ADMIN = 10, 11, 1, 2


_empty_database = []


async def _copy_empty_database(settings):
    """Run the migrations once in each process, since they take longer than most tests."""
    file = home.database_address(settings)
    if not isinstance(file, Path) or file.exists():
        return
    if not _empty_database:
        async with home.database(settings):
            pass
        _empty_database.append(file.read_bytes())
    home.create(settings.home)
    file.touch(mode=0o600)
    file.write_bytes(_empty_database[0])


class BotHarness:
    """`await bench.start(*tools_and_workflows, **settings)`, then `await bench.user.say(...)`."""

    def __init__(self, folder, database_url=None):
        self.home, self.database_url = folder, database_url
        self.model = ScriptedModel()
        self.encoder = SpellingEncoder()
        self.asks_for_country = False
        self.pages = {}
        self._task = None
        self.use_channel("telegram")

    def use_channel(self, name):
        self.channel = InMemoryChannel(mailbox=None, name=name)
        self.user, self.other, self.admin, self.second_admin = map(
            self.channel.actor, (USER, OTHER, ADMIN, SECOND_ADMIN)
        )

    async def start(self, *things, admins=(ADMIN, SECOND_ADMIN), **settings):
        self._again = things, {"admins": admins, **settings}
        usual = {"access": "open", "voice": "off", "database_url": self.database_url}
        settings = Settings(home=self.home, **usual | settings)
        await _copy_empty_database(settings)
        up = asyncio.Event()
        self._task = asyncio.create_task(self._serve(settings, things, admins, up))
        started = asyncio.create_task(up.wait())
        await asyncio.wait([self._task, started], return_when=asyncio.FIRST_COMPLETED)
        started.cancel()
        if self._task.done():
            task, self._task = self._task, None
            task.result()
        return self

    async def stop(self):
        if task := self._task:
            self._task = None
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def restart(self):
        await self.stop()
        things, settings = self._again
        await self.start(*things, **settings)

    async def _serve(self, settings, things, admins, up):
        async with (
            home.database(settings) as self.db,
            open_registry(self.home, self.db.outages) as registry,
        ):
            registry.add(things)
            cache = self.home / "cache"
            self.app = App.wire(
                settings, self.db, self.model, self.encoder, registry, cache, rehearsal=False
            )
            self.app.selector.retriever.links.fetch = web.fixed_pages(self.pages)
            self.app.attach(self.channel)
            self.channel.mailbox, self.app.mailbox.link = self.app.mailbox, "https://t.me/bench_bot"
            async with self.db.write() as tx:
                await people.configure_admins(tx, [(self.channel.name, each) for each in admins])
                if not self.asks_for_country:
                    await tx.merge(Notice(name=country.NOTICE))
            async with self.app.running():
                up.set()
                await asyncio.Future()

    def agent(self, agent_id="tester", *, default=True, entry=None, **keys):
        """Write an agent's files: `keys` in its own, `entry` in agents.json."""
        folder = home.agents_folder(self.home)
        (folder / "prompts" / f"{agent_id}.json").write_text(json.dumps({"prompt": "", **keys}))
        index = json.loads((folder / "agents.json").read_text())
        listing = {"id": agent_id, "name": agent_id.title()}
        listing |= {"file": f"/agents/prompts/{agent_id}.json", **(entry or {})}
        index["agents"] = [*(each for each in index["agents"] if each["id"] != agent_id), listing]
        index["default"] = agent_id if default else index["default"]
        (folder / "agents.json").write_text(json.dumps(index, indent=2))

    def in_group(self, actor, topic=0):
        return replace(actor, chat_key=ChatKey(self.channel.name, "-100", topic), private=False)

    async def rows(self, table):
        async with self.db.read() as tx:
            return list(await tx.scalars(select(table).order_by(*table.__table__.primary_key)))

    async def execute(self, statement):
        async with self.db.write() as tx:
            await tx.execute(statement)
        self.db.hub.publish_everything()  # As the bot does when another program has written.

    async def pass_time(self, **duration):
        """Move the bot's clock, and return the messages that follow by themselves."""
        clock.offset += timedelta(**duration)
        self.db.hub.publish(TIMERS)  # The timers would read the clock within a minute anyway.
        return await self.channel.settle()

    async def until(self, condition):
        """Deliver messages until the condition holds. Use this when the bot stays busy."""
        async with asyncio.timeout(60):
            with self.app.mailbox.watch_activity() as watch:
                await self.channel.deliver()
                while not condition():
                    await watch.wait(0.05)
                    await self.channel.deliver()

    async def sees(self, actor, words):
        await self.until(lambda: any(words in message.text for message in actor.messages))
