"""Sends the question that a run waits on, and gives the run its answer."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import select

from bot.locales import Text, joined
from bot.runtime import lifecycle, steps
from bot.runtime.steps import (
    QuestionStep,
)
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Run, RunState


def question_of(run: Run) -> QuestionStep:
    """Return the question that an asking run waits on."""
    return QuestionStep.of(run.steps[-1])


async def answer(tx: Tx, run: Run, text: str, photo: str | None = None) -> None:
    """Give an asking run its answer."""
    step, question = run.steps[-1], question_of(run)
    steps.set_answer(step, text, photo)
    run.state = RunState.READY
    if label := question.choices.get(text):
        for message in await outbox.tagged(tx, lifecycle.question_tag(run, step)):
            outbox.edit(message, f"{message.text}\n\n› {label}")
    elif question.choices or question.ways_out:
        await outbox.edit_tagged(tx, lifecycle.question_tag(run, step))


def awaits(
    run: Run, question: QuestionStep, text: str, sent_at: datetime, *, photo: bool = False
) -> bool:
    """Return whether a message goes to this question. An admin's prompt takes even invalid text."""
    if lifecycle.is_prompt(run) and not photo:
        return bool(text.strip())
    return question.is_answered_by(text, sent_at, photo=photo)


async def open_questions(tx: Tx, chat_id: int, person_id: int) -> list[Run]:
    """Return the runs that would take this person's next message as their answer."""
    query = select(Run).filter_by(state=RunState.ASKING, chat_id=chat_id, person_id=person_id)
    return [run for run in await tx.scalars(query) if question_of(run).expects]


def send_question(tx: Tx, run: Run, text: Text, offered: Mapping[str, Text] | None = None) -> None:
    """Send this text with the buttons of the run's question, after any `offered` answers."""
    step, question = run.steps[-1], question_of(run)
    labels = {**(offered or {}), **question.choices}
    buttons = [[Button(label, ("answer", run.id, step.id, key))] for key, label in labels.items()]
    buttons += [[Button(label, action)] for label, action in (question.ways_out or {}).items()]
    lifecycle.tell(
        tx, run, text, buttons, tag=lifecycle.question_tag(run, step) if buttons else None
    )


async def ask_again(tx: Tx, run: Run, lead: Text) -> None:
    """Move the run's question and its buttons to the end of the chat."""
    await outbox.edit_tagged(tx, lifecycle.question_tag(run, run.steps[-1]))
    send_question(tx, run, joined([lead, question_of(run).text], "\n\n"))
