"""The phrases and cues by which requests for reminders and facts are recognised."""

import re
from functools import partial

from bot.locales import Texts
from bot.runtime.agents.schema import REMEMBER
from bot.runtime.triggers import Recogniser, has, opening

WORDS = Texts("wish.")


def mentions(name: str, words: str) -> bool:
    return has(words, WORDS.any_word(name))


def has_cue(name: str, words: str) -> bool:
    """Look for a list's words, but not where people speak of their own acts: "I remember it"."""
    return mentions(name, re.sub(WORDS.whole_word("own_act"), "_", words))


def starts_clause(name: str, words: str) -> bool:
    return opening(words, WORDS.any_word(name)) is not None


def _may_want_reminder(words: str) -> bool:
    """A time is a cue only if the bot is addressed: "call me at 9", but not "my bus is at 9"."""
    has_time = any(x.isdigit() for x in words) or mentions("when", words)
    return has_cue("reminding", words) or (has_time and has_cue("addressing", words))


def _says_remember(words: str) -> bool:
    """A question or a recollection, such as "Remember that time in Rome", may be chat."""
    return starts_clause("remember", words) and not ("?" in words or mentions("recalling", words))


def _may_want_fact_kept(words: str) -> bool:
    return has_cue("memory", words) and not mentions("not_remembering", words)


REMINDER_LIST = Recogniser("reminders", has_cue=_may_want_reminder)
REMINDER = Recogniser("remind", partial(starts_clause, "remind"), _may_want_reminder)
FACT = Recogniser(REMEMBER, _says_remember, _may_want_fact_kept)
