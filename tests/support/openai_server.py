"""An OpenAI-compatible server on loopback that answers from a script.

async with OpenAIServer("Hello!", Reply(calls=[("add", {"a": 1})])) as server:
    ...  # server.url, server.requests, server.replies.append(...)
"""

import asyncio
import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from tests.support import loopback


@dataclass
class Reply:
    text: str | Sequence[str] = ""
    """Streamed word by word, or in the given pieces."""
    calls: Sequence[tuple[str, dict | str]] = ()
    finish: str | None = "stop"
    """None ends the stream without saying why."""
    hold: asyncio.Event | None = None
    """After the text, wait for this."""
    cut: bool = False
    """After the text, drop the connection."""
    usage: dict | None = None
    raw: bytes = b""
    """Sent as it is, after the text."""
    endless: bytes = b""
    """Sent again and again, after `raw`."""


@dataclass
class Failure:
    status: int
    message: str
    retry_after: str | None = None


class HangUp:
    """The server closes the connection before it answers."""


class OpenAIServer:
    """A reply is a string, a Reply, a Failure, or a function from the request's body to one.

    When the script runs out, `default` answers. `stop` and `start` keep the port.
    `pages` maps a path to the JSON or Failure that answers it, before anything else does.
    """

    def __init__(self, *replies, default="Fine.", model="scripted", key=None):
        self.replies = deque(replies)
        self.default = default
        self.model = model
        self.key = key
        self.context = None
        self.pages = {}
        self.requests = []
        self.held = asyncio.Event()
        self.abandoned = asyncio.Event()
        self._port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}/v1"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exc_info):
        await self.stop()

    async def start(self):
        app = web.Application(middlewares=[self._check_key, self._page], client_max_size=2**26)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner, self._port = await loopback.serve(
            app, self._port, shutdown_timeout=0.05, handler_cancellation=True
        )

    async def stop(self):
        await self._runner.cleanup()

    @web.middleware
    async def _check_key(self, request, handler):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return _failure(401, "Invalid API key")
        return await handler(request)

    @web.middleware
    async def _page(self, request, handler):
        if request.path not in self.pages:
            return await handler(request)
        page = self.pages[request.path]
        page = page(await request.json()) if callable(page) else page
        if isinstance(page, Failure):
            return _failure(page.status, page.message)
        return web.json_response(page)

    async def _models(self, request):
        model = {"id": self.model, "object": "model", "max_model_len": self.context}
        return web.json_response({"object": "list", "data": [model]})

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        if body["model"] != self.model:
            return _failure(404, "No such model")
        reply = self.replies.popleft() if self.replies else self.default
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Failure):
            return _failure(reply.status, reply.message, reply.retry_after)
        if isinstance(reply, HangUp):
            request.transport.close()
            return web.Response()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            await self._stream(Reply(reply) if isinstance(reply, str) else reply, request, response)
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned.set()
        return response

    async def _stream(self, reply, request, response):
        async def event(**fields):
            chunk = {"id": "1", "object": "chat.completion.chunk", "model": self.model, **fields}
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        async def delta(finish=None, **fields):
            await event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])

        await delta(role="assistant", content=None)
        text = reply.text
        for piece in re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else text:
            await delta(content=piece)
        await response.write(reply.raw)
        while reply.endless:
            await response.write(reply.endless)
            await asyncio.sleep(0)
        if reply.hold:
            self.held.set()
            await reply.hold.wait()
        if reply.cut:
            request.transport.close()
            return
        for index, (name, arguments) in enumerate(reply.calls):
            raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
            for part in ({"name": name}, {"arguments": raw[:3]}, {"arguments": raw[3:]}):
                await delta(tool_calls=[{"index": index, "function": part}])
        if reply.finish:
            await delta("tool_calls" if reply.calls and reply.finish == "stop" else reply.finish)
            if reply.usage:
                await event(choices=[], usage=reply.usage)
            await response.write(b"data: [DONE]\n\n")


def _failure(status, message, retry_after=None):
    headers = {"Retry-After": retry_after} if retry_after else {}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)
