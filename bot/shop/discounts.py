"""A discount on a paid order. It is asked for as a case, and paid as a refund in the ledger."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from bot.api import Amendment, Card, Context, Flow, Refused, Report, Text, Verdict, tool
from bot.clock import now
from bot.locales import joined
from bot.shop.cases.card import Request
from bot.shop.cases.mentions import stated
from bot.shop.cases.request import join_waiting, store_case
from bot.shop.cases.table import Case
from bot.shop.money import money, percentage, rounded
from bot.shop.orders import extract
from bot.shop.orders.items import listed
from bot.shop.orders.ownership import own_balance
from bot.shop.refunds import ledger, payout, policy_file, terms
from bot.shop.refunds.card import how_it_is_paid, typed_amount
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import DISCOUNT, Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx

SEND, DROP = "/send", "/drop"


def takes_discount(flow: Flow, order: str, *, instead: Text) -> bool:
    """If the customer wants only a part of the price, offer to ask. Return whether they did."""
    is_part = asks_for_part(flow.goal)
    if not is_part and (named := extract.sum_back(flow.goal)):
        is_part = flow.call(is_less_than_any_item, order=order, amount=named)
    return is_part and ask_for_discount(flow, order, instead=instead)


def asks_for_part(message: str) -> bool:
    """Return whether a message asks for a part of the price, as "can I have 10% back?" does."""
    return t.has_word(message, "part_of_price") or extract.percent_back(message) is not None


def ask_for_discount(flow: Flow, order: str, *, instead: Text) -> bool:
    """Ask the admins for a lower price on a proved order. Return False after a tap on `instead`.

    The customer is quoted nothing, because no rule of the shop entitles them to an amount.
    """
    buttons = {SEND: t("question.send"), DROP: instead}
    if flow.choose(t("question.ask_lower", order=order), buttons, yes=SEND, no=DROP) == DROP:
        return False
    amount, details = flow.call(named_discount, order=order, words=flow.said.text)
    title = t("question.title_lower", order=order)
    request = Request(kind=DISCOUNT, title=title, order=order, details=details)
    join_waiting(flow, request)
    flow.call(grant_discount, request=request, amount=amount)
    return True


@tool(read_only=True)
async def is_less_than_any_item(ctx: Context, order: str, amount: Decimal) -> bool:
    """Return whether an amount is too small to be the price of anything in an order."""
    async with ctx.read() as tx:
        balance = await own_balance(tx, ctx, order)
    prices = [balance.value({name: 1}) for name in balance.kept] or [balance.value({})]
    return amount < min(filter(None, prices), default=0)


@tool(read_only=True)
async def named_discount(
    ctx: Context, order: str, words: str
) -> tuple[Decimal | None, Text | None]:
    """Return the amount that the customer names, if the order allows it, and a line for admins."""
    async with ctx.read() as tx:
        balance = await own_balance(tx, ctx, order)
    currency = balance.order.currency
    if percent := extract.percent_back(words):
        kept = balance.kept
        items = {x: min(n or kept[x], kept[x]) for x, n in stated(words, kept).items()} or kept
        is_some = bool(items) and items != balance.order.bought and balance.can_price(items)
        amount = balance.value(items if is_some else {}) * percent / 100
        figures = {"percent": percentage(percent), "amount": money(amount, currency)}
        key = "question.share_of" if is_some else "question.share"
        line = t(key, items=listed(items), **figures)
    elif named := extract.sum_back(words):
        amount, line = named, t("question.sum", amount=money(named, currency))
    else:
        return None, None
    amount = rounded(amount, currency)
    return amount if 0 < amount <= _most(balance) else None, line


@tool(needs_approval=True, repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def grant_discount(ctx: Context, request: Request, amount: Decimal | None) -> Report:
    """Ask the shop to refund a part of an order's price. The customer keeps the goods."""
    refund = await payout.advance(ctx, ctx.key)
    report = payout.report(ctx, refund)
    told = joined([t("question.lowered", order=refund.order_id), report.user], " ")
    then = None if refund.status == Status.PAID else "settle_refund"
    return Report(joined([told, payout.reason(ctx)]), report.admins, then)


@grant_discount.on_request
async def _card(ctx: Context, request: Request, amount: Decimal | None) -> Card:
    async with ctx.write() as tx:
        balance = await own_balance(tx, ctx, request.order or "")
    order = balance.order
    if not _most(balance):
        raise Refused(t("refund.nothing_left"))
    pays = how_it_is_paid(ctx, order)
    if amount:
        approve = t("question.approve_named", amount=money(amount, order.currency), pays=pays)
    else:
        approve = t("question.approve_lower", pays=pays)
    made = await store_case(ctx, request.model_copy(update={"approve": approve}), "")
    most = money(_most(balance), order.currency)
    question = joined([t("question.how_much", order=order.id, most=most), t("card.add_reason")])
    label = t("question.set_amount")
    amendment = Amendment(label, question, extract.AMOUNT_ANSWER, required=amount is None)
    return replace(made, amendment=amendment)


@grant_discount.on_amend
async def _set_amount(ctx: Context, words: str, **_: Any) -> dict[str, Decimal]:
    async with ctx.read() as tx:
        balance = await balance_of_case(tx, ctx)
    return {"amount": typed_amount(words, _most(balance), balance.order.currency)}


@grant_discount.on_decision
async def _decide(ctx: Context, verdict: Verdict, amount: Decimal | None, **_: Any) -> None:
    """Record the decision. An approval enters the ledger in the same transaction."""
    async with ctx.write() as tx:
        case = await Case.by_key(tx, ctx.key)
        case.status, case.closed_at = verdict, now()
        if verdict != Verdict.APPROVED:
            return
        balance = await balance_of_case(tx, ctx)
        order, most = balance.order, _most(balance)
        if amount is None or amount > most:
            shrunk = t("refund.shrunk", due=money(most, order.currency))
            raise Refused(shrunk if most else t("refund.nothing_left"))
        refund = Refund(
            key=ctx.key,
            order_id=order.id,
            person_id=ctx.user.id,
            amount=amount,
            currency=order.currency,
            counted_on=policy_file.today(ctx.home),
            percent=terms.EVERYTHING,
            with_shipping=True,
            external_refunded=case.external_refunded,
            requested_at=case.requested_at,
            approved_at=now(),
        )
        ledger.record_event(refund, Status.PENDING, ctx.user.label, DISCOUNT)
        ledger.record_event(refund, Status.APPROVED, ctx.decided_by, ctx.reason)
        tx.add(refund)


async def balance_of_case(tx: Tx, ctx: Context) -> OrderBalance:
    """Return the balance of the order that this call of `grant_discount` is about."""
    return await OrderBalance.read(tx, (await Case.by_key(tx, ctx.key)).order_id or "")


def _most(balance: OrderBalance) -> Decimal:
    return balance.due(terms.EVERYTHING, True, {})
