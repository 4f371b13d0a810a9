"""Implements /trace, and the trace of a card."""

from collections.abc import Sequence

from sqlalchemy import select

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.locales import joined, t
from bot.runtime import trace
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Approval, Handoff, Outgoing, Run

TRACE = "trace"
WIDTH = 160


async def show_trace(ctx: HandlerContext, number: str) -> None:
    """Show the person's latest run in this chat, their run of that number, or a card's runs."""
    if not number and (tag := await _replied_card(ctx)):
        await show_for_card(ctx, tag)
        return
    query = turns.own(ctx).where(Run.steps.any()).order_by(Run.id.desc()).limit(1)
    if number := number.removeprefix("#"):
        query = query.filter_by(id=int(number) if number.isdecimal() and len(number) < 18 else 0)
    if (run := await ctx.tx.scalar(query)) is None:
        ctx.reply(t("trace.none"))
    elif ctx.in_admin_chat:
        ctx.reply_to_admins(trace.describe(run, WIDTH, details=True), data_subject=run.subject_id)
    else:
        text = trace.describe(run, WIDTH, details=False)
        outbox.send(ctx.tx, ctx.chat, text, data_subject=run.subject_id or run.person_id)


async def show_for_card(ctx: HandlerContext, tag: str) -> None:
    """Show the staff the runs that led to the card with this tag."""
    ctx.require_staff_chat()
    kind, number, *_ = tag.split(":")
    find = _runs_of_handoff if kind == "handoff" else _runs_of_request
    if not (runs := await find(ctx.tx, int(number))):
        raise Refused(t("trace.gone"))
    text = joined((trace.summary(run, WIDTH) for run in runs), "\n\n")
    await people.tell_admins(ctx.tx, text, chat=ctx.chat, data_subject=runs[0].person_id)


async def _replied_card(ctx: HandlerContext) -> str | None:
    if not (isinstance(ctx.event, MessageReceived) and ctx.event.reply_to and ctx.person.is_staff):
        return None
    replied_to = select(Outgoing.tag).filter_by(chat_id=ctx.chat.id, remote_id=ctx.event.reply_to)
    tag = await ctx.tx.scalar(replied_to) or ""
    return tag if tag.startswith(("card:", "handoff:")) else None


async def _runs_of_request(tx: Tx, approval_id: int) -> Sequence[Run]:
    """Return a request's run. A task's run follows that of the request that it carries on."""
    if (approval := await tx.get(Approval, approval_id)) is None:
        return []
    run = await tx.get_one(Run, approval.step.run_id)
    return [*await _runs_of_request(tx, run.parent_approval_id or 0), run]


async def _runs_of_handoff(tx: Tx, handoff_id: int) -> Sequence[Run]:
    case = await tx.get(Handoff, handoff_id)
    query = select(Run).where(Run.id.in_(case.run_ids or () if case else ())).order_by(Run.id)
    return (await tx.scalars(query)).all()
