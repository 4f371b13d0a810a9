"""Telling a customer how their refunds and other requests stand."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from bot.api import Context, Text, Verdict, tool
from bot.clock import now
from bot.locales import joined
from bot.shop.cases.kinds import EXCHANGE
from bot.shop.cases.table import Case
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.orders.ownership import own_order, owned
from bot.shop.refunds import ledger, policy_file
from bot.shop.refunds.status_text import SHOWN, with_instructions
from bot.shop.tables import Order, Refund
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Approval, Step

RECENT = timedelta(days=30)
"""A case that is settled is mentioned for this long."""


@tool(repeatable=True, timeout=180)
async def my_refunds(ctx: Context, orders: list[str]) -> Text | None:
    """Return the status of the customer's latest requests, and what the shop has refunded itself.

    The shop's own refunds are looked up for these orders.
    """
    for number in orders[:SHOWN]:
        await lookup.refresh(ctx, number, parcels=False)
    async with ctx.read() as tx:
        theirs = [order for number in orders if (order := await owned(tx, ctx, number))]
        lines = [*await _lines(tx, ctx, theirs), *await _other_requests(tx, ctx.user.id)]
    return joined(lines, "\n\n") if lines else None


@tool(repeatable=True, timeout=180)
async def refunds_of_order(ctx: Context, order: str) -> Text | None:
    """Return the status of the refunds and requests on one of the customer's orders."""
    await lookup.refresh(ctx, order, parcels=False)
    async with ctx.read() as tx:
        found = await own_order(tx, ctx, order)
        lines = await _lines(tx, ctx, [found], order_id=found.id)
    return joined(lines, "\n\n") if lines else None


async def _lines(tx: Tx, ctx: Context, orders: Sequence[Order], **only: str) -> list[Text]:
    refunds = select(Refund).filter_by(person_id=ctx.user.id, **only).order_by(Refund.id.desc())
    cases = select(Case).filter_by(person_id=ctx.user.id, **only).order_by(Case.id.desc())
    waiting = await tx.scalars(cases.filter_by(status=Verdict.PENDING))
    settled = await tx.scalars(cases.where(Case.closed_at > now() - RECENT).limit(SHOWN))
    return [
        *(with_instructions(ctx, each) for each in await tx.scalars(refunds.limit(SHOWN))),
        *[line for order in orders if (line := await _refunded_in_shop(tx, order))],
        *(_describe(ctx, case) for case in (*waiting, *settled)),
    ]


def _describe(ctx: Context, case: Case) -> Text:
    line = t(f"status.case_{case.status}", title=case.title)
    if (case.kind, case.status) != (EXCHANGE, Verdict.APPROVED):
        return line
    return joined([line, policy_file.or_defaults(ctx.home).how_to_return(None)])


async def _refunded_in_shop(tx: Tx, order: Order) -> Text | None:
    """Give the shop's own refunded sum, unless the ledger's refunds explain all of it."""
    refunded = max(order.refunded, order.refunded_at_gateway)
    if not (refunded and ledger.external_refunded(order, await ledger.of_order(tx, order.id))):
        return None
    return t("status.in_shop", amount=money(refunded, order.currency), order=order.id)


async def _other_requests(tx: Tx, person_id: int) -> list[Text]:
    """Name the waiting requests that are neither refunds nor cases, such as a plugin's."""
    waiting = select(Approval).filter_by(person_id=person_id, verdict=Verdict.PENDING).join(Step)
    others = waiting.where(Step.key.not_in(select(Refund.key)), Step.key.not_in(select(Case.key)))
    return [
        t("status.case_pending", title=approval.card["title"])
        for approval in await tx.scalars(others.order_by(Approval.id))
        if approval.is_request
    ]
