"""Keeps each open browser in step with its transcript, over a WebSocket."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import BaseModel, Field, ValidationError

from bot.channels.web import transcript
from bot.channels.web.limits import Limits
from bot.chat.transport.mailbox import Mailbox
from bot.store.database import Database, StoreUnavailable
from bot.store.notifications import DRAFTS
from bot.store.tables.visitors import TRANSCRIPTS

UNKNOWN_VISITOR = 4401
HELLO_SECONDS = 10.0
HEARTBEAT_SECONDS = 25.0
"""Many proxies close a connection that has been silent for a minute."""
FRAME_SECONDS = 0.05
"""The frames in each direction are this far apart, so a burst of changes is read once."""


class _Hello(BaseModel):
    token: str


class _Read(BaseModel):
    read: int = Field(ge=0, lt=2**63)


@dataclass(eq=False)
class _Browser:
    is_stale: bool = True
    """The transcript may have changed since the last frame."""
    revisions: dict[int, int] = field(default_factory=dict)
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Sockets:
    def __init__(self, db: Database, mailbox: Mailbox, channel: str, limits: Limits) -> None:
        self._db, self._mailbox, self._channel, self._limits = db, mailbox, channel, limits
        self._browsers: defaultdict[str, set[_Browser]] = defaultdict(set)
        self._drafts: dict[str, str] = {}
        """The reply so far, by visitor. It is empty while the bot only shows that it is typing."""
        self._reading = asyncio.Semaphore(2)
        """After a restart every browser asks at once, and the bot needs the database too."""

    async def watch(self) -> NoReturn:
        """Wake the browsers whose transcript or draft has changed."""
        with self._db.hub.subscribe(TRANSCRIPTS, DRAFTS) as changes:
            self._wake(set(self._browsers), is_stale=True)
            while True:
                keys = {key for topic, key in await changes.wait() if topic == TRANSCRIPTS}
                self._wake(keys if all(keys) else set(self._browsers), is_stale=True)
                drafts = {
                    each.chat_key.external_id: each.text or ""
                    for each in self._mailbox.drafts.values()
                    if each.chat_key.channel == self._channel
                }
                changed = {key for key, _ in drafts.items() ^ self._drafts.items()}
                self._drafts = drafts
                self._wake(changed, is_stale=False)

    async def handle(self, request: web.Request) -> web.WebSocketResponse:
        address = self._limits.address(request)
        self._limits.connections.spend(address)
        with self._limits.sockets.held(address):
            socket = web.WebSocketResponse(
                heartbeat=2 * HEARTBEAT_SECONDS, compress=False, max_msg_size=1024
            )
            await socket.prepare(request)
            try:
                await self._converse(socket)
            except* (ValidationError, TimeoutError):
                await socket.close(code=WSCloseCode.POLICY_VIOLATION)
            except* (StoreUnavailable, ConnectionError):
                await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)
            return socket

    async def _converse(self, socket: web.WebSocketResponse) -> None:
        # The token comes in the first frame, because a proxy would log it as part of an address.
        async with asyncio.timeout(HELLO_SECONDS):
            first = await socket.receive()
        hello = _Hello.model_validate_json(first.data if first.type == WSMsgType.TEXT else "")
        visitor_id = await self._identify(hello.token)
        if visitor_id is None:
            await socket.close(code=UNKNOWN_VISITOR)
            return
        self._browsers[visitor_id].add(browser := _Browser())
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send(socket, visitor_id, browser))
                await self._receive(socket, visitor_id)
                browser.woken.set()
        finally:
            self._browsers[visitor_id].discard(browser)
            if not self._browsers[visitor_id]:
                del self._browsers[visitor_id]

    async def _identify(self, token: str) -> str | None:
        async with self._reading, self._db.read() as tx:
            visitor = await transcript.visitor_of(tx, self._channel, token)
            return visitor.id if visitor else None

    async def _changes(self, visitor_id: str, browser: _Browser) -> dict[str, Any]:
        async with self._reading, self._db.read() as tx:
            browser.is_stale = False
            frame, browser.revisions = await transcript.changes(tx, visitor_id, browser.revisions)
            return frame

    async def _receive(self, socket: web.WebSocketResponse, visitor_id: str) -> None:
        async for frame in socket:
            if frame.type == WSMsgType.TEXT:
                last = _Read.model_validate_json(frame.data).read
                mark = partial(transcript.mark_read, visitor_id=visitor_id, message_id=last)
                await self._db.write_with_retry(mark)
            await asyncio.sleep(FRAME_SECONDS)

    async def _send(
        self, socket: web.WebSocketResponse, visitor_id: str, browser: _Browser
    ) -> None:
        frame: dict[str, Any] = {"first": True}
        draft = None
        while not socket.closed:
            browser.woken.clear()
            if browser.is_stale:
                frame |= await self._changes(visitor_id, browser)
            if draft != (draft := self._drafts.get(visitor_id)):
                shown = None if draft is None else transcript.formatted(draft, markdown=True)
                frame["draft"] = shown
            await socket.send_json(frame)
            frame = {}
            await asyncio.sleep(FRAME_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await browser.woken.wait()

    def _wake(self, visitor_ids: set[str], *, is_stale: bool) -> None:
        for visitor_id in visitor_ids:
            for browser in self._browsers.get(visitor_id, ()):
                browser.is_stale |= is_stale
                browser.woken.set()
