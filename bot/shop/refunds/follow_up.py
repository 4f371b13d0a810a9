"""What is left after an approval: goods to receive, money to send, a gateway to wait for."""

from contextlib import suppress
from datetime import timedelta

from bot.api import (
    Card,
    Context,
    Declined,
    Failed,
    Flow,
    Later,
    Report,
    Text,
    quoted,
    tool,
    workflow,
)
from bot.clock import now
from bot.errors import OperatorError
from bot.locales import joined
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.refunds import ledger, payout, risks
from bot.shop.refunds.card import listed, shops_sum, title
from bot.shop.refunds.discrepancy import Discrepancy
from bot.shop.refunds.status_text import for_admins
from bot.shop.tables import Refund, RefundStage, Status
from bot.shop.texts import t

CHOICES = {
    RefundStage.GOODS: ("received", "now", "cancel"),
    RefundStage.DUE: ("paid", "cancel"),
    RefundStage.FAILED: ("retry", "paid", "cancel"),
    RefundStage.NEEDS_REVIEW: ("same", "anyway", "also", "cancel"),
    RefundStage.UNKNOWN: ("look", "went", "lost"),
}
"""What an admin can say about a refund at each stage."""
_DENYING = ("lost", "paid", "cancel", "same", "also")
"""These say that our gateway paid nothing, so it is asked first."""

FIRST_LOOK, SLOWEST_LOOK = timedelta(minutes=1), timedelta(hours=6)
PATIENCE = timedelta(days=10)
"""With a refund that the gateway calls pending. Then the admins are asked."""


@workflow(steps=400)
def settle_refund(flow: Flow) -> None:
    while (stage := flow.call(refund_stage, key=flow.goal)) not in (
        RefundStage.PAID,
        RefundStage.CANCELLED,
    ):
        with suppress(Declined, Failed):
            flow.call(
                await_gateway if stage == RefundStage.PROCESSING else ask_admins, key=flow.goal
            )


@tool(read_only=True)
async def refund_stage(ctx: Context, key: str) -> RefundStage:
    """What an approved refund waits for."""
    async with ctx.read() as tx:
        return (await ledger.by_key(tx, key)).stage


@tool(repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def await_gateway(ctx: Context, key: str) -> Report:
    """Follow a refund that the gateway has accepted, less and less often, to its end."""
    refund = await payout.advance(ctx, key)
    if refund.stage == RefundStage.PROCESSING:
        waited = now() - refund.events[-1].at
        if waited < PATIENCE:
            raise Later(min(max(waited / 2, FIRST_LOOK), SLOWEST_LOOK).total_seconds())
        async with ctx.write() as tx:
            refund = await ledger.by_key(tx, key)
            if refund.stage == RefundStage.PROCESSING:
                ledger.record_event(refund, Status.UNKNOWN, note=f"Pending for {waited.days} days.")
    return payout.report(refund)


@tool(needs_approval=True, repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def ask_admins(ctx: Context, key: str, choice: str = "") -> Report:
    """Have an admin move an approved refund on."""
    obstacle = await _obstacle(ctx, key) if choice in _DENYING else None
    if obstacle is None:
        await _apply(ctx, key, choice)
    refund = await payout.advance(ctx, key)
    news = payout.report(refund)
    unchanged = choice in CHOICES.get(refund.stage, ())
    return Report(None if unchanged else news.user, joined([obstacle, news.admins]))


@ask_admins.on_request
async def _task(ctx: Context, key: str, choice: str) -> Card:
    async with ctx.write() as tx:
        discrepancy = await Discrepancy.of(tx, await ledger.by_key(tx, key))
        discrepancy.stop_if_unsafe()
        refund, order = discrepancy.refund, discrepancy.balance.order
        warnings = await risks.warnings(tx, discrepancy.balance, refund.person_id)
    note, lowered = refund.events[-1].note, ledger.latest(refund, "lowered")
    labels = {name: _label(name, discrepancy) for name in _open(discrepancy)}
    payer = lookup.payer(ctx, order)
    pays = t("does.pay", payer=payer) if payer else t("does.pay_by_hand")
    lines = [
        _situation(discrepancy),
        t("task.customer", email=quoted(order.email)),
        *warnings,
        for_admins(refund) if lowered else None,
        t("card.returned", items=listed(refund.items)) if refund.items else None,
        shops_sum(order),
        quoted(note) if note else None,
        "",
        *(joined([label, _effect(name, refund, pays)], ": ") for name, label in labels.items()),
    ]
    return Card(title(refund), joined(lines), choices=labels)


def _situation(discrepancy: Discrepancy) -> Text:
    refund, currency = discrepancy.refund, discrepancy.balance.order.currency
    if refund.stage != RefundStage.NEEDS_REVIEW:
        return t(f"task.{refund.stage}", gateway=refund.gateway, reference=refund.reference)
    if not discrepancy.is_unsafe:
        return t("task.cleared")
    due, external = money(discrepancy.due, currency), discrepancy.new_external_amount
    causes = [
        t("task.unclear", words=quoted(discrepancy.unclear)) if discrepancy.unclear else None,
        t("task.unpriced") if discrepancy.unpriced else None,
        t("task.external", amount=money(external, currency), due=due) if external else None,
    ]
    return joined(
        [t("task.needs_review"), joined(causes) if any(causes) else t("task.left", due=due)]
    )


def _label(choice: str, discrepancy: Discrepancy) -> Text:
    return t(
        "button.go_ahead"
        if choice == "anyway" and not discrepancy.new_external_amount
        else f"button.{choice}"
    )


def _effect(choice: str, refund: Refund, pays: Text) -> Text:
    """Say what a button does. `pays` says how this order's money goes out."""
    if choice == "anyway" and refund.awaits_goods:
        return t("does.wait")
    return pays if choice in ("received", "now", "retry", "anyway") else t(f"does.{choice}")


def _open(discrepancy: Discrepancy) -> list[str]:
    amount = discrepancy.refund.amount
    possible = {
        "same": amount <= discrepancy.new_external_amount,
        "anyway": amount <= discrepancy.due,
    }
    return [name for name in CHOICES.get(discrepancy.refund.stage, ()) if possible.get(name, True)]


async def _obstacle(ctx: Context, key: str) -> Text | None:
    try:
        return t("task.alive") if await payout.went_after_all(ctx, key) else None
    except OperatorError as error:
        return t("task.unchecked", cause=quoted(str(error)))


async def _apply(ctx: Context, key: str, choice: str) -> None:
    """A choice that the refund has outgrown does nothing, and a new card follows."""
    if choice == "paid":
        async with ctx.read() as tx:
            number = (await ledger.by_key(tx, key)).order_id
        await lookup.refresh(ctx, number)
    async with ctx.write() as tx:
        refund, by = await ledger.by_key(tx, key), ctx.decided_by
        discrepancy = await Discrepancy.of(tx, refund)
        if choice == "paid":
            discrepancy.stop_if_unsafe()
        if choice not in _open(discrepancy):
            return
        if choice in ("paid", "retry", "same", "also"):
            refund.gateway = refund.gateway_id = None
        match choice:
            case "received" | "now":
                refund.awaits_goods = False
                ledger.record_event(
                    refund, "goods_waived" if choice == "now" else "goods_received", by
                )
            case "retry":
                refund.status = Status.APPROVED
                ledger.record_event(refund, "retried", by)
            case "anyway":
                discrepancy.mark_separate_refund()
                ledger.record_event(refund, "confirmed", by, discrepancy.balance.order.unclear)
            case "also":
                discrepancy.mark_separate_refund()
                ledger.record_event(refund, Status.PAID, by)
            case "same":
                discrepancy.mark_same_refund(by)
                ledger.record_event(refund, Status.PAID, by)
            case "paid" | "went":
                ledger.record_event(refund, Status.PAID, by)
            case "lost":
                ledger.record_event(refund, Status.FAILED, by)
            case "cancel":
                ledger.record_event(refund, Status.CANCELLED, by)
