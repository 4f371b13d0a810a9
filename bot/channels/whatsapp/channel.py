"""The WhatsApp channel serves Meta's webhook, sends the outbox, and shows that it is typing."""

import asyncio
import hmac
import json
import logging
from contextlib import suppress
from http import HTTPStatus
from typing import NoReturn

from aiohttp import web

from bot.channels import http
from bot.channels.whatsapp import NAME, SERVICE, rendering, updates
from bot.channels.whatsapp.client import ApiError, Client
from bot.channels.whatsapp.delivery import Delivery
from bot.channels.whatsapp.receiver import Receiver
from bot.channels.whatsapp.settings import Account
from bot.chat.events import storable
from bot.chat.transport.channel import Capabilities, OutgoingMessage
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.sender import Sender
from bot.locales import t
from bot.store.chat_key import ChatKey
from bot.store.database import Database

log = logging.getLogger(__name__)

PATH = "/whatsapp"
MAX_BODY = 3 * 2**20
"""Meta's batches can be this large, which is more than the server's usual limit."""
MAX_UNREAD = 1000


class WhatsApp:
    name = NAME
    capabilities = Capabilities(
        public=True,
        desk_only=True,
        max_buttons=rendering.MAX_BUTTONS,
        max_label=rendering.BUTTON_LIMIT,
        max_rows=rendering.MAX_ROWS,
        max_row_label=rendering.DESCRIPTION_LIMIT,
        edits=False,
        one_message_a_turn=True,
        max_joined=rendering.BODY_LIMIT,
        fails_later=True,
    )

    def __init__(self, db: Database, mailbox: Mailbox, account: Account) -> None:
        self._mailbox, self._account, self._client = mailbox, account, Client(account)
        self._receiver = Receiver(db, mailbox)
        self._delivery = Delivery(db, mailbox, account, self._client)
        self._unread: dict[ChatKey, str] = {}
        """The id of each unanswered chat's last message. Typing is shown as its read receipt."""
        self._has_warned = False
        db.outages.watch(SERVICE, t.lazy("whatsapp.outage_effect"))

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_get(PATH, self._verify)
        router.add_post(PATH, self._receive)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._show_typing(tasks))
            await Sender(self._mailbox, NAME, self._deliver).serve()

    async def fetch(self, ref: str) -> bytes:
        return await self._client.download(ref.removeprefix(f"{NAME}:"))

    async def _verify(self, request: web.Request) -> web.Response:
        """Answer the request with which Meta checks the address, when the owner saves it."""
        token = request.query.get("hub.verify_token", "")
        if not http.is_secret(token, self._account.verify_token):
            return web.Response(status=HTTPStatus.FORBIDDEN)
        challenge = request.query.get("hub.challenge", "")
        return web.Response(text=challenge, headers={"X-Content-Type-Options": "nosniff"})

    async def _receive(self, request: web.Request) -> web.Response:
        """Meta repeats a webhook until it gets status 200, so 200 is sent only after the commit."""
        body = await request.clone(client_max_size=MAX_BODY).read()
        digest = hmac.new(self._account.app_secret.encode(), body, "sha256").hexdigest()
        if not http.is_secret(request.headers.get("X-Hub-Signature-256", ""), f"sha256={digest}"):
            if not self._has_warned:  # Anyone can cause this line, so it is logged only once.
                log.warning("A webhook's signature does not match SPORTELLO_WHATSAPP_SECRET.")
            self._has_warned = True
            return web.Response(status=HTTPStatus.FORBIDDEN)
        try:
            batch = updates.read(storable(json.loads(body)), self._account.phone_id)
        except (ValueError, RecursionError):
            return web.Response(status=HTTPStatus.BAD_REQUEST)
        if len(self._unread) > MAX_UNREAD:
            self._unread.clear()
        self._unread |= {each.chat_key: each.key.partition(":")[2] for each in batch.events}
        await http.committed(self._receiver.take(batch))
        return web.Response()

    async def _deliver(self, message: OutgoingMessage) -> None:
        self._unread.pop(message.chat_key, None)
        await self._delivery(message)

    async def _show_typing(self, tasks: asyncio.TaskGroup) -> NoReturn:
        async def show(message_id: str) -> None:
            with suppress(ApiError):
                await self._client.show_typing(message_id)

        with self._mailbox.watch_drafts() as changes:
            while True:
                await changes.wait()
                for draft in self._mailbox.drafts.values():
                    if message_id := self._unread.pop(draft.chat_key, None):
                        tasks.create_task(show(message_id))
