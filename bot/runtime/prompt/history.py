"""Converts a run to the model's messages, and stores it in its conversation's history."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import insert, select

from bot.llm.model import Message, ToolCall
from bot.locales import as_quote, clipped, localize, t
from bot.runtime.dialogue.procedure import Guidance
from bot.runtime.steps import OPEN_STATES, CallStep
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.notifications import WARMUP, notify
from bot.store.tables import Conversation, HistoryMessage, Run, Step, StepKind, StepState

MAX_OBSERVATION = 2000
MAX_TITLE = 40

_INSERT = insert(Base.metadata.tables[HistoryMessage.__tablename__])


class StoredMessage(NamedTuple):
    """The columns of a `HistoryMessage` that a prompt needs. A tuple is much cheaper to load."""

    id: int
    role: str
    text: str
    retrieved_text: str
    instruction: str | None
    images: list[str]
    calls: list[dict[str, Any]]
    pinned: bool
    created_at: datetime


def observation(step: Step) -> str:
    if step.state == StepState.OK:
        plain = isinstance(step.result, str)
        text = step.result if plain else json.dumps(step.result, ensure_ascii=False)
    else:
        text = f"Error: {localize(step.result or step.state, 'en')}"
    return clipped(text, MAX_OBSERVATION)


def turn_of(run: Run, instruction: str = "") -> list[Message]:
    """Return the turn as the model reads it, with its photos and its documents' passages."""
    first, *rest = run_messages(run)
    asked = [_as_read(first, retrieved_text(run), instruction, run.images)]
    if run.revision:
        asked = _with_revision(asked[0], run.chat.language, **run.revision)
    return [*asked, *rest]


def _with_revision(message: Message, language: str, words: str, reply: str) -> list[Message]:
    """Add the words after /retry. The model sees the reply that they are about, if there is one."""
    if not reply:
        return [_as_read(message, "", words, message.images)]
    wish = localize(t("undo.rewrite", words=words), language)
    return [message, Message("assistant", reply), Message("user", wish)]


def retrieved_text(run: Run) -> str:
    return "".join(step.result for step in run.steps if step.kind == StepKind.READ)


def run_messages(run: Run) -> list[Message]:
    """Return the user's message, then each finished round of calls with its results."""
    text = run.input_text
    if not run.chat.private:
        text = f"{' '.join(run.person.name.split())}: {text}"
    if run.quote:
        text = f"{as_quote(run.quote)}\n\n{text}"
    messages = [Message("user", text)]
    finished = (s for s in run.steps if s.kind == StepKind.CALL and s.state not in OPEN_STATES)
    for _, together in groupby(finished, key=lambda step: step.number):
        steps = list(together)
        messages.append(Message("assistant", "", tuple(map(call_of, steps))))
        messages += [Message("tool", observation(step)) for step in steps]
    return messages


def call_of(step: Step) -> ToolCall:
    call = CallStep.of(step)
    return ToolCall(call.name, call.arguments)


async def remember(tx: Tx, run: Run, reply: str, guidance: Guidance | None) -> None:
    """Add a finished turn to its conversation. Workflows are left out, as they ask for emails."""
    if run.conversation is None or run.workflow:
        return
    source = {"conversation_id": run.conversation.id, "person_id": run.person_id, "run_id": run.id}
    rows: list[dict[str, object]] = [
        {**source, "role": each.role, "text": each.content, "calls": [*map(asdict, each.calls)]}
        | {"retrieved_text": "", "images": [], "pinned": False, "stage": None, "instruction": None}
        for each in [*run_messages(run), Message("assistant", reply)]
    ]
    rows[0] |= {"retrieved_text": retrieved_text(run), "images": run.images, "pinned": run.pinned}
    if guidance:
        rows[0] |= {"stage": guidance.stage, "instruction": guidance.instruction}
    run.images, run.revision = [], None
    await tx.execute(_INSERT, rows)
    request_warmup(tx, run.conversation)


async def line_of(tx: Tx, run: Run, role: str = "user") -> HistoryMessage | None:
    """Return a finished run's message from the history or, as the assistant's, its reply."""
    its = select(HistoryMessage).filter_by(
        conversation_id=run.conversation_id, run_id=run.id, role=role
    )
    return await tx.scalar(its.order_by(HistoryMessage.id.desc()).limit(1))


def request_warmup(tx: Tx, conversation: Conversation) -> None:
    """Ask the warm-up to prepare a changed conversation when the model is next idle."""
    notify(tx, WARMUP, conversation.id)


def message_of(line: StoredMessage) -> Message:
    return _as_read(to_message(line), line.retrieved_text, line.instruction, line.images)


def to_message(line: HistoryMessage | StoredMessage) -> Message:
    calls = tuple(ToolCall(**call) for call in line.calls)
    return Message(line.role, line.text, calls)  # type: ignore[arg-type]


def _as_read(
    message: Message, retrieved: str, instruction: str | None, images: Sequence[str]
) -> Message:
    """Return a message together with all that the model reads with it."""
    parts = retrieved, message.content, instruction and f"[{instruction}]"
    content = "\n\n".join(filter(None, parts))
    return replace(message, content=content, images=tuple(images))


def set_title(conversation: Conversation, first_message: str) -> None:
    if conversation.title is None:
        conversation.title = as_title(first_message)


def as_title(text: str) -> str:
    return clipped(" ".join(text.split()), MAX_TITLE) or "📎"


async def reset_title(tx: Tx, conversation: Conversation) -> None:
    """Choose the title again after a deletion, since it may quote a deleted message.

    A title that a person chose stays for as long as the conversation has a message.
    """
    chosen, conversation.title = conversation.title, None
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
    if conversation.title and conversation.named_by:
        conversation.title = chosen
    else:
        conversation.named_by = None


async def discard(tx: Tx, turn: Run) -> None:
    """Delete a queued run whose message was used otherwise, for example as an answer."""
    await tx.delete(turn)
    if turn.conversation:
        await reset_title(tx, turn.conversation)
