"""Sends one outgoing message, and acts on Meta's refusals."""

from dataclasses import replace
from functools import partial

from bot.channels.whatsapp import NAME, SERVICE, rendering, window
from bot.channels.whatsapp.client import (
    TOO_MANY_FOR_ONE_PERSON,
    WINDOW_CLOSED,
    AccountError,
    Client,
    Json,
    Refused,
    Unavailable,
)
from bot.channels.whatsapp.rendering import Part
from bot.channels.whatsapp.settings import Account
from bot.chat.transport import adapting, deliveries
from bot.chat.transport.channel import Capabilities, OutgoingMessage
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.sender import TryLater
from bot.clock import now
from bot.locales import quoted, t
from bot.store.database import Database

ONE_PERSON_SECONDS = 6.0
"""After a burst, Meta takes one message for a person this often."""
_NO_BUTTONS = Capabilities(max_buttons=0)


class _WindowClosed(Exception):
    pass


class Delivery:
    def __init__(self, db: Database, mailbox: Mailbox, account: Account, client: Client) -> None:
        self._db, self._mailbox, self._account, self._client = db, mailbox, account, client

    async def __call__(self, message: OutgoingMessage) -> None:
        """Send the message's next part, or hold its chat. Raise `TryLater` if Meta is failing."""
        began_at, chat = now(), message.chat_key
        async with self._db.read() as tx:
            is_closed = await window.is_closed(tx, chat)
            returned = await deliveries.returned_before(tx, message)
        if returned:  # They go first, or a correction would arrive before what it corrects.
            await self._db.write_with_retry(partial(deliveries.resend_now, row_ids=returned))
            return
        try:
            await (self._hold(message) if is_closed else self._send_next_part(message))
        except _WindowClosed:
            await self._db.write_with_retry(partial(window.close, key=chat, as_of=began_at))
        except Unavailable as error:
            if error.code == TOO_MANY_FOR_ONE_PERSON:
                raise TryLater(ONE_PERSON_SECONDS) from None
            self._db.outages.failed(SERVICE, str(error), lasting=isinstance(error, AccountError))
            raise TryLater from None

    async def _hold(self, message: OutgoingMessage) -> None:
        """Send the owner's template. A held chat is not served, so it gets only the one."""
        was_invited = False
        if name := self._account.template:
            language = self._account.template_language(message.language)
            try:
                await self._post(message, rendering.template_message(name, language))
                was_invited = True
            except Refused as error:
                cause = {"name": name, "code": language, "reason": quoted(str(error), 200)}
                await self._mailbox.alert_admins(t("whatsapp.template_refused", **cause))
        hold = partial(window.hold, key=message.chat_key, was_invited=was_invited)
        await self._db.write_with_retry(hold)

    async def _send_next_part(self, message: OutgoingMessage) -> None:
        parts, remote_id = rendering.parts_of(message), None
        if message.joined and len(parts) > 1:  # Only a single row can record the parts sent.
            [message] = adapting.adapted(message.joined[:1], self._mailbox.capabilities(NAME))
            parts = rendering.parts_of(message)
        if left := parts[min(message.parts_sent, len(parts) - 1) :]:
            try:
                message, remote_id = await self._send(message, left[0])
            except Refused as error:
                await self._mailbox.refused(
                    message, "message" if len(parts) == 1 else "text", str(error)
                )
        if len(left) > 1:
            await self._mailbox.sent_part(message, message.parts_sent + 1)
        else:
            await self._mailbox.mark_delivered(message, remote_id)

    async def _send(
        self, message: OutgoingMessage, part: Part
    ) -> tuple[OutgoingMessage, str | None]:
        """Send a part, in a simpler form if need be. Return the message as sent, and its id."""
        if part.has_file:
            try:
                return message, await self._post(message, await self._uploaded(message, part.text))
            except (Refused, OSError) as error:
                await self._mailbox.refused(message, "file", str(error))
                if not part.text:
                    return message, None
        elif part.buttons:
            try:
                content = rendering.text_message(part, message.language)
                return message, await self._post(message, content)
            except Refused:
                shown = replace(message, text=part.text, buttons=[part.buttons])
                [message] = adapting.adapted([shown], _NO_BUTTONS)
                part = Part(message.text)
        return message, await self._post(message, rendering.text_message(part, message.language))

    async def _uploaded(self, message: OutgoingMessage, caption: str) -> Json:
        assert message.file
        file = await self._mailbox.files.of(message)
        kind, media_type = rendering.media_kind(message.file, file)
        media_id = await self._client.upload(file.name, file.data, media_type)
        return rendering.media_message(kind, media_id, file.name, caption)

    async def _post(self, message: OutgoingMessage, content: Json) -> str:
        try:
            remote_id = await self._client.send(message.chat_key.external_id, content)
        except Refused as error:
            if error.code == WINDOW_CLOSED and content["type"] != "template":
                raise _WindowClosed from None
            raise
        self._db.outages.succeeded(SERVICE)
        return remote_id
