"""Recognises the short phrases that people type in place of a tap, by the catalogue's word lists.

A phrase counts only if nothing but filler such as "please" stands beside it. So "yes, please" is a
yes, and "yes, but only the mug" is not.
"""

import re
from collections.abc import Mapping

from bot.locales import t

MAX_LENGTH = 600
"""A longer message is never read as one of these phrases."""
_CLAUSE = re.compile(r"(?:[^,.;!?\n—]|[.,](?=\w))+[,.;!?\n—]*")
_POLITE = "filler", "thanks", "greeting"


def is_only(text: str, name: str, *beside: str) -> bool:
    """Return whether the text is a phrase of this list, with only filler and the lists `beside`."""
    if len(text) > MAX_LENGTH or not t.has_word(text, name):
        return False
    return not _words_without(text, name, *beside, *_POLITE)


def is_yes(text: str) -> bool:
    # "OK, thanks" takes leave, so only a firm word such as "yes" agrees beside thanks.
    takes_leave = t.has_word(text, "thanks") and not t.has_word(text, "firm_yes")
    return "?" not in text and not takes_leave and is_only(text, "yes")


def starts_with_yes(text: str) -> bool:
    return bool(re.fullmatch(rf"(?i){t.any_word('yes')}(?!\w).{{0,16}}", text.strip()))


def is_no(text: str) -> bool:
    return "?" not in text and is_only(text, "no")


def is_small_talk(text: str) -> bool:
    names = "thanks", "greeting", "yes", "no"
    return only_takes_back(text) or any(is_only(text, name, *names) for name in names)


def is_question(text: str) -> bool:
    start = rf"(?i)\W*(?:{t.any_word('and')}\s+)?{t.any_word('question')}(?!\w)"
    return "?" in text or bool(re.match(start, _plain(text)))


def has_prose(text: str) -> bool:
    """Return whether the text says more than a number or an address, and the words around it."""
    words = _words_without(re.sub(r"\S*@\S*", "", text), *_POLITE)
    return sum(word.isalpha() for word in words) > 2


def takes_back(text: str) -> bool:
    """Return whether one of the text's clauses takes back what the person asked for."""
    return len(text) <= MAX_LENGTH and any(map(_takes_back, _CLAUSE.findall(text)))


def only_takes_back(text: str) -> bool:
    return takes_back(text) and not wish(text)


def only_declines(text: str) -> bool:
    """Return whether the text only says what is not wanted, as "I don't want a refund" does."""
    clauses = _CLAUSE.findall(text[:MAX_LENGTH])
    is_short = len(_words_without(text, "unwanted", "no", *_POLITE)) <= 1
    return is_short and t.has_word(text, "unwanted") and not _wanted(clauses)


def without_correction(text: str) -> list[str]:
    """Return the words that are left without "no", "I meant", "and" and filler."""
    return _words_without(text[:MAX_LENGTH], "meant", "no", "and", *_POLITE)


def corrects(text: str) -> bool:
    """Return whether the text turns down the present topic, as "no, I meant an exchange" does."""
    if len(text) > MAX_LENGTH:
        return False
    first, *more = _CLAUSE.findall(text) or [""]
    says_no = is_no(first) or t.has_word(first, "unwanted")
    return t.has_word(text, "meant") or takes_back(text) or (says_no and bool(_wanted(more)))


def wish(text: str) -> str:
    """Return a correction without the clauses that turn something down. It may be empty."""
    return _wanted(_CLAUSE.findall(text)) if corrects(text) else text


def choice(text: str, labels: Mapping[str, str], *, in_part: bool) -> str | None:
    """Return the key of the one label that the text repeats: whole, or if allowed `in_part`."""
    if len(text) > MAX_LENGTH:
        return None
    found = [key for key, label in labels.items() if _words_without(label) == _words_without(text)]
    if in_part and not found and "?" not in text and (typed := set(_words_without(text, *_POLITE))):
        found = [key for key, label in labels.items() if _is_part_of(typed, label)]
    return found[0] if len(found) == 1 and _words_without(text) else None


def _is_part_of(typed: set[str], label: str) -> bool:
    # Without its "don't", a label means the opposite. Nor does "to" or "no" name a button.
    is_negated = t.has_word(label, "negation") and not t.has_word(" ".join(typed), "negation")
    return typed <= set(_words_without(label)) and not (is_negated or typed <= t.words("stop"))


def _takes_back(clause: str) -> bool:
    names = "never_mind", "withdraw"
    clause = re.sub(rf"(?i)(?:{t.any_word('order')}\s*)?#?\d{{3,}}", "", clause)
    # Without a comma, the "no" of "no me lo quedo" and "non lo tengo" reverses the phrase.
    if re.search(rf"\b{t.any_word('negation')}\s+{t.any_word('withdraw')}", _plain(clause)):
        return False
    beside = *names, "and", "no", "yes"
    return "?" not in clause and any(is_only(clause, name, *beside) for name in names)


def _wanted(clauses: list[str]) -> str:
    wanted = (
        clause
        for clause in clauses
        if _words_without(clause, "no", "yes", *_POLITE)
        and not (_takes_back(clause) or t.has_word(clause, "unwanted"))
    )
    return "".join(wanted).strip()


def _words_without(text: str, *names: str) -> list[str]:
    text = _plain(text)
    for name in names:
        text = re.sub(t.whole_word(name), " ", text)
    return re.findall(r"\w+", text)


def _plain(text: str) -> str:
    return text.lower().replace("’", "'")
