"""Converts Telegram's updates, which arrive as plain JSON, to the bot's events."""

import logging
import re
from datetime import UTC, datetime
from typing import Any

from telegram import User

from bot.channels.telegram import content
from bot.channels.telegram.client import NAME
from bot.channels.telegram.content import Json
from bot.channels.telegram.recent import Recent
from bot.chat.events import Author, ButtonPressed, Event, MessageReceived
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey
from bot.store.outbox import draft_stop_data

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"(/\w+)(?:@(\w+))?(?!\S)")
_OPENED = "photo", "document"


def offset_after(batch: list[Any]) -> int | None:
    """Return the offset that confirms this batch. The last id need not be the highest."""
    ids = [raw.get("update_id") for raw in batch if isinstance(raw, dict)]
    return next((number + 1 for number in reversed(ids) if isinstance(number, int)), None)


def migration(update: Json) -> tuple[int, int] | None:
    """Return the old and new id of a group that became a supergroup."""
    match update.get("message"):
        case {"chat": {"id": int(old)}, "migrate_to_chat_id": int(new)}:
            return old, new
        case {"chat": {"id": int(new)}, "migrate_from_chat_id": int(old)}:
            return old, new
    return None


def events(update: Json, me: User, recent: Recent) -> list[Event]:
    """Return the update's events. It has none if it is not for the bot."""
    # Telegram may reuse an update's id, so the key also gets the message's or the tap's id.
    key = f"{NAME}:{me.id}:{update['update_id']}"
    match update:
        case {"callback_query": {"id": tap, "message": message, "from": user, "data": data}}:
            return [_button_pressed(f"{key}:{tap}", message, user, data)]
        case {"stopped_message_generation": {"chat": chat, "draft_id": draft} as stopped}:
            # The update names no user. Only private chats have drafts, so the chat is the user.
            place = stopped | {"is_topic_message": True}
            return [_button_pressed(f"{key}:{draft}", place, chat, draft_stop_data(int(draft)))]
        case {"message": message}:
            return _messages_received(message, key, me, recent)
        case {"edited_message": {"edit_date": int(date)} as message}:
            return _message_edited(message | {"date": date}, key, me)
    return []


def _button_pressed(key: str, place: Json, user: Json, data: str) -> ButtonPressed:
    chat_key, private = _chat_key(place), _is_private(place)
    return ButtonPressed(
        key=key, chat_key=chat_key, private=private, author=_person(user), data=data
    )


def _message_edited(message: Json, key: str, me: User) -> list[Event]:
    """Return an event for an edit of a message. A live location's move is no such edit."""
    if "location" in message:
        return []
    edit = {"edited": True}
    return [x.model_copy(update=edit) for x in _messages_received(message, key, me, Recent())[:1]]


def _messages_received(message: Json, key: str, me: User, recent: Recent) -> list[Event]:
    """Return one event, or one for each file of a rich message, as if it were an album."""
    replied = message.get("reply_to_message") or {}
    if "forum_topic_created" in replied:
        replied = {}  # Every message of a topic "replies" to its first.
    to_me = replied.get("from", {}).get("id") == me.id
    chat_key, private = _chat_key(message), _is_private(message)
    author, album = _author(message), message.get("media_group_id")
    (words, files), (quote, shown) = _read(message), _read(replied)
    direct, writer = private or to_me or album in recent.albums, content.forwarded_from(message)
    # A command or a mention in someone else's words is not addressed to the bot.
    text = _addressed(words, me, direct) if writer is None else words if direct else None
    may_be_pasted = not (private or files or _COMMAND.match(text or words)) and words.strip()
    if author is None or (text is None and not may_be_pasted):
        return []
    if album and album not in recent.albums:
        recent.albums.append(album)
    if not (words.strip() or files):
        if content.is_service(message):
            return []
        log.info("A message has nothing that the bot can read. Its fields: %s", sorted(message))
        files = [Attachment("other")]
    if text and not (to_me or private or files):  # "@bot what is this?", under someone's picture.
        files = [file for file in shown if file.has_speech or file.kind in _OPENED][:1]
    selected = message.get("quote", {}).get("text")
    first = MessageReceived(
        key=f"{key}:{chat_key.external_id}:{message['message_id']}:{message['date']}",
        chat_key=chat_key,
        private=private,
        author=author,
        at=datetime.fromtimestamp(message["date"], UTC),
        is_group_admin=not private and author.id == chat_key.external_id,
        text=words if text is None else text,
        remote_id=str(message["message_id"]),
        quote=selected or quote or None,
        quoted_id=None if to_me or selected else replied.get("message_id"),
        reply_to=str(replied["message_id"]) if to_me else None,
        attachment=files[0] if files else None,
        sticker=content.sticker_of(message),
        location=content.location_of(message),
        forwarded_from=writer,
        in_album=album is not None or len(files) > 1,
    )
    if may_be_pasted:
        return [*recent.for_the_bot(first, addressed=text is not None)]
    further = (
        first.model_copy(
            update={"key": f"{first.key}:{number}", "text": "", "remote_id": "", "attachment": file}
        )
        for number, file in enumerate(files[1:])
    )
    return [first, *further]


def _read(message: Json) -> tuple[str, list[Attachment]]:
    try:
        return content.text_of(message), content.files_of(message)
    except (AttributeError, KeyError, TypeError):  # The content has a shape that is not known.
        return "", []


def _addressed(text: str, me: User, direct: bool) -> str | None:
    """Return the text without the bot's name in front, or None if it is not for the bot."""
    name = (me.username or "").lower()
    mention = re.search(rf"(?<![\w/])@{name}\b[,:]?\s*", text, re.IGNORECASE)
    if mention and mention.start() == 0:
        text = text[mention.end() :] or text
    if command := _COMMAND.match(text):
        ours = (command[2] or name).lower() == name
        return command[1] + text[command.end() :] if ours else None
    return text if direct or mention else None


def _chat_key(message: Json) -> ChatKey:
    # A thread of replies has a thread id too, but only a forum topic is a separate chat.
    topic = message.get("is_topic_message") and message.get("message_thread_id")
    return ChatKey(NAME, str(int(message["chat"]["id"])), int(topic or 0))


def _is_private(message: Json) -> bool:
    return bool(message["chat"]["type"] == "private")


def _author(message: Json) -> Author | None:
    if message.get("is_automatic_forward"):
        return None
    if chat := message.get("sender_chat"):
        # All anonymous admins on Telegram share one user id. Trusting it would let in every one.
        return Author(id=str(chat["id"]), name=chat.get("title", ""), username=chat.get("username"))
    user = message.get("from")
    return _person(user) if user and not user.get("is_bot") else None


def _person(user: Json) -> Author:
    return Author(
        id=str(user["id"]),
        name=content.full_name(user),
        username=user.get("username"),
        language=user.get("language_code"),
    )
