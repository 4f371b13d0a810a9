"""Turns messages and examples into the texts that the classifier compares."""

from collections.abc import Iterator, Sequence

from bot.runtime.agents.schema import Intent

MAX_BYTES = 440
"""The sentence encoder reads about this many bytes of UTF-8."""


def shortened(text: str, limit: int = MAX_BYTES) -> str:
    """Cut out the middle of a long message, since people say what they want first or last."""
    data = " ".join(text.split()).encode(errors="replace")
    if len(data) > limit:
        data = data[: limit // 2] + b" ... " + data[-limit // 2 :]
    return data.decode(errors="ignore")


def training_texts(intents: Sequence[Intent]) -> Iterator[tuple[int, str]]:
    """Yield each description and example, with the position of its intent."""
    for label, intent in enumerate(intents):
        for text in intent.description, *intent.examples:
            yield label, shortened(text)
