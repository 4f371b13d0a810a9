"""Posts the loopback Bot API's updates to the bot's webhook, at each of its addresses in turn."""

import asyncio
from contextlib import suppress
from itertools import cycle

import aiohttp

from bot.channels.telegram.webhook import HEADER


class TelegramProxy:
    """As Telegram does, it posts a chat's updates one by one, each until it gets a 200."""

    def __init__(self, api, addresses):
        self.api = api
        self._next = cycle(addresses)
        self._posting = set()

    async def __aenter__(self):
        self._http = aiohttp.ClientSession()
        self._task = asyncio.create_task(self._deliver())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._http.close()

    async def post(self, address, secret, seconds=5, **body) -> int:
        url = f"http://{address}/telegram"
        options = {"headers": {HEADER: secret}, "timeout": aiohttp.ClientTimeout(total=seconds)}
        async with self._http.post(url, **options, **body) as response:
            return response.status

    async def _deliver(self):
        async with asyncio.TaskGroup() as tasks:
            while True:
                for update in self.api.updates if self.api.webhook else ():
                    message = update.get("message") or update["callback_query"]["message"]
                    if (chat := message["chat"]["id"]) not in self._posting:
                        self._posting.add(chat)
                        tasks.create_task(self._post_until_confirmed(update, chat))
                await self.api.change()

    async def _post_until_confirmed(self, update, chat):
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                if await self.post(next(self._next), self.api.webhook, json=update) == 200:
                    break
            await asyncio.sleep(0.05)
        self.api.updates.remove(update)
        self._posting.remove(chat)
        self.api.changed()
