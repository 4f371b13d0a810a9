"""Converts a run to the model's messages, and stores it in its conversation's history."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import insert, select

from bot.llm.model import Message, ToolCall
from bot.locales import clipped, localize
from bot.runtime.steps import CallStep
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.notifications import WARMUP, notify
from bot.store.tables import Conversation, HistoryMessage, Run, Step, StepKind, StepState

MAX_OBSERVATION = 2000
MAX_QUOTE = 1000
UNFINISHED = (StepState.TODO, StepState.WAITING, StepState.APPROVED, StepState.STARTED)

_INSERT = insert(Base.metadata.tables[HistoryMessage.__tablename__])


class StoredMessage(NamedTuple):
    """The columns of a `HistoryMessage` that a prompt needs. A tuple is much cheaper to load."""

    id: int
    role: str
    text: str
    retrieved_text: str
    images: list[str]
    calls: list[dict[str, Any]]
    pinned: bool


def observation(step: Step) -> str:
    if step.state == StepState.OK:
        plain = isinstance(step.result, str)
        text = step.result if plain else json.dumps(step.result, ensure_ascii=False)
    else:
        text = f"Error: {localize(step.result or step.state, 'en')}"
    return clipped(text, MAX_OBSERVATION)


def turn_of(run: Run) -> list[Message]:
    """Return the turn as the model reads it, with its photos and its documents' passages."""
    first, *rest = run_messages(run)
    return [_with_attachments(first, retrieved_text(run), run.images), *rest]


def retrieved_text(run: Run) -> str:
    return "".join(step.result for step in run.steps if step.kind == StepKind.READ)


def run_messages(run: Run) -> list[Message]:
    """Return the user's message, then each finished round of calls with its results."""
    text = (
        run.input_text
        if run.chat.private
        else f"{' '.join(run.person.name.split())}: {run.input_text}"
    )
    if run.quote:
        quote = "".join(f"> {line}\n" for line in clipped(run.quote, MAX_QUOTE).splitlines())
        text = f"{quote}\n{text}"
    messages = [Message("user", text)]
    finished = (s for s in run.steps if s.kind == StepKind.CALL and s.state not in UNFINISHED)
    for _, together in groupby(finished, key=lambda step: step.number):
        steps = list(together)
        messages.append(Message("assistant", "", tuple(map(call_of, steps))))
        messages += [Message("tool", observation(step)) for step in steps]
    return messages


def call_of(step: Step) -> ToolCall:
    call = CallStep.of(step)
    return ToolCall(call.name, call.arguments)


async def remember(tx: Tx, run: Run, reply: str) -> None:
    """Add a finished turn to its conversation. Workflows are left out, as they ask for emails."""
    if run.conversation is None or run.workflow:
        return
    source = {"conversation_id": run.conversation.id, "person_id": run.person_id, "run_id": run.id}
    rows: list[dict[str, object]] = [
        {**source, "role": each.role, "text": each.content, "calls": [*map(asdict, each.calls)]}
        | {"retrieved_text": "", "images": [], "pinned": False}
        for each in [*run_messages(run), Message("assistant", reply)]
    ]
    rows[0] |= {"retrieved_text": retrieved_text(run), "images": run.images, "pinned": run.pinned}
    run.images = []
    await tx.execute(_INSERT, rows)
    request_warmup(tx, run.conversation)


def request_warmup(tx: Tx, conversation: Conversation) -> None:
    """Ask the warm-up to prepare a changed conversation when the model is next idle."""
    notify(tx, WARMUP, conversation.id)


def message_of(line: StoredMessage) -> Message:
    return _with_attachments(to_message(line), line.retrieved_text, line.images)


def to_message(line: HistoryMessage | StoredMessage) -> Message:
    calls = tuple(ToolCall(**call) for call in line.calls)
    return Message(line.role, line.text, calls)  # type: ignore[arg-type]


def _with_attachments(message: Message, retrieved: str, images: Sequence[str]) -> Message:
    content = "\n\n".join(filter(None, [retrieved, message.content]))
    return replace(message, content=content, images=tuple(images))


def set_title(conversation: Conversation, first_message: str) -> None:
    if conversation.title is None:
        conversation.title = clipped(" ".join(first_message.split()), 40) or "📎"


async def reset_title(tx: Tx, conversation: Conversation) -> None:
    """Choose the title again after a deletion, since it may quote a deleted message."""
    conversation.title = None
    said = (
        select(HistoryMessage.text)
        .filter_by(conversation_id=conversation.id, role="user")
        .order_by(HistoryMessage.id)
    )
    asked = select(Run.input_text).filter_by(
        chat_id=conversation.chat_id, conversation_id=conversation.id
    )
    for query in said, asked.where(Run.input_text != "").order_by(Run.id):
        if (text := await tx.scalar(query.limit(1))) is not None:
            set_title(conversation, text)


async def discard(tx: Tx, turn: Run) -> None:
    """Delete a queued run whose message was used otherwise, for example as an answer."""
    await tx.delete(turn)
    if turn.conversation:
        await reset_title(tx, turn.conversation)
