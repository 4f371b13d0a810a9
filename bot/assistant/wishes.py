"""The phrases and cues by which requests for reminders and facts are recognised."""

from functools import partial

from bot.locales import Texts
from bot.runtime.agents.schema import REMEMBER
from bot.runtime.triggers import Recogniser, has, opening

WORDS = Texts("wish.")


def mentions(name: str, words: str) -> bool:
    return has(words, WORDS.any_word(name))


def starts_clause(name: str, words: str) -> bool:
    return opening(words, WORDS.any_word(name)) is not None


def _may_want_reminder(words: str) -> bool:
    """A time is a cue only if the bot is addressed: "call me at 9", but not "my bus is at 9"."""
    has_time = any(x.isdigit() for x in words) or mentions("when", words)
    return mentions("reminding", words) or (has_time and mentions("addressing", words))


def _says_remember(words: str) -> bool:
    """A question such as "Remember that I told you?" is left to the classifier."""
    return starts_clause("remember", words) and "?" not in words


REMINDER_LIST = Recogniser("reminders", has_cue=_may_want_reminder)
REMINDER = Recogniser("remind", partial(starts_clause, "remind"), _may_want_reminder)
FACT = Recogniser(REMEMBER, _says_remember, partial(mentions, "memory"))
