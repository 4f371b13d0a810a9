"""Looks in the words that a reading leaves over for signs that it has missed part of the time.

`rest` is the sentence in which each character of the time has been replaced by `\\0`.
"""

import re
from collections.abc import Sequence

from bot.assistant.reminders.phrases import Phrase
from bot.assistant.reminders.when import When
from bot.assistant.reminders.words import Vocabulary

_MINUTES = r"\0+\s*(?:<and> )?[1-5][05]"
"""The "30" of "in 1 hour 30"."""
_ABOUT_ANY_TIME = (
    _MINUTES,
    r"\0+ \d\d?,? \0+",  # "Friday 19 at 9am"
    r"(?:\w+')?<unit> <shifts>",  # "An hour before"
    r"\0+\W*<qualifiers>",  # "At 3pm EST"
    r"<qualifiers>\W*\0+",
    r"\0+(?: \w+){1,2}[\s-]*<zone>",  # "At 3pm New York time"
    r"\d+ <times>\s*\0+",  # "3 times daily"
    r"<frequencies>|<every> \d+ <unit>",
)
_ABOUT_A_REPETITION = r"<ends>|<from> \d+"


def may_change_the_time(when: When, rest: str, words: Vocabulary) -> bool:
    patterns = [*_ABOUT_ANY_TIME, *([_ABOUT_A_REPETITION] if when.repeat else [])]
    if when.delay and when.is_countdown:
        patterns = [] if when.delay.minutes or when.delay.seconds else [_MINUTES]
    return any(words.pattern(each).search(rest) for each in patterns)


def starts_with_unread_time(when: When, rest: str, words: Vocabulary) -> bool:
    """Return whether words such as "on Christmas Eve" stand where the text should start."""
    text = rest.lstrip("\0 ,")
    is_before_time = "\0" in text and not words.pattern("<links>").match(text)
    may_lack_more = is_before_time or (when.clock and not (when.has_day or when.repeat))
    return bool(may_lack_more and words.pattern("<prepositions>").match(text))


def may_be_no_time(written: str, when: When) -> bool:
    """Return whether a number in the middle of a text may be a price or a verse, as 12.50 may."""
    number = re.match(r"\d+([.:])\d\d(?!\s*[ap]\.?m)", written)
    return bool(number and when.clock and (number[1] == "." or not when.clock.is_exact))


def names_several_times(when: When, rest: str, unused: Sequence[Phrase], words: Vocabulary) -> bool:
    if len(when.weekdays) > 1 and not when.repeat:
        return True
    for each in unused:  # "Tomorrow and Friday", or "to stretch, and at 5pm to call mum"
        before, after = rest[: each.span.start], rest[each.span.stop :].lstrip()
        is_request = words.pattern("<links>").match(after) or words.pattern(r"\0+ \w+\s*$").search(
            before
        )
        if is_request and words.pattern(r"<and>\s*$").search(before):
            return True
    joint = "(?:<and>|,)" if any(each.when.clock for each in unused) else "<and>"
    return bool(when.clock and words.pattern(rf"\0+\s*{joint} (?:<at>\s*)?\d.*").search(rest))
