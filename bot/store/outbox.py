"""Queues messages to people. A message is a row, committed with the change that caused it."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Literal, Self

from sqlalchemy import select

from bot.locales import Text, joined, localize, t
from bot.store.database import Tx
from bot.store.tables import Chat, Disclosure, Outgoing, Person, Run

Action = Sequence[str | int]
"""An action is the name of a button's handler, followed by its arguments."""
SHARE_CONTACT = "share_contact"
"""A button with this action shares the person's phone number. It must be a message's only one."""
ABOUT_MANY = "about_many"
"""A message with this tag quotes many people. Anyone's /forget erases it, and so does delivery."""


@dataclass(frozen=True)
class Button:
    label: Text
    action: Action
    style: Literal["primary", "success", "danger"] | None = None
    stays: bool = False
    """An edit keeps this button's row, unless it replaces the `whole` message."""


Keyboard = Sequence[Sequence[Button]]
FileKind = Literal[
    "photo", "video", "document", "voice", "audio", "animation", "video_note", "sticker"
]
LONGEST_HOLD = timedelta(seconds=10)
"""A message's `held_until` is at most this far off."""


@dataclass(frozen=True)
class OutgoingFile:
    """A picture or a file. The message's text is its caption."""

    kind: FileKind
    path: str | None = None
    ref: str | None = None
    """The channel's id for a file that it already has. It takes the place of a path."""
    content: str | None = None
    """The file's text. With it, nothing is read from disk, and `path` is only the name."""
    encoded: str | None = None
    """The file's bytes in base64. They take the place of `content`."""
    name: str = ""
    """The name that the sender gave to the file of a `ref`."""

    @classmethod
    def of_bytes(cls, kind: FileKind, name: str, data: bytes) -> Self:
        """Return a small file that exists only in memory, such as a chart."""
        return cls(kind, name, encoded=base64.b64encode(data).decode())

    @property
    def data(self) -> bytes | None:
        """The file's bytes, if the message holds them."""
        if self.encoded is not None:
            return base64.b64decode(self.encoded)
        return None if self.content is None else self.content.encode()

    @property
    def takes_caption(self) -> bool:
        return self.kind not in ("video_note", "sticker")


def in_rows(buttons: Sequence[Button], length: int) -> Keyboard:
    return [buttons[n : n + length] for n in range(0, len(buttons), length)]


def send(
    tx: Tx,
    chat: Chat,
    text: Text,
    buttons: Keyboard = (),
    *,
    tag: str | None = None,
    markdown: bool = False,
    file: OutgoingFile | None = None,
    transient: bool = False,
    data_subject: int | None = None,
    admins_only: bool = False,
    language: str | None = None,
) -> Outgoing:
    """Queue a message, and return its row.

    `data_subject` is the person whose text or name the message may hold, so that /forget finds it.
    With `admins_only`, the message is delivered only while the chat is the admins' group, or the
    private chat of an admin or of staff. The `language` is by default the chat's.
    """
    language = language or chat.language
    if chat.disclosure == Disclosure.DUE and not (transient or admins_only):
        text, chat.disclosure = joined([t("start.automatic"), text], "\n\n"), Disclosure.MADE
    message = Outgoing(
        chat=chat,
        person_id=data_subject,
        admins_only=admins_only,
        text=localize(text, language),
        buttons=stored_buttons(buttons, language),
        tag=tag,
        markdown=markdown,
        file=file and asdict(file),
        transient=transient,
    )
    tx.add(message)
    return message


def edit(
    message: Outgoing,
    text: Text | None = None,
    buttons: Keyboard = (),
    language: str | None = None,
    *,
    whole: bool = False,
) -> None:
    """Change a message, whether or not it was sent. By default, only remove its buttons."""
    language = language or message.chat.language
    staying = [] if whole else [row for row in message.buttons if row[0].get("stays")]
    rows = [*stored_buttons(buttons, language), *staying]
    wanted = message.text if text is None else localize(text, language), rows
    if wanted != (message.text, message.buttons):
        old = [button for row in message.buttons for button in row]
        has_new_button = any(button not in old for row in rows for button in row)
        is_rewritten = not wanted[0].startswith(message.text)
        message.text, message.buttons = wanted
        _mark_pending(message)
        if is_rewritten or has_new_button:
            message.news_revision = message.revision


def keyboard_of(message: Outgoing) -> Keyboard:
    """Return the buttons that an edit of this message would remove."""
    return [[Button(**each) for each in row] for row in message.buttons if not row[0].get("stays")]


def find_button(message: Outgoing, action: str) -> Button | None:
    """Return the message's first button whose action has this name."""
    buttons = (Button(**each) for row in message.buttons for each in row)
    return next((button for button in buttons if button.action[0] == action), None)


def remove_buttons(message: Outgoing, action: str) -> None:
    """Remove each row of buttons that starts with this action."""
    edit(message, None, [row for row in keyboard_of(message) if row[0].action[0] != action])


def delete(message: Outgoing) -> None:
    message.deleted, message.buttons = True, []
    _mark_pending(message)


async def card_language(tx: Tx, chat: Chat) -> str:
    """Return the language of a chat's cards: the admin's own, whatever they last wrote in."""
    own = select(Person.language).filter_by(channel=chat.channel, external_id=chat.external_id)
    return (await tx.scalar(own) if chat.private else None) or chat.language


async def tagged(tx: Tx, tag: str) -> Sequence[Outgoing]:
    query = select(Outgoing).where(Outgoing.tag == tag, ~Outgoing.deleted)
    return (await tx.scalars(query)).all()


async def is_pending(tx: Tx, chat: Chat, text: Text) -> bool:
    """Return whether this chat already has a pending message with this text."""
    same = select(Outgoing.id).filter_by(
        pending=True, chat_id=chat.id, text=localize(text, chat.language)
    )
    return await tx.scalar(same.limit(1)) is not None


async def edit_tagged(tx: Tx, tag: str, text: Text | None = None, buttons: Keyboard = ()) -> None:
    for message in await tagged(tx, tag):
        language = await card_language(tx, message.chat) if message.admins_only else None
        edit(message, text, buttons, language)


async def delete_tagged(tx: Tx, tag: str) -> None:
    for message in await tagged(tx, tag):
        delete(message)


def callback_data(message: Outgoing, button: dict[str, Any]) -> str:
    """Return the data that a client gets for a button.

    The action itself stays in the database, so a client cannot forge one.
    """
    digest = hashlib.blake2s(json.dumps(button["action"]).encode(), digest_size=6)
    return f"{message.id}:{digest.hexdigest()}"


def draft_stop_data(run_id: int) -> str:
    """Return the data for a tap on a draft's own stop button. A draft has no row."""
    return f"draft:{run_id}"


async def action_of(tx: Tx, chat: Chat, data: str) -> Action | None:
    """Return the action of a tapped button, if a message in this chat still has that button."""
    if draft := re.fullmatch("draft:([0-9]{1,18})", data):
        run = await tx.get(Run, int(draft[1]))
        return ("stop", run.id) if run and run.chat_id == chat.id else None
    number = data.partition(":")[0]
    message = await tx.get(Outgoing, int(number)) if re.fullmatch("[0-9]{1,18}", number) else None
    if not message or message.chat.key._replace(topic=chat.topic) != chat.key:
        return None
    buttons = (button for row in message.buttons for button in row)
    return next((b["action"] for b in buttons if callback_data(message, b) == data), None)


def stored_buttons(buttons: Keyboard, language: str) -> list[list[dict[str, Any]]]:
    return [
        [
            {"label": localize(b.label, language), "action": list(b.action), "style": b.style}
            | ({"stays": True} if b.stays else {})
            for b in row
        ]
        for row in buttons
        if row
    ]


def _mark_pending(message: Outgoing) -> None:
    message.revision += 1
    message.pending = True
