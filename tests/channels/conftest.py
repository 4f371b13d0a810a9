"""The bot as `sportello run` wires it, in this process, with a customer on each channel."""

import asyncio
from contextlib import asynccontextmanager, nullcontext, suppress

import pytest
from sqlalchemy import select

from bot.channels.telegram import rate_limit
from bot.cli import home, serve
from bot.cli.app import App
from bot.cli.settings import load
from bot.store.database import Database
from bot.store.tables import Approval, Incoming, Outgoing, Run, Step
from tests.support import web_customer, whatsapp_customer
from tests.support.bot_api import PATIENCE
from tests.support.loopback import free_port
from tests.support.shop import PAY_AT_ONCE, open_shop
from tests.support.telegram_customer import TelegramCustomer
from tests.support.telegram_proxy import TelegramProxy

CUSTOMERS = {
    "telegram": lambda api, url: nullcontext(TelegramCustomer(api)),
    "web": lambda api, url: web_customer.customer(url),
    "whatsapp": lambda api, url: whatsapp_customer.customer(url),
}
_PROGRESS = (
    select(Incoming.id, Incoming.handled),
    select(Run.id, Run.state),
    select(Step.id, Step.state),
    select(Approval.id, Approval.verdict),
    select(Outgoing.id, Outgoing.pending).where(~Outgoing.transient),
)


class Desk:
    """A shop whose admin is on Telegram, and whose `customer` is on the channel under test."""

    def __init__(self, bench, api, channel, customer):
        self.api, self.channel, self.customer = api, channel, customer
        self.admin = api.user(1, "Olga")
        self.app = None
        self.is_fragile = False
        """The bot is killed after each commit that takes a message or a request one step on."""
        self.kills = 0
        self._bench = bench
        self._killed = asyncio.Event()

    async def serve(self):
        while True:
            model, encoder = nullcontext(self._bench.model), self._bench.encoder
            life = asyncio.create_task(serve.serve_channels(load(), model, encoder))
            killed = asyncio.create_task(self._killed.wait())
            try:
                await asyncio.wait([life, killed], return_when=asyncio.FIRST_COMPLETED)
            finally:
                killed.cancel()
                life.cancel()
                with suppress(asyncio.CancelledError):
                    await life
            self._killed.clear()

    async def kill(self):
        app = self.app
        app.db.is_dead = True
        self._killed.set()
        await self.api.until(lambda: self.app is not app)

    @asynccontextmanager
    async def write(self, db, transaction):
        """Write as the bot does. A killed bot commits nothing more, and confirms nothing."""
        async with transaction as tx:
            before = self.is_fragile and await _progress(tx)
            yield tx
            if getattr(db, "is_dead", False):
                raise asyncio.CancelledError
            db.is_dead = dies = bool(before) and before != await _progress(tx)
        if dies:
            self.kills += 1
            self._killed.set()
            raise asyncio.CancelledError

    async def until(self, condition):
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while not await condition():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                return
        pytest.fail(f"Waited in vain.\n{await self.customer.texts()}\n{self.admin.texts}")

    async def count(self, words) -> int:
        return sum(words in text for text in await self.customer.texts())

    async def sees(self, words):
        await self.until(lambda: self.count(words))

    async def tap(self, label):
        async def is_offered():
            return any(label in each for each in await self.customer.labels())

        await self.until(is_offered)
        await self.customer.tap(label)

    async def quiet(self):
        """Wait until the bot has nothing left to do, so that a repeat would have shown by now."""

        async def is_idle():
            mailbox = self.app.mailbox
            if self._killed.is_set() or await mailbox.busy():
                return False
            return not any([await mailbox.pending(name) for name in mailbox.channels])

        self.is_fragile = False
        await self.until(is_idle)

    async def rows(self, table):
        async with self.app.db.read() as tx:
            return list(await tx.scalars(select(table)))


async def _progress(tx):
    return [set(await tx.execute(query)) for query in _PROGRESS]


@pytest.fixture(params=CUSTOMERS)
async def desk(request, bench, api, monkeypatch, database_url):
    api.flood_control = False
    monkeypatch.setattr(rate_limit, "INTERVAL_SECONDS", 0)
    home.choose_agents(bench.home, shop=True)
    await open_shop(bench, PAY_AT_ONCE, admins=[1])
    await bench.stop()
    address = f"127.0.0.1:{free_port()}"
    settings = {"token": api.token, "api_url": api.url, "admins": "1", "access": "open"}
    settings |= {"webhook_url": "https://shop.example/telegram", "webhook_listen": address}
    settings |= {"voice": "off", "database_url": database_url}
    async with (
        CUSTOMERS[request.param](api, f"http://{address}") as customer,
        TelegramProxy(api, [address]),
    ):
        env = {f"SPORTELLO_{name.upper()}": value for name, value in settings.items() if value}
        for name, value in (env | customer.env).items():
            monkeypatch.setenv(name, value)
        desk, attach, write = Desk(bench, api, request.param, customer), App.attach, Database.write

        def attaching(app, *channels):
            attach(app, *channels)
            desk.app = app

        monkeypatch.setattr(App, "attach", attaching)
        monkeypatch.setattr(Database, "write", lambda db: desk.write(db, write(db)))
        serving = asyncio.create_task(desk.serve())
        try:
            await api.until(lambda: api.webhook or serving.done())
            yield desk
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
