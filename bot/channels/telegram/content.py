"""Reads the words and the files of a Telegram message.

A message is read as plain JSON, so a field that is new or has changed cannot make it unreadable.
"""

from collections.abc import Iterator
from typing import Any

from bot.runtime.actions import Attachment

Json = dict[str, Any]

_SERVICE_FIELDS = (
    *("boost_added", "channel_chat_", "chat_background_", "chat_owner_", "chat_shared"),
    *("checklist_tasks_", "connected_website", "delete_chat_", "direct_message_price_"),
    *("forum_topic_", "general_forum_topic_", "gift", "giveaway_completed", "giveaway_created"),
    *("group_chat_", "left_chat_", "managed_bot_", "message_auto_delete_", "migrate_", "new_chat_"),
    *("paid_message_price_", "pinned_message", "poll_option_", "proximity_alert_"),
    *("refunded_payment", "successful_payment", "suggested_post_approv", "suggested_post_declined"),
    *("suggested_post_paid", "suggested_post_refunded", "supergroup_chat_", "unique_gift"),
    *("user_shared", "users_shared", "video_chat_", "web_app_data", "write_access_"),
)
"""A field whose name starts with one of these marks a service message, such as "Ann joined"."""
_UNREADABLE_FIELDS = {
    *("animation", "contact", "dice", "game", "invoice", "live_photo", "location"),
    *("paid_media", "poll", "story"),
}
_BLOCK_PARTS = "summary", "text", "expression", "blocks", "items", "cells", "caption", "credit"
"""These fields of a rich message's block hold its words, in reading order."""


def is_service(message: Json) -> bool:
    """Return whether Telegram wrote this message to report an event. It needs no answer."""
    return any(name.startswith(_SERVICE_FIELDS) for name in message)


def text_of(message: Json) -> str:
    if text := message.get("text") or message.get("caption"):
        return str(text)
    match message:
        case {"sticker": {"emoji": str(emoji)}}:
            return emoji
        case {"checklist": {"title": title, "tasks": list(tasks)}}:
            return "\n".join([_inline(title), *map(_task, tasks)])
    return _blocks(message.get("rich_message")).strip()


def files_of(message: Json) -> list[Attachment]:
    """Return the attachments. One of the kind `other` stands for whatever the bot cannot open."""
    holders = [message, *_nested_blocks(message.get("rich_message"))]
    return list(dict.fromkeys(filter(None, map(_file, holders))))


def _file(holder: Json) -> Attachment | None:
    if sizes := holder.get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        return Attachment("photo", largest["file_id"], size=largest.get("file_size", 0))
    for name in "voice", "voice_note", "video_note", "audio":
        if sound := holder.get(name):
            size, seconds = sound.get("file_size", 0), sound["duration"]
            return Attachment("voice", sound["file_id"], size=size, seconds=seconds)
    if phone := _own_phone(holder):
        return Attachment("contact", phone)
    if _UNREADABLE_FIELDS & holder.keys():  # An animation also has the field `document`.
        return Attachment("other")
    if video := holder.get("video"):
        return Attachment("video", video["file_id"], size=video.get("file_size", 0))
    if file := holder.get("document"):
        name, size = file.get("file_name", ""), file.get("file_size", 0)
        return Attachment("document", file["file_id"], name, size)
    return None


def _own_phone(message: Json) -> str | None:
    """Return a shared contact's number, if Telegram says that it is the sender's own account's."""
    match message:
        case {"contact": {"phone_number": str(phone), "user_id": owner}, "from": {"id": sender}}:
            is_own = owner == sender and "forward_origin" not in message
            return "+" + "".join(filter(str.isdigit, phone)) if is_own else None
    return None


def _nested_blocks(block: object) -> Iterator[Json]:
    if isinstance(block, dict):
        yield block
        for inner in block.get("blocks") or block.get("items") or ():
            yield from _nested_blocks(inner)


def _task(task: Json) -> str:
    return f"{_checkbox(task.get('completion_date'))} {_inline(task)}"


def _checkbox(checked: object) -> str:
    return "[x]" if checked else "[ ]"


def _blocks(block: object) -> str:
    """Return the words of a block, or of a list of blocks, with a line for each."""
    if isinstance(block, list):
        return "\n".join(filter(None, map(_blocks, block)))
    if not isinstance(block, dict):
        return ""
    words = "\n".join(filter(None, (_part(name, block.get(name)) for name in _BLOCK_PARTS)))
    box = block.get("has_checkbox") and _checkbox(block.get("is_checked"))
    return " ".join(filter(None, [block.get("label"), box, words]))


def _part(name: str, value: Any) -> str:
    if name == "cells":
        return "\n".join(" | ".join(map(_inline, row)) for row in value or ())
    is_caption_block = name == "caption" and isinstance(value, dict) and "type" not in value
    return _blocks(value) if name in ("blocks", "items") or is_caption_block else _inline(value)


def _inline(text: object) -> str:
    """Return the words of a rich text, without its formatting. A link keeps its address."""
    match text:
        case str():
            return text
        case list():
            return "".join(map(_inline, text))
        case {"text": inner, "url": str(url)}:
            words = _inline(inner)
            return words if words == url else f"{words} ({url})"
        case {"text": inner} | {"alternative_text": inner} | {"expression": inner}:
            return _inline(inner)
    return ""
