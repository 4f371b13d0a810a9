"""Finds the words with which a message may ask for one of its agent's `triggers`."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.locales import Texts
from bot.store.database import Tx
from bot.store.tables import Run

word = Texts("request.").any_word
"""This returns the pattern of a list in the catalogues' `[request.words]`."""
MAX_LENGTH = 600
"""Of a longer message, only the first sentence can ask for something. The rest may be pasted."""
CLAUSE_END = re.compile(r"[,;:.!?]\s|\s[—–-]\s|\n")
_QUOTED = re.compile(
    r"""(?sm)```.*?(?:```|\Z)|`[^`]*`|"[^"]*"|[“„][^“”„]*[“”]|«[^«»]*»|^>[^\n]*"""
    r"""|(?<!\w)['‘][^\n]{0,300}?['’](?!\w)"""
)
_INTRODUCED = re.compile(r"(?s)(?<=:)\s.*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_CLAUSE_START = r"(?:^|[.!?,;:\n—–]|\s-)\W{0,6}"


@dataclass(frozen=True)
class Recogniser:
    """A built-in workflow knows its own requests, so an agent's file need not list phrases."""

    workflow: str
    matches: Callable[[str], bool] = lambda _: False
    """Words that match are a request, whatever the classifier would say."""
    has_cue: Callable[[str], bool] | None = None
    """Words that have a cue go to the classifier, whose examples are in `agents/requests/`."""
    applies: Callable[[Tx, Run], Awaitable[bool]] | None = None
    """A match such as "cancel that" is a request only if this finds what it refers to."""


def request_in(message: str) -> str:
    """Return the words that may ask for an act. A request for a text has none."""
    words = own_words(message)
    return "" if is_about_text(words) else words


def own_words(message: str) -> str:
    """Return the message without quotations, forwarded lines, and what a colon introduces."""
    words = re.sub("_+", "_", unquoted(message))
    if len(words) > MAX_LENGTH:
        words = _SENTENCE_END.split(words[:MAX_LENGTH], maxsplit=1)[0]
    introduction = _INTRODUCED.sub("", words)
    is_own = opening(introduction, f"(?:{word('polite')}|{word('own_intro')}):")
    return words if is_own else introduction


def unquoted(text: str) -> str:
    """Blank each quotation. The rest of the text keeps its position."""
    return _QUOTED.sub(lambda found: "_" * len(found[0]), text).replace("’", "'")


def is_about_text(words: str) -> bool:
    """Return whether the message asks for a text, such as a translation, and not for an act."""
    return opening(words, word("writing")) is not None


def opening(words: str, phrase: str) -> re.Match[str] | None:
    """Find a clause that starts with the phrase, or with polite words and then the phrase."""
    polite = rf"(?:(?:{word('polite')}|{word('asking')})\W+){{0,5}}"
    return re.search(rf"(?i){_CLAUSE_START}{polite}(?P<phrase>{phrase})(?!\w)", words)


def has(words: str, phrase: str) -> bool:
    return re.search(rf"(?i)(?<!\w){phrase}(?!\w)", words) is not None
