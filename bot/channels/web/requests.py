"""Answers a browser's requests: for a token, to send a message or a file, and to fetch a file.

Each request needs a header that a foreign page cannot add, and none uses a cookie.
"""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from bot.channels.http import committed
from bot.channels.web import transcript
from bot.channels.web.limits import Limits, refusal
from bot.chat.events import Author, ButtonPressed, Event, MessageReceived
from bot.chat.transport.files import MAX_BYTES, MB, File
from bot.chat.transport.mailbox import Mailbox
from bot.locales import Text, language_of, localize
from bot.runtime.actions import Attachment
from bot.store.database import Database, StoreUnavailable, Tx
from bot.store.tables import Role, Visitor

MAX_CHARACTERS = 4000
ADMITTED = 4
QUEUE_SECONDS = 25.0
"""The browser itself tries again after 30 seconds."""
TRANSFER_SECONDS = 180.0
MAX_PHOTO_BYTES = 10 * MB
"""Telegram takes a larger picture only as a document."""
CHUNK = 2**16


class _Sent(BaseModel):
    key: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    language: str = Field("", max_length=35)
    text: str = Field("", max_length=MAX_CHARACTERS)
    """For a tap, this is the button's label, which only the visitor's own transcript shows."""
    button: str | None = Field(None, max_length=64)
    reply_to: int | None = Field(None, ge=0, lt=2**63)
    greet: bool = False
    """The visitor has opened the chat for the first time."""


class Requests:
    def __init__(
        self, db: Database, mailbox: Mailbox, channel: str, limits: Limits, greeting: str
    ) -> None:
        self._db, self._mailbox, self._channel, self._limits = db, mailbox, channel, limits
        self._greeting = greeting
        self._admitted = asyncio.Semaphore(ADMITTED)

    def queued(self, handler: Handler) -> Handler:
        """Admit a few requests at a time, so that a crowd does not fill the queue of writers."""

        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                async with asyncio.timeout(QUEUE_SECONDS):
                    await request.read()  # A slow sender must not hold a place.
                    await self._admitted.acquire()
            except (TimeoutError, ConnectionError):
                # A raised answer would keep its request in memory until a full garbage collection.
                return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
            try:
                response = await handler(request)
            finally:
                self._admitted.release()
            response.force_close()
            return response

        return handle

    async def register(self, request: web.Request) -> web.Response:
        if "X-Sportello" not in request.headers:
            raise refusal(web.HTTPForbidden, "failed")
        self._limits.visitors.spend(self._limits.address(request))
        adding = self._db.write_with_retry(lambda tx: transcript.add_visitor(tx, self._channel))
        return web.json_response({"token": await committed(adding)})

    async def message(self, request: web.Request) -> web.Response:
        visitor = await self._visitor(request)
        try:
            sent = _Sent.model_validate_json(await request.read())
        except ValidationError as error:
            is_long = error.errors()[0]["loc"] == ("text",)
            raise refusal(web.HTTPBadRequest, "too_long" if is_long else "failed") from None
        if not (sent.greet or sent.text.strip()):
            raise refusal(web.HTTPBadRequest, "failed")
        self._limits.characters.spend(self._limits.address(request), len(sent.text))
        return await self._accept(visitor, sent)

    async def upload(self, request: web.Request) -> web.Response:
        visitor, address = await self._visitor(request), self._limits.address(request)
        # A proxy logs a request's address, so the customer's words come in headers.
        name, caption = (unquote(request.headers.get(x, "")) for x in ("X-Name", "X-Caption"))
        try:
            sent = _Sent.model_validate({**request.query, "text": caption})
        except ValidationError:
            raise refusal(web.HTTPBadRequest, "failed") from None
        if visitor.person.role == Role.BLOCKED:
            raise refusal(web.HTTPForbidden, "failed")
        if not (size := request.content_length):
            raise refusal(web.HTTPBadRequest, "empty")
        if size > MAX_BYTES:
            raise refusal(web.HTTPBadRequest, "too_large")
        with self._limits.transfers.held(address), _retried_on_failure():
            async with asyncio.timeout(TRANSFER_SECONDS):
                data = await request.content.readexactly(size)
            async with self._db.read() as tx:
                if await transcript.find(tx, visitor.id, sent.key):
                    return web.json_response({})
            self._limits.uploaded.spend(address, size)
            file = File.named(f"{self._channel}:{secrets.token_hex(16)}", name, data)
            return await self._accept(visitor, sent, file)

    async def download(self, request: web.Request) -> web.StreamResponse:
        visitor = await self._visitor(request, is_message=False)
        with self._limits.transfers.held(self._limits.address(request)), _retried_on_failure():
            async with self._db.read() as tx:
                row = await transcript.own(tx, visitor, int(request.match_info["id"]))
            ref = row.file_ref if row and row.content["file"] else None
            if not (ref and (file := await self._mailbox.files.get(visitor.chat_key, ref))):
                raise refusal(web.HTTPNotFound, "gone")
            response = web.StreamResponse(
                headers={
                    "Content-Type": file.media_type,
                    "Content-Length": str(len(file.data)),
                    "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name)}",
                    "X-Content-Type-Options": "nosniff",
                    "Cache-Control": "no-store",
                }
            )
            response.force_close()  # If the transfer is cut short, the browser must notice.
            await response.prepare(request)
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(TRANSFER_SECONDS):
                    for start in range(0, len(file.data), CHUNK):
                        await response.write(file.data[start : start + CHUNK])
            return response

    async def _visitor(self, request: web.Request, *, is_message: bool = True) -> Visitor:
        allowance = self._limits.messages if is_message else self._limits.connections
        allowance.spend(self._limits.address(request))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        with _retried_on_failure():
            async with self._db.read() as tx:
                visitor = await transcript.visitor_of(tx, self._channel, token)
        if visitor is None:
            raise refusal(web.HTTPForbidden, "failed")
        return visitor

    async def _accept(
        self, visitor: Visitor, sent: _Sent, file: File | None = None
    ) -> web.Response:
        """Commit a message to the inbox, the transcript and the file store together, once."""

        async def record(tx: Tx) -> Text | None:
            if await transcript.find(tx, visitor.id, sent.key):
                return None
            if file and (why := await self._mailbox.files.add(tx, visitor.person_id, file)):
                return why
            await self._mailbox.record_events(tx, [await self._event(tx, visitor, sent, file)])
            if not sent.greet:
                transcript.add_own(tx, visitor, sent.key, sent.text, file)
            return None

        if no_room := await committed(self._db.write_with_retry(record)):
            raise refusal(web.HTTPConflict, "failed", localize(no_room, language_of(sent.language)))
        return web.json_response({})

    async def _event(self, tx: Tx, visitor: Visitor, sent: _Sent, file: File | None) -> Event:
        origin: dict[str, Any] = {
            "key": f"{self._channel}:{visitor.id}:{sent.key}",
            "chat_key": visitor.chat_key,
            "author": Author(id=visitor.id, name="", language=sent.language or None),
        }
        if sent.button:
            return ButtonPressed(data=sent.button, **origin)
        quoted = await transcript.own(tx, visitor, sent.reply_to) if sent.reply_to else None
        return MessageReceived(
            text=self._greeting if sent.greet else sent.text,
            attachment=_attachment(file) if file else None,
            reply_to=quoted.key if quoted else None,
            quote=quoted.content["text"] if quoted else None,
            **origin,
        )


@contextmanager
def _retried_on_failure() -> Iterator[None]:
    """A database outage or a broken transfer is no error of the bot's. The browser tries again."""
    try:
        yield
    except (StoreUnavailable, TimeoutError, ConnectionError, asyncio.IncompleteReadError):
        raise web.HTTPServiceUnavailable from None


def _attachment(file: File) -> Attachment:
    """The bytes decide a file's kind, whatever its name or the browser says."""
    kind, size = file.media_type, len(file.data)
    is_photo = kind in ("image/jpeg", "image/png", "image/webp") and size <= MAX_PHOTO_BYTES
    is_video = kind in ("video/mp4", "video/quicktime")
    return Attachment(
        "photo" if is_photo else "video" if is_video else "document", file.ref, file.name, size
    )
