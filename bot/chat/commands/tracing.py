"""Implements /trace."""

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import t
from bot.runtime import trace
from bot.store import outbox
from bot.store.tables import Run


async def show_trace(ctx: HandlerContext, number: str) -> None:
    """Show the person's latest run in this chat, or their run of that number."""
    query = turns.own(ctx).where(Run.steps.any()).order_by(Run.id.desc()).limit(1)
    if number := number.removeprefix("#"):
        query = query.filter_by(id=int(number) if number.isdecimal() and len(number) < 18 else 0)
    if (run := await ctx.tx.scalar(query)) is None:
        ctx.reply(t("trace.none"))
    elif ctx.in_admin_chat:
        ctx.reply_to_admins(
            trace.describe(run, width=160, details=True), data_subject=run.subject_id
        )
    else:
        text = trace.describe(run, width=160, details=False)
        outbox.send(ctx.tx, ctx.chat, text, data_subject=run.subject_id or run.person_id)
