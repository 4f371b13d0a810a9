"""/status shows an admin the state of the model, the queue and the waiting work."""

from sqlalchemy import func, select

from bot.chat import access
from bot.chat.alerts import outage_alerts
from bot.chat.context import HandlerContext
from bot.chat.handoff import handoffs
from bot.locales import Text, joined, t
from bot.runtime import approvals
from bot.runtime.recovery import set_aside
from bot.store.tables import RUNNABLE, Outgoing, Run


async def show(ctx: HandlerContext, _: str) -> None:
    ctx.require_admin_chat()
    tx, queue = ctx.tx, ctx.services.queue
    pending = await approvals.pending(tx)
    requests = sum(each.is_request for each in pending)
    live = Run.state.in_(RUNNABLE)
    node_count = ctx.services.mailbox.assignment.node_count
    lines: list[Text | None] = [
        *await outage_alerts.status_lines(tx, ctx.services.mailbox.outages),
        *(work.text for work in await set_aside.unfinished(tx)),
        t("health.model", name=queue.loaded.name) if queue.loaded else t("health.no_model"),
        t("health.failed", why=queue.last_error) if queue.last_error else None,
        t("health.queue", serving=queue.serving, waiting=queue.waiting),
        *_speed(ctx),
        t("health.processes", count=node_count) if node_count > 1 else None,
        "",
        t("health.turns", count=await tx.scalar(select(func.count()).where(live))),
        t("health.unsent", count=await tx.scalar(select(func.count()).where(Outgoing.pending))),
        t("health.requests", count=requests),
        t("health.tasks", count=len(pending) - requests),
        t("health.handoffs", count=len(await handoffs.unanswered(tx))),
        t("health.knocking", count=len(await access.access_requests(tx))),
    ]
    ctx.reply(joined(lines), admins_only=True)


def _speed(ctx: HandlerContext) -> list[Text]:
    if not (recent := ctx.services.queue.recent):
        return []
    seconds = sum(usage.seconds for usage in recent)
    generated = sum(usage.completion_tokens for usage in recent)
    evaluated = sum(usage.prompt_tokens for usage in recent)
    cached = sum(usage.cached_tokens for usage in recent)
    each, rate = f"{seconds / len(recent):.1f}", f"{generated / (seconds or 1):.1f}"
    return [
        t("health.speed", count=len(recent), seconds=each, rate=rate),
        t("health.cache", percent=round(100 * cached / (evaluated + cached or 1))),
    ]
