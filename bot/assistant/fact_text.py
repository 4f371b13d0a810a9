"""Separates a fact from the words that ask to have it remembered or forgotten."""

import re

from bot.assistant.wishes import WORDS
from bot.locales import t
from bot.runtime.triggers import CLAUSE_END, MAX_LENGTH, opening, unquoted, word

STEM_LENGTH = 5
_END = r"(?![\w'-])"
_MARK = r"[,:;.!?—–-]"


def fact_in(message: str) -> str:
    """Return the fact in a request to remember it. In doubt, too much is kept, never too little."""
    if len(message) > MAX_LENGTH:
        return message  # It is refused for its length.
    words = unquoted(message)
    requests = [*re.finditer(_request(), words)]
    if not requests:
        return _trimmed(message)
    first, last = requests[0], requests[-1]
    if not _trimmed(words[last.end() :]):  # "I am vegan, keep that in mind"
        clause = _clause_start(words, last.start())
        rest = stems(words[clause : last.start()])
        if stems(message[:clause]) and len(rest) < 2 and not any(map(str.isdigit, rest)):
            return _trimmed(message[:clause])
        if first is last or not opening(words[: first.end()], re.escape(first[0])):
            fact = re.sub(rf"(?i)\s{_any('joining')}$", "", _trimmed(message[: last.start()]))
            return fact if stems(fact) else ""
    if stems(message[: _clause_start(words, first.start())]):
        return _trimmed(message)  # "I am vegan, so remember that when you suggest a dish"
    return _trimmed(message[first.end() :])


def stems(text: str) -> set[str]:
    """Return the starts of the words that say what a fact is about."""
    asking = _any("memory", "forgetting", "filler", "particles", "everything")
    text = re.sub(rf"(?i)(?<!\w)(?:{asking}|{word('polite')}|{word('asking')})(?!\w)", " ", text)
    words = set(re.findall(r"\w+", text.casefold())) - t.words("stop")
    return {x[:STEM_LENGTH] for x in words if len(x) > 2 or x.isdigit()}


def _request() -> str:
    """Return the pattern of words such as "note this down for later:" and "remember that"."""
    filler = rf"(?:\s+{_any('filler')}{_END}){{0,4}}"
    more = rf"{filler}\s+{_any('memory', 'particles', 'please')}{_END}"
    ending = rf"{filler}(?:\s*(?:{_MARK}(?!\d)|$)|\s+{_any('that')}{_END})"
    return rf"(?i)(?<!\w){_any('memory')}{_END}(?:{more})*(?:{ending})?"


def _clause_start(words: str, position: int) -> int:
    return max((x.end() for x in CLAUSE_END.finditer(words, 0, position)), default=0)


def _trimmed(text: str) -> str:
    polite = rf"(?:{_any('please')}|{t.any_word('thanks')})"
    text = re.sub(rf"(?i)^(?:\s|{_MARK}(?!\d)|{_any('please')}(?!\w))+", "", text)
    return re.sub(rf"(?i)(?:\s|{_MARK}|(?<!\w){polite})+$", "", text)


def _any(*names: str) -> str:
    return f"(?:{'|'.join(map(WORDS.any_word, names))})"
