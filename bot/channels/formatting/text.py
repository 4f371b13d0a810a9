"""Represents formatted text, and splits it into pieces that fit in a message."""

import unicodedata
from dataclasses import dataclass, replace
from itertools import islice, takewhile

TEXT_LIMIT = 4096
"""Telegram and WhatsApp both have this limit. It is counted in code points."""
SPAN_LIMIT = 100
"""Telegram ignores a message's further spans."""
_JOINER = "\u200d"


@dataclass(frozen=True)
class Span:
    kind: str
    start: int
    end: int
    url: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class FormattedText:
    text: str
    spans: tuple[Span, ...] = ()
    """The spans are sorted by their start."""

    def split(self) -> list["FormattedText"]:
        """Return one or more pieces that each fit in a message.

        Only the white space at the cuts is lost.
        """
        pieces, start, end = [], 0, len(self.text.rstrip())
        spans: list[Span] = []
        upcoming = iter(self.spans)
        while start < end:
            if self.text[start] == "\n":
                start += 1
                continue
            # Each round looks at just over one message's text and spans, so the time is linear.
            spans = [span for span in spans if span.end > start]
            spans += islice(upcoming, max(0, SPAN_LIMIT + 1 - len(spans)))
            ahead = FormattedText(self.text, tuple(spans))._between(start, start + TEXT_LIMIT + 1)
            cut = ahead._cut()
            if piece := ahead.text[:cut].rstrip():
                pieces.append(ahead._between(0, len(piece)))
            start += cut
        return pieces or [FormattedText("")]

    def _cut(self) -> int:
        limit = TEXT_LIMIT
        if len(self.spans) > SPAN_LIMIT:
            limit = min(limit, self.spans[SPAN_LIMIT].start) or limit
        if len(self.text) <= limit:
            return len(self.text)
        for gap in ("\n\n", "\n", ". ", " "):
            if (found := self.text.rfind(gap, limit // 2, limit)) >= 0:
                return found + len(gap)
        cuts = range(limit, limit // 2, -1)
        return next((cut for cut in cuts if not _within_character(self.text, cut)), limit)

    def _between(self, start: int, end: int) -> "FormattedText":
        spans = tuple(
            replace(span, start=max(span.start, start) - start, end=min(span.end, end) - start)
            for span in self.spans
            if span.start < end and span.end > start
        )
        return FormattedText(self.text[start:end], spans)


def _within_character(text: str, cut: int) -> bool:
    """Return whether a cut would separate an accent from its letter, or break up an emoji."""
    after = text[cut]
    if _is_flag_letter(after):
        return len(list(takewhile(_is_flag_letter, reversed(text[:cut])))) % 2 == 1
    return text[cut - 1] == _JOINER or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk", "Cf")


def _is_flag_letter(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"
