"""Updating the admins' cards when an import or the live shop changes an order."""

from datetime import timedelta
from pathlib import Path
from typing import NoReturn

from sqlalchemy import String, cast, select

from bot.api import Card, Context, Flow, Report, Text, tool, workflow
from bot.clock import now
from bot.locales import joined
from bot.runtime.approvals import Approvals, cards
from bot.shop.money import money
from bot.shop.orders import card_lines
from bot.shop.refunds import ledger, runs
from bot.shop.refunds.discrepancy import Discrepancy
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import ORDERS, Order, Refund, Status
from bot.shop.texts import t
from bot.store.database import Database, Tx
from bot.store.tables import Approval, Run, Step, Verdict

ASK_WITHIN = timedelta(days=90)
"""The admins are asked about an older refund only when its customer wants another."""


class Reconciler:
    def __init__(self, db: Database, approvals: Approvals) -> None:
        self._db, self._approvals, self._home = db, approvals, approvals.environment.home
        self._seen: set[tuple[object, ...]] = set()

    async def serve(self) -> NoReturn:
        await self._db.run_on(ORDERS, self._update_cards)

    async def _update_cards(self) -> None:
        """Update the cards of each order whose watched columns changed since the last call."""
        unpaid = Refund.status.in_([Status.PENDING, Status.APPROVED, Status.FAILED])
        not_by_shop = Refund.gateway.is_(None) | Refund.gateway.not_in(ledger.SHOP_GATEWAYS)
        paid = (Refund.status == Status.PAID) & not_by_shop
        matched = Refund.events.any(event="matched")
        watched = (
            select(Order.id, Order.total, Order.refunded, Order.refunded_at_gateway, Order.unpaid)
            .add_columns(Order.unclear_status, Order.unclear_cell, Order.splittable)
            .add_columns(Order.shipped_on, Order.delivered_on, Order.tracking_number)
            .add_columns(Order.fulfilled, Order.partly_shipped, Order.arrived)
            .add_columns(cast(Order.split, String))
            .add_columns(Refund.id, Refund.external_refunded, paid, matched)
            .join(Refund, Refund.order_id == Order.id)
            .where(unpaid | (paid & (Refund.approved_at > now() - ASK_WITHIN)))
        )
        async with self._db.read() as tx:
            rows = {tuple(row) for row in await tx.execute(watched)}
        for number in sorted({str(row[0]) for row in rows - self._seen}):
            await self._update_order(number)
        self._seen = rows

    async def _update_order(self, number: str) -> None:
        """Each card gets a transaction of its own, so that no tap waits for all of them."""
        its_refunds = select(Refund.key).filter_by(order_id=number)
        waiting = select(Approval.id).filter_by(verdict=Verdict.PENDING).join(Step).join(Run)
        async with self._db.read() as tx:
            tasks = list(await tx.scalars(waiting.where(runs.follows_up(its_refunds))))
        for task in tasks:
            async with self._db.write() as tx:
                approval = await tx.get(Approval, task)
                if approval and approval.verdict == Verdict.PENDING:
                    await self._approvals.refresh(tx, approval)
        async with self._db.write() as tx:
            await _warn_on_pending_card(tx, number, self._home)
            await ask_if_unmatched(tx, await tx.get_one(Order, number))


async def _warn_on_pending_card(tx: Tx, number: str, home: Path) -> None:
    """Add, replace or remove the line that says how the order has changed since its request."""
    pending = select(Refund, Approval).join(Step, Step.key == Refund.key).join(Approval)
    its = pending.where(Refund.order_id == number, Refund.status == Status.PENDING)
    undecided = its.where(Approval.verdict == Verdict.PENDING)
    for refund, approval in (await tx.execute(undecided)).all():
        changes = _changes(await Discrepancy.of(tx, refund, home))
        details = card_lines.with_changes(approval.card["details"], changes)
        if details != approval.card["details"]:
            approval.card = approval.card | {"details": details}
            await cards.update(tx, approval)


def _changes(discrepancy: Discrepancy) -> Text | None:
    if not discrepancy.is_unsafe:
        return None
    refund = discrepancy.refund
    cancels = discrepancy.unpriced or discrepancy.arrived or refund.amount > discrepancy.due
    if cancels or (discrepancy.shipped and not refund.is_withdrawal):
        effect = t("card.now_cancels")
    else:
        effect = t("card.now_waits" if discrepancy.shipped else "card.now_holds")
    return joined([*discrepancy.causes(), effect], " ")


async def ask_if_unmatched(tx: Tx, order: Order) -> bool:
    """Ask the admins whether the shop's refunded sum includes one of the ledger's paid refunds.

    Return whether quotes must wait for the answer.
    """
    if (refund := ledger.unmatched(order, await ledger.of_order(tx, order.id))) is None:
        return False
    if refund.status != Status.PAID:  # The question waits until Stripe's outcome is known.
        return True
    if all(run.workflow != compare_refunds.name for run in await runs.unfinished(tx, refund)):
        await runs.follow_up(tx, refund, compare_refunds.name)
    return True


@workflow()
def compare_refunds(flow: Flow) -> None:
    flow.call(match_refund, key=flow.goal)


@tool(needs_approval=True, repeatable=True)
async def match_refund(ctx: Context, key: str, choice: str = "") -> Report:
    """Record whether a paid refund is the one in the shop's own records."""
    async with ctx.write() as tx:
        discrepancy = await Discrepancy.of(tx, await ledger.by_key(tx, key), ctx.home)
        # An import may have lowered the shop's sum since the card was sent.
        if discrepancy.new_external_amount >= discrepancy.refund.amount:
            if choice == "same":
                discrepancy.mark_same_refund(ctx.decided_by)
            else:
                discrepancy.mark_separate_refund()
                ledger.record_event(discrepancy.refund, "separate", ctx.decided_by)
        balance = await OrderBalance.read(tx, discrepancy.refund.order_id)
    refunded = ledger.total(ledger.reserving(balance.refunds)) + balance.external_refunded
    return Report(None, t("task.matched", amount=money(refunded, balance.order.currency)))


@match_refund.on_request
async def _question(ctx: Context, key: str, choice: str) -> Card:
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, key)
        order = await tx.get_one(Order, refund.order_id)
    amount, paid = money(refund.amount, refund.currency), ledger.latest(refund, Status.PAID)
    day = (paid or refund.events[-1]).at
    how = (
        t("task.match_sent", amount=amount, date=day, payer=t(f"gateway.{refund.gateway}"))
        if refund.gateway
        else t("task.match_by_hand", amount=amount, date=day)
    )
    details = joined([card_lines.refunded_in_shop(order), joined([how, t("task.match")], " ")])
    choices = {"same": t("button.same_refund"), "another": t("button.another_refund")}
    return Card(t("task.match_title", order=order.id), details, choices=choices)
