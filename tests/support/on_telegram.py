"""Connects the bench's bot to the loopback Bot API, through the real Telegram channel."""

import asyncio
from contextlib import asynccontextmanager, suppress

from bot.channels.telegram import Telegram


@asynccontextmanager
async def on_telegram(bench, api):
    settings = {"token": api.token, "api_url": api.url, "menus": _nothing, "on_connect": _nothing}
    task = asyncio.create_task(Telegram(bench.app.mailbox, **settings).serve(_running))
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def _running(service):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(service())
        yield


async def _nothing():
    return []
