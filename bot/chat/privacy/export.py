"""/export sends a person all the data that is stored about them, as one file."""

import asyncio
from typing import Any

from pydantic_core import to_json
from sqlalchemy import exists, func, select

from bot.chat import turns
from bot.chat.context import HandlerContext, Services
from bot.chat.handoff import handoff_log
from bot.chat.privacy.plugin_data import PluginData
from bot.locales import t
from bot.runtime import steps
from bot.runtime.dialogue.said import Said
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import (
    Approval,
    Chat,
    Conversation,
    Document,
    Example,
    Fact,
    Handoff,
    HandoffWait,
    HistoryMessage,
    Person,
    Run,
    RunState,
    SavedEntry,
    Step,
)
from bot.store.user_data import HoldsUserData

MAX_EXPORT_BYTES = 45_000_000
"""Telegram accepts files of up to 50 MB."""
TIMEOUT_SECONDS = 300
BATCH = 500


async def command(ctx: HandlerContext, _: str) -> None:
    """Handle /export in a run, so that reading the data does not hold the write lock."""
    ctx.require_privacy()
    running = turns.own(ctx).filter_by(workflow=export.name, state=RunState.READY)
    if not await ctx.tx.scalar(running) and not await _export_is_pending(ctx.tx, ctx.chat):
        await turns.start_workflow(ctx, "", workflow=export)


@workflow()
def export(flow: Flow) -> None:
    flow.call(send_export)


@tool(read_only=True, timeout=TIMEOUT_SECONDS)
async def send_export(ctx: Context) -> None:
    """Send the user a file with all the data that is stored about them."""
    services = ctx.service(Services)
    plugin_data = PluginData(services.registry.tables, services.plugins)
    async with ctx.read() as tx:
        person = await tx.get_one(Person, ctx.user.id)
        await _check_size(tx, person.id)
        who = _fields(person, "id name username language time_zone role")
        forgotten_at = person.forgotten_at
        data = {"person": who, **await _collect_data(tx, person.id)}
        if rows := await plugin_data.export(tx, person.id):
            data["plugins"] = rows
    content = await asyncio.to_thread(to_json, data, indent=1)
    del data
    if len(content) > MAX_EXPORT_BYTES:
        raise Refused(t("export.too_large"))
    file = OutgoingFile("document", "my-data.json", content=f"{content.decode()}\n")
    async with ctx.write() as tx:
        person = await tx.get_one(Person, ctx.user.id)
        chat = await people.private_chat(tx, person)
        if person.forgotten_at == forgotten_at and not await _export_is_pending(tx, chat):
            outbox.send(tx, chat, t("export.caption"), file=file)


async def _export_is_pending(tx: Tx, chat: Chat) -> bool:
    return await outbox.is_pending(tx, chat, t("export.caption"))


async def _check_size(tx: Tx, person_id: int) -> None:
    """Refuse before reading, if the texts alone are too large."""
    shown = HistoryMessage.person_id == person_id, HistoryMessage.role != "tool"
    messages = select(func.sum(func.length(HistoryMessage.text))).where(*shown)
    documents = select(func.sum(func.length(Document.text))).filter_by(person_id=person_id)
    if sum([await tx.scalar(query) or 0 for query in (messages, documents)]) > MAX_EXPORT_BYTES:
        raise Refused(t("export.too_large"))


async def _collect_data(tx: Tx, person_id: int) -> dict[str, Any]:
    async def theirs(table: Any) -> list[Any]:
        query = select(table).filter_by(person_id=person_id).order_by(table.id)
        return list(await tx.scalars(query))

    data = {
        "facts": [_fields(fact, "created_at text") for fact in await theirs(Fact)],
        "conversations": await _conversations(tx, person_id),
        "titles": list(await tx.scalars(select(Conversation.title).filter_by(named_by=person_id))),
        "documents": [_fields(each, "created_at name text") for each in await theirs(Document)],
        "other_turns": await _other_turns(tx, person_id),
        "requests": [
            _fields(each, "id created_at verdict")
            | {key: each.card[key] for key in ("title", "messages", "files") if each.card.get(key)}
            for each in await theirs(Approval)
            if each.is_request
        ],
        "handoffs": [_fields(each, "began_at answered_at") for each in await theirs(HandoffWait)],
        "with_a_person": [
            _fields(line, "at side text file")
            for each in await theirs(Handoff)
            for line in handoff_log.read(each)
        ],
        "faq_questions": [each.question for each in await theirs(SavedEntry)],
        "intent_examples": [_fields(each, "agent intent text") for each in await theirs(Example)],
    }
    for table in HoldsUserData.__subclasses__():
        data |= await table.export(tx, person_id)
    return data


async def _conversations(tx: Tx, person_id: int) -> list[dict[str, Any]]:
    """Return the person's conversations without tools' arguments and results.

    Those are for admins only. A summary may repeat them, so a conversation that used tools is
    exported without its summary.
    """
    messages: dict[int, list[dict[str, Any]]] = {}
    with_tools = set()
    theirs = select(HistoryMessage.__table__).filter_by(person_id=person_id)
    result = await tx.stream(theirs.order_by(HistoryMessage.id).execution_options(yield_per=BATCH))
    async for batch in result.partitions():
        for line in batch:
            if line.role == "tool":
                with_tools.add(line.conversation_id)
            elif line.text or not line.calls:
                message = _fields(line, "created_at role text pinned images")
                messages.setdefault(line.conversation_id, []).append(message)
    found = []
    for conversation_id, lines in messages.items():
        conversation = await tx.get_one(Conversation, conversation_id)
        private = (await tx.get_one(Chat, conversation.chat_id)).private
        summary = "summary" if private and conversation_id not in with_tools else ""
        found.append(_fields(conversation, f"agent created_at {summary}") | {"messages": lines})
    return found


async def _other_turns(tx: Tx, person_id: int) -> list[dict[str, Any]]:
    """Return the runs that the conversations don't show in full."""
    several_steps = exists().where(Step.run_id == Run.id, Step.number > 1)
    theirs = select(Run).filter_by(person_id=person_id, parent_approval_id=None)
    theirs = theirs.where(
        Run.state != RunState.UNDONE,
        Run.workflow.is_not(None) | (Run.state != RunState.DONE) | several_steps,
        ~(Run.builtin_workflow & (Run.workflow == export.name)),
    )
    runs = await tx.stream_scalars(theirs.order_by(Run.id).execution_options(yield_per=BATCH))
    return [
        _fields(run, "created_at workflow revision said")
        | {"goal": run.input_text, "steps": _visible_steps(run)}
        | ({"remarks": remarks} if (remarks := Said.so_far(run).remarks) else {})
        async for run in runs
    ]


def _visible_steps(run: Run) -> list[dict[str, Any]]:
    """Return what was asked, answered and replied. A tool's result may be about others."""
    said = [
        (text, step.result) for step in run.steps if (text := steps.sent_text(step)) is not None
    ]
    if run.subject_id:  # The bot's side of an admin's prompt names a customer.
        return [{"answer": answer} for _, answer in said if answer]
    return [{"bot": text, "answer": answer} for text, answer in said]


def _fields(row: object, keys: str) -> dict[str, Any]:
    values = {key: getattr(row, key) for key in keys.split()}
    return {key: value for key, value in values.items() if value}
