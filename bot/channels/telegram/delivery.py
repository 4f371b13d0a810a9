"""Sends, edits or deletes one message, and interprets Telegram's errors."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from telegram import InputFile, LinkPreviewOptions
from telegram.constants import ChatAction
from telegram.error import BadRequest, ChatMigrated, Forbidden, NetworkError, TelegramError

from bot.channels.formatting.markdown import render
from bot.channels.telegram.client import NAME, Client
from bot.channels.telegram.parts import Part, entities_of, forms_of
from bot.chat.transport.channel import Draft, Loss, OutgoingMessage
from bot.chat.transport.files import is_foreign
from bot.chat.transport.mailbox import Mailbox
from bot.retry import Backoff
from bot.store.chat_key import ChatKey
from bot.store.outbox import OutgoingFile

log = logging.getLogger(__name__)

UPLOAD_LIMIT = 50 * 2**20
SELF_HOSTED_UPLOAD_LIMIT = 2000 * 2**20
DRAFT_TIMEOUT_SECONDS = 3.0
"""A draft's request gets this long, because the final reply waits for it."""

_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_CHAT_ERRORS = ("chat not found", "thread not found", "topic_", "rights", "peer_id", "chat_")
"""A refusal with one of these phrases is about the chat, and not about the message."""


class Delivery:
    """A delivery sends an outgoing message, which may need several Telegram messages.

    `parts_sent` counts the parts already sent before the current one. `remote_id` is the id of the
    last part, once that has been sent.
    """

    def __init__(
        self,
        client: Client,
        mailbox: Mailbox,
        message: OutgoingMessage,
        parts: list[Part],
        *,
        last_upload: bool,
    ) -> None:
        """With `last_upload`, a file that fails to upload once more counts as refused."""
        self._parts = parts
        self._last_upload = last_upload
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
            await self._mailbox.unreachable(message.chat_key, error.message)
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
        message, parts = self._message, self._parts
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
        """Send or edit a part, in the first form that Telegram accepts. Report what is left out."""
        message, reasons, tried = self._message, [], []
        attempts = [(self._send, *form) for form in forms_of(part)]
        if message.remote_id is not None:
            # A card that cannot be edited in any form is sent anew.
            attempts = [(self._edit, *form) for form in forms_of(part)] + attempts
        for put, form, loss in attempts[: 2 if message.transient else None]:
            # Buttons compare equal whatever their style, so the comparison uses their JSON.
            look = put, form.body, form.file, form.markup and form.markup.to_dict()
            if look in tried:
                continue
            tried.append(look)
            try:
                remote_id = await put(form)
            except (NetworkError, OSError) as error:
                reasons.append(self._refusal(form, error))
                continue
            if reasons:
                log.warning("A message for chat %s was simplified (%s).", self._chat_id, reasons[0])
            # An edit sends no file. If the file is missing, that was reported at the first send.
            if loss and (loss != "file" or message.remote_id is None):
                await self._report(loss, reasons[0])
            return remote_id
        log.error("Telegram refused a message for chat %s: %s", self._chat_id, reasons[0])
        await self._report("message", reasons[0])
        return message.remote_id

    def _refusal(self, form: Part, error: NetworkError | OSError) -> str:
        """Return why this form was refused, or raise the error if another form cannot help."""
        if isinstance(error, OSError):
            return error.strerror or str(error)
        if isinstance(error, BadRequest):
            # A chat may forbid only files.
            if _says(error, *_CHAT_ERRORS) and not (form.file and self._message.file):
                raise error
        elif not (self._last_upload and form.file and self._message.remote_id is None):
            raise error
        return error.message

    async def _report(self, loss: Loss, reason: str) -> None:
        if not self._message.transient:
            await self._mailbox.refused(self._message, loss, reason)

    async def _send(self, part: Part) -> str | None:
        text, entities = part.body.text, entities_of(part.body)
        common: dict[str, Any] = {
            "chat_id": self._chat_id,
            "message_thread_id": self._message.chat_key.topic or None,
            "reply_markup": part.markup,
            "disable_notification": self._message.transient or None,
        }
        if part.file:
            file = await self._ours(part.file)
            limit = SELF_HOSTED_UPLOAD_LIMIT if self._client.is_self_hosted else UPLOAD_LIMIT
            send = getattr(self._client, f"send_{part.file.kind}")
            common[part.file.kind] = await asyncio.to_thread(_contents, file, limit)
            caption = {"caption": text, "caption_entities": entities} if text else {}
            message = await send(**caption, **common)
        elif text:
            message = await self._client.send_message(
                text=text, entities=entities, link_preview_options=_NO_PREVIEW, **common
            )
        else:
            return None
        return str(message.message_id)

    async def _ours(self, file: OutgoingFile) -> OutgoingFile:
        """Return the file in a form that Telegram takes: another channel's must be uploaded."""
        if not is_foreign(file):
            return file
        found = await self._mailbox.files.of(self._message)
        return OutgoingFile.of_bytes(file.kind, found.name, found.data)

    async def _edit(self, part: Part) -> str | None:
        message, text, entities = self._message, part.body.text, entities_of(part.body)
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
    chat_id, topic = int(draft.chat_key.external_id), draft.chat_key.topic or None
    async with asyncio.timeout(DRAFT_TIMEOUT_SECONDS):
        if draft.text is None:
            await client.send_chat_action(chat_id, ChatAction.TYPING, message_thread_id=topic)
            return
        body = render(draft.text).split()[-1]
        await client.send_message_draft(
            chat_id,
            draft.id,
            body.text,
            message_thread_id=topic,
            entities=entities_of(body),
            api_kwargs={"can_stop": True},  # Without it, the person may be unable to write.
        )


async def send_unstored(client: Client, chat: ChatKey, text: str) -> None:
    """Send a short text that has no outbox row. Retry until Telegram accepts or refuses it."""
    chat_id, topic, backoff = int(chat.external_id), chat.topic or None, Backoff()
    while True:
        try:
            await client.send_message(
                chat_id, text, message_thread_id=topic, link_preview_options=_NO_PREVIEW
            )
            return
        except (BadRequest, ChatMigrated, Forbidden) as error:
            log.warning("Telegram refused an alert for chat %s (%s).", chat_id, error)
            return
        except TelegramError as error:
            await asyncio.sleep(backoff.after(error))


def _contents(file: OutgoingFile, limit: int) -> InputFile | str | None:
    if file.path is None:
        return file.ref
    path = Path(file.path)
    if (contents := file.data) is None and path.stat().st_size > limit:
        raise OSError(f"The file is over {limit // 2**20} MB")
    return InputFile(path.read_bytes() if contents is None else contents, filename=path.name)


def _says(error: BadRequest | Forbidden, *phrases: str) -> bool:
    return any(phrase in error.message.lower() for phrase in phrases)
