"""/forget asks for confirmation, then deletes the rows. `ErasureWorker` cleans up the files."""

from sqlalchemy import delete, select

from bot.chat.commands import stopping
from bot.chat.context import HandlerContext
from bot.chat.handoffs import handoff
from bot.chat.privacy.plugin_data import PluginData
from bot.chat.privacy.purge import purge
from bot.clock import now
from bot.locales import joined, t
from bot.runtime import approvals, lifecycle
from bot.runtime.plugins.code import PluginFault
from bot.runtime.steps import wakes_at
from bot.runtime.tools import executor
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.outbox import Button
from bot.store.tables import (
    Approval,
    Erasure,
    Fact,
    Run,
    RunState,
)
from bot.store.user_data import ErasureScope

_ENDED = RunState.DONE, RunState.LIMIT_REACHED, RunState.STOPPED, RunState.FAILED, RunState.UNDONE


async def forget(ctx: HandlerContext, _: str) -> None:
    ctx.require_privacy()
    asked = any(each.is_request for each in await _pending(ctx))
    lines = [
        t("forget.ask"),
        t("forget.withdraws") if asked else None,
        t("forget.ends_handoff") if await handoff.of(ctx.tx, ctx.person.id) else None,
        t("forget.remains"),
    ]
    buttons = [
        Button(t("forget.erase"), ("erase", ctx.person.id), "danger"),
        Button(t("run.cancel"), ("keep",)),
    ]
    outbox.send(ctx.tx, ctx.chat, joined(lines, "\n\n"), [buttons], tag=_tag(ctx))


async def keep(ctx: HandlerContext) -> None:
    await outbox.edit_tagged(ctx.tx, _tag(ctx), t("forget.kept"))


async def erase(ctx: HandlerContext, person_id: int) -> None:
    tx, person = ctx.tx, ctx.person
    if person.id != person_id:
        raise Refused(t("tap.not_yours"))
    await _end_open_work(ctx)
    with_admins = await handoff.drop(tx, person.id)
    person.name, person.username, person.forgotten_at = "", None, now()
    await tx.execute(delete(Fact).filter_by(person_id=person.id))
    await outbox.edit_tagged(tx, _tag(ctx), t("forget.begun"))
    try:
        await PluginData(ctx.services.registry.tables, ctx.services.plugins).erase(tx, person.id)
    except PluginFault:
        raise Refused(t("forget.failed")) from None
    await purge(tx, ErasureScope(person.id), spared=[_tag(ctx)])
    tx.add(Erasure(chat_id=ctx.chat.id, person_id=person.id))
    if with_admins:
        await people.tell_admins(tx, t("handoff.left", who=people.named(person)))


async def _end_open_work(ctx: HandlerContext) -> None:
    """End the person's requests and runs. Follow-up runs, such as a refund's payout, continue."""
    for approval in await _pending(ctx):
        if approval.is_request:
            await ctx.services.approvals.withdraw(ctx.tx, approval.id, ctx.person)
    theirs = select(Run).filter_by(person_id=ctx.person.id, parent_approval_id=None)
    for run in list(await ctx.tx.scalars(theirs.where(Run.state.not_in(_ENDED)))):
        is_held = run.state == RunState.SUSPENDED and not wakes_at(run)
        if executor.is_sleeping(run):
            await executor.abandon(ctx.tx, run)
        elif is_held or stopping.has_call_in_progress(run):
            raise Refused(t("forget.under_way"))
        ctx.services.progress.dismiss(run.id)
        await lifecycle.end(ctx.tx, run, RunState.STOPPED)


async def _pending(ctx: HandlerContext) -> list[Approval]:
    return [a for a in await approvals.pending(ctx.tx) if a.person_id == ctx.person.id]


def _tag(ctx: HandlerContext) -> str:
    return f"forget:{ctx.person.id}"
