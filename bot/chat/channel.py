"""Defines the `Channel` protocol, and the kinds of message that a channel delivers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from bot.store.chat_key import ChatKey
from bot.store.outbox import OutgoingFile

Loss = Literal["file", "text", "buttons", "message"]
"""This is what a channel refused to deliver: a part of a message, or all of it."""


class Channel(Protocol):
    """A channel is a messaging service.

    It stores incoming events in the inbox, and sends, edits or deletes messages to match the
    outbox. It does both through a `Mailbox`.
    """

    name: str

    async def fetch(self, ref: str) -> bytes:
        """Return the contents of an attachment."""


@dataclass(frozen=True)
class RenderedButton:
    """A tap on this button comes back as `ButtonPressed(data=data)`."""

    label: str
    data: str
    style: str | None = None
    shares_contact: bool = False
    """A channel that can do so answers a tap with an attachment of the kind `contact` instead."""


@dataclass(frozen=True)
class OutgoingMessage:
    """A message to send or, if it has a `remote_id`, to edit or to delete."""

    id: int
    revision: int
    chat_key: ChatKey
    private: bool
    text: str
    markdown: bool
    file: OutgoingFile | None
    buttons: Sequence[Sequence[RenderedButton]]
    transient: bool
    """The message is a status line, to be sent only when the chat has nothing else pending."""
    deleted: bool
    parts_sent: int
    remote_id: str | None
    held_until: datetime | None = None
    """The message may get more lines until this time. It lets the chat's others go first."""


@dataclass(frozen=True)
class Draft:
    """A reply that is still being written, in a private chat. A draft is never stored."""

    id: int
    """The id of the run that writes the reply."""
    chat_key: ChatKey
    text: str | None
    """With None, the chat shows only that the bot is typing."""


@dataclass(frozen=True)
class Menu:
    """The commands to offer, as pairs of name and description."""

    language: str
    external_id: str | None
    """The private chat of the admin whose menu this is, or None for everyone's menu."""
    commands: tuple[tuple[str, str], ...]
    groups: Literal["members", "admins"] | None = None
    """If set, this menu replaces the default one for all group members, or all group admins."""
