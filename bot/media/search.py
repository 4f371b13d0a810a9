"""This module splits texts into passages, and ranks them against a question with BM25."""

import re
import sqlite3
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from bot.locales import t
from bot.locales.catalogue import ENGLISH
from bot.locales.detection import detect

PASSAGE_LENGTH = 600
MAX_TERMS = 32

_HEADING = re.compile(r"#+ |[^\n]{1,150}\?\W*(\n|$)")
"""This pattern matches a heading or a question, which is kept with the text that follows it."""


@dataclass(frozen=True)
class Passage:
    source: str
    text: str


def passages(source: str, text: str) -> Iterator[Passage]:
    current, has_body = "", False
    for block in _blocks(text):
        opens = bool(_HEADING.match(block))
        if has_body and (opens or len(current + block) > PASSAGE_LENGTH):
            yield Passage(source, current)
            current = ""
        current = f"{current}\n{block}".strip()
        has_body = not opens or "\n" in block or len(current) > PASSAGE_LENGTH // 2
    if current:
        yield Passage(source, current)


def search(texts: Sequence[tuple[str, str]], question: str, limit: int) -> list[Passage]:
    """Return the passages that match the question, best first. `texts` holds (name, text) pairs."""
    if not (terms := _terms(question)):
        return []
    found = [passage for name, text in texts for passage in passages(name, text)]
    matching = "SELECT rowid FROM passages WHERE passages MATCH ?"
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(text, tokenize=porter)")
        rows = ((n, passage.text) for n, passage in enumerate(found))
        index.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)
        best = index.execute(f"{matching} ORDER BY rank LIMIT ?", [" OR ".join(terms), limit])
        return [found[n] for (n,) in best]


def _blocks(text: str) -> Iterator[str]:
    for paragraph in map(str.strip, re.split(r"\n\s*\n|\n(?=#+ )", text)):
        if len(paragraph) <= PASSAGE_LENGTH:
            yield from filter(None, [paragraph])
        else:
            for sentence in re.split(r"(?<=[.!?])\s+", paragraph):
                yield from textwrap.wrap(sentence, PASSAGE_LENGTH)


def _terms(question: str) -> list[str]:
    """Return an FTS5 expression for each word of the question that is not a stop word.

    The Porter stemmer handles English endings. For Italian, each word is also tried with the other
    final vowels.
    """
    words = dict.fromkeys(re.findall(r"[^\W_]{2,}|\d", question.lower()))
    # One language's stop word, such as the German "die", can be a search term in another.
    language = detect(question)
    stop_words = t.words("stop", language, ENGLISH) if language else t.words("stop")
    keywords = [word for word in words if word not in stop_words][-MAX_TERMS:]
    return [f"({' OR '.join(_forms(word))})" for word in keywords]


def _forms(word: str) -> list[str]:
    inflected = len(word) > 3 and word[-1] in "aeio"
    return [f'"{word[:-1]}{last}"' for last in ("aeio" if inflected else word[-1])]
