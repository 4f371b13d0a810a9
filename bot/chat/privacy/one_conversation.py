"""Deletes one conversation, after a confirming tap. `ErasureWorker` cleans up the files."""

from sqlalchemy import ColumnElement, String, cast, delete, literal, select

from bot.chat import conversations
from bot.chat.commands.chats import rename_conversation
from bot.chat.context import HandlerContext
from bot.chat.privacy import purge
from bot.locales import joined, quoted, t
from bot.runtime import lifecycle
from bot.runtime.approvals import cards
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import (
    UNFINISHED,
    Approval,
    Conversation,
    Document,
    Erasure,
    Example,
    HistoryMessage,
    Outgoing,
    Run,
    RunState,
    Step,
)

DELETE = "delete_for_good"


async def ask(ctx: HandlerContext, conversation_id: int) -> None:
    conversation = await conversations.listed(ctx, conversation_id)
    name = conversations.agent_name(ctx, conversation)
    question = t("chats.delete_ask", title=quoted(conversation.title or ""), name=name)
    buttons = [
        Button(t("chats.delete_yes"), (DELETE, conversation.id), "danger"),
        Button(t("run.cancel"), ("chats", 0)),
    ]
    await conversations.replace_list(ctx, joined([question, t("chats.remains")], "\n\n"), [buttons])


async def confirm(ctx: HandlerContext, conversation_id: int) -> None:
    conversation = await conversations.listed(ctx, conversation_id)
    in_use = Run.state.in_(UNFINISHED) | Run.id.in_(purge.runs_with_open_follow_up())
    in_use |= (Run.state == RunState.ASKING) & (Run.chat_id != ctx.chat.id)
    if await ctx.tx.scalar(select(Run.id).where(runs_of(conversation), in_use).limit(1)):
        raise Refused(t("chats.in_use"))
    if question := await ctx.tapped_message():
        question.tag = progress_tag(conversation.id)
        outbox.edit(question, t("chats.deleting"))
    await erase(ctx.tx, conversation)
    ctx.tx.add(Erasure(chat_id=ctx.chat.id, conversation_id=conversation.id))


def progress_tag(conversation_id: int) -> str:
    return f"deleting:{conversation_id}"


def runs_of(conversation: Conversation) -> ColumnElement[bool]:
    """Match the conversation's turns, and the runs that renamed it."""
    renames = (Run.workflow == rename_conversation.name) & (Run.input_text == str(conversation.id))
    return (Run.conversation_id == conversation.id) | (
        (Run.chat_id == conversation.chat_id) & renames
    )


async def erase(tx: Tx, conversation: Conversation) -> None:
    """Delete the rows that hold a conversation's text. Its own row stays, as an empty one."""
    runs = runs_of(conversation)
    open_runs = select(Run).where(runs, purge.NOT_ENDED)
    for run in list(await tx.scalars(open_runs)):
        await lifecycle.end(tx, run, RunState.STOPPED)
    await purge.erase_messages(tx, await _messages_of(tx, conversation), keep_answerable=True)
    same_words = select(Run.id).where(
        runs, Run.person_id == Example.person_id, Run.input_text == Example.text
    )
    await tx.execute(delete(Example).where(same_words.exists(), ~Example.accepted))
    for table in HistoryMessage, Document:
        await tx.execute(delete(table).filter_by(conversation_id=conversation.id))
    await purge.purge_runs(tx, runs)
    conversation.title = conversation.named_by = None
    conversation.summary, conversation.summarised_through = "", 0


async def _messages_of(tx: Tx, conversation: Conversation) -> ColumnElement[bool]:
    """Match the outbox rows that are kept for their buttons, and may quote the conversation."""
    runs = select(Run.id).where(runs_of(conversation))
    steps = select(Step.id).where(Step.run_id.in_(runs))
    requests = list(await tx.scalars(select(Approval).where(Approval.step_id.in_(steps))))
    lists = conversations.list_tag(conversation.chat_id)
    covered: ColumnElement[bool] = Outgoing.tag.in_(
        [lists, *map(cards.tag, requests), *map(cards.requester_tag, requests)]
    )
    for prefix, ids in (
        (lifecycle.REPLY_TAG, runs),
        (lifecycle.CUT_TAG, runs),
        (lifecycle.QUESTION_TAG, steps),
    ):
        tag = literal(f"{prefix}:") + cast(ids.selected_columns[0], String)
        covered |= Outgoing.tag.in_(ids.with_only_columns(tag))
    return covered
