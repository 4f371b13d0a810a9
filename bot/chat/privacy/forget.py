"""/forget asks for confirmation, then deletes the rows. `ErasureWorker` cleans up the files."""

from sqlalchemy import select

from bot.chat.commands import stopping
from bot.chat.context import HandlerContext
from bot.chat.privacy.plugin_data import PluginData
from bot.chat.privacy.purge import NOT_ENDED, purge
from bot.clock import now
from bot.locales import joined, t
from bot.runtime import approvals, lifecycle
from bot.runtime.plugins.code import PluginFault
from bot.runtime.steps import awaits_retry, wakes_at
from bot.runtime.tools import executor
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.outbox import Button
from bot.store.tables import Approval, Erasure, Run, RunState
from bot.store.user_data import ErasureScope


async def forget(ctx: HandlerContext, _: str) -> None:
    ctx.require_privacy()
    lines = [
        t("forget.ask"),
        t("forget.withdraws") if await _waiting_requests(ctx) else None,
        t("forget.ends_handoff") if ctx.handoff else None,
        t("forget.remains"),
    ]
    buttons = [
        Button(t("forget.erase"), ("erase", ctx.person.id), "danger"),
        Button(t("run.cancel"), ("keep",)),
    ]
    ctx.reply(joined(lines, "\n\n"), [buttons], tag=_tag(ctx))


async def keep(ctx: HandlerContext) -> None:
    await outbox.edit_tagged(ctx.tx, _tag(ctx), t("forget.kept"))


async def erase(ctx: HandlerContext, person_id: int) -> None:
    tx, person = ctx.tx, ctx.person
    if person.id != person_id:
        raise Refused(t("tap.not_yours"))
    await _end_open_work(ctx)
    person.forgotten_at = now()
    await outbox.edit_tagged(tx, _tag(ctx), t("forget.begun"))
    try:
        await PluginData(ctx.services.registry.tables, ctx.services.plugins).erase(tx, person.id)
    except PluginFault:
        raise Refused(t("forget.failed")) from None
    await purge(tx, ErasureScope(person.id), spared=[_tag(ctx)])
    tx.add(Erasure(chat_id=ctx.chat.id, person_id=person.id))
    if ctx.handoff:
        await people.tell_admins(tx, t("handoff.left", who=people.named(person)))


async def _end_open_work(ctx: HandlerContext) -> None:
    """End the person's requests and runs. Follow-up runs, such as a refund's payout, continue."""
    for approval in await _waiting_requests(ctx):
        await ctx.services.approvals.withdraw(ctx.tx, approval.id, ctx.person)
    theirs = select(Run).filter_by(person_id=ctx.person.id, parent_approval_id=None)
    for run in list(await ctx.tx.scalars(theirs.where(NOT_ENDED))):
        is_held = run.state == RunState.SUSPENDED and not wakes_at(run)
        if awaits_retry(run):
            await executor.abandon(ctx.tx, run)
        elif is_held or stopping.has_call_in_progress(run):
            raise Refused(t("forget.under_way"))
        ctx.services.progress.dismiss(run.id)
        await lifecycle.end(ctx.tx, run, RunState.STOPPED)


async def _waiting_requests(ctx: HandlerContext) -> list[Approval]:
    pending = await approvals.pending(ctx.tx)
    return [each for each in pending if each.person_id == ctx.person.id and each.is_request]


def _tag(ctx: HandlerContext) -> str:
    return f"forget:{ctx.person.id}"
