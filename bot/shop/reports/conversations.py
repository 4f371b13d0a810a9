"""Dividing the customers' turns into conversations, and judging how each one ended."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise

from bot.clock import now
from bot.runtime.agents.schema import HUMAN, Agent, Intent
from bot.runtime.dialogue import phrases
from bot.shop.orders import extract
from bot.shop.reports import turns
from bot.shop.reports.periods import Period
from bot.shop.reports.turns import Outcome, Turn
from bot.store.database import Tx

SILENCE = timedelta(hours=24)
"""A customer who writes after this long starts a new conversation."""


@dataclass(frozen=True)
class Visit:
    """One conversation, as a report counts it. The table `conversations` holds longer histories."""

    turns: list[Turn]

    @property
    def outcome(self) -> Outcome:
        last = self._decisive()[-1]
        may_go_on = last.outcome == Outcome.ABANDONED and now() - last.at < SILENCE
        return Outcome.OPEN if may_go_on else last.outcome

    @property
    def topic(self) -> Intent | None:
        """The latest topic, which corrects any earlier guess. "Talk to a person" comes last."""
        topics = [turn.topic for turn in reversed(self._decisive()) if turn.topic]
        return min(topics, key=lambda each: each.id == HUMAN or each.small_talk, default=None)

    def unanswered_questions(self) -> Iterator[str]:
        """Yield the general questions that the bot could not answer by itself."""
        # A tap on another topic, or on "Talk to a person", starts a turn with the same text.
        messages = [list(same) for _, same in groupby(self.turns, lambda turn: turn.text)]
        for tries, following in pairwise([*messages, []]):
            took_suggestion = following and _is_faq_tap(following[0])
            is_answered = tries[-1].outcome in (Outcome.RESOLVED, Outcome.OPEN) or took_suggestion
            guesses = [each for each in tries if not (each.topic and each.topic.id == HUMAN)]
            if guesses and not is_answered and _is_general_question(guesses[-1]):
                yield guesses[-1].text

    def _decisive(self) -> list[Turn]:
        """Return the turns up to the first that went to a person, or else all of them."""
        passed_on = (n for n, each in enumerate(self.turns, 1) if each.outcome == Outcome.PASSED_ON)
        return self.turns[: next(passed_on, None)]


async def begun_in(
    tx: Tx, desks: Sequence[Agent], period: Period, oldest: datetime | None
) -> AsyncIterator[Visit]:
    """Yield the conversations that began in the period, and no earlier than `oldest`."""
    current: list[Turn] = []
    start, end = max(period.start, oldest or period.start), period.end
    async for turn in turns.read(tx, desks, period, start - SILENCE):
        last = current[-1] if current else turn
        if turn.person_id != last.person_id or turn.at - last.at >= SILENCE:
            if start <= current[0].at < end:
                yield Visit(current)
            current = []
        current.append(turn)
    if current and start <= current[0].at < end:
        yield Visit(current)


def _is_faq_tap(turn: Turn) -> bool:
    return not (turn.is_typed or turn.has_workflow) and turn.outcome == Outcome.RESOLVED


def _is_general_question(turn: Turn) -> bool:
    """Return whether a FAQ entry could have answered this. No entry is about one person's order."""
    if turn.has_workflow and not (turn.topic and turn.topic.search):
        return False
    is_for_faq = turn.topic and not turn.has_workflow and phrases.has_prose(turn.text)
    if not (is_for_faq or phrases.is_question(turn.text)):
        return False
    return not (extract.order_number(turn.text) or extract.email_address(turn.text))
