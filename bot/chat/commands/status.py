"""/status: how the bot is doing, for an admin."""

from sqlalchemy import func, select

from bot.chat import access, handoff
from bot.chat.context import Visit
from bot.locales import Text, joined, t
from bot.runtime import approvals
from bot.store.tables import LIVE, Outgoing, Run


async def show(visit: Visit, _: str) -> None:
    visit.require_admin_in_confidence()
    tx, queue = visit.tx, visit.house.queue
    pending = await approvals.pending(tx)
    requests = sum(each.expires_at is not None for each in pending)
    live = Run.state.in_(LIVE)
    seats = visit.house.post.share.seats
    lines: list[Text | None] = [
        t("health.model", name=queue.loaded.name) if queue.loaded else t("health.no_model"),
        t("health.failed", why=queue.trouble) if queue.trouble else None,
        t("health.queue", serving=queue.serving, waiting=queue.waiting),
        *_speed(visit),
        t("health.processes", count=seats) if seats > 1 else None,
        "",
        t("health.turns", count=await tx.scalar(select(func.count()).where(live))),
        t("health.unsent", count=await tx.scalar(select(func.count()).where(Outgoing.due))),
        t("health.requests", count=requests),
        t("health.tasks", count=len(pending) - requests),
        t("health.handoffs", count=len(await handoff.unanswered(tx))),
        t("health.knocking", count=len(await access.at_the_door(tx))),
    ]
    visit.confide(joined(lines))


def _speed(visit: Visit) -> list[Text]:
    if not (recent := visit.house.queue.recent):
        return []
    seconds, written, read, reused = (
        sum(getattr(usage, key) for usage in recent)
        for key in ("seconds", "written", "read", "reused")
    )
    each, rate = f"{seconds / len(recent):.1f}", f"{written / (seconds or 1):.1f}"
    return [
        t("health.speed", count=len(recent), seconds=each, rate=rate),
        t("health.cache", percent=round(100 * reused / (read + reused or 1))),
    ]
