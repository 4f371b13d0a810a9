"""The card of a case, with all that an admin needs to settle it."""

from pydantic import BaseModel, PositiveInt

from bot.api import Amendment, Card, Context, Text
from bot.locales import joined
from bot.shop.cases.conditions import Conditions, OrderState
from bot.shop.cases.table import Case
from bot.shop.orders import card_lines, lookup, subjects
from bot.shop.orders.items import listed
from bot.shop.refunds import risks, status_text
from bot.shop.tables import CustomerEmail, Refund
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
    cases, shown = await Case.of_order(tx, order.id), status_text.SHOWN
    requests: list[Refund | Case] = [*balance.refunds[-shown:], *cases[-shown:]]
    earlier = [*map(status_text.for_admins, requests)]
    progress = card_lines.progress(state.progress, order.delivered_on or order.shipped_on)
    return [
        await risks.doubtful_proof(tx, order, ctx.user.id),
        await risks.lost_in_a_restore(tx, order) if request.conditions.replaces else None,
        card_lines.customer(order, await tx.get_one(CustomerEmail, (ctx.user.id, order.email))),
        card_lines.purchase(order),
        t("case.is_cancelled") if order.cancelled else progress,
        t("case.is_unpaid") if order.unpaid else None,
        joined([t("case.earlier"), *earlier]) if earlier else None,
        card_lines.refunded_in_shop(order),
        t("card.same_items") if request.conditions.replaces and balance.external_refunded else None,
        card_lines.age(order),
        lookup.link(ctx, order),
    ]
