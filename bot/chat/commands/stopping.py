"""Implements /stop and the Stop button."""

from collections.abc import Sequence

from sqlalchemy import Select

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import joined, t
from bot.runtime import lifecycle
from bot.runtime.actions import Reply
from bot.runtime.steps import awaits_retry
from bot.runtime.tools import effects, executor
from bot.runtime.tools.definition import Refused
from bot.store.tables import UNFINISHED, Run, RunState, StepState


async def stop(ctx: HandlerContext, _: str) -> None:
    """Stop the person's replies and questions or, if there are none, their waits for a retry."""
    runs = list(await ctx.tx.scalars(_open_runs(ctx)))
    active = [run for run in runs if run.state != RunState.SUSPENDED]
    await _stop_runs(ctx, active or [run for run in runs if awaits_retry(run)])


async def stop_button(ctx: HandlerContext, run_id: int) -> None:
    """Stop the run that the button belongs to, and no other."""
    if (await ctx.tx.get_one(Run, run_id)).person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    active = _open_runs(ctx).where(Run.id == run_id, Run.state != RunState.SUSPENDED)
    await _stop_runs(ctx, list(await ctx.tx.scalars(active)))


def has_call_in_progress(run: Run) -> bool:
    """Return whether a call is in progress. Such a call must finish, so that it is reported."""
    begun = any(step.state in (StepState.APPROVED, StepState.STARTED) for step in run.steps)
    return begun and not awaits_retry(run)


def _open_runs(ctx: HandlerContext) -> Select[Run]:
    return turns.own(ctx).where(Run.state.in_([*UNFINISHED, RunState.ASKING])).order_by(Run.id)


async def _stop_runs(ctx: HandlerContext, runs: Sequence[Run]) -> None:
    stoppable = [run for run in runs if not has_call_in_progress(run)]
    abandoned = []
    for run in stoppable:
        if awaits_retry(run):
            abandoned.append(await executor.abandon(ctx.tx, run))
        text = ctx.services.progress.written(run.id).strip()
        ctx.services.progress.dismiss(run.id)
        tools = effects.tools_of(run, ctx.services.agents, ctx.services.registry)
        note = effects.note(run, tools, replies=bool(text))
        reply = Reply(text, markdown=True)
        await lifecycle.end(ctx.tx, run, RunState.STOPPED, reply=reply, note=note)
    if len(stoppable) < len(runs):
        ctx.reply(t("stop.under_way"))
    elif any(abandoned):
        ctx.reply(joined(abandoned))
    else:
        ctx.reply(t("stop.done" if runs else "stop.nothing"))
