"""Making one letter so: a message sent, edited or deleted, and what Telegram's refusals mean."""

import asyncio
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions
from telegram.error import BadRequest, ChatMigrated, Forbidden, TelegramError

from bot.channels.telegram.client import NAME, Client
from bot.channels.telegram.entities import Styled
from bot.channels.telegram.markdown import render
from bot.chat.mailbox import Draft, Letter, Post
from bot.store.outbox import Enclosure

log = logging.getLogger(__name__)

CAPTION_LIMIT = 1024
DRAFT_PATIENCE_SECONDS = 3.0
"""The final text waits behind a draft that is under way."""

_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_CLOSED = ("chat not found", "thread not found", "topic_", "rights", "peer_id", "chat_")
"""Words in those refusals that are about the place and not the letter."""


@dataclass(frozen=True)
class Part:
    """What one message holds."""

    body: Styled
    enclosure: Enclosure | None = None
    keyboard: InlineKeyboardMarkup | None = None


class Delivery:
    """`parts_sent` counts the messages before the one that `remote_id` names, or will name."""

    def __init__(self, client: Client, post: Post, letter: Letter) -> None:
        self._client = client
        self._post = post
        self._letter = letter
        self._address = letter.place.address

    async def advance(self) -> None:
        """Deal with one message and record it. A TelegramError means: try again later."""
        letter = self._letter
        try:
            await (self._delete() if letter.withdrawn else self._write())
        except ChatMigrated as error:
            await self._post.moved(NAME, self._address, error.new_chat_id)
        except (Forbidden, BadRequest) as error:
            if isinstance(error, Forbidden) or _says(error, *_CLOSED):
                await self._post.unreachable(letter.place, error.message)
            else:
                log.error("Telegram refused a message for chat %s: %s", self._address, error)
                await self._post.settle(letter, letter.remote_id)
        except TelegramError:
            raise
        except Exception:
            # It may have been delivered, and every further attempt would end the same way.
            log.exception("Giving up on a message for chat %s.", self._address)
            await self._post.settle(letter, letter.remote_id)

    async def _delete(self) -> None:
        if self._letter.remote_id is not None:
            try:
                await self._client.delete_message(self._address, self._letter.remote_id)
            except BadRequest as error:
                log.debug("A message in chat %s was not deleted (%s).", self._address, error)
        await self._post.settle(self._letter, None)

    async def _write(self) -> None:
        letter, parts = self._letter, _parts(self._letter)
        index = min(letter.parts_sent, len(parts) - 1)
        remote_id = await self._put(parts[index])
        if index < len(parts) - 1:
            if letter.remote_id is not None:
                # It has outgrown its message. Let go of that one, and stay due for the rest.
                await self._post.settle(replace(letter, revision=-1), None)
            await self._post.sent_part(letter, index + 1)
        else:
            await self._post.settle(letter, remote_id)
            if index:
                await self._post.sent_part(letter, index)

    async def _put(self, part: Part) -> int | None:
        """Send or edit. If Telegram objects to a picture or to formatting, the words still go."""
        put = self._send if self._letter.remote_id is None else self._edit
        try:
            return await put(part)
        except (BadRequest, OSError) as error:
            bare = Part(Styled(part.body.text), keyboard=part.keyboard)
            if part == bare:
                raise
            log.warning("A message for chat %s goes as bare text (%s).", self._address, error)
            return await put(bare)

    async def _send(self, part: Part) -> int | None:
        text, entities = part.body.text, part.body.entities()
        common: dict[str, Any] = {
            "chat_id": self._address,
            "message_thread_id": self._letter.place.topic or None,
            "reply_markup": part.keyboard,
        }
        if part.enclosure:
            photo = part.enclosure.kind == "photo"
            send = self._client.send_photo if photo else self._client.send_document
            common[part.enclosure.kind] = await asyncio.to_thread(_contents, part.enclosure)
            message = await send(caption=text or None, caption_entities=entities, **common)
        elif text:
            message = await self._client.send_message(
                text=text, entities=entities, link_preview_options=_NO_PREVIEW, **common
            )
        else:
            return None
        return message.message_id

    async def _edit(self, part: Part) -> int | None:
        letter, text, entities = self._letter, part.body.text, part.body.entities()
        common: dict[str, Any] = {
            "chat_id": self._address,
            "message_id": letter.remote_id,
            "reply_markup": part.keyboard,
        }
        try:
            if part.enclosure:
                await self._client.edit_message_caption(
                    caption=text, caption_entities=entities, **common
                )
            elif text:
                await self._client.edit_message_text(
                    text, entities=entities, link_preview_options=_NO_PREVIEW, **common
                )
        except BadRequest as error:
            if _says(error, "to edit not found", "message_id_invalid", "can't be edited"):
                # Someone deleted it. It comes back only if it still offers a choice.
                if part.keyboard and not letter.passing:
                    return await self._send(part)
            elif not _says(error, "not modified"):
                raise
        return letter.remote_id


async def show_draft(client: Client, draft: Draft) -> None:
    body = render(draft.text).split()[-1]
    async with asyncio.timeout(DRAFT_PATIENCE_SECONDS):
        await client.send_message_draft(
            draft.place.address,
            draft.id,
            body.text,
            message_thread_id=draft.place.topic or None,
            entities=body.entities(),
        )


def _parts(letter: Letter) -> list[Part]:
    bodies = (render(letter.text) if letter.markdown else Styled(letter.text)).split()
    if letter.passing:
        bodies = bodies[-1:]
    if letter.keys and not bodies[0].text:
        bodies = [Styled("…")]  # Buttons cannot stand alone.
    if letter.enclosure and (len(bodies) > 1 or len(bodies[0].text) > CAPTION_LIMIT):
        bodies.insert(0, Styled(""))
    parts = [Part(bodies[0], letter.enclosure), *map(Part, bodies[1:])]
    if letter.keys:
        rows = [
            [
                InlineKeyboardButton(key.label, callback_data=key.data, style=key.style)
                for key in row
            ]
            for row in letter.keys
        ]
        parts[-1] = replace(parts[-1], keyboard=InlineKeyboardMarkup(rows))
    return parts


def _contents(enclosure: Enclosure) -> InputFile | str | None:
    if enclosure.path is None:
        return enclosure.ref
    path = Path(enclosure.path)
    return InputFile(enclosure.content or path.read_bytes(), filename=path.name)


def _says(error: BadRequest | Forbidden, *phrases: str) -> bool:
    return any(phrase in error.message.lower() for phrase in phrases)
