"""Divides an outgoing message into Telegram messages, and finds simpler forms of a refused one."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    KeyboardButton,
    MessageEntity,
    ReplyKeyboardMarkup,
)

from bot.channels.formatting.markdown import render
from bot.channels.formatting.text import FormattedText
from bot.chat.transport.channel import Loss, OutgoingMessage
from bot.chat.transport.files import is_foreign
from bot.locales import clipped
from bot.store.outbox import OutgoingFile

log = logging.getLogger(__name__)

CAPTION_LIMIT = 1024
SHORT_TEXT = 400
SHORT_LABEL = 32
_NO_TEXT = FormattedText("…")
"""A message cannot be empty, so this text stands in for a missing one."""


@dataclass(frozen=True)
class Part:
    """A part is the content of one Telegram message."""

    body: FormattedText
    file: OutgoingFile | None = None
    keyboard: InlineKeyboardMarkup | None = None
    contact_keyboard: ReplyKeyboardMarkup | None = None
    """Only a button of the phone's own keyboard can share a number, and it cannot be edited."""

    @property
    def markup(self) -> InlineKeyboardMarkup | ReplyKeyboardMarkup | None:
        return self.keyboard or self.contact_keyboard


def parts_of(message: OutgoingMessage) -> list[Part]:
    bodies = _formatted(message).split()
    if message.transient:
        bodies = bodies[-1:]
    if message.buttons and not bodies[0].text:
        bodies = [_NO_TEXT]
    room = CAPTION_LIMIT if message.file and message.file.takes_caption else 0
    if message.file and (len(bodies) > 1 or len(bodies[0].text) > room):
        bodies.insert(0, FormattedText(""))
    parts = [Part(bodies[0], message.file), *map(Part, bodies[1:])]
    if message.buttons and (first := message.buttons[0][0]).shares_contact:
        share = KeyboardButton(first.label, request_contact=True)
        keys = ReplyKeyboardMarkup([[share]], resize_keyboard=True, one_time_keyboard=True)
        parts[-1] = replace(parts[-1], contact_keyboard=keys)
    elif message.buttons:
        rows = [
            [
                InlineKeyboardButton(button.label, callback_data=button.data, style=button.style)
                for button in row
            ]
            for row in message.buttons
        ]
        parts[-1] = replace(parts[-1], keyboard=InlineKeyboardMarkup(rows))
    return parts


def forms_of(part: Part) -> Iterator[tuple[Part, Loss | None]]:
    """Yield the part and then ever simpler forms of it, each with what its reader would miss."""
    yield part, None
    text, file = part.body.text, part.file
    plain = replace(
        part, body=FormattedText(text), keyboard=part.keyboard and _plain(part.keyboard)
    )
    yield plain, None
    # Telegram cannot change the kind of a file that it already has.
    if file and (file.path or is_foreign(file)):
        yield replace(plain, file=replace(file, kind="document")), None
    if file:
        yield replace(plain, body=plain.body if text else _NO_TEXT, file=None), "file"
    if not text:
        return
    short = FormattedText(_shortened(text))
    as_file = OutgoingFile("document", "message.txt", content=text)
    for caption in short, FormattedText(""):
        yield replace(plain, body=caption, file=as_file), "file" if file else None
    if short.text != text:
        yield replace(plain, body=short, file=None), "text"
    if part.markup:
        yield Part(plain.body), "buttons"


def entities_of(body: FormattedText) -> list[MessageEntity] | None:
    """Return the spans as Telegram's entities, whose offsets are in UTF-16 units."""
    entities = [
        MessageEntity(s.kind, s.start, s.end - s.start, url=s.url, language=s.language)
        for s in body.spans
    ]
    return list(MessageEntity.adjust_message_entities_to_utf_16(body.text, entities)) or None


def _formatted(message: OutgoingMessage) -> FormattedText:
    if message.markdown:
        try:
            return render(message.text)
        except Exception as error:  # A fault in the parser must not block the chat.
            log.error("Markdown could not be rendered (%s).", type(error).__name__)
    return FormattedText(message.text)


def _plain(keyboard: InlineKeyboardMarkup) -> InlineKeyboardMarkup:
    def plain(button: InlineKeyboardButton) -> InlineKeyboardButton:
        label = clipped(button.text.strip(), SHORT_LABEL) or _NO_TEXT.text
        return InlineKeyboardButton(label, callback_data=button.callback_data)

    return InlineKeyboardMarkup([list(map(plain, row)) for row in keyboard.inline_keyboard])


def _shortened(text: str) -> str:
    """Leave out the middle of a long text. A card has its title first and its verdict last."""
    half = SHORT_TEXT // 2
    return text if len(text) <= SHORT_TEXT else f"{text[:half]}\n[…]\n{text[-half:]}"
