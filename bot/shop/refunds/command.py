"""The /refunds command, which shows an admin the ledger and exports it."""

import asyncio
from collections import defaultdict
from decimal import Decimal

from sqlalchemy import select

from bot.api import Context, Flow, Text, tool, workflow
from bot.locales import joined
from bot.runtime.tools.definition import require_admin
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.refunds import csv_export, policy_file, status_text
from bot.shop.reports import sending
from bot.shop.tables import Refund
from bot.shop.texts import t
from bot.store.outbox import OutgoingFile

SHOWN = 10
WHOLE = "export"


@workflow(command=t.lazy("menu.refunds"), admins_only=True, available=lookup.exist)
def refunds(flow: Flow) -> Text | None:
    if not (period := flow.goal.strip()):
        if (summary := flow.call(read_books)) is None:
            return t("reports.empty")
        buttons = {WHOLE: t("button.export"), "last_month": t("reports.export_last_month")}
        period = flow.choose(summary, buttons)
    flow.call(send_books, period=None if period == WHOLE else period)
    return None


@tool(read_only=True)
async def read_books(ctx: Context) -> Text | None:
    """Show an admin the totals of all refunds, and the latest refunds."""
    require_admin(ctx)
    sums: dict[tuple[str, str], list[Decimal]] = defaultdict(list)
    async with ctx.read() as tx:
        for status, currency, amount in await tx.execute(
            select(Refund.status, Refund.currency, Refund.amount)
        ):
            sums[status, currency].append(amount)
        latest = list(await tx.scalars(select(Refund).order_by(Refund.id.desc()).limit(SHOWN)))
    totals = [
        t(
            "reports.sum",
            stage=t(f"stage.{status}"),
            count=len(amounts),
            amount=money(sum(amounts, Decimal(0)), currency),
        )
        for (status, currency), amounts in sorted(sums.items())
    ]
    lines = [
        t("reports.sums"),
        *totals,
        "",
        t("reports.latest"),
        *map(status_text.for_admins, latest),
        "",
        t("reports.other_periods"),
    ]
    return joined(lines) if latest else None


@tool(repeatable=True, timeout=300)
async def send_books(ctx: Context, period: str | None = None) -> None:
    """Send an admin the ledger as a CSV file: a period's refunds, or by default all."""
    days = sending.period_of(ctx, period) if period else None

    async def write() -> list[sending.Message]:
        async with ctx.read() as tx:
            rows = await csv_export.rows(tx, days)
        if days and not rows:
            return [(t("reports.none_in", period=days.title), None)]
        name, caption = "refunds.csv", t("reports.caption", date=policy_file.today(ctx.home))
        if days:
            name = f"refunds-{days.first}-to-{days.last}.csv"
            caption = t("reports.caption_of", period=days.title)
        content = await asyncio.to_thread(csv_export.as_csv, rows)
        return [(caption, OutgoingFile("document", name, content=content))]

    await sending.send(ctx, write)
