"""The *Where is it* workflow, which ends in an order's tracking or in a lost-parcel case."""

import re
from dataclasses import dataclass

from sqlalchemy import select

from bot.api import Context, Flow, Text, Verdict, tool, workflow
from bot.clock import now
from bot.locales import joined
from bot.shop.cases.claim import settle
from bot.shop.cases.conditions import OrderState
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.cases.table import Case
from bot.shop.orders import lookup
from bot.shop.orders.identify import identify
from bot.shop.orders.ownership import own_order
from bot.shop.orders.whereabouts import Lateness, Whereabouts
from bot.shop.refunds import policy_file
from bot.shop.texts import t

LOST_PARCEL = "lost_parcel"
_STILL_TO_COME = (Lateness.UNSHIPPED, Lateness.NOT_DUE)


@dataclass(frozen=True)
class Tracking:
    text: Text
    lateness: Lateness
    reported: Verdict | None
    """The status of the customer's latest lost-parcel case on this order."""
    items: dict[str, int]
    """The quantity of each item that is neither refunded nor replaced, by name."""
    is_split: bool


@workflow(available=lookup.exist, steps=150)
def order_status(flow: Flow) -> Text | None:
    if (order := identify(flow)) is None:
        return None
    found = flow.call(track_order, order=order)
    # Earlier messages do not count, because they may be about another order.
    lateness, said = found.lateness, "\n".join([flow.goal, *flow.said.after])
    if lateness == Lateness.CLOSED:
        return found.text
    is_awaited = _says("not_here", said)
    is_missing = _says("lost", said) or (is_awaited and lateness not in _STILL_TO_COME)
    if found.reported == Verdict.PENDING and not is_missing:
        return joined([found.text, t("lost.waiting")], "\n\n")
    if is_missing or (lateness == Lateness.LATE and not found.reported):
        flow.say(found.text)
    elif lateness == Lateness.UNSHIPPED or (lateness == Lateness.NOT_DUE and not is_awaited):
        return found.text
    elif lateness == Lateness.DELIVERED:  # A typed "ok" must not dispute the delivery.
        flow.choose(found.text, {"report": t("lost.button")})
    else:
        question = joined([found.text, t("lost.offer")], "\n\n")
        flow.choose(question, {"report": t("lost.button")}, yes="report")
    _report(flow, order, found)
    return None


@tool(repeatable=True, timeout=180)
async def track_order(ctx: Context, order: str) -> Tracking:
    """Return the delivery status and the tracking of one of the customer's orders."""
    await lookup.refresh(ctx, order)
    policy = policy_file.or_defaults(ctx.home)
    async with ctx.read() as tx:
        found = await own_order(tx, ctx, order)
        state = await OrderState.of(tx, ctx.home, found)
        cases = select(Case.status).filter_by(person_id=ctx.user.id, order_id=found.id)
        status = await tx.scalar(cases.filter_by(kind=LOST_PARCEL).order_by(Case.id.desc()))
    today, known_on = policy.day_of(now()), policy.day_of(found.as_of)
    where = Whereabouts(found, today, policy.transit_days)
    may_have_moved = known_on < today and where.lateness != Lateness.DELIVERED
    age = t("order.as_of", date=known_on) if may_have_moved else None
    return Tracking(
        text=joined([where.text(), age], "\n\n"),
        lateness=Lateness.CLOSED if state.closed else where.lateness,
        reported=Verdict(status) if status else None,
        items=dict(state.balance.kept),
        is_split=len(found.parcels) > 1,
    )


def _report(flow: Flow, order: str, found: Tracking) -> None:
    """Ask the admins to look for the parcel. If they have done so, ask for goods or money."""
    if found.reported == Verdict.APPROVED and (found.items or not found.is_split):
        items = pick_items(flow, found.items, t("lost.which")) if found.is_split else found.items
        settle(flow, order, items, whole=items == found.items, reason=flow.goal)
        return
    ask_admins(
        flow,
        LOST_PARCEL,
        t("lost.title", order=order),
        order=order,
        details=t("lost.details", told=found.text),
        undelivered=True,
        approve=t("lost.approve"),
        approved=t("lost.approved", order=order),
    )


def _says(phrases: str, message: str) -> bool:
    """Return whether the message has one of the phrases, in a clause that is about the goods.

    "I never received the tracking email" does not say that the parcel is lost.
    """
    clauses = re.split(r"[,;.!?\n]", message.replace("’", "'"))
    phrase, notice = (rf"(?i)\b{t.any_word(name)}\b" for name in (phrases, "notices"))
    return any(re.search(phrase, each) and not re.search(notice, each) for each in clauses)
