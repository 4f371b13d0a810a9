"""A visitor who speaks the website chat's protocol without a browser, and retries as one does."""

import asyncio
import uuid
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import aiohttp

PATIENCE = 120
RETRY_SECONDS = 0.05


class WebCustomer:
    env = {"SPORTELLO_WEB_CHAT": "on"}  # noqa: RUF012

    def __init__(self, url, session, address=None, path="chat"):
        self.url, self.session, self.token = f"{url}/{path}", session, None
        self.headers = {"X-Forwarded-For": address} if address else {}
        self._last = None

    async def request(self, method, path, **options):
        """Returns the status and the body, once the bot is there to answer."""
        own = {"Authorization": f"Bearer {self.token}"} if self.token else {"X-Sportello": "1"}
        options |= {"headers": self.headers | own | options.get("headers", {})}
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(aiohttp.ClientError):
                    async with self.session.request(method, f"{self.url}/{path}", **options) as got:
                        if got.status < 500:
                            is_json = got.content_type == "application/json"
                            return got.status, await (got.json() if is_json else got.read())
                await asyncio.sleep(RETRY_SECONDS)

    async def register(self):
        if self.token is None:
            status, body = await self.request("POST", "visitors")
            assert status == 200, body
            self.token = body["token"]
        return self

    async def say(self, text, **more):
        await self._send("messages", json={"key": uuid.uuid4().hex, "text": text, **more})

    async def send_photo(self, data, caption="", name="photo.png"):
        headers = {"X-Name": quote(name), "X-Caption": quote(caption)}
        await self._send("files", data=data, params={"key": uuid.uuid4().hex}, headers=headers)

    async def tap(self, label):
        button = next(x for x in await self._buttons() if label.casefold() in x["label"].casefold())
        await self.say(button["label"], button=button["data"])

    async def repeat(self):
        path, options = self._last
        await self._send(path, **options)

    async def texts(self):
        return [each.get("text", "") for each in await self.messages() if not each.get("mine")]

    async def labels(self):
        return [each["label"] for each in await self._buttons()]

    async def files(self):
        ids = [x["id"] for x in await self.messages() if x.get("file") and not x.get("mine")]
        return [(await self.request("GET", f"files/{each}"))[1] for each in ids]

    async def messages(self):
        """Returns what a browser would show if it opened the chat now."""
        await self.register()
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(aiohttp.ClientError, TypeError, ConnectionError):
                    async with self.socket() as socket:
                        return (await socket.receive_json())["messages"]
                await asyncio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def socket(self):
        async with self.session.ws_connect(f"{self.url}/socket", headers=self.headers) as socket:
            await socket.send_json({"token": self.token})
            yield socket

    async def sees(self, words):
        """Waits for a message from the shop with these words, and returns it."""
        async with asyncio.timeout(PATIENCE), self.socket() as socket:
            while True:
                for each in (await socket.receive_json()).get("messages", ()):
                    if words in each.get("text", "") and not each.get("mine"):
                        return each

    async def _buttons(self):
        return [x for each in reversed(await self.messages()) for x in each.get("buttons", ())]

    async def _send(self, path, **options):
        await self.register()
        self._last = path, options
        status, body = await self.request("POST", path, **options)
        assert status == 200, body


@asynccontextmanager
async def customer(url):
    async with aiohttp.ClientSession() as session:
        yield WebCustomer(url, session)
