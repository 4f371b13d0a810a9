"""The card of a case, with all that an admin needs to settle it."""

from pydantic import BaseModel, PositiveInt
from sqlalchemy import select

from bot.api import Amendment, Card, Context, Text
from bot.locales import joined
from bot.shop.cases.conditions import Conditions, OrderState
from bot.shop.cases.table import Case
from bot.shop.money import money
from bot.shop.orders import lookup, subjects
from bot.shop.refunds import risks, status_text
from bot.shop.refunds.card import EARLIER_SHOWN, age_line, customer_line, shop_refunded_line
from bot.shop.refunds.quotes import bought, listed
from bot.shop.tables import CustomerEmail
from bot.shop.texts import t
from bot.store.database import Tx


class Request(BaseModel, frozen=True):
    """These are the arguments of `ask_admins`, as a run stores them."""

    kind: str
    title: Text
    order: str | None = None
    details: Text | None = None
    items: dict[str, PositiveInt] = {}
    urgent: bool = False
    conditions: Conditions = Conditions()
    cancels: bool = False
    approve: Text | None = None
    approved: Text | None = None
    needs_answer: bool = False


async def card(
    tx: Tx, ctx: Context, request: Request, case: Case, state: OrderState | None
) -> Card:
    lines = [
        t("case.dont_ship") if request.conditions.unshipped else None,
        t("case.items", items=listed(case.items)) if case.items else None,
        request.details,
        *(await _about_order(tx, ctx, request, state) if state else ()),
        request.approve or t("case.approve"),
        t("case.approve_replaces") if request.conditions.replaces else None,
    ]
    message = Amendment(t("case.with_message"), t("case.write_message", title=request.title))
    sent = None
    if request.needs_answer:
        question = t("case.write_answer", title=request.title)
        message = Amendment(t("case.answer"), question, required=True)
        sent = t("case.passed_on", title=request.title)
    return Card(
        request.title,
        joined(lines),
        amendment=message,
        urgent=request.urgent,
        acknowledgement=sent,
        unrelated=await subjects.unrelated(tx, ctx, request.order) if request.order else (),
    )


async def _about_order(
    tx: Tx, ctx: Context, request: Request, state: OrderState
) -> list[Text | None]:
    balance, order = state.balance, state.balance.order
    cases = select(Case).filter_by(order_id=order.id).order_by(Case.id)
    cases = cases.where(Case.key.not_in([refund.key for refund in balance.refunds]))
    earlier = [
        *map(status_text.for_admins, balance.refunds[-EARLIER_SHOWN:]),
        *map(status_text.case_for_admins, (await tx.scalars(cases)).all()[-EARLIER_SHOWN:]),
    ]
    day = order.delivered_on or order.shipped_on
    progress = [t(f"case.is_{state.progress}"), t("case.on", date=day) if day else None]
    return [
        await risks.doubtful_proof(tx, order, ctx.user.id),
        await risks.lost_in_a_restore(tx, order) if request.conditions.replaces else None,
        customer_line(order, await tx.get_one(CustomerEmail, (ctx.user.id, order.email))),
        t("card.total", total=money(order.total, order.currency)),
        t("card.bought", items=listed(bought(order))) if order.items else None,
        t("case.is_cancelled") if order.cancelled else joined(progress, " "),
        t("case.is_unpaid") if order.unpaid else None,
        joined([t("case.earlier"), *earlier]) if earlier else None,
        shop_refunded_line(order),
        t("card.same_items") if request.conditions.replaces and balance.external_refunded else None,
        age_line(order),
        lookup.link(ctx, order),
    ]
