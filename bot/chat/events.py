"""Defines the events that a channel passes to the bot."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bot.clock import now
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey


class Author(BaseModel, frozen=True):
    id: str
    """The channel's own id for the person."""
    name: str
    username: str | None = None
    language: str | None = None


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
    in_album: bool = False
    remote_id: str = ""
    """The channel's own id for this message, if the message can be edited there."""
    edited: bool = False
    """The text replaces that of the earlier message with the same `remote_id`."""


class ButtonPressed(_Event, frozen=True):
    kind: Literal["button"] = "button"
    data: str


Event = MessageReceived | ButtonPressed
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
