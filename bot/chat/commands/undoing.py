"""/retry and /undo refuse a turn that has acted, so they never repeat or reverse an effect."""

from sqlalchemy import delete, select, update

from bot.chat import conversations, turns
from bot.chat.commands.chats import rename_conversation
from bot.chat.context import HandlerContext
from bot.locales import quoted, t
from bot.runtime import lifecycle
from bot.runtime.prompt import history
from bot.runtime.steps import told_someone
from bot.runtime.tools import effects
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.tables import UNFINISHED, Document, HistoryMessage, Run, RunState, Step

_REPEATED = (
    "said",
    "next_wish",
    "conversation",
    "parts",
    "quote",
    "pending_attachments",
    "revision",
    "continues",
    "offers_comparison",
)
"""A turn that is answered again keeps these attributes of its run."""


async def retry(ctx: HandlerContext, words: str) -> None:
    old = await undoable_turn(ctx)
    pieces = [await _reply_of(ctx, old)]
    while words and old.continues:  # The words are about the whole reply, and not just its end.
        await remove(ctx, old)
        old = await undoable_turn(ctx)
        pieces.insert(0, await _reply_of(ctx, old))
    run = await answer_again(ctx, old)
    if words:
        run.revision = {"words": words, "reply": " ".join(filter(None, pieces))}


async def _reply_of(ctx: HandlerContext, run: Run) -> str:
    """Return a turn's reply or, if its retry failed, the reply that was to be rewritten."""
    reply = await history.line_of(ctx.tx, run, "assistant")
    return reply.text if reply else (run.revision or {}).get("reply", "")


async def answer_again(ctx: HandlerContext, old: Run) -> Run:
    """Replace a turn with a queued run for the same message, and return that run."""
    line = await history.line_of(ctx.tx, old)
    run = await turns.new_run(ctx, RunState.QUEUED, old.input_text)
    for name in _REPEATED:
        setattr(run, name, getattr(old, name))
    run.images, run.pinned = (line or old).images, (line or old).pinned
    await ctx.tx.flush()
    its = update(Document).filter_by(conversation_id=old.conversation_id, run_id=old.id)
    await ctx.tx.execute(its.values(run_id=run.id, shown=False))
    await remove(ctx, old)
    return run


async def undo(ctx: HandlerContext, _: str) -> None:
    old = await undoable_turn(ctx)
    ctx.reply(t("undo.done", words=quoted(old.input_text.strip() or "📎", 80)))
    await remove(ctx, old)


async def undoable_turn(ctx: HandlerContext) -> Run:
    """Return the last turn, or raise `Refused` if this person cannot take it back."""
    conversation = await conversations.current(ctx)
    turn = await conversations.last_turn(ctx.tx, conversation)
    since = turns.own(ctx).where(Run.id >= (turn.id if turn else 0)).order_by(Run.id.desc())
    if any(has_acted(ctx, run) for run in await ctx.tx.scalars(since.limit(20))):
        raise Refused(t("undo.acted"))
    if turn is None:
        raise Refused(t("undo.nothing"))
    if turn.person_id != ctx.person.id:
        raise Refused(t("undo.not_yours"))
    if turn.state in UNFINISHED:
        raise Refused(t("undo.busy"))
    if turn.state == RunState.ASKING:
        await lifecycle.end(ctx.tx, turn, RunState.STOPPED)
    its = select(HistoryMessage.id).filter_by(conversation_id=conversation.id, run_id=turn.id)
    summarised = its.where(HistoryMessage.id <= conversation.summarised_through)
    if await ctx.tx.scalar(summarised.limit(1)):
        raise Refused(t("undo.summarised"))
    return turn


def has_acted(ctx: HandlerContext, run: Run) -> bool:
    """Return whether a run had an effect. Renaming, or calling an unknown tool, is none."""
    if run.builtin_workflow and run.workflow == rename_conversation.name:
        return False
    calls = effects.acting_calls(run, registry := ctx.services.registry)
    has_called = any(each.needed_approval or each.name in registry.tools for each in calls)
    return has_called or told_someone(run)


async def remove(ctx: HandlerContext, run: Run) -> None:
    assert run.conversation
    history.request_warmup(ctx.tx, run.conversation)
    for table in HistoryMessage, Document:
        its = delete(table).filter_by(conversation_id=run.conversation_id, run_id=run.id)
        await ctx.tx.execute(its)
    await ctx.tx.execute(delete(Step).filter_by(run_id=run.id))
    for prefix in lifecycle.REPLY_TAG, lifecycle.CUT_TAG:
        await outbox.edit_tagged(ctx.tx, f"{prefix}:{run.id}")
    run.state, run.input_text, run.quote, run.revision = RunState.UNDONE, "", None, None
    run.parts, run.images, run.pending_attachments = [], [], []
    run.said = run.next_wish = None
    await history.reset_title(ctx.tx, run.conversation)
