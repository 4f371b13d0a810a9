"""The steps after an approval: receiving the goods, paying, and waiting for a gateway."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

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
from bot.shop.money import minor_unit, money
from bot.shop.orders import card_lines, lookup
from bot.shop.refunds import ledger, payout, policy_file, returns, risks
from bot.shop.refunds.card import how_it_is_paid, items_line, lowering, title, typed_amount
from bot.shop.refunds.discrepancy import Discrepancy
from bot.shop.refunds.status_text import for_admins
from bot.shop.tables import RefundStage, Status
from bot.shop.texts import t

CHOICES = {
    RefundStage.GOODS: ("received", "now", "cancel"),
    RefundStage.DUE: ("paid", "cancel"),
    RefundStage.FAILED: ("retry", "paid", "cancel"),
    RefundStage.NEEDS_REVIEW: ("same", "anyway", "also", "cancel"),
    RefundStage.UNKNOWN: ("look", "went", "lost"),
}
"""The buttons that an admin can be offered at each stage of a refund."""
LOWERABLE = RefundStage.GOODS, RefundStage.DUE
"""At these stages an admin can also type a lower amount, which is the choice `less`."""
_ASSUME_UNPAID = ("less", "lost", "paid", "cancel", "same", "also")
"""These choices imply that the gateway paid nothing, so the gateway is checked first."""

FIRST_POLL, SLOWEST_POLL = timedelta(minutes=1), timedelta(hours=6)
MAX_PENDING = timedelta(days=10)
"""If a gateway calls a refund pending for this long, the admins are asked about it."""


@workflow(steps=400)
def settle_refund(flow: Flow) -> None:
    key, settled = flow.goal, (RefundStage.PAID, RefundStage.CANCELLED)
    while (stage := flow.call(refund_stage, key=key)) not in settled:
        with suppress(Declined, Failed):
            flow.call(await_gateway if stage == RefundStage.PROCESSING else ask_admins, key=key)


@tool(read_only=True)
async def refund_stage(ctx: Context, key: str) -> RefundStage:
    """Return what an approved refund is waiting for."""
    async with ctx.read() as tx:
        return (await ledger.by_key(tx, key)).stage


@tool(repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def await_gateway(ctx: Context, key: str) -> Report:
    """Poll the gateway, at growing intervals, until a pending refund is paid or has failed."""
    refund = await payout.advance(ctx, key)
    if refund.stage == RefundStage.PROCESSING:
        waited = now() - refund.events[-1].at
        if waited < MAX_PENDING:
            raise Later(min(max(waited / 2, FIRST_POLL), SLOWEST_POLL).total_seconds())
        async with ctx.write() as tx:
            refund = await ledger.by_key(tx, key)
            if refund.stage == RefundStage.PROCESSING:
                ledger.record_event(refund, Status.UNKNOWN, note=f"Pending for {waited.days} days.")
    return payout.report(ctx, refund)


@tool(needs_approval=True, repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def ask_admins(
    ctx: Context, key: str, choice: str = "", amount: Decimal | None = None
) -> Report:
    """Ask an admin for the next step of an approved refund, and carry it out.

    This is not the public part `ask_admins`. The name stays because released runs store it.
    """
    obstacle = await _obstacle(ctx, key) if choice in _ASSUME_UNPAID else None
    if obstacle is None:
        await _apply(ctx, key, choice, amount)
    refund = await payout.advance(ctx, key)
    report = payout.report(ctx, refund)
    unchanged = choice in CHOICES.get(refund.stage, ())
    told = None if unchanged else report.user
    if refund.amount == amount:
        asked = money(refund.asked, refund.currency)
        told = joined([told, t("status.lowered", asked=asked)], " ")
    if refund.amount == amount or refund.status == Status.CANCELLED:
        told = joined([told, payout.reason(ctx)])
    return Report(told, joined([obstacle, report.admins]))


@ask_admins.on_amend
async def _pay_less(ctx: Context, words: str, key: str, **_: Any) -> dict[str, Any]:
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, key)
    most = refund.amount - minor_unit(refund.currency)
    return {"choice": "less", "amount": typed_amount(words, most, refund.currency)}


@ask_admins.on_request
async def _task(ctx: Context, key: str, **_: Any) -> Card:
    async with ctx.write() as tx:
        discrepancy = await Discrepancy.of(tx, await ledger.by_key(tx, key), ctx.home)
        discrepancy.stop_if_unsafe()
        refund, order = discrepancy.refund, discrepancy.balance.order
        warnings = await risks.warnings(tx, discrepancy.balance, refund.person_id)
    lowered = ledger.latest(refund, "lowered")
    labels = {name: _label(name, discrepancy) for name in _valid_choices(discrepancy)}
    is_to_cancel = refund.cancels and not (order.cancelled or discrepancy.shipped)
    pays = how_it_is_paid(ctx, order)
    lines = [
        _describe_stage(discrepancy),
        t("task.pay_by", date=refund.pay_by) if refund.is_withdrawal else None,
        t("task.cancel_order") if is_to_cancel else None,
        t("card.dont_ship_items") if refund.removes_items and not discrepancy.shipped else None,
        t("task.customer", email=quoted(order.email)),
        *warnings,
        for_admins(refund) if lowered else None,
        items_line(refund),
        card_lines.refunded_in_shop(order),
        *map(quoted, ledger.notes(refund)),
        "",
        *(joined([labels[name], _effect(name, discrepancy, pays)], ": ") for name in labels),
    ]
    less = lowering(refund, t("button.less")) if refund.stage in LOWERABLE else None
    if less:
        lines.append(joined([less.label, _effect("less", discrepancy, pays)], ": "))
    cancel = "cancel" if "cancel" in labels else None
    return Card(
        title(refund), joined(lines), amendment=less, choices=labels, explained_choice=cancel
    )


def _describe_stage(discrepancy: Discrepancy) -> Text:
    refund = discrepancy.refund
    if refund.stage == RefundStage.FAILED and ledger.latest(refund, Status.PAID):
        return t("task.came_back")
    if refund.stage != RefundStage.NEEDS_REVIEW:
        return t(f"task.{refund.stage}", gateway=refund.gateway, reference=refund.reference)
    if not discrepancy.is_unsafe:
        return t("task.cleared")
    return joined([t("task.needs_review"), *discrepancy.causes()])


def _label(choice: str, discrepancy: Discrepancy) -> Text:
    only_goes_ahead = choice == "anyway" and not discrepancy.new_external_amount
    return t("button.go_ahead" if only_goes_ahead else f"button.{choice}")


def _effect(choice: str, discrepancy: Discrepancy, pays: Text) -> Text:
    """Return the text that explains a button. `pays` explains how this order's refunds are paid."""
    if choice == "anyway" and discrepancy.shipped:
        return t("does.ask_for_goods")
    if choice == "anyway" and discrepancy.refund.awaits_goods:
        return t("does.wait")
    if choice == "less":
        goods = t("does.received") if discrepancy.refund.awaits_goods else None
        return joined([t("does.less"), pays, goods], " ")
    if choice in ("received", "now"):
        return joined([pays, t(f"does.{choice}")], " ")
    return pays if choice in ("retry", "anyway") else t(f"does.{choice}")


def _valid_choices(discrepancy: Discrepancy) -> list[str]:
    amount = discrepancy.refund.amount
    possible = {
        "same": amount <= discrepancy.new_external_amount,
        "anyway": amount <= discrepancy.due,
    }
    return [name for name in CHOICES.get(discrepancy.refund.stage, ()) if possible.get(name, True)]


async def _obstacle(ctx: Context, key: str) -> Text | None:
    try:
        return t("task.alive") if await payout.find_live_attempt(ctx, key) else None
    except OperatorError as error:
        return t("task.unchecked", cause=quoted(str(error)))


async def _apply(ctx: Context, key: str, choice: str, amount: Decimal | None) -> None:
    """Apply an admin's choice. An outdated choice is ignored, and a new card follows."""
    if choice == "paid":
        async with ctx.read() as tx:
            number = (await ledger.by_key(tx, key)).order_id
        await lookup.refresh(ctx, number)
    async with ctx.write() as tx:
        refund, by = await ledger.by_key(tx, key), ctx.decided_by
        discrepancy = await Discrepancy.of(tx, refund, ctx.home)
        if choice == "paid":
            discrepancy.stop_if_unsafe()
        if amount and amount < refund.amount and refund.stage in LOWERABLE:
            refund.amount = amount
            ledger.record_event(refund, "lowered", by, ctx.reason)
            if not refund.awaits_goods:
                return
            choice = "received"
        if choice not in _valid_choices(discrepancy):
            return
        if choice in ("paid", "retry", "same", "also"):
            refund.gateway = refund.gateway_id = None
        match choice:
            case "received" | "now":
                refund.awaits_goods = False
                event = "goods_waived" if choice == "now" else "goods_received"
                ledger.record_event(refund, event, by)
            case "retry":
                refund.status = Status.APPROVED
                ledger.record_event(refund, "retried", by)
            case "anyway":
                if discrepancy.arrived:
                    refund.parcels_delivered = discrepancy.parcels_delivered
                if discrepancy.shipped:
                    returns.expect_goods(refund, policy_file.or_defaults(ctx.home))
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
                ledger.record_event(refund, Status.CANCELLED, by, ctx.reason)
        await payout.note_if_paid(tx, ctx, refund)
