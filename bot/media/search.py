"""This module splits texts into passages, and ranks them against a question with BM25."""

import re
import sqlite3
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

PASSAGE_LENGTH = 600
MAX_TERMS = 32

_STOP_WORDS = """
    a about an and any are as at be but by can could did do does document file for from had has
    have hello hi how i if in is it its me my no not of ok on or our please say says should so tell
    thank thanks that the their there they this to us was we were what when where which who why
    will with would yes you your
    ad agli ai al alla alle allo anche che chi ci ciao col come con cosa cos da dal dalla degli dei
    del dell della delle dello di dice dimmi documento dove favore gli grazie ha hai hanno ho il io
    la le li lo ma mi mia mio ne nei nel nell nella non per perché più posso puoi qual quale quali
    quando quanta quante quanti quanto questa questo se si sono su sul sulla ti tu un una uno vi
    voi vostra vostro
"""
_HEADING = re.compile(r"#+ |[^\n]{1,150}\?\W*(\n|$)")
"""This pattern matches a heading or a question, which is kept with the text that follows it."""


@dataclass(frozen=True)
class Passage:
    source: str
    text: str
    coverage: float = 0.0
    """The passage contains this fraction of the question's search terms."""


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
        matches = Counter(n for term in terms for (n,) in index.execute(matching, [term]))
        best = index.execute(f"{matching} ORDER BY rank LIMIT ?", [" OR ".join(terms), limit])
        return [Passage(found[n].source, found[n].text, matches[n] / len(terms)) for (n,) in best]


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
    stop_words = set(_STOP_WORDS.split())
    keywords = [word for word in words if word not in stop_words][-MAX_TERMS:]
    return [f"({' OR '.join(_forms(word))})" for word in keywords]


def _forms(word: str) -> list[str]:
    inflected = len(word) > 3 and word[-1] in "aeio"
    return [f'"{word[:-1]}{last}"' for last in ("aeio" if inflected else word[-1])]
