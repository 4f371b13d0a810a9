"""Recognises the requests for reminders and facts, by the catalogues' word lists."""

import re

from bot.assistant.reminders.reading import Reading, read
from bot.assistant.reminders.when import When
from bot.locales import Texts, t
from bot.locales.catalogue import ENGLISH
from bot.runtime.agents.schema import REMEMBER
from bot.runtime.triggers import MAX_LENGTH, Recogniser, has, opening, unquoted, word

WORDS = Texts("wish.")
_MAX_TIMER_LENGTH = 50
_CLOCK_TIME = r"(?:\d{1,2}:\d\d|\d{1,2}\s?[ap]\.?m|\d+\s?(?:min|h|hrs?|std))"


def wants_reminder(words: str) -> bool:
    if _has(words, "not_remind") or _has(words, "how_to"):
        return False
    words = "".join(x for x in re.split(r"(?<=[,;.!?] )", words) if not _is_about_reminders(x))
    if _has(words, "remind"):
        return True
    if _has(words, "remind_when") or opening(words, WORDS.any_word("tell_when")):
        return _has(words, "when") or has(words, _CLOCK_TIME) or _reading(words).when != When()
    # "Timer 5 min" has nothing but its noun and a time.
    if len(words) >= _MAX_TIMER_LENGTH or not _has(words, "timer"):
        return False
    reading = _reading(words)
    return bool(reading.kind and reading.when != When() and not reading.text)


def _is_about_reminders(clause: str) -> bool:
    found = opening(clause, WORDS.any_word("about_reminders"))
    return bool(found) and not (has(clause, word("asking")) or _has(clause, "please"))


def _reading(words: str) -> Reading:
    return read(words, ENGLISH)[0]


def wants_reminder_list(words: str) -> bool:
    """Return whether the message asks to see reminders, or to cancel one."""
    if _has(words, "how_to") or opening(words, WORDS.any_word("remind")):
        return False
    return bool(opening(words, WORDS.any_word("reminders")))


def wants_fact_kept(words: str) -> bool:
    if _is_recalling(words) or _has(words, "not_remember"):
        return False
    return bool(opening(words, WORDS.any_word("remember")) or _closing(words))


def wants_fact_forgotten(words: str) -> bool:
    if _is_recalling(words) or not (found := opening(words, WORDS.any_word("forget"))):
        return False
    # "Forget that, tell me a joke" only changes the subject.
    return not (
        _has(found["phrase"], "that") and re.match(r"\s*(?:[,.!;]|$)", words[found.end() :])
    )


def may_want_fact_forgotten(words: str) -> bool:
    """Return whether the message is like "Forget about the dog", which may only drop a subject."""
    if _is_recalling(words) or wants_fact_forgotten(words):
        return False
    found = opening(words, WORDS.any_word("forget_if_stored"))
    return bool(found and re.fullmatch(r"[\w\s'-]+", _trimmed(words[found.end() :])))


def fact_in(message: str) -> str:
    """Return a request to remember something, without the words that ask for it."""
    if len(message) > MAX_LENGTH:
        return message  # It is refused for its length.
    words = unquoted(message)
    if found := _closing(words):
        return _trimmed(message[: found.start()])
    if not (found := opening(words, WORDS.any_word("remember"))):
        return _trimmed(message)
    leads = re.compile(rf"(?i){WORDS.any_word('lead')}(?!\w)")
    lead = leads.match(words, found.start("phrase")) or found
    return _trimmed(message[lead.end() :])


def subject_to_forget(message: str) -> str:
    words = unquoted(message)
    found = opening(words, WORDS.any_word("forget"))
    found = found or opening(words, WORDS.any_word("forget_if_stored"))
    return message[found.start("phrase") :] if found else message


def _closing(words: str) -> re.Match[str] | None:
    """Find a request that follows its fact, as in "I am vegan, keep that in mind"."""
    found = opening(words, WORDS.any_word("remember_this"))
    return found if found and not _trimmed(words[found.end() :]) else None


def _is_recalling(words: str) -> bool:
    """Return whether this is a question such as "Remember that film?", and no request."""
    first = re.split(r"(?<=[.!?])\s", words.strip())[0]
    return first.endswith("?") and not has(first, word("asking"))


def _trimmed(text: str) -> str:
    edge = rf"(?:{WORDS.any_word('please')}|{t.any_word('thanks')})"
    text = re.sub(rf"(?i)^(?:[\s,:;.!?—–-]|{WORDS.any_word('please')}(?!\w))+", "", text)
    return re.sub(rf"(?i)(?:[\s,.!?]|(?<!\w){edge})+$", "", text)


def _has(words: str, name: str) -> bool:
    return has(words, WORDS.any_word(name))


REMINDER_LIST = Recogniser("reminders", wants_reminder_list)
REMINDER = Recogniser("remind", wants_reminder)
FACT = Recogniser(REMEMBER, wants_fact_kept)
