"""Converts formatting spans to Telegram's entities, whose offsets are in UTF-16 units."""

from telegram import MessageEntity

from bot.channels.formatting.text import FormattedText


def entities_of(body: FormattedText) -> list[MessageEntity] | None:
    entities = [
        MessageEntity(s.kind, s.start, s.end - s.start, url=s.url, language=s.language)
        for s in body.spans
    ]
    return list(MessageEntity.adjust_message_entities_to_utf_16(body.text, entities)) or None
