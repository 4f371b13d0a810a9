"""Decides the order of one chat's turns, without using the database.

A message is stored as a queued run. The run starts when the chat's earlier runs have ended. A
message that answers a question does not wait for them, and neither does a command's workflow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from bot.runtime import run_questions
from bot.runtime.steps import QuestionStep
from bot.store.tables import Run, RunState

SPLIT_LENGTH = 2000
"""A message this long may be the first part of a longer paste."""
LONGEST_DEBOUNCE = timedelta(seconds=5)
"""A turn whose start is further off than this was queued before the clock was set back."""


@dataclass(frozen=True)
class OpenRun:
    run: Run
    """The run is loaded without its steps."""
    question: QuestionStep | None
    """The question that the run waits on, if it is asking."""


@dataclass(frozen=True)
class StartTurn:
    turn: Run


@dataclass(frozen=True)
class GiveAnswer:
    turn: Run
    asking: Run


@dataclass(frozen=True)
class Wait:
    """Wait this long, because more of this turn's message may still arrive."""

    turn: Run
    seconds: float


Move = StartTurn | GiveAnswer | Wait


def next_move(runs: Sequence[OpenRun], now: datetime) -> Move | None:
    """Choose what to do about the chat's queued turns. `runs` are in order of arrival."""
    ready, queued = _in_state(runs, RunState.READY), _in_state(runs, RunState.QUEUED)
    complete = _past_debounce(queued, now)
    if not any(run.workflow for run in ready):  # A running workflow may be about to ask.
        # An answer skips the debounce, unless it is long enough to be part of a split message.
        for turn in takewhile(lambda run: not run.pending_attachments, queued):
            may_answer = len(turn.input_text) < SPLIT_LENGTH or turn in complete
            if may_answer and (asking := _answered_by(turn, runs)):
                return GiveAnswer(turn, asking)
        if complete and not ready and not complete[0].pending_attachments:
            return StartTurn(complete[0])
    if incomplete := queued[len(complete) :]:
        return Wait(incomplete[0], (incomplete[0].start_at - now).total_seconds())
    return None


def to_drive(runs: Sequence[OpenRun], now: datetime) -> list[Run]:
    """Return the runs that the loop has work on: the ready ones, and one with files to read."""
    complete = _past_debounce(_in_state(runs, RunState.QUEUED), now)
    with_files = [run for run in complete if run.pending_attachments]
    return [*_in_state(runs, RunState.READY), *with_files[:1]]


def _in_state(runs: Sequence[OpenRun], state: RunState) -> list[Run]:
    return [each.run for each in runs if each.run.state == state]


def _past_debounce(queued: Sequence[Run], now: datetime) -> list[Run]:
    """Return the leading turns whose debounce has ended, so that no message can join them."""
    return list(takewhile(lambda run: not now < run.start_at <= now + LONGEST_DEBOUNCE, queued))


def _answered_by(turn: Run, runs: Sequence[OpenRun]) -> Run | None:
    text, photo = turn.input_text, bool(turn.attachment)
    for each in runs:
        asking, question = each.run, each.question
        theirs = asking.person_id == turn.person_id and asking.id < turn.id
        if (
            theirs
            and question
            and run_questions.awaits(asking, question, text, turn.sent_at, photo=photo)
        ):
            return asking
    return None
