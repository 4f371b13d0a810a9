"""Turns messages and examples into the texts that the classifier compares."""

import re
from collections.abc import Iterator, Sequence

from bot.runtime.agents.schema import Intent

MAX_BYTES = 440
"""The sentence encoder reads about this many bytes of UTF-8."""
MAX_READ_BYTES = 2000
MAX_SENTENCES = 16
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\s*\n\s*\n\s*")


def shortened(text: str, limit: int = MAX_BYTES) -> str:
    """Cut out the middle of a long message, since people say what they want first or last."""
    data = " ".join(text.split()).encode(errors="replace")
    if len(data) > limit:
        data = data[: limit // 2] + b" ... " + data[-limit // 2 :]
    return data.decode(errors="ignore")


def sentences(text: str) -> list[str]:
    """Return a long message's sentences. Very many are joined into groups, to bound the work."""
    data = text.encode(errors="ignore")
    if len(data) > MAX_READ_BYTES:
        data = data[: MAX_READ_BYTES // 2] + b" " + data[-MAX_READ_BYTES // 2 :]
    found = [x for x in _SENTENCE_END.split(data.decode(errors="ignore")) if x.strip()]
    size = len(found) // (MAX_SENTENCES + 1) + 1
    return [shortened(" ".join(found[n : n + size])) for n in range(0, len(found), size)]


def weightiest(parts: Sequence[str], weights: Sequence[float]) -> str:
    """Return as many of the weightiest parts as the encoder reads, in their original order."""
    kept: list[int] = []
    for n in sorted(range(len(parts)), key=lambda n: -weights[n]):
        if kept and len(" ".join(parts[m] for m in (*kept, n)).encode()) > MAX_BYTES:
            break
        kept.append(n)
    return " ".join(parts[n] for n in sorted(kept))


def plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def training_texts(intents: Sequence[Intent]) -> Iterator[tuple[int, str]]:
    """Yield each description and example, with the position of its intent."""
    for label, intent in enumerate(intents):
        for text in intent.description, *intent.examples:
            yield label, shortened(text)
