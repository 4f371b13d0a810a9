"""Implements /trace, and the trace of a card."""

from collections.abc import Sequence

from sqlalchemy import select

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import joined, t
from bot.runtime import trace
from bot.runtime.tools.definition import Refused
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Approval, Handoff, Run

TRACE = "trace"
WIDTH = 160


async def show_trace(ctx: HandlerContext, number: str) -> None:
    """Show the person's latest run in this chat, their run of that number, or a card's runs."""
    tag = await ctx.replied_tag()
    if not number and ctx.person.is_staff and tag.startswith(("card:", "handoff:")):
        await show_for_card(ctx, tag)
        return
    query = turns.own(ctx).where(Run.steps.any()).order_by(Run.id.desc()).limit(1)
    if number := number.removeprefix("#"):
        query = query.filter_by(id=int(number) if number.isdecimal() and len(number) < 18 else 0)
    if (run := await ctx.tx.scalar(query)) is None:
        ctx.reply(t("trace.none"))
        return
    text = trace.describe(run, WIDTH, details=ctx.in_admin_chat)
    ctx.reply(text, data_subject=run.subject_id or run.person_id, admins_only=ctx.in_admin_chat)


async def show_for_card(ctx: HandlerContext, tag: str) -> None:
    """Show the staff the runs that led to the card with this tag."""
    ctx.require_staff_chat()
    kind, number, *_ = tag.split(":")
    find = _runs_of_handoff if kind == "handoff" else _runs_of_request
    if not (runs := await find(ctx.tx, int(number))):
        raise Refused(t("trace.gone"))
    text = joined((trace.summary(run, WIDTH) for run in runs), "\n\n")
    await people.tell_admins(ctx.tx, text, chat=ctx.chat, data_subject=runs[0].person_id)


async def _runs_of_request(tx: Tx, approval_id: int) -> Sequence[Run]:
    """Return a request's run. A task's run follows that of the request that it carries on."""
    if (approval := await tx.get(Approval, approval_id)) is None:
        return []
    run = await tx.get_one(Run, approval.step.run_id)
    return [*await _runs_of_request(tx, run.parent_approval_id or 0), run]


async def _runs_of_handoff(tx: Tx, handoff_id: int) -> Sequence[Run]:
    run_ids = await tx.scalar(select(Handoff.run_ids).filter_by(id=handoff_id))
    return (await tx.scalars(select(Run).where(Run.id.in_(run_ids or ())).order_by(Run.id))).all()
