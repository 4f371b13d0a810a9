"""Finds where a message may turn from one wish to a second."""

import re
from dataclasses import dataclass

from bot.locales import t
from bot.runtime.agents.schema import HUMAN, Agent
from bot.runtime.dialogue import phrases
from bot.runtime.intents.classifier import Prediction

MAX_LENGTH = 1000
MIN_WORDS = 3
LIKELY = 0.5
"""Where the user has marked a second wish, an intent needs only this probability."""
_NUMBER = re.compile(r"(?<![\w@.,])\d{3,}(?![\w@]|[.,]\d)")


@dataclass(frozen=True)
class Halves:
    first: str
    second: str
    is_marked: bool
    """The second half starts with a word such as "also"."""

    def are_two_wishes(self, agent: Agent, first: Prediction, second: Prediction) -> bool:
        """Judge by the intent of each half.

        "It came broken. I want my money back" has two intents and one wish. So without a mark, the
        halves must name different numbers, or the second must ask for what the FAQ covers.
        """
        intents = {each.id: each for each in agent.intents}
        (one, p_one), (two, p_two) = first.ranked[0], second.ranked[0]
        if min(p_one, p_two) < LIKELY or any(
            x == HUMAN or intents[x].small_talk for x in (one, two)
        ):
            return False
        if self._names_two_things and (self.is_marked or (first.confident and second.confident)):
            return one != two or self.is_marked
        is_general = second.confident and intents[two].search and self._asks_more
        return one != two and (self.is_marked or is_general)

    @property
    def may_be_two_wishes(self) -> bool:
        return self.is_marked or self._names_two_things or self._asks_more

    @property
    def _asks_more(self) -> bool:
        too = re.search(rf"(?i)\b{t.any_word('too')}\b", self.second)
        return "?" in self.second or too is not None

    @property
    def _names_two_things(self) -> bool:
        first, second = numbers(self.first), numbers(self.second)
        return bool(first and second and not first & second)


def halves(text: str) -> Halves | None:
    """Return the likeliest way to divide a message in two, if any is worth classifying."""
    if len(text) > MAX_LENGTH:
        return None
    also, and_ = t.any_word("also"), t.any_word("and")
    stop = r"(?:(?<=[.!?;])\s+|\s*\n\s*)"
    marked = rf"(?:{stop}|,\s+|,?\s+{and_}\s+)(?=(?:\w+\s+){{0,2}}{also}(?!\w))|{stop}(?={and_}\s)"
    for pattern in marked, rf"{stop}|,?\s+{and_}\s+":
        for gap in reversed([*re.finditer(pattern, text, re.IGNORECASE)]):
            found = Halves(text[: gap.start()], text[gap.end() :], pattern == marked)
            if found.may_be_two_wishes and all(map(_is_a_wish, (found.first, found.second))):
                return found
    return None


def numbers(text: str) -> set[str]:
    """Return the numbers that are long enough to name something, such as an order."""
    return set(_NUMBER.findall(text))


def _is_a_wish(half: str) -> bool:
    return len(half.split()) >= MIN_WORDS and not phrases.is_small_talk(half)
