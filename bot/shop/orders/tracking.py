"""The *Where is it* workflow, which ends in an order's tracking or in a lost-parcel case."""

from dataclasses import dataclass

from bot.api import Context, Flow, Text, Verdict, tool, workflow
from bot.clock import now
from bot.locales import joined
from bot.shop.cases.cancel import cancel_order
from bot.shop.cases.claim import MONEY, settle
from bot.shop.cases.conditions import OrderState, order_facts
from bot.shop.cases.items import pick_items
from bot.shop.cases.kinds import CANCEL, LATE_REPLACEMENT, LOST_PARCEL, REPLACEMENT, SENDS_GOODS
from bot.shop.cases.mentions import says_of_goods
from bot.shop.cases.request import ask_admins
from bot.shop.cases.table import Case
from bot.shop.orders import lookup
from bot.shop.orders.identify import identify
from bot.shop.orders.ownership import own_order
from bot.shop.orders.whereabouts import Lateness, Whereabouts
from bot.shop.parcels import Progress
from bot.shop.refunds import ledger, policy_file, status_text
from bot.shop.tables import Status
from bot.shop.texts import t

REPORT_LOST = "report"
"""The key of the button under an order's status, with which a customer reports it lost."""
_STILL_TO_COME = (Lateness.UNSHIPPED, Lateness.NOT_DUE)


@dataclass(frozen=True)
class Tracking:
    text: Text
    lateness: Lateness
    progress: Progress
    reports: list[Verdict]
    """The status of each of the customer's lost-parcel cases on this order."""
    items: dict[str, int]
    """The quantity of each item that is neither refunded nor replaced, by name."""
    is_split: bool
    resent: bool
    """If true, the shop has agreed to send other goods, of which the bot has no tracking."""
    remedy_waits: bool
    """If true, the customer's request for a refund or a replacement is undecided."""


@workflow(available=lookup.exist, steps=150)
def order_status(flow: Flow) -> Text | None:
    if (order := identify(flow)) is None:
        return None
    found = flow.call(track_order, order=order)
    # Earlier messages do not count, because they may be about another order.
    lateness, said = found.lateness, "\n".join([flow.goal, *flow.said.after])
    is_awaited = says_of_goods(said, "not_here")
    is_missing = says_of_goods(said, "lost") or (is_awaited and lateness not in _STILL_TO_COME)
    if found.resent:
        return _after_replacement(flow, order, found)
    if lateness == Lateness.CLOSED or (found.remedy_waits and Verdict.APPROVED in found.reports):
        return found.text
    if Verdict.PENDING in found.reports and not is_missing:
        return joined([found.text, t("lost.waiting")], "\n\n")
    if is_missing or (lateness == Lateness.LATE and not found.reports):
        flow.say(found.text)
    elif lateness == Lateness.UNSHIPPED or (lateness == Lateness.NOT_DUE and not is_awaited):
        return found.text
    elif lateness == Lateness.DELIVERED:  # A typed "ok" must not dispute the delivery.
        flow.choose(found.text, {REPORT_LOST: t("lost.button")})
    else:
        question = joined([found.text, t("lost.offer")], "\n\n")
        flow.choose(question, {REPORT_LOST: t("lost.button")}, yes=REPORT_LOST)
    return _report(flow, order, found)


@tool(repeatable=True, timeout=180)
async def track_order(ctx: Context, order: str) -> Tracking:
    """Return the delivery status and the tracking of one of the customer's orders."""
    await lookup.refresh(ctx, order)
    policy = policy_file.or_defaults(ctx.home)
    async with ctx.read() as tx:
        found = await own_order(tx, ctx, order)
        state = await OrderState.of(tx, ctx.home, found)
        cases = await Case.of_order(tx, found.id, person_id=ctx.user.id)
    refunds = [each for each in state.balance.refunds if each.person_id == ctx.user.id]
    asked = [each for each in refunds if each.status == Status.PENDING]
    granted = ledger.reserving(refunds)
    approved = [case for case in cases if case.status == Verdict.APPROVED]
    resent = [case for case in approved if case.kind in SENDS_GOODS]
    waiting = [x for x in cases if x.kind in SENDS_GOODS and x.status == Verdict.PENDING]

    where = Whereabouts(found, state.today, policy.transit_days)
    known_on = policy.day_of(found.as_of)
    may_have_moved = known_on < state.today and where.lateness != Lateness.DELIVERED
    age = t("order.as_of", date=known_on) if may_have_moved else None
    text: Text = joined([where.text(), age], "\n\n")
    closed = state.closed
    if state.progress == Progress.UNSHIPPED and where.lateness != Lateness.CLOSED:
        # The shop's data learns of the desk's own decisions only at the next import.
        whole = [case.kind for case in approved if not case.items]
        if CANCEL in whole or any(refund.cancels for refund in granted):
            closed = t("cancel.approved", order=found.id)
        text = closed or text
    remedies = [
        *map(status_text.for_customer, [*granted, *asked][-status_text.SHOWN :]),
        *(
            t("lost.resent", title=x.title, date=policy.day_of(x.closed_at or now()))
            for x in resent
        ),
        *(t("status.case_pending", title=case.title) for case in waiting),
    ]
    return Tracking(
        text=joined([text, *remedies], "\n\n"),
        lateness=Lateness.CLOSED if closed else where.lateness,
        progress=state.progress,
        reports=[Verdict(case.status) for case in cases if case.kind == LOST_PARCEL],
        items=dict(state.balance.kept),
        is_split=len(found.parcels) > 1,
        resent=bool(resent),
        remedy_waits=bool(asked or waiting),
    )


def _after_replacement(flow: Flow, order: str, found: Tracking) -> Text | None:
    """Let the customer say which they miss: the new goods, or the rest of the order."""
    choices = {"ask": t("lost.button_resent")}
    if found.lateness != Lateness.CLOSED:
        choices[REPORT_LOST] = t("lost.button")
    if flow.choose(found.text, choices) == REPORT_LOST:
        return _report(flow, order, found)
    title, details = t("lost.resent_title", order=order), t("lost.details", told=found.text)
    _ask_for_answer(flow, LATE_REPLACEMENT, title, order, details)
    return None


def _report(flow: Flow, order: str, found: Tracking) -> Text | None:
    """Ask the admins to look for the parcel. If they have done so, ask for goods or money."""
    unshipped, told = found.progress == Progress.UNSHIPPED, t("lost.details", told=found.text)
    if Verdict.APPROVED not in found.reports:
        ask_admins(
            flow,
            LOST_PARCEL,
            t("lost.title", order=order),
            order=order,
            details=told,
            undelivered=True,
            approve=t("lost.approve"),
            approved=t("lost.approved_unshipped" if unshipped else "lost.approved", order=order),
        )
    elif unshipped:  # With a replacement or a claim, the shop might still send the order itself.
        return cancel_order(flow, flow.call(order_facts, order=order))
    elif found.progress == Progress.PARTLY_SHIPPED or (found.is_split and not found.items):
        details = joined([t("lost.again"), told])
        _ask_for_answer(flow, LOST_PARCEL, t("lost.again_title", order=order), order, details)
    else:
        items = pick_items(flow, found.items, t("lost.which")) if found.is_split else found.items
        settle(
            flow,
            order,
            items,
            whole=items == found.items,
            reason=flow.goal,
            undelivered=True,
            remedies=(REPLACEMENT, MONEY),
        )
    return None


def _ask_for_answer(flow: Flow, kind: str, title: Text, order: str, details: Text) -> None:
    ask_admins(
        flow,
        kind,
        title,
        order=order,
        details=details,
        approve=t("lost.answer"),
        approved=t("lost.answered", order=order),
        needs_answer=True,
    )
