"""Reads a webhook's body, which is plain JSON, so that a new or changed field cannot break it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from bot.channels.whatsapp import NAME
from bot.channels.whatsapp.client import Json, described
from bot.channels.whatsapp.rendering import SHARES_PHONE
from bot.chat.events import Author, ButtonPressed, Event, Location, MessageReceived
from bot.clock import now
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey
from bot.store.outbox import FileKind

log = logging.getLogger(__name__)

_NEED_NO_ANSWER = "reaction", "request_welcome", "revoke"
_MALFORMED = AttributeError, LookupError, OverflowError, OSError, TypeError, ValueError


@dataclass(frozen=True)
class Failure:
    """Meta had accepted this message, and could not deliver it."""

    message_id: str
    user_id: str
    code: int | None
    reason: str
    at: datetime

    @property
    def key(self) -> str:
        return f"{NAME}:failed:{self.message_id}"


@dataclass(frozen=True)
class NewId:
    """A customer has changed their phone number, which changes their id too."""

    key: str
    old: str
    new: str


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    template_taps: set[str] = field(default_factory=set)
    """The keys of the events that are a tap on a template's button."""
    failures: list[Failure] = field(default_factory=list)
    new_ids: list[NewId] = field(default_factory=list)


def read(body: object, phone_id: str) -> Batch:
    """Return all that the body has for this number. An unreadable item costs only that item."""
    batch = Batch()
    for value in _values(body, phone_id):
        for name, add in ("messages", _add_message), ("statuses", _add_status):
            for item in _objects(value, name):
                try:
                    add(batch, item, _objects(value, "contacts"))
                except _MALFORMED:
                    log.warning("An item from WhatsApp is skipped. Its fields: %s", sorted(item))
    batch.events.sort(key=lambda event: event.at)
    return batch


def _values(body: object, phone_id: str) -> Iterator[Json]:
    for entry in _objects(body, "entry"):
        for change in _objects(entry, "changes"):
            if change.get("field", "messages") != "messages":
                continue
            match change.get("value"):
                case {"metadata": {"phone_number_id": number}} if str(number) == phone_id:
                    yield change["value"]
                case {"metadata": {"phone_number_id": number}}:
                    log.warning("WhatsApp's number %s is not SPORTELLO_WHATSAPP_PHONE_ID.", number)


def _objects(holder: object, name: str) -> list[Json]:
    items = holder.get(name) if isinstance(holder, dict) else None
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _add_status(batch: Batch, status: Json, _contacts: list[Json]) -> None:
    if status["status"] == "failed":
        error = next(iter(_objects(status, "errors")), {})
        user_id = str(status.get("recipient_user_id") or status.get("recipient_id"))
        cause = code if isinstance(code := error.get("code"), int) else None, described(error)
        batch.failures.append(Failure(str(status["id"]), user_id, *cause, _time(status)))


def _add_message(batch: Batch, message: Json, contacts: list[Json]) -> None:
    key, kind = f"{NAME}:{message['id']}", message.get("type")
    if kind in _NEED_NO_ANSWER or "group_id" in message:
        return
    author = _author(message, contacts)
    if kind == "system":
        system = message["system"]
        old = system.get("previous_user_id") or author.id
        if new := system.get("wa_id" if old.isdecimal() else "user_id"):
            batch.new_ids.append(NewId(key, old, str(new)))
        return
    chat_key = ChatKey(NAME, author.id)
    common: Json = {"key": key, "chat_key": chat_key, "author": author, "at": _time(message)}
    match message.get("interactive"):
        case {"button_reply": {"id": str(data)}} | {"list_reply": {"id": str(data)}}:
            batch.events.append(_tap(data, message.get("from"), common))
            return
    try:
        event = MessageReceived(**_content(message), **_context(message), **common)
    except _MALFORMED:
        event = MessageReceived(text="", attachment=Attachment("other"), **common)
    batch.events.append(event)
    if kind == "button":
        batch.template_taps.add(key)


def _author(message: Json, contacts: list[Json]) -> Author:
    """A person is their `user_id`. The phone number may be missing, and counts only without it."""
    user_id, phone = message.get("from_user_id"), message.get("from")
    name, theirs = ("user_id", user_id) if user_id else ("wa_id", phone)
    contact = next((each for each in contacts if theirs and each.get(name) == theirs), {})
    profile = contact.get("profile") or {}
    return Author(
        id=user_id or contact.get("user_id") or message["from"],
        name=profile.get("name") or "",
        username=profile.get("username"),
    )


def _time(item: Json) -> datetime:
    try:
        return min(datetime.fromtimestamp(int(item["timestamp"]), UTC), now())
    except _MALFORMED:
        return now()


def _tap(data: str, phone: object, common: Json) -> Event:
    if data.startswith(SHARES_PHONE) and str(phone).isdecimal():
        return MessageReceived(text="", attachment=Attachment("contact", f"+{phone}"), **common)
    return ButtonPressed(data=data.removeprefix(SHARES_PHONE), **common)


def _context(message: Json) -> Json:
    context = message.get("context") or {}
    is_forwarded = context.get("forwarded") or context.get("frequently_forwarded")
    # WhatsApp never names a forwarded message's writer.
    return {"forwarded_from": "?" if is_forwarded else None, "reply_to": context.get("id")}


def _content(message: Json) -> Json:
    """Return an event's text and attachment. Raise an error for a type that is not known."""
    kind = message["type"]
    content = message[kind]
    match kind:
        case "text":
            return {"text": content["body"]}
        case "button":
            return {"text": content.get("text") or content["payload"]}
        case "image" | "video" | "document" | "audio":
            attachment = _attachment(kind, content, _context(message)["forwarded_from"])
            return {"text": content.get("caption") or "", "attachment": attachment}
        case "location":
            place = Location(latitude=content["latitude"], longitude=content["longitude"])
            text = place.described(content.get("name"), content.get("address"))
            return {"text": text, "location": place}
        case "contacts":
            return {"text": "\n".join(map(_contact_card, content))}
    raise LookupError(kind)


def _attachment(kind: str, media: Json, forwarded_from: str | None) -> Attachment:
    ref = f"{NAME}:{media['id']}"
    if kind == "audio":
        is_note = media.get("voice", "ogg" in media.get("mime_type", ""))
        sent_as: FileKind | None = None if is_note else "audio"
        return Attachment("voice", ref, sent_as=sent_as, forwarded_from=forwarded_from)
    if kind == "document":
        return Attachment("document", ref, name=str(media.get("filename") or ""))
    return Attachment("photo" if kind == "image" else "video", ref)


def _contact_card(card: Json) -> str:
    """A card is only text, because anyone can send anyone's number."""
    phones = ", ".join(each["phone"] for each in _objects(card, "phones"))
    return f"📞 {card['name']['formatted_name']}: {phones}"
