"""Several bot processes on one database, behind a proxy that Telegram posts its updates to."""

import asyncio
from contextlib import suppress
from itertools import cycle

import aiohttp

from bot.channels.telegram.webhook import HEADER
from tests.support.postgres import free_port
from tests.support.process import Sportello


class Fleet:
    """As Telegram does, it posts a chat's updates one by one, each until it gets a 200."""

    def __init__(self, home, api, size, **settings):
        self.api = api
        self.bots = [
            Sportello(
                home,
                api,
                webhook_url="https://shop.example/telegram",
                webhook_listen=f"127.0.0.1:{free_port()}",
                **settings,
            )
            for _ in range(size)
        ]
        self._next = cycle(self.bots)
        self._posting = set()

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5))
        self._task = asyncio.create_task(self._deliver())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        await asyncio.wait([self._task])
        await self.http.close()
        for bot in self.bots:
            await bot.kill()

    @property
    def log(self):
        return "".join(bot.log for bot in self.bots)

    async def start(self):
        for bot in self.bots:
            await bot.launch()
        await self.dealt()

    async def dealt(self, *without):
        """Wait until the living processes, except these, have shared the chats out."""

        def settled():
            alive = [
                bot for bot in self.bots if bot not in without and bot.process.returncode is None
            ]
            seats = (bot.log.rpartition("This is process ")[2] for bot in alive)
            return all(f" of {len(alive)}." in seat[:10] for seat in seats)

        await self.api.until(lambda: self.api.webhook and settled(), 120)

    async def post(self, bot, secret, **body) -> int:
        url = f"http://{bot.settings['webhook_listen']}/telegram"
        async with self.http.post(url, headers={HEADER: secret}, **body) as response:
            return response.status

    async def _deliver(self):
        async with asyncio.TaskGroup() as tasks:
            while True:
                for update in self.api.updates if self.api.webhook else ():
                    message = update.get("message") or update["callback_query"]["message"]
                    if (chat := message["chat"]["id"]) not in self._posting:
                        self._posting.add(chat)
                        tasks.create_task(self._insist(update, chat))
                await self.api.change()

    async def _insist(self, update, chat):
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                if await self.post(next(self._next), self.api.webhook, json=update) == 200:
                    break
            await asyncio.sleep(0.05)
        self.api.updates.remove(update)
        self._posting.remove(chat)
        self.api.changed()
