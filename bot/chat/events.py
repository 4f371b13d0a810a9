"""Defines the events that a channel passes to the bot."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter

from bot.clock import now
from bot.locales import as_forwarded
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey
from bot.store.outbox import OutgoingFile

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Author(BaseModel, frozen=True):
    id: str
    """The channel's own id for the person."""
    name: str
    username: str | None = None
    language: str | None = None


class Location(BaseModel, frozen=True):
    latitude: float
    longitude: float
    is_live: bool = False
    """The place will change. A channel reports only where it began."""

    def described(self, *names: str | None) -> str:
        """Return the text of a message that shares this place, with its name and address."""
        numbers = f"({self.latitude:.5f}, {self.longitude:.5f})"
        return " ".join(filter(None, ["📍", ", ".join(filter(None, names)), numbers]))

    @property
    def map_url(self) -> str:
        place = f"mlat={self.latitude:.5f}&mlon={self.longitude:.5f}"
        return f"https://www.openstreetmap.org/?{place}&zoom=17"


class _Event(BaseModel, frozen=True):
    key: str
    """The key is the same for a second delivery of this event, and for no other event."""
    chat_key: ChatKey
    private: bool = True
    """The chat is the author's own, and not a group."""
    author: Author
    at: datetime = Field(default_factory=now)
    """When the event was sent, by the channel's clock. After an outage this may be long ago."""
    is_group_admin: bool = False
    """The author is one of this group's own admins."""


class MessageReceived(_Event, frozen=True, coerce_numbers_to_str=True):
    """A message for the bot. A command starts with `/` and has no `@name` suffix."""

    kind: Literal["message"] = "message"
    text: str
    quote: str | None = None
    """The text that this message replies to."""
    quoted_id: str | None = None
    """The `remote_id` of the person's message that this one replies to, unless it quotes a part."""
    reply_to: str | None = None
    """The `remote_id` of the bot's message that this one replies to."""
    attachment: Attachment | None = None
    sticker: str | None = None
    """The channel's name for a sticker. The text is its emoji."""
    location: Location | None = None
    """The text describes this place too."""
    forwarded_from: str | None = None
    """The name of whoever wrote this message, if that is not the author."""
    in_album: bool = False
    remote_id: str = ""
    """The channel's own id for this message, if the message can be edited there."""
    edited: bool = False
    """The text replaces that of the earlier message with the same `remote_id`."""

    @property
    def own_text(self) -> str:
        """The text if the author typed it. Only that can be a command, or show their language."""
        return "" if self.forwarded_from is not None or self.location else self.text.strip()

    @property
    def words(self) -> str:
        """The text for another person, with all that cannot be passed on as a file."""
        map_url = self.location.map_url if self.location else ""
        phone = self.attachment.words if self.attachment else ""
        return "\n".join(filter(None, [self.text, map_url, phone]))

    @property
    def file(self) -> OutgoingFile | None:
        """The message's file or sticker, as it is passed on to another person."""
        if self.sticker:
            return OutgoingFile("sticker", ref=self.sticker)
        return self.attachment.outgoing if self.attachment else None

    @property
    def can_be_passed_on(self) -> bool:
        return not (self.attachment and self.attachment.kind == "other")

    def marked(self, language: str) -> Self:
        """Return the message with a text that shows if it is someone else's."""
        if self.forwarded_from is None or not self.text.strip():
            return self
        text = as_forwarded(self.text, self.forwarded_from, language)
        return self.model_copy(update={"text": text})


class ButtonPressed(_Event, frozen=True):
    kind: Literal["button"] = "button"
    data: str


Event = MessageReceived | ButtonPressed
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def storable(value: Any) -> Any:
    """Replace NULs and lone surrogates, which JSON can carry but a database cannot store."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return _UNSTORABLE.sub("\ufffd", value) if isinstance(value, str) else value
