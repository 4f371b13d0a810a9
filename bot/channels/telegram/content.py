"""Reads the words and the files of a Telegram message.

A message is read as plain JSON, so a field that is new or has changed cannot make it unreadable.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bot.chat.events import Location
from bot.locales import as_quote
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
_UNREADABLE_FIELDS = {"game", "invoice", "paid_media", "story"}
_FILE_FIELDS = {
    "voice": Attachment("voice"),
    "voice_note": Attachment("voice"),
    "audio": Attachment("voice", sent_as="audio"),
    "video_note": Attachment("video", sent_as="video_note"),
    "animation": Attachment("video", sent_as="animation"),
    "video": Attachment("video"),
    "document": Attachment("document"),
}
"""The first field that a message has counts: an animation also has the field `document`."""
_QUOTES = "blockquote", "expandable_blockquote", "pullquote"
_BLOCK_PARTS = "summary", "text", "expression", "blocks", "items", "cells", "caption", "credit"
"""These fields of a rich message's block hold its words, in reading order."""


def is_service(message: Json) -> bool:
    """Return whether Telegram wrote this message to report an event. It needs no answer."""
    return any(name.startswith(_SERVICE_FIELDS) for name in message)


def text_of(message: Json) -> str:
    if text := message.get("text") or message.get("caption"):
        return _with_entities(text, message.get("entities") or message.get("caption_entities"))
    if place := location_of(message):
        venue = message.get("venue", {})
        return place.described(venue.get("title"), venue.get("address"))
    match message:
        case {"sticker": {"emoji": str(emoji)}}:
            return emoji
        case {"checklist": {"title": title, "tasks": list(tasks)}}:
            return "\n".join([_inline(title), *map(_task, tasks)])
        case {"contact": {"phone_number": phone} as contact} if not _own_phone(message):
            return f"📞 {full_name(contact)}: {phone}"
        case {"poll": {"question": question, "options": list(options)}}:
            return "\n".join([f"📊 {question}", *(f"• {_inline(each)}" for each in options)])
        case {"dice": {"emoji": emoji, "value": value}}:
            return f"{emoji} {value}"
    return _blocks(message.get("rich_message")).strip()


def location_of(message: Json) -> Location | None:
    match message.get("venue") or message:
        case {"location": {"latitude": float() | int(), "longitude": float() | int()} as place}:
            return Location(**place, is_live="live_period" in place)
    return None


def sticker_of(message: Json) -> str | None:
    match message:
        case {"sticker": {"file_id": str(ref)}}:
            return ref
    return None


def full_name(person: Json) -> str:
    return " ".join(filter(None, [person.get("first_name"), person.get("last_name")]))


def forwarded_from(message: Json) -> str | None:
    """Return the name of a forwarded message's writer, unless that is the sender."""
    match origin := message.get("forward_origin"):
        case None:
            return None
        case {"sender_user": {"id": writer}} if writer == message.get("from", {}).get("id"):
            return None
        case {"sender_user": dict(user)}:
            return full_name(user)
        case {"sender_chat": {"title": str(title)}} | {"chat": {"title": str(title)}}:
            return title
    return str(origin.get("sender_user_name", "?"))


def _with_entities(text: str, entities: list[Json] | None) -> str:
    """Write out what the formatting means: a linked word's address, and whose words are quoted."""
    units = text.encode("utf-16-le")  # Telegram's offsets count pairs of these bytes.

    def between(start: int, end: int) -> str:
        return units[start * 2 : end * 2].decode("utf-16-le", "replace")

    def spans(*kinds: str) -> list[tuple[int, int, Json]]:
        found = (each for each in entities or () if each.get("type") in kinds)
        return [(each["offset"], each["offset"] + each["length"], each) for each in found]

    def linked(start: int, end: int) -> str:
        pieces = []
        for first, last, link in spans("text_link"):
            if start < last <= end and between(first, last) != link["url"]:
                pieces.append(f"{between(start, last)} ({link['url']})")
                start = last
        return "".join([*pieces, between(start, end)])

    pieces, done = [], 0
    for start, end, _ in spans(*_QUOTES):
        pieces += [linked(done, start).removesuffix("\n"), as_quote(linked(start, end))]
        done = end + (between(end, end + 1) == "\n")
    return "\n".join(filter(None, [*pieces, linked(done, len(units) // 2)]))


def files_of(message: Json) -> list[Attachment]:
    """Return the attachments. One of the kind `other` stands for whatever the bot cannot open."""
    holders = [message, *_nested_blocks(message.get("rich_message"))]
    files = dict.fromkeys(filter(None, map(_file, holders)))
    writer = forwarded_from(message)
    return [replace(file, forwarded_from=writer) if file.has_speech else file for file in files]


def _file(holder: Json) -> Attachment | None:
    if sizes := holder.get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        return Attachment("photo", largest["file_id"], size=largest.get("file_size", 0))
    for field, blank in _FILE_FIELDS.items():
        if file := holder.get(field):
            name = file.get("file_name", "") if field == "document" else ""
            size, seconds = file.get("file_size", 0), file.get("duration", 0)
            return replace(blank, ref=file["file_id"], name=name, size=size, seconds=seconds)
    if phone := _own_phone(holder):
        return Attachment("contact", phone)
    return Attachment("other") if _UNREADABLE_FIELDS & holder.keys() else None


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
    if block.get("type") == "map":
        words = "\n".join(filter(None, [text_of({"location": block.get("location")}), words]))
    elif block.get("type") in _QUOTES:
        words = as_quote(words)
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
