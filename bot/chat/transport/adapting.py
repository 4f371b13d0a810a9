"""Fits outgoing messages to what a channel can show, and reads a typed number as a tap."""

import re
import string
from collections.abc import Sequence
from dataclasses import replace

from bot.chat.events import ButtonPressed, Event, MessageReceived
from bot.chat.transport.channel import Capabilities, OutgoingMessage
from bot.locales import localize, t
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Chat, Outgoing

_NUMBER = re.compile(r"[(#]?(\d{1,3})(?:[.)]|\N{VARIATION SELECTOR-16}?\u20e3)?")
"""People type `2`, `2.`, `2)` or the emoji."""


def is_dropped(row: Outgoing, channel: Capabilities) -> bool:
    """Return whether a channel that cannot edit is better off without this change."""
    if channel.edits:
        return False
    is_edit_without_news = row.remote_id is not None and row.news_revision is None
    return row.transient or row.deleted or is_edit_without_news


def adapted(messages: Sequence[OutgoingMessage], channel: Capabilities) -> list[OutgoingMessage]:
    if not channel.edits:
        messages = [replace(each, remote_id=None) for each in messages]
    if channel.one_message_a_turn:
        messages = _joined(messages, channel)
    return [_with_fitting_buttons(each, channel) for each in messages]


def typed_number(event: Event) -> int | None:
    if not isinstance(event, MessageReceived) or event.attachment or event.edited:
        return None
    typed = _NUMBER.fullmatch(event.own_text)
    return int(typed[1]) if typed else None


async def as_tap(tx: Tx, chat: Chat, event: Event) -> Event:
    """Return a tap if the event is the number of a choice in the chat's last message."""
    if not chat.numbered or not 0 < (number := typed_number(event) or 0) <= len(chat.numbered):
        return event
    if await outbox.action_of(tx, chat, data := chat.numbered[number - 1]) is None:
        return event
    return ButtonPressed(data=data, **event.model_dump(include={"key", "chat_key", "author", "at"}))


def _joined(messages: Sequence[OutgoingMessage], channel: Capabilities) -> list[OutgoingMessage]:
    result: list[OutgoingMessage] = []
    for message in messages:
        both = _join(result[-1], message) if result else None
        if both and len(_with_fitting_buttons(both, channel).text) <= channel.max_joined:
            result[-1] = both
        else:
            result.append(message)
    return result


def _join(first: OutgoingMessage, second: OutgoingMessage) -> OutgoingMessage | None:
    """Return the two as one message, or None if they must stay apart."""
    if first.chat_key != second.chat_key:
        return None
    if first.parts_sent or second.parts_sent or (first.file and second.file):
        return None
    if (file := first.file or second.file) and not file.takes_caption:
        return None
    earlier, later = ([x for row in each.buttons for x in row] for each in (first, second))
    labels = {button.label for button in later}
    if any(button.label in labels for button in earlier):  # Nobody could tell them apart.
        return None
    markdown = first.markdown or second.markdown
    texts = [_escaped(x.text) if markdown and not x.markdown else x.text for x in (first, second)]
    if f"\n\n{texts[0]}".endswith(f"\n\n{texts[1]}"):
        texts.pop()  # Each photo of an album gets the same answer.
    return replace(
        second,
        text="\n\n".join(filter(None, texts)),
        markdown=markdown,
        file=file,
        buttons=[*second.buttons, *first.buttons],
        joined=(*first.joined, first),
    )


def _with_fitting_buttons(message: OutgoingMessage, channel: Capabilities) -> OutgoingMessage:
    buttons = [button for row in message.buttons for button in row]
    longest = max((len(button.label) for button in buttons), default=0)

    def fit(most: int | None, max_label: int | None) -> bool:
        return (most is None or len(buttons) <= most) and longest <= (max_label or longest)

    if fit(channel.max_buttons, channel.max_label) or fit(channel.max_rows, channel.max_row_label):
        return message
    choices = "\n".join(f"{n}. {button.label}" for n, button in enumerate(buttons, 1))
    how = localize(t("tap.type_a_number"), message.language)
    choices = _escaped(choices) if message.markdown else choices
    text = "\n\n".join(filter(None, [message.text, choices, how]))
    return replace(message, text=text, buttons=(), numbered=[each.data for each in buttons])


def _escaped(text: str) -> str:
    """Return Markdown that shows this plain text."""
    return re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", text)
