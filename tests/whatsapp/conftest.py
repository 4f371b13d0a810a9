import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from bot.channels.http import listening
from bot.channels.whatsapp import NAME
from bot.cli.channels import public_channels
from bot.cli.settings import Settings
from tests.support.cloud_api import PATIENCE, CloudApi
from tests.support.shop import PAY_AT_ONCE, open_shop


class Desk:
    """The bench's shop, with WhatsApp wired as `sportello run` wires it."""

    def __init__(self, bench, meta, monkeypatch):
        self.bench, self.meta, self.admin, self._monkeypatch = bench, meta, bench.admin, monkeypatch
        self.ann = meta.phone()

    @asynccontextmanager
    async def serving(self, **settings):
        more = {f"SPORTELLO_WHATSAPP_{name.upper()}": value for name, value in settings.items()}
        for name, value in (self.meta.env | more).items():
            self._monkeypatch.setenv(name, value)
        [self.channel] = public_channels(Settings(home=self.bench.home), self.bench.app)
        self.bench.app.attach(self.channel)
        async with listening("127.0.0.1:0", [self.channel.add_routes]) as port:
            self.meta.webhook = f"http://127.0.0.1:{port}/whatsapp"
            task = asyncio.create_task(self.channel.serve())
            try:
                yield self
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    async def settle(self):
        """Wait until the bot and Meta are at rest."""
        mailbox = self.bench.app.mailbox
        async with asyncio.timeout(PATIENCE):
            with mailbox.watch_activity() as activity:
                while True:
                    await self.bench.channel.settle()
                    is_reporting = self.meta.is_reporting
                    if not (is_reporting or await mailbox.pending(NAME) or await mailbox.busy()):
                        return await self.bench.channel.settle()
                    await activity.wait(0.02)

    async def after(self, action, phone=None):
        """Return the messages that reach a phone because of an action."""
        phone = phone or self.ann
        before = list(phone.messages)
        await action
        await self.settle()
        return [each for each in phone.messages if each not in before]

    async def hand_off(self, phone=None):
        await self.after((phone or self.ann).say("/human"))

    async def answer(self, text, **more):
        """Have the admin answer the last hand-off, and return what reaches Ann."""
        card = next(x for x in reversed(self.admin.messages) if "like to talk" in x.text)
        return await self.after(self.admin.send(text, reply_to=str(card.id), **more))

    @property
    def told(self):
        return "\n".join(each.text for each in self.admin.messages)


@pytest.fixture
async def meta():
    async with CloudApi() as meta:
        yield meta


@pytest.fixture
async def stopped(bench, meta, monkeypatch):
    """The shop is open, and its WhatsApp channel has yet to be started."""
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    await open_shop(bench, PAY_AT_ONCE, access="invite", admins=[1])
    return Desk(bench, meta, monkeypatch)


@pytest.fixture
async def desk(stopped):
    async with stopped.serving(template="order_news", template_languages="en_US, it"):
        yield stopped
