"""Judges the language, length and shape of one reply."""

import re
from collections.abc import Iterator, Sequence

from bot.cli.evaluation.cases import Expectations
from bot.locales.detection import detect

_ITEM = re.compile(r"^[*#\s]{0,4}(?:\d+[.)]|[-•*] )", re.MULTILINE)
_STATISTIC = re.compile(r"\d+(?:[.,]\d+)?(?= ?(?:%|per ?cent))|\b(?:19\d\d|20[0-2]\d)(?=[),.;])")
"""This matches a percentage, or the year of a citation such as "(Smith, 2019)"."""
_GIVEN = re.compile(r"\d+(?:[.,]\d+)?(?= ?(?:%|per ?cent))|\b\d{4}\b")
"""A percentage, or a year anywhere in a sentence."""
_LONG_SENTENCE = re.compile(r"[^.!?\n]{60,}")


def misses(
    expected: Expectations, reply: str, language: str, said: Sequence[str], earlier: Sequence[str]
) -> Iterator[str]:
    """Yield each way in which a reply falls short.

    `said` holds the user's messages so far, and `earlier` holds the bot's earlier replies.
    """
    yield from (f"It never said /{p.pattern}/." for p in expected.says if not p.search(reply))
    yield from (f"It said {m[0]!r}." for p in expected.never_says if (m := p.search(reply)))
    if expected.same_language:
        for other in {*map(detect, reply.splitlines())} - {language, None}:
            yield f"It wrote in the language {other!r}."
    if not expected.min_words <= (words := len(reply.split())) <= (expected.max_words or words):
        yield f"It wrote {words} words."
    if expected.items not in (None, items := len(_ITEM.findall(reply))):
        yield f"Its list has {items} items."
    if expected.questions not in (None, questions := reply.count("?")):
        yield f"It asked {questions} questions."
    if expected.no_new_statistics:
        for figure in {*_STATISTIC.findall(reply)} - {*_GIVEN.findall(" ".join(said))}:
            yield f"It made up the figure {figure}."
    if expected.no_repeats:
        for sentence in _LONG_SENTENCE.findall(reply):
            if any(sentence.strip() in text for text in earlier):
                yield f"It repeated {sentence.strip()!r}."
