"""/refunds: the ledger, on an admin's phone."""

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


@workflow(command=t("menu.refunds"), admins_only=True, available=lookup.exist)
def refunds(flow: Flow) -> Text | None:
    if (summary := flow.call(read_books)) is None:
        return t("books.empty")
    flow.choose(summary, {"export": t("button.export")})
    flow.call(send_books)
    return None


@tool(read_only=True)
async def read_books(ctx: Context) -> Text | None:
    """For an admin: the sums of all refunds, and the latest ones."""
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
            "books.sum",
            stage=t(f"stage.{status}"),
            count=len(amounts),
            amount=money(sum(amounts, Decimal(0)), currency),
        )
        for (status, currency), amounts in sorted(sums.items())
    ]
    lines = [t("books.sums"), *totals, "", t("books.latest"), *map(status_text.for_admins, latest)]
    return joined(lines) if latest else None


@tool(repeatable=True)
async def send_books(ctx: Context) -> None:
    """Send an admin the whole ledger as a CSV file."""
    require_admin(ctx)
    async with ctx.read() as tx:
        content = csv_export.as_csv(await csv_export.rows(tx))
    async with ctx.write() as tx:  # Not by way of a file, where customers' words would stay.
        chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
        file = outbox.OutgoingFile("document", "refunds.csv", content=content)
        caption = t("books.caption", date=now().date())
        outbox.send(tx, chat, caption, file=file, admins_only=True)


def require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(common("access.admins_only"))
