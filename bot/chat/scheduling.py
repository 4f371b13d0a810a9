"""The order of a chat's turns.

A message is stored as a queued run. It starts when the chat's earlier ones have ended, unless
it answers a question, which it may do at once. Commands' runs never queue.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import Row, func, select, update

from bot.clock import now
from bot.locales import joined, quoted, t
from bot.runtime import run_log
from bot.runtime.prompt import history
from bot.store.database import Tx
from bot.store.shards import ShardAssignment
from bot.store.tables import RUNNABLE, Chat, Incoming, Run, RunState, Step, StepState

_Row = Row[*tuple[Any, ...]]

SPLIT_LENGTH = 2000
MAX_UNRELATED_MESSAGES = 1
"""A question outlives this many messages that don't answer it: "hold on, I'll look"."""


@dataclass
class Plan:
    ready: dict[int, int] = field(default_factory=dict)
    """The runs that the loop has work on, each with its chat."""
    start: list[int] = field(default_factory=list)
    answers: dict[int, int] = field(default_factory=dict)
    """The asking run that each of these queued ones answers."""
    wake_in: float | None = None
    size: int = 0


async def plan(tx: Tx, assignment: ShardAssignment) -> Plan:
    columns = (
        Run.id,
        Run.chat_id,
        Run.person_id,
        Run.state,
        Run.workflow,
        Run.input_text,
        Run.start_at,
    )
    live = select(
        *columns, Run.attachment, Run.pending_attachments, Run.created_at, Chat.address
    ).join(Run.chat)
    live = live.where(assignment.covers(Chat.address), Run.state.in_(RUNNABLE))
    chats: dict[int, list[_Row]] = defaultdict(list)
    for row in sorted(await tx.execute(live), key=lambda row: row.id):
        chats[row.chat_id].append(row)
    questions = await _questions(tx) if chats else {}
    result, moment = Plan(size=sum(map(len, chats.values()))), now()
    unhandled = select(Incoming.address, func.min(Incoming.received_at)).filter_by(handled=False)
    arrivals = dict((await tx.execute(unhandled.group_by(Incoming.address))).all()) if chats else {}

    def is_whole(arrival: datetime | None, turn: _Row) -> bool:
        """No further message can join it."""
        if (wait := (turn.start_at - moment).total_seconds()) > 0:
            result.wake_in = min(wait, result.wake_in or wait)
        return wait <= 0 and not (arrival and arrival < turn.start_at)

    for chat_id, runs in chats.items():
        ready = [run for run in runs if run.state == RunState.READY]
        queued = [run for run in runs if run.state == RunState.QUEUED]
        result.ready |= {run.id: chat_id for run in ready}
        whole = list(takewhile(partial(is_whole, arrivals.get(runs[0].address)), queued))
        if unread := next((run for run in whole if run.pending_attachments), None):
            result.ready[unread.id] = chat_id
        if any(run.workflow for run in ready):  # A workflow may be about to ask.
            continue
        # An answer need not wait to be whole, unless it is long enough to have been split.
        legible = takewhile(lambda run: not run.pending_attachments, queued)
        offered = [run for run in legible if len(run.input_text) < SPLIT_LENGTH or run in whole]
        if answer := _first_answer(offered, questions.get(chat_id, [])):
            result.answers.update([answer])
        elif whole and not ready and not whole[0].pending_attachments:
            result.start.append(whole[0].id)
    return result


async def carry_out(tx: Tx, moves: Plan) -> None:
    for turn_id, asking_id in moves.answers.items():
        await give(tx, await tx.get_one(Run, turn_id), await tx.get_one(Run, asking_id))
    await tx.execute(update(Run).where(Run.id.in_(moves.start)).values(state=RunState.READY))
    asked = select(Run.chat_id).filter_by(state=RunState.ASKING).correlate(None)
    special = Run.attachment.is_not(None) | Run.chat_id.in_(asked)
    for run in list(await tx.scalars(select(Run).where(Run.id.in_(moves.start), special))):
        if run.attachment:  # The question that wanted photos has had enough.
            await run_log.end(tx, run, RunState.STOPPED, notice=t("run.photo_unused"))
            continue
        for asking in await run_log.open_questions(tx, run.chat_id, run.person_id):
            asking.unrelated_messages += asking.id < run.id
            if asking.unrelated_messages > MAX_UNRELATED_MESSAGES:
                await run_log.end(tx, asking, RunState.STOPPED, notice=t("run.question_dropped"))


async def give(tx: Tx, turn: Run, asking: Run) -> None:
    """Give a message to the run that awaits it. The message is then no turn of its own."""
    if asking.workflow in run_log.PROMPTS:
        await _give_to_prompt(tx, turn, asking)
    else:
        photo = turn.attachment["ref"] if turn.attachment else None
        await run_log.answer(tx, asking, turn.input_text, photo)
    await history.discard(tx, turn)


async def _give_to_prompt(tx: Tx, turn: Run, prompt: Run) -> None:
    """Ask again after words that don't fit, and ask for a tap after words that come late."""
    question, words = prompt.steps[-1].payload, turn.input_text
    if not prompt.person.is_admin:
        await run_log.end(tx, prompt, RunState.STOPPED, notice=t("access.admins_only"))
    elif prompt.subject_id is None:  # An earlier release asked without naming the customer.
        await run_log.end(tx, prompt, RunState.STOPPED, notice=t("run.changed"))
    elif not re.search(question["expects"], words):
        run_log.send_question(tx, prompt, joined([t("prompt.misfit"), question["text"]], "\n\n"))
    elif run_log.is_late(question, turn.created_at):
        text = t("prompt.late", question=question["text"], words=quoted(words, len(words)))
        run_log.send_question(tx, prompt, text, {words: t("prompt.confirm")})
    else:
        await run_log.answer(tx, prompt, words)


async def _questions(tx: Tx) -> dict[int, list[_Row]]:
    waiting = select(Run.chat_id).filter_by(state=RunState.QUEUED).correlate(None)
    query = (
        select(Run.id, Run.chat_id, Run.person_id, Run.workflow, Step.payload)
        .join(Run.steps)
        .where(Run.state == RunState.ASKING, Run.chat_id.in_(waiting))
        .where(Step.state == StepState.WAITING)
    )
    questions: dict[int, list[_Row]] = defaultdict(list)
    for row in await tx.execute(query):
        questions[row.chat_id].append(row)
    return questions


def _first_answer(queued: list[_Row], questions: list[_Row]) -> tuple[int, int] | None:
    for turn in queued:
        for asking in questions:
            theirs = asking.person_id == turn.person_id and asking.id < turn.id
            photo = bool(turn.attachment)
            if theirs and run_log.awaits(
                asking.workflow, asking.payload, turn.input_text, turn.created_at, photo=photo
            ):
                return turn.id, asking.id
    return None
