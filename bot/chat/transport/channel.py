"""Defines the `Channel` protocol, and the kinds of message that a channel delivers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from bot.store.chat_key import ChatKey
from bot.store.outbox import OutgoingFile

Loss = Literal["file", "text", "buttons", "message"]
"""This is what a channel refused to deliver: a part of a message, or all of it."""


@dataclass(frozen=True)
class Capabilities:
    """What a channel can do. The defaults are Telegram's, and `adapting.py` fits the rest."""

    public: bool = False
    """Anyone may write here, and nobody here can be an admin or staff."""
    desk_only: bool = False
    """Only the agents that are a business's desk are offered, whoever may use the others."""
    knows_phone: bool = True
    """The service can vouch for a person's phone number."""
    max_buttons: int | None = None
    max_label: int | None = None
    max_rows: int = 0
    """A list can have this many rows. It takes the place of buttons that don't fit."""
    max_row_label: int | None = None
    edits: bool = True
    """A message can be edited and deleted once it has been sent."""
    one_message_a_turn: bool = False
    max_joined: int = 1024
    """A turn's messages are joined up to this many characters."""
    fails_later: bool = False
    """The service may report a failure after it has accepted a message."""


class Channel(Protocol):
    """A channel is a messaging service.

    It stores incoming events in the inbox, and sends, edits or deletes messages to match the
    outbox. It does both through a `Mailbox`.
    """

    name: str
    capabilities: Capabilities

    async def fetch(self, ref: str) -> bytes:
        """Return the contents of one of this channel's attachments, or raise OSError."""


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
    language: str = "en"
    numbered: Sequence[str] = ()
    """The text lists numbered choices in place of buttons. This is the `data` of each."""
    joined: tuple["OutgoingMessage", ...] = ()
    """This message includes these earlier ones."""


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
