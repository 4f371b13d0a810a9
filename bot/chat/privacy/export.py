"""/export: all that is kept of a person, as one file."""

import json
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import select

from bot.chat.context import HandlerContext
from bot.locales import t
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import (
    Approval,
    Chat,
    Conversation,
    Document,
    Example,
    Fact,
    HistoryMessage,
    Run,
    RunState,
)
from bot.store.user_data import HoldsUserData

MAX_EXPORT_BYTES = 45_000_000
"""Telegram takes 50 MB."""


async def export(ctx: HandlerContext, _: str) -> None:
    ctx.require_privacy()
    caption = t("export.caption")
    if await outbox.is_pending(ctx.tx, ctx.chat, caption):
        return
    data = await _all_of(ctx.tx, ctx.person.id)
    who = _picked(ctx.person, "id name username language role")
    content = json.dumps(to_jsonable_python({"person": who, **data}), indent=1, ensure_ascii=False)
    if len(content.encode(errors="replace")) > MAX_EXPORT_BYTES:
        raise Refused(t("export.too_large"))
    file = OutgoingFile("document", "my-data.json", content=f"{content}\n")
    outbox.send(ctx.tx, ctx.chat, caption, file=file)


async def _all_of(tx: Tx, person_id: int) -> dict[str, Any]:
    async def theirs(table: Any) -> list[Any]:
        query = select(table).filter_by(person_id=person_id).order_by(table.id)
        return list(await tx.scalars(query))

    talks: dict[int, dict[str, Any]] = {}
    lines = await theirs(HistoryMessage)
    # A tool's arguments and results are for admins, and a summary may repeat them.
    with_tools = {line.conversation_id for line in lines if line.role == "tool"}
    for line in lines:
        if line.role == "tool" or (line.calls and not line.text):
            continue
        if line.conversation_id not in talks:
            conversation = await tx.get_one(Conversation, line.conversation_id)
            alone = (await tx.get_one(Chat, conversation.chat_id)).private
            summarised = alone and conversation.id not in with_tools
            keys = "agent created_at summary" if summarised else "agent created_at"
            talks[conversation.id] = _picked(conversation, keys) | {"messages": []}
        message = _picked(line, "created_at role text pinned images")
        talks[line.conversation_id]["messages"].append(message)
    runs = [
        _picked(run, "created_at workflow input_text") | {"steps": _shown(run)}
        for run in await theirs(Run)
        if run.parent_approval_id is None
        and run.state != RunState.UNDONE
        and (run.workflow or run.state != RunState.DONE or run.steps[1:])
    ]
    data = {
        "facts": [_picked(fact, "created_at text") for fact in await theirs(Fact)],
        "conversations": list(talks.values()),
        "documents": [_picked(each, "created_at name text") for each in await theirs(Document)],
        "other_turns": runs,
        "requests": [
            _picked(each, "id created_at verdict") | {"title": each.card["title"]}
            for each in await theirs(Approval)
            if not each.card["choices"]
        ],
        "intent_examples": [_picked(each, "agent intent text") for each in await theirs(Example)],
    }
    for table in HoldsUserData.__subclasses__():
        data |= await table.export(tx, person_id)
    return data


def _shown(run: Run) -> list[dict[str, Any]]:
    """What was asked, answered and replied. A tool's result may be about others."""
    said = (step for step in run.steps if step.kind in ("ask", "reply"))
    if run.subject_id:  # The bot's side of an admin's prompt names a customer.
        return [{"answer": step.result} for step in said if step.result]
    return [{"bot": step.payload["text"], "answer": step.result} for step in said]


def _picked(row: object, keys: str) -> dict[str, Any]:
    values = {key: getattr(row, key) for key in keys.split()}
    return {key: value for key, value in values.items() if value}
