"""The /refunds command, which shows an admin the ledger and exports it."""

from collections import defaultdict
from decimal import Decimal

from sqlalchemy import select

from bot.api import Context, Flow, Refused, Text, tool, workflow
from bot.clock import now
from bot.locales import joined
from bot.locales import t as common
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.refunds import csv_export, status_text
from bot.shop.tables import Refund
from bot.shop.texts import t
from bot.store import outbox, people
from bot.store.tables import Person

SHOWN = 10


@workflow(command=t.lazy("menu.refunds"), admins_only=True, available=lookup.exist)
def refunds(flow: Flow) -> Text | None:
    if (summary := flow.call(read_books)) is None:
        return t("reports.empty")
    flow.choose(summary, {"export": t("button.export")})
    flow.call(send_books)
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
    ]
    return joined(lines) if latest else None


@tool(repeatable=True)
async def send_books(ctx: Context) -> None:
    """Send an admin the whole ledger as a CSV file."""
    require_admin(ctx)
    async with ctx.read() as tx:
        content = csv_export.as_csv(await csv_export.rows(tx))
    # The CSV is not written to disk, where /forget could not erase the customers' reasons.
    async with ctx.write() as tx:
        chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
        file = outbox.OutgoingFile("document", "refunds.csv", content=content)
        caption = t("reports.caption", date=now().date())
        outbox.send(tx, chat, caption, file=file, admins_only=True)


def require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(common("access.admins_only"))
