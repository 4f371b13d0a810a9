"""The website chat as a channel. A message is delivered once it is in the visitor's transcript."""

import asyncio
from functools import partial

from aiohttp import web

from bot.channels.web import pages, transcript, unread
from bot.channels.web.limits import Limits
from bot.channels.web.requests import Requests
from bot.channels.web.settings import WebSettings
from bot.channels.web.sockets import Sockets
from bot.chat.transport.channel import Capabilities, OutgoingMessage
from bot.chat.transport.files import File
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.sender import Sender
from bot.store.database import Database, Tx
from bot.store.tables import Outgoing


class Web:
    name = "web"
    capabilities = Capabilities(public=True, knows_phone=False)
    path = "chat"
    greeting = "/start"
    """The bot gets this message when a visitor first opens the chat."""

    def __init__(self, db: Database, mailbox: Mailbox, settings: WebSettings) -> None:
        self._db, self._mailbox = db, mailbox
        self._pages = pages.Pages(settings, self.path)
        self.limits = Limits(settings.web_proxies)
        self._requests = Requests(db, mailbox, self.name, self.limits, self.greeting)
        self._sockets = Sockets(db, mailbox, self.name, self.limits)

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_get("/widget.js", self._pages.widget)
        router.add_get(f"/{self.path}", self._pages.chat)
        self._add_page_routes(router)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sockets.watch())
            await Sender(self._mailbox, self.name, self._deliver).serve()

    async def fetch(self, ref: str) -> bytes:
        raise OSError("The file is no longer stored.")  # Every upload goes to the file store.

    def _add_page_routes(self, router: web.UrlDispatcher) -> None:
        root = f"/{self.path}"
        router.add_get(root + r"/static/{name:[a-z]{1,20}\.(?:js|css)}", pages.static)
        router.add_get(f"{root}/socket", self._sockets.handle)
        router.add_post(f"{root}/visitors", self._requests.queued(self._requests.register))
        router.add_post(f"{root}/messages", self._requests.queued(self._requests.message))
        router.add_post(f"{root}/files", self._requests.upload)
        router.add_get(root + "/files/{id:[0-9]{1,18}}", self._requests.download)

    async def _deliver(self, message: OutgoingMessage) -> None:
        file = None
        if message.file and not (message.remote_id or message.deleted):
            try:
                file = await self._mailbox.files.of(message, keep=True)
            except OSError as error:
                await self._mailbox.refused(message, "file", str(error))
        await self._db.write_with_retry(partial(self._record, message=message, file=file))

    async def _record(self, tx: Tx, message: OutgoingMessage, file: File | None) -> None:
        """The transcript and the outbox change together, so a crash cannot repeat a message."""
        row = await tx.get(Outgoing, message.id)
        if row is None or row.remote_id != message.remote_id:
            return  # It was erased meanwhile, or delivered by the process that had this chat.
        new = await transcript.show(tx, message, file, from_staff=row.receipt is not None)
        if new and not message.transient and self.capabilities.public:
            await unread.check_later(tx, new.visitor_id)
        await self._mailbox.record_delivery(tx, message, transcript.remote_id(message))
