"""Sends, edits or deletes one message, and interprets Telegram's errors."""

import asyncio
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions
from telegram.error import BadRequest, ChatMigrated, Forbidden, TelegramError

from bot.channels.telegram.client import NAME, Client
from bot.channels.telegram.entities import FormattedText
from bot.channels.telegram.markdown import render
from bot.chat.channel import Draft, OutgoingMessage
from bot.chat.mailbox import Mailbox
from bot.store.outbox import OutgoingFile

log = logging.getLogger(__name__)

CAPTION_LIMIT = 1024
DRAFT_TIMEOUT_SECONDS = 3.0
"""A draft's request gets this long, because the final reply waits for it."""

_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_CHAT_ERRORS = ("chat not found", "thread not found", "topic_", "rights", "peer_id", "chat_")
"""A refusal with one of these phrases is about the chat, and not about the message."""


@dataclass(frozen=True)
class Part:
    """A part is the content of one Telegram message."""

    body: FormattedText
    file: OutgoingFile | None = None
    keyboard: InlineKeyboardMarkup | None = None


class Delivery:
    """A delivery sends an outgoing message, which may need several Telegram messages.

    `parts_sent` counts the parts already sent before the current one. `remote_id` is the id of the
    last part, once that has been sent.
    """

    def __init__(self, client: Client, mailbox: Mailbox, message: OutgoingMessage) -> None:
        self._client = client
        self._mailbox = mailbox
        self._message = message
        self._chat_id = int(message.chat_key.external_id)

    async def advance(self) -> None:
        """Send, edit or delete one part, and record it. After a `TelegramError`, retry later."""
        message = self._message
        try:
            await (self._delete() if message.deleted else self._write())
        except ChatMigrated as error:
            await self._mailbox.moved(NAME, str(self._chat_id), str(error.new_chat_id))
        except (Forbidden, BadRequest) as error:
            if isinstance(error, Forbidden) or _says(error, *_CHAT_ERRORS):
                await self._mailbox.unreachable(message.chat_key, error.message)
            else:
                log.error("Telegram refused a message for chat %s: %s", self._chat_id, error)
                await self._mailbox.mark_delivered(message, message.remote_id)
        except TelegramError:
            raise
        except Exception:
            # The message may have been delivered, and a retry would fail in the same way.
            log.exception("Giving up on a message for chat %s.", self._chat_id)
            await self._mailbox.mark_delivered(message, message.remote_id)

    async def _delete(self) -> None:
        if self._message.remote_id is not None:
            try:
                await self._client.delete_message(self._chat_id, int(self._message.remote_id))
            except BadRequest as error:
                log.debug("A message in chat %s was not deleted (%s).", self._chat_id, error)
        await self._mailbox.mark_delivered(self._message, None)

    async def _write(self) -> None:
        message, parts = self._message, _parts(self._message)
        index = min(message.parts_sent, len(parts) - 1)
        remote_id = await self._send_or_edit(parts[index])
        if index < len(parts) - 1:
            if message.remote_id is not None:
                # The edited text needs further messages, so the row stays pending for those.
                await self._mailbox.mark_delivered(replace(message, revision=-1), None)
            await self._mailbox.sent_part(message, index + 1)
        else:
            await self._mailbox.mark_delivered(message, remote_id)
            if index:
                await self._mailbox.sent_part(message, index)

    async def _send_or_edit(self, part: Part) -> str | None:
        """Send or edit a part. If Telegram rejects its file or formatting, use plain text."""
        put = self._send if self._message.remote_id is None else self._edit
        try:
            return await put(part)
        except (BadRequest, OSError) as error:
            bare = Part(FormattedText(part.body.text), keyboard=part.keyboard)
            if part == bare:
                raise
            log.warning("A message for chat %s goes as bare text (%s).", self._chat_id, error)
            return await put(bare)

    async def _send(self, part: Part) -> str | None:
        text, entities = part.body.text, part.body.entities()
        common: dict[str, Any] = {
            "chat_id": self._chat_id,
            "message_thread_id": self._message.chat_key.topic or None,
            "reply_markup": part.keyboard,
        }
        if part.file:
            photo = part.file.kind == "photo"
            send = self._client.send_photo if photo else self._client.send_document
            common[part.file.kind] = await asyncio.to_thread(_contents, part.file)
            message = await send(caption=text or None, caption_entities=entities, **common)
        elif text:
            message = await self._client.send_message(
                text=text, entities=entities, link_preview_options=_NO_PREVIEW, **common
            )
        else:
            return None
        return str(message.message_id)

    async def _edit(self, part: Part) -> str | None:
        message, text, entities = self._message, part.body.text, part.body.entities()
        common: dict[str, Any] = {
            "chat_id": self._chat_id,
            "message_id": int(message.remote_id or 0),
            "reply_markup": part.keyboard,
        }
        try:
            if part.file:
                await self._client.edit_message_caption(
                    caption=text, caption_entities=entities, **common
                )
            elif text:
                await self._client.edit_message_text(
                    text, entities=entities, link_preview_options=_NO_PREVIEW, **common
                )
        except BadRequest as error:
            if _says(error, "to edit not found", "message_id_invalid", "can't be edited"):
                # Someone deleted the message. Send it again only if it still has buttons.
                if part.keyboard and not message.transient:
                    return await self._send(part)
            elif not _says(error, "not modified"):
                raise
        return message.remote_id


async def show_draft(client: Client, draft: Draft) -> None:
    body = render(draft.text).split()[-1]
    async with asyncio.timeout(DRAFT_TIMEOUT_SECONDS):
        await client.send_message_draft(
            int(draft.chat_key.external_id),
            draft.id,
            body.text,
            message_thread_id=draft.chat_key.topic or None,
            entities=body.entities(),
        )


def _parts(message: OutgoingMessage) -> list[Part]:
    bodies = (render(message.text) if message.markdown else FormattedText(message.text)).split()
    if message.transient:
        bodies = bodies[-1:]
    if message.buttons and not bodies[0].text:
        bodies = [FormattedText("…")]  # Buttons cannot stand alone.
    if message.file and (len(bodies) > 1 or len(bodies[0].text) > CAPTION_LIMIT):
        bodies.insert(0, FormattedText(""))
    parts = [Part(bodies[0], message.file), *map(Part, bodies[1:])]
    if message.buttons:
        rows = [
            [
                InlineKeyboardButton(button.label, callback_data=button.data, style=button.style)
                for button in row
            ]
            for row in message.buttons
        ]
        parts[-1] = replace(parts[-1], keyboard=InlineKeyboardMarkup(rows))
    return parts


def _contents(file: OutgoingFile) -> InputFile | str | None:
    if file.path is None:
        return file.ref
    path = Path(file.path)
    return InputFile(file.content or path.read_bytes(), filename=path.name)


def _says(error: BadRequest | Forbidden, *phrases: str) -> bool:
    return any(phrase in error.message.lower() for phrase in phrases)
