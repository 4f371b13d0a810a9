"""Turns an outgoing message into the Cloud API's messages, within their limits."""

import re
import string
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

from bot.channels.formatting.markdown import render
from bot.channels.formatting.text import FormattedText
from bot.channels.whatsapp.client import Json
from bot.chat.transport.channel import OutgoingMessage, RenderedButton
from bot.chat.transport.files import MB, File
from bot.locales import clipped, localize, t
from bot.locales.catalogue import shipped
from bot.store.outbox import OutgoingFile

BODY_LIMIT = 1024
"""This limit is for a caption, and for the text above buttons."""
MAX_BUTTONS, BUTTON_LIMIT = 3, 20
MAX_ROWS, ROW_LIMIT, DESCRIPTION_LIMIT = 10, 24, 72
SHARES_PHONE = "phone:"
"""A tap on a button whose id starts with this shares the number that the tap came from."""

_MARKS = {"bold": "*", "italic": "_", "strikethrough": "~", "code": "`", "pre": "```"}
_ESCAPED = re.compile(rf"\\([{re.escape(string.punctuation)}])")
_BRIEF = "_brief"
_CAPTIONED = "photo", "video", "animation", "document"
_AUDIO = "audio/aac", "audio/amr", "audio/mp4", "audio/mpeg", "audio/ogg"


@dataclass(frozen=True)
class Part:
    """A part is one WhatsApp message. It has a file or buttons, and never both."""

    text: str
    has_file: bool = False
    buttons: tuple[RenderedButton, ...] = ()


def parts_of(message: OutgoingMessage) -> list[Part]:
    """Return as few parts as the limits allow. The file comes first, and the buttons last."""
    text = _formatted(message.text) if message.markdown else message.text
    # Meta refuses two buttons with one id.
    buttons = tuple({each.data: each for row in message.buttons for each in row}.values())
    parts = [Part(piece.text) for piece in FormattedText(text).split() if piece.text]
    if buttons:
        last = parts.pop().text if parts else ""
        if len(last) > BODY_LIMIT:
            head, _, tail = last.rpartition("\n\n")
            head, last = (head, tail.strip()) if len(tail) <= BODY_LIMIT else (last, "")
            parts.append(Part(head))
        parts.append(Part(last or localize(t("whatsapp.choose"), message.language), False, buttons))
    if message.file:
        is_short = len(parts) == 1 and len(parts[0].text) <= BODY_LIMIT
        if is_short and not buttons and message.file.kind in _CAPTIONED:
            return [replace(parts[0], has_file=True)]
        parts.insert(0, Part("", has_file=True))
    return parts


def text_message(part: Part, language: str) -> Json:
    """Return the request for a part's text and buttons."""
    if not part.buttons:
        return {"type": "text", "text": {"body": part.text, "preview_url": False}}
    labels = [_label(each) for each in part.buttons]
    are_few = len(labels) <= MAX_BUTTONS and len(set(labels)) == len(labels)
    action: Json
    if are_few and max(map(len, labels)) <= BUTTON_LIMIT:
        replies = ({"id": _id(each), "title": _label(each)} for each in part.buttons)
        kind, action = "button", {"buttons": [{"type": "reply", "reply": x} for x in replies]}
    else:
        opener = clipped(localize(t("whatsapp.options"), language), BUTTON_LIMIT)
        rows = list(map(_row, part.buttons))
        kind, action = "list", {"button": opener, "sections": [{"rows": rows}]}
    interactive = {"type": kind, "body": {"text": part.text}, "action": action}
    return {"type": "interactive", "interactive": interactive}


def media_kind(outgoing: OutgoingFile, file: File) -> tuple[str, str]:
    """Return the type of message that can carry a file, and the file's media type."""
    media_type, size = file.media_type, len(file.data)
    if outgoing.kind == "photo" and media_type in ("image/jpeg", "image/png") and size <= 5 * MB:
        return "image", media_type
    if outgoing.kind == "sticker" and media_type == "image/webp":
        return "sticker", media_type
    if outgoing.kind != "document" and media_type == "video/mp4" and size <= 16 * MB:
        return "video", media_type
    if outgoing.kind in ("voice", "audio") and media_type in _AUDIO and size <= 16 * MB:
        return "audio", media_type
    # Meta takes no JSON or CSV under its own type, and an /export is JSON.
    is_text = media_type == "application/octet-stream" and b"\0" not in file.data
    return "document", "text/plain" if is_text else media_type


def media_message(kind: str, media_id: str, name: str, caption: str) -> Json:
    media = {"id": media_id, "caption": caption, "filename": name if kind == "document" else ""}
    return {"type": kind, kind: {key: value for key, value in media.items() if value}}


def template_message(name: str, language: str) -> Json:
    return {"type": "template", "template": {"name": name, "language": {"code": language}}}


def _label(button: RenderedButton) -> str:
    label = " ".join(button.label.split()) or "…"
    key, language = _brief_forms().get(label, ("", ""))
    return localize(t(key), language) if key else label


@cache
def _brief_forms() -> dict[str, tuple[str, str]]:
    """Map each shipped label that is too long for a button to its `_brief` key and its language."""
    return {
        label: (key, language)
        for language, entries in shipped().items()
        for key in entries
        if key.endswith(_BRIEF) and len(label := entries[key.removesuffix(_BRIEF)]) > BUTTON_LIMIT
    }


def _id(button: RenderedButton) -> str:
    return SHARES_PHONE + button.data if button.shares_contact else button.data


def _row(button: RenderedButton) -> Json:
    """A label that is too long for the title is shown whole in the description."""
    label = _label(button)
    row = {"id": _id(button), "title": clipped(label, ROW_LIMIT)}
    return row if len(label) <= ROW_LIMIT else row | {"description": label}


def _formatted(markdown: str) -> str:
    """Convert Markdown to WhatsApp's own marks. A link is followed by its address."""
    rendered = render(markdown)
    text = rendered.text
    before: dict[int, str] = defaultdict(str)
    after: dict[int, str] = defaultdict(str)
    for span in rendered.spans:
        mark = _MARKS.get(span.kind, "")
        url = f" ({span.url})" if span.url and span.url != text[span.start : span.end] else ""
        before[span.start] += "> " if span.kind == "blockquote" else mark
        after[span.end] = mark + url + after[span.end]
    marked = "".join(after[n] + before[n] + text[n : n + 1] for n in range(len(text) + 1))
    return _ESCAPED.sub(r"\1", marked)
