"""Converts Telegram's updates to the bot's events."""

import re
from collections import deque
from typing import Any

from telegram import CallbackQuery, Chat, Message, Update, User

from bot.channels.telegram.client import NAME
from bot.chat.events import Author, ButtonPressed, Event, MessageReceived
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey

_COMMAND = re.compile(r"(/\w+)(?:@(\w+))?(?!\S)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def parse(raw: Any) -> Update:
    return Update.de_json(_storable(raw))


def offset_after(batch: list[Any]) -> int | None:
    """Return the offset that confirms this batch. The last id need not be the highest."""
    ids = [raw.get("update_id") for raw in batch if isinstance(raw, dict)]
    return next((number + 1 for number in reversed(ids) if isinstance(number, int)), None)


def migration(update: Update) -> tuple[int, int] | None:
    """Return the old and new id of a group that became a supergroup."""
    message = update.message
    if message and message.migrate_to_chat_id:
        return message.chat.id, message.migrate_to_chat_id
    if message and message.migrate_from_chat_id:
        return message.migrate_from_chat_id, message.chat.id
    return None


def event(update: Update, me: User, albums: deque[str]) -> Event | None:
    """Return the update's event, or None if the bot ignores it, as it does an edited message.

    `albums` holds the latest albums addressed to the bot. It is needed because only one part of an
    album has the caption that mentions the bot.
    """
    # Telegram may reuse an update's id, so the key also gets the message's or the tap's id.
    key = f"{NAME}:{me.id}:{update.update_id}"
    if update.callback_query:
        return _button_pressed(update.callback_query, key)
    return _message_received(update.message, key, me, albums) if update.message else None


def _button_pressed(query: CallbackQuery, key: str) -> ButtonPressed | None:
    if query.message is None or query.data is None:
        return None
    return ButtonPressed(
        key=f"{key}:{query.id}",
        chat_key=_chat_key(query.message.chat, query.message),
        private=query.message.chat.type == Chat.PRIVATE,
        author=_person(query.from_user),
        data=query.data,
    )


def _message_received(
    message: Message, key: str, me: User, albums: deque[str]
) -> MessageReceived | None:
    author, attachment = _author(message), _attachment(message)
    # A sticker stands for its emoji.
    raw_text = message.text or message.caption or (message.sticker and message.sticker.emoji) or ""
    if raw_text and message.sticker:
        attachment = None
    if author is None or not (raw_text or attachment):
        return None
    replied = message.reply_to_message
    if replied and replied.forum_topic_created:
        replied = None  # Every message of a topic "replies" to its first.
    mine = replied if replied and replied.from_user == me else None
    chat_key, album = _chat_key(message.chat, message), message.media_group_id
    private = message.chat.type == Chat.PRIVATE
    text = _addressed(raw_text, me, private or bool(mine) or album in albums)
    if text is None:
        return None
    if album and album not in albums:
        albums.append(album)
    if replied and not (mine or private or attachment):
        shown = _attachment(replied)  # "@bot what is this?", under someone's picture.
        attachment = shown if shown and shown.kind != "other" else None
    quote = (replied.text or replied.caption) if replied else None
    return MessageReceived(
        key=f"{key}:{message.chat.id}:{message.message_id}:{message.date.timestamp():.0f}",
        chat_key=chat_key,
        private=private,
        author=author,
        at=message.date,
        is_group_admin=not private and author.id == chat_key.external_id,
        text=text,
        quote=message.quote.text if message.quote else quote,
        reply_to=str(mine.message_id) if mine else None,
        attachment=attachment,
        in_album=album is not None,
    )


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


def _chat_key(chat: Chat, message: object) -> ChatKey:
    # A thread of replies has a thread id too, but only a forum topic is a separate chat.
    topic = isinstance(message, Message) and message.is_topic_message and message.message_thread_id
    return ChatKey(NAME, str(chat.id), topic or 0)


def _author(message: Message) -> Author | None:
    if message.is_automatic_forward:
        return None
    if chat := message.sender_chat:
        # All anonymous admins on Telegram share one user id. Trusting it would let in every one.
        return Author(id=str(chat.id), name=chat.title or "", username=chat.username)
    user = message.from_user
    return _person(user) if user and not user.is_bot else None


def _person(user: User) -> Author:
    return Author(
        id=str(user.id), name=user.full_name, username=user.username, language=user.language_code
    )


def _attachment(message: Message) -> Attachment | None:
    if message.photo:
        largest = max(message.photo, key=lambda size: size.width)
        return Attachment("photo", largest.file_id, size=largest.file_size or 0)
    if sound := message.voice or message.video_note or message.audio:
        seconds = int(sound.to_dict()["duration"])
        return Attachment("voice", sound.file_id, size=sound.file_size or 0, seconds=seconds)
    if (file := message.document) and not message.animation:
        return Attachment("document", file.file_id, file.file_name or "", file.file_size or 0)
    return Attachment("other") if message.effective_attachment else None


def _storable(value: Any) -> Any:
    """Replace NULs and lone surrogates, which JSON can carry but a database cannot store."""
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return _UNSTORABLE.sub("\ufffd", value) if isinstance(value, str) else value
