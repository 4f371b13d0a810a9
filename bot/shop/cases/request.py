"""The part "ask the admins": a stored request of any kind, with one card."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from bot.api import Card, Context, Flow, Refused, Report, Text, Verdict, quoted, tool
from bot.clock import now
from bot.locales import joined
from bot.runtime import approvals
from bot.runtime.actions import Attachment
from bot.runtime.plugins.code import UsageError, check_text
from bot.shop.cases.card import Request, card
from bot.shop.cases.conditions import Conditions, OrderState
from bot.shop.cases.table import Case
from bot.shop.orders import lookup
from bot.shop.orders.ownership import own_order
from bot.shop.refunds import policy_file
from bot.shop.setup import practice
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.tables import Approval, Step


def ask_admins(
    flow: Flow,
    kind: str,
    title: Text,
    *,
    order: str | None = None,
    details: Text | None = None,
    items: Mapping[str, int] | None = None,
    urgent: bool = False,
    unshipped: bool = False,
    undelivered: bool = False,
    replaces: bool = False,
    cancels: bool = False,
    approve: Text | None = None,
    approved: Text | None = None,
    needs_answer: bool = False,
) -> None:
    """Send the admins one card, and return once it is approved. Raise `Declined` or `Refused`.

    `approve` tells the admins what their approval means, and `approved` is what the customer is
    then told. `unshipped`, `undelivered` and `replaces` are the `Conditions`. With `cancels`, an
    approval cancels the order in a live shop. With `needs_answer`, an admin approves by typing a
    message to the customer.

    If the same request waits already, its card gets the customer's new words and files instead,
    and `Refused` says so.
    """
    check_text(title, "a request's title")
    for name, text in ("details=", details), ("approve=", approve), ("approved=", approved):
        check_text(text, name, optional=True)
    if not isinstance(kind, str) or not isinstance(order, str | None):
        raise UsageError("ask_admins takes the kind and the order's number as strings")
    if order is None and (unshipped or undelivered or replaces or cancels):
        raise UsageError("ask_admins needs order= to check or change an order")
    request = Request(
        kind=kind,
        title=title,
        order=order,
        details=details,
        items=dict(items or {}),
        urgent=urgent,
        conditions=Conditions(unshipped or cancels, undelivered, replaces),
        cancels=cancels,
        approve=approve,
        approved=approved,
        needs_answer=needs_answer,
    )
    join_waiting(flow, request)
    flow.call(open_case, request=request)


def join_waiting(flow: Flow, request: Request) -> None:
    """If the same request waits already, add to its card and raise `Refused`."""
    if flow.call(join_case, request=request, words=flow.said.words, files=flow.said.files):
        raise Refused(t("case.joined", title=request.title))


@tool(repeatable=True)
async def join_case(
    ctx: Context, request: Request, words: list[str], files: list[Attachment]
) -> bool:
    """Add to the same request's card, if one waits. Return whether one does."""
    theirs = select(Case, Approval).join(Step, Step.key == Case.key).join(Approval)
    alike = Case.person_id == ctx.user.id, Case.kind == request.kind, Case.status == Verdict.PENDING
    async with ctx.write() as tx:
        number = request.order and (await own_order(tx, ctx, request.order)).id
        for case, approval in await tx.execute(theirs.where(*alike, Case.order_id == number)):
            if (case.title, case.items) == (request.title, request.items):
                await approvals.add_notes(tx, approval, words, files)
                return True
    return False


@tool(needs_approval=True, repeatable=True, timeout=400)
async def open_case(ctx: Context, request: Request, answer: str = "") -> Report:
    """Ask the shop's staff to do something for the customer."""
    async with ctx.read() as tx:
        number = (await Case.by_key(tx, ctx.key)).order_id
    note = await _confirm_in_shop(ctx, request, number) if number else None
    told = request.approved or t("case.approved", title=request.title)
    message = t("case.message", words=quoted(answer, len(answer))) if answer else None
    return Report(joined([told, message]), joined([note, t("case.told", text=told)]))


@open_case.on_request
async def store_case(ctx: Context, request: Request, answer: str) -> Card:
    case = Case(key=ctx.key, kind=request.kind, title=request.title, items=request.items)
    case.person_id, state = ctx.user.id, None
    async with ctx.write() as tx:
        if request.order:
            state = await OrderState.of(tx, ctx.home, await own_order(tx, ctx, request.order))
            state.record_in(case, request.conditions)
            state.require(request.conditions, case)
        made = await card(tx, ctx, request, case, state)
        if state:
            practice.refuse_request(state.balance.order, made)
        tx.add(case)
    return made


@open_case.on_amend
async def _add_message(ctx: Context, words: str, **_: Any) -> dict[str, str]:
    return {"answer": words}


@open_case.on_decision
async def _decide(ctx: Context, verdict: Verdict, request: Request, answer: str) -> None:
    """Record the decision. An approval checks the conditions in the same transaction."""
    async with ctx.write() as tx:
        case = await Case.by_key(tx, ctx.key)
        if verdict == Verdict.APPROVED and case.order_id:
            order = await tx.get_one(Order, case.order_id)
            (await OrderState.of(tx, ctx.home, order)).require(request.conditions, case)
            if request.conditions.replaces:
                order.replacements = (order.replacements or {}) | {case.key: case.items}
        case.status, case.closed_at = verdict, now()


async def _confirm_in_shop(ctx: Context, request: Request, number: str) -> Text | None:
    """Check an approved case against the live shop, which no transaction may wait for.

    Return a line for the admins, or cancel the case and raise `Refused`.
    """
    if request.conditions == Conditions():
        return None
    if request.cancels:
        if (outcome := await lookup.cancel(ctx, number, policy_file.today(ctx.home))) != "shipped":
            return t(f"case.{outcome}")
    elif not await lookup.refresh(ctx, number):
        return t("case.unchecked")
    async with ctx.write() as tx:
        case, order = await Case.by_key(tx, ctx.key), await tx.get_one(Order, number)
        before = order.replacements or {}
        order.replacements = {key: items for key, items in before.items() if key != case.key}
        state = await OrderState.of(tx, ctx.home, order)
        if obstacle := state.obstacle(request.conditions, case):
            case.status = Verdict.CANCELLED
        else:
            order.replacements = before or None
    if obstacle:
        raise Refused(obstacle)
    return None
