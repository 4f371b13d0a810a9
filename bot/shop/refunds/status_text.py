"""Describing the status of refunds to customers and admins."""

from collections.abc import Sequence

from sqlalchemy import select

from bot.api import Context, Text, quoted
from bot.locales import joined
from bot.shop.cases.table import Case
from bot.shop.money import money
from bot.shop.orders.items import listed
from bot.shop.refunds import ledger, returns
from bot.shop.tables import DelayedRequest, Order, Refund, RefundStage
from bot.shop.texts import t
from bot.store.database import Tx

SHOWN = 5


def for_customer(refund: Refund) -> Text:
    by_hand = refund.stage == RefundStage.PAID and not refund.gateway
    stage = "paid_by_hand" if by_hand else refund.stage.name.lower()
    if refund.stage == RefundStage.PENDING and refund.is_withdrawal:
        stage = "withdrawal"
    elif refund.stage == RefundStage.NEEDS_REVIEW and ledger.latest(refund, "shipped"):
        stage = "held_shipped"
    elif refund.stage == RefundStage.NEEDS_REVIEW and ledger.latest(refund, "arrived"):
        stage = "held_arrived"
    amount = money(refund.amount, refund.currency)
    return t(f"status.{stage}", amount=amount, order=refund.order_id, date=refund.pay_by)


def with_instructions(ctx: Context, refund: Refund) -> Text:
    return joined([for_customer(refund), returns.instructions(ctx, refund)])


def under_way(ctx: Context, refunds: Sequence[Refund]) -> Text | None:
    """Return the status of those of the user's refunds whose goods the shop still expects."""
    theirs = [x for x in refunds if x.person_id == ctx.user.id and returns.instructions(ctx, x)]
    return joined((with_instructions(ctx, each) for each in theirs), "\n\n") if theirs else None


def for_admins(request: Refund | Case) -> Text:
    return _refund_line(request) if isinstance(request, Refund) else _case_line(request)


def _refund_line(refund: Refund) -> Text:
    amount, asked = money(refund.amount, refund.currency), refund.asked
    stage = t(f"stage.{refund.stage.name.lower()}")
    line = t("reports.line", order=refund.order_id, amount=amount, stage=stage)
    lowered = t("reports.lowered", asked=money(asked, refund.currency))
    discount = t("reports.discount") if refund.is_discount else None
    return joined([line, discount, lowered if refund.amount < asked else None], " ")


def _case_line(case: Case) -> Text:
    items = f"({listed(case.items)})" if case.items else None
    what = joined([case.title, items], " ")
    return t("case.line", what=what, status=t(f"case.status_{case.status}"))


async def recent_refunds(tx: Tx, person_id: int) -> Text | None:
    """Return, for the admins, a customer's latest refunds and the orders too unclear to quote."""
    delayed = select(DelayedRequest.order_id).filter_by(person_id=person_id)
    orders = await tx.scalars(select(Order).where(Order.id.in_(delayed)))
    unclear = [
        t("reports.unclear_order", order=order.id, words=quoted(order.unclear))
        for order in orders
        if order.unclear
    ]
    theirs = select(Refund).filter_by(person_id=person_id).order_by(Refund.id.desc())
    lines = [*map(for_admins, await tx.scalars(theirs.limit(SHOWN))), *unclear[:SHOWN]]
    return joined(lines) if lines else None
