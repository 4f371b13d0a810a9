"""The website chat, served on loopback by the bot on the bench."""

import asyncio
import os
import re
import shutil
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack, asynccontextmanager

from bot.channels.http import listening
from bot.channels.web.channel import Web
from bot.channels.web.settings import WebSettings
from tests.support.openai_server import OpenAIServer
from tests.support.process import SPORTELLO


class WebChat:
    def __init__(self, bench):
        self.bench, self.port, self._stack = bench, 0, AsyncExitStack()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self, **settings):
        """Starts the chat, or starts it again on the same port."""
        await self.stop()
        app = self.bench.app
        self.channel = Web(app.db, app.mailbox, WebSettings(**settings))
        app.attach(self.channel)
        server = listening(f"127.0.0.1:{self.port}", [self.channel.add_routes])
        self.port = await self._stack.enter_async_context(server)
        serving = asyncio.create_task(self.channel.serve())
        self._stack.push_async_callback(asyncio.wait, [serving])
        self._stack.callback(serving.cancel)
        return self

    async def stop(self):
        await self._stack.aclose()


@asynccontextmanager
async def chromium():
    """Debian's Chromium. Playwright's own browsers are never downloaded."""
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        await browser.close()


@asynccontextmanager
async def demo(home):
    """Runs `sportello demo --web` and yields its address. The shop's desk needs no real model."""
    async with OpenAIServer() as model:
        own = {"SPORTELLO_HOME": str(home), "SPORTELLO_MODEL": model.url, "SPORTELLO_VOICE": "off"}
        process = await asyncio.create_subprocess_exec(
            SPORTELLO, "demo", "--web", env=os.environ | own | {"LC_ALL": "C.UTF-8"}, stdout=PIPE
        )
        try:
            yield re.search(r"http://\S+", (await process.stdout.readline()).decode())[0]
        finally:
            process.terminate()
            await process.wait()
