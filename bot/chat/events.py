"""What a channel hands to the bot."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bot.clock import now
from bot.runtime.actions import Attachment


class ChatKey(BaseModel, frozen=True):
    channel: str
    address: int = Field(gt=-(2**63), lt=2**63)
    topic: int = 0
    private: bool = True


class Author(BaseModel, frozen=True):
    id: int
    name: str
    username: str | None = None
    language: str | None = None


class _Event(BaseModel, frozen=True):
    key: str
    """The same for a second delivery of this event, and for no other event."""
    chat_key: ChatKey
    author: Author
    at: datetime = Field(default_factory=now)
    """When it was sent, which after an outage is long before it arrives."""
    is_group_admin: bool = False
    """The sender is one of this group's own admins."""


class MessageReceived(_Event, frozen=True):
    """A message for the bot. A command starts with `/` and has no `@name` suffix."""

    kind: Literal["message"] = "message"
    text: str
    quote: str | None = None
    """The words that it replies to."""
    reply_to: int | None = None
    """The `remote_id` of the letter that it replies to."""
    attachment: Attachment | None = None
    in_album: bool = False


class ButtonPressed(_Event, frozen=True):
    kind: Literal["button"] = "button"
    data: str


Event = MessageReceived | ButtonPressed
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
