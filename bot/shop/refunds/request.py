"""The tools that quote and request a refund, and the request's approval hooks."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt
from sqlalchemy import delete, select

from bot.api import Card, Context, Refused, Report, Verdict, tool
from bot.clock import now
from bot.locales import joined
from bot.shop.cases import kinds
from bot.shop.cases.table import Case
from bot.shop.money import money, rounded
from bot.shop.orders import lookup, subjects, tries
from bot.shop.orders.items import listed
from bot.shop.orders.ownership import own_balance
from bot.shop.parcels import Progress
from bot.shop.refunds import ledger, payout, policy_file, returns, risks, status_text, withdrawal
from bot.shop.refunds.card import MAX_REASON, card, explains_approve, typed_amount
from bot.shop.refunds.discrepancy import Discrepancy
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.refunds.quotes import OrderBalance, Quote
from bot.shop.refunds.reconcile import ask_if_unmatched
from bot.shop.setup import practice
from bot.shop.tables import CustomerEmail, DelayedRequest, Refund, RefundStage, Status
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Approval, Step


class RefundDetails(BaseModel):
    """The optional details that a customer can add to a request."""

    items: dict[str, PositiveInt] = {}
    claim: bool = False
    cancel: bool = False
    """If true, the customer wants the order, or only `items`, stopped before shipping."""
    lost: bool = False
    """If true, the claim is for goods that never came, so their delivery ends it."""
    reason: Annotated[str, Field(max_length=MAX_REASON)] = ""


@tool(repeatable=True, timeout=180)
async def quote_refund(ctx: Context, order: str, extras: RefundDetails | None = None) -> Quote:
    """Return the refund that is due on one of the customer's orders, and why."""
    policy, extras = policy_file.current(ctx), extras or RefundDetails()
    await lookup.refresh(ctx, order)
    async with ctx.write() as tx:
        balance = await _open_balance(tx, ctx, order)
        found = balance.order
        today = policy.day_of(now())
        undated = found.is_undated(today) or found.progress(today) == Progress.PARTLY_SHIPPED
        # If the shop's data delays the quote, the customer keeps today's date for the tiers.
        if await ask_if_unmatched(tx, found) or found.unclear or undated:
            await tries.keep_date(tx, ctx, found)
        return await _quote(tx, ctx, policy, balance, extras)


@tool(needs_approval=True, repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def request_refund(
    ctx: Context, order: str, amount: Decimal, extras: RefundDetails | None = None
) -> Report:
    """Ask the shop to refund one of the customer's orders."""
    refund = await payout.advance(ctx, ctx.key)
    report = payout.report(ctx, refund)
    asked = refund.asked
    lowered = t("status.lowered", asked=money(asked, refund.currency)) if amount < asked else None
    then = None if refund.status == Status.PAID else "settle_refund"
    goes_ahead = refund.stage in (RefundStage.DUE, RefundStage.PROCESSING, RefundStage.PAID)
    key = "cancel.approved_items" if refund.removes_items else "cancel.approved"
    is_stopped = goes_ahead and (refund.cancels or refund.removes_items)
    stopped = t(key, order=refund.order_id, items=listed(refund.items)) if is_stopped else None
    told = joined([stopped, report.user, lowered], " ")
    return Report(joined([told, payout.reason(ctx)]), report.admins, then)


@request_refund.on_request
async def _create_request(
    ctx: Context, order: str, amount: Decimal, extras: RefundDetails | None
) -> Card:
    policy, extras = policy_file.current(ctx), extras or RefundDetails()
    async with ctx.write() as tx:
        balance = await _open_balance(tx, ctx, order)
        found = balance.order
        quote = await _quote(tx, ctx, policy, balance, extras)
        if not 0 < amount <= quote.amount or amount != rounded(amount, quote.currency):
            raise Refused(t("refund.changed"))
        refund = Refund(
            key=ctx.key,
            order_id=found.id,
            person_id=ctx.user.id,
            amount=rounded(amount, quote.currency),
            currency=quote.currency,
            counted_on=quote.counted_on,
            percent=quote.percent,
            with_shipping=quote.with_shipping,
            external_refunded=balance.external_refunded,
            awaits_goods=policy.waits_for_goods(found, claim=extras.claim) and not quote.unsent,
            fee=quote.fee,
            unsent=quote.unsent and not extras.claim,
            cancels=extras.cancel and not quote.items,
            items=quote.items,
            claim=extras.claim,
            reason=extras.reason,
        )
        if extras.lost:
            refund.parcels_delivered = found.parcels_delivered(refund.items, policy.day_of(now()))
        warnings = await risks.warnings(tx, balance, ctx.user.id)
        needs_admin = warnings or extras.cancel
        refund.automatic = not needs_admin and await _is_automatic(tx, policy, balance, refund)
        ledger.record_event(refund, Status.PENDING, ctx.user.label)
        tx.add(refund)
        await tx.flush()
        acknowledgement = None
        if quote.withdrawal:
            acknowledgement = await withdrawal.acknowledge(tx, ctx, policy, refund, found)
        used = delete(DelayedRequest).filter_by(person_id=ctx.user.id, order_id=found.id)
        await tx.execute(used)
        customer = await tx.get_one(CustomerEmail, (ctx.user.id, found.email))
        unrelated = await subjects.unrelated(tx, ctx, found.id)
    made = card(ctx, policy, refund, balance, quote, customer, warnings)
    made = replace(made, acknowledgement=acknowledgement, unrelated=unrelated)
    practice.refuse_request(found, made)
    return made


@request_refund.on_amend
async def _lower(ctx: Context, words: str, **_: Any) -> dict[str, Decimal]:
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, ctx.key)
        most = min(refund.amount, (await OrderBalance.read(tx, refund.order_id)).allows(refund))
    return {"amount": typed_amount(words, most, refund.currency)}


@request_refund.on_decision
async def _decide(ctx: Context, verdict: Verdict, amount: Decimal, **_: Any) -> None:
    """Record the decision. An approval checks and reserves the balance in the same transaction."""
    async with ctx.write() as tx:
        refund = await ledger.by_key(tx, ctx.key)
        if verdict == Verdict.APPROVED:
            await _approve(tx, ctx, refund, amount)
        elif verdict == Verdict.CANCELLED and not ctx.decided_by:
            ledger.record_event(refund, "withdrawn", ctx.user.label)
            if refund.unsent:  # The card said not to ship, and its edit causes no notification.
                await ctx.tell_admins(t("card.may_ship", order=refund.order_id))
        by = "policy" if refund.automatic else ctx.decided_by
        ledger.record_event(refund, Status(verdict), by, ctx.reason)
        if refund.stage == RefundStage.GOODS:  # Do not ask for goods that may never be refunded.
            (await Discrepancy.of(tx, refund, ctx.home)).stop_if_unsafe()


async def _approve(tx: Tx, ctx: Context, refund: Refund, amount: Decimal) -> None:
    """Fix the amount and whether goods come back, or raise `Refused` if the order has changed."""
    policy = policy_file.or_defaults(ctx.home)
    balance = await OrderBalance.read(tx, refund.order_id)
    if refund.unsent and balance.order.has_left(policy.day_of(now()), refund.items):
        if not refund.is_withdrawal:
            raise Refused(t("refund.has_left"))
        returns.expect_goods(refund, policy)
    if (await Discrepancy.of(tx, refund, ctx.home)).arrived:
        raise Refused(t("case.arrived", order=refund.order_id))
    if not balance.can_price(refund.items):
        raise Refused(t("refund.unpriced"))
    if amount > (due := balance.allows(refund)):
        shrunk = t("refund.shrunk", due=money(due, refund.currency))
        raise Refused(shrunk if due else t("refund.nothing_left"))
    if amount < refund.amount:
        refund.amount = amount
        ledger.record_event(refund, "lowered", ctx.decided_by)
    refund.approved_at = now()
    if not (refund.automatic or await _card_explained_approve(tx, refund)):
        refund.awaits_goods |= policy.waits_for_goods(balance.order, claim=refund.claim)
    # A shop that neither waits for goods nor gives an address may not want them back.
    takes_back = policy.takes_back(balance.order, claim=refund.claim)
    if refund.awaits_goods or (takes_back and policy.return_address and not refund.unsent):
        returns.set_deadline(refund, policy)


async def _card_explained_approve(tx: Tx, refund: Refund) -> bool:
    """Return whether the request's card told the admin what Approve does.

    The cards of the first release did not, and that release paid without waiting for the goods.
    """
    stored = select(Approval.card).join(Step).where(Step.key == refund.key)
    return explains_approve((await tx.scalars(stored)).one()["details"])


async def _open_balance(tx: Tx, ctx: Context, number: str) -> OrderBalance:
    balance = await own_balance(tx, ctx, number)
    for refund in balance.refunds:
        if refund.status == Status.PENDING and refund.person_id == ctx.user.id:
            if refund.is_withdrawal:
                raise Refused(status_text.with_instructions(ctx, refund))
            waiting = t("refund.waiting", order=refund.order_id)
            raise Refused(joined([waiting, returns.instructions(ctx, refund)]))
    return balance


async def _quote(
    tx: Tx, ctx: Context, policy: RefundPolicy, balance: OrderBalance, extras: RefundDetails
) -> Quote:
    """Work out the quote, and add what this customer and others have already asked for."""
    others = {refund.status for refund in balance.refunds if refund.person_id != ctx.user.id}
    kept = await tries.kept_date(tx, ctx, balance.order)
    first_tried = policy.day_of(kept) if kept else None
    today, items, claim, cancel = policy.day_of(now()), extras.items, extras.claim, extras.cancel
    quote = balance.quote(policy, today, items, claim=claim, cancel=cancel, first_tried=first_tried)
    if Status.PENDING in others:  # An order has one open request at a time.
        await tries.keep_date(tx, ctx, balance.order)
        why = t("refund.other_waiting")
        nothing: dict[str, Any] = {"claimable": False, "stoppable": False, "returnable": {}}
        return replace(quote, amount=Decimal(0), why=why, advice=None, **nothing)
    notes = [quote.advice] if quote.advice else []
    if quote.amount and policy.waits_for_goods(balance.order, claim=claim) and not quote.unsent:
        notes += [t("policy.goods_first"), t(f"return.{policy.return_postage}_pays")]
    if contested := not others.isdisjoint(ledger.RESERVING):
        notes.append(t("refund.other_refunded"))
    cases = await Case.of_order(tx, balance.order.id, person_id=ctx.user.id)
    claims = [case for case in cases if case.kind in (kinds.REPLACEMENT, kinds.PART)]
    losses = [x for x in cases if x.kind == kinds.LOST_PARCEL and x.status != Verdict.CANCELLED]
    delivered = balance.order.parcels_delivered((), today)
    return replace(
        quote,
        advice=joined(notes) if notes else None,
        contested=contested,
        under_way=status_text.under_way(ctx, balance.refunds),
        reported=next((x.items for x in claims if x.status == Verdict.PENDING), None),
        missed=any(case.parcels_delivered == delivered for case in losses),
    )


async def _is_automatic(
    tx: Tx, policy: RefundPolicy, balance: OrderBalance, refund: Refund
) -> bool:
    """Return whether the policy approves this refund without an admin.

    Write transactions run one at a time, so two requests cannot together exceed the daily cap.
    """
    limits = policy.automatic
    if limits is None or refund.claim or refund.currency != limits.currency:
        return False
    if refund.items and ledger.unmatched_amount(balance.order, balance.refunds):
        return False  # The external refund may have been for the same items.
    # A customer must not avoid a rejection or the limit by asking again for smaller amounts.
    setbacks = Status.REJECTED, Status.CANCELLED, "lowered"
    if any(ledger.latest(earlier, *setbacks) for earlier in balance.refunds):
        return False
    if balance.refunded + refund.amount > limits.up_to:
        return False
    last_day = Refund.approved_at > now() - timedelta(days=1)
    recent = list(await tx.scalars(select(Refund).where(Refund.automatic, last_day)))
    return ledger.total(recent) + refund.amount <= limits.daily_cap
