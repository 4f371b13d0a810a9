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
from bot.errors import OwnerError
from bot.locales import joined
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.refunds import ledger, payout, risks
from bot.shop.refunds.card import listed, shops_sum, title
from bot.shop.refunds.discrepancy import Doubt
from bot.shop.refunds.status_text import for_admins
from bot.shop.tables import Refund, Stage, Status
from bot.shop.texts import t
from bot.store.base import now

CHOICES = {
    Stage.GOODS: ("received", "now", "cancel"),
    Stage.DUE: ("paid", "cancel"),
    Stage.FAILED: ("retry", "paid", "cancel"),
    Stage.DOUBTED: ("same", "anyway", "also", "cancel"),
    Stage.UNKNOWN: ("look", "went", "lost"),
}
"""What an admin can say about a refund at each stage."""
_DENYING = ("lost", "paid", "cancel", "same", "also")
"""These say that our gateway paid nothing, so it is asked first."""

FIRST_LOOK, SLOWEST_LOOK = timedelta(minutes=1), timedelta(hours=6)
PATIENCE = timedelta(days=10)
"""With a refund that the gateway calls pending. Then the admins are asked."""


@workflow(steps=400)
def settle_refund(flow: Flow) -> None:
    while (stage := flow.call(refund_stage, key=flow.goal)) not in (Stage.PAID, Stage.CANCELLED):
        with suppress(Declined, Failed):
            flow.call(await_gateway if stage == Stage.PROCESSING else ask_admins, key=flow.goal)


@tool(read_only=True)
async def refund_stage(ctx: Context, key: str) -> Stage:
    """What an approved refund waits for."""
    async with ctx.read() as tx:
        return (await ledger.by_key(tx, key)).stage


@tool(repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def await_gateway(ctx: Context, key: str) -> Report:
    """Follow a refund that the gateway has accepted, less and less often, to its end."""
    refund = await payout.advance(ctx, key)
    if refund.stage == Stage.PROCESSING:
        waited = now() - refund.entries[-1].at
        if waited < PATIENCE:
            raise Later(min(max(waited / 2, FIRST_LOOK), SLOWEST_LOOK).total_seconds())
        async with ctx.write() as tx:
            refund = await ledger.by_key(tx, key)
            if refund.stage == Stage.PROCESSING:
                ledger.enter(refund, Status.UNKNOWN, note=f"Pending for {waited.days} days.")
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
        doubt = await Doubt.of(tx, await ledger.by_key(tx, key))
        doubt.stop_if_unsafe()
        refund, order = doubt.refund, doubt.account.order
        warnings = await risks.warnings(tx, doubt.account, refund.person_id)
    note, lowered = refund.entries[-1].note, ledger.latest(refund, "lowered")
    labels = {name: _label(name, doubt) for name in _open(doubt)}
    payer = lookup.payer(ctx, order)
    pays = t("does.pay", payer=payer) if payer else t("does.pay_by_hand")
    lines = [
        _situation(doubt),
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


def _situation(doubt: Doubt) -> Text:
    refund, currency = doubt.refund, doubt.account.order.currency
    if refund.stage != Stage.DOUBTED:
        return t(f"task.{refund.stage}", gateway=refund.gateway, reference=refund.reference)
    if not (doubt.grown or doubt.unclear or refund.amount > doubt.due):
        return t("task.cleared")
    due = money(doubt.due, currency)
    grown = t("task.grown", grown=money(doubt.grown, currency), due=due)
    unclear = t("task.unclear", words=quoted(doubt.unclear)) if doubt.unclear else None
    left = None if unclear else t("task.left", due=due)
    return joined([t("task.doubted"), unclear, grown if doubt.grown else left])


def _label(choice: str, doubt: Doubt) -> Text:
    return t("button.go_ahead" if choice == "anyway" and not doubt.grown else f"button.{choice}")


def _effect(choice: str, refund: Refund, pays: Text) -> Text:
    """Say what a button does. `pays` says how this order's money goes out."""
    if choice == "anyway" and refund.awaits_goods:
        return t("does.wait")
    return pays if choice in ("received", "now", "retry", "anyway") else t(f"does.{choice}")


def _open(doubt: Doubt) -> list[str]:
    amount = doubt.refund.amount
    possible = {"same": amount <= doubt.grown, "anyway": amount <= doubt.due}
    return [name for name in CHOICES.get(doubt.refund.stage, ()) if possible.get(name, True)]


async def _obstacle(ctx: Context, key: str) -> Text | None:
    try:
        return t("task.alive") if await payout.went_after_all(ctx, key) else None
    except OwnerError as error:
        return t("task.unchecked", cause=quoted(str(error)))


async def _apply(ctx: Context, key: str, choice: str) -> None:
    """A choice that the refund has outgrown does nothing, and a new card follows."""
    if choice == "paid":
        async with ctx.read() as tx:
            number = (await ledger.by_key(tx, key)).order_id
        await lookup.refresh(ctx, number)
    async with ctx.write() as tx:
        refund, by = await ledger.by_key(tx, key), ctx.decided_by
        doubt = await Doubt.of(tx, refund)
        if choice == "paid":
            doubt.stop_if_unsafe()
        if choice not in _open(doubt):
            return
        if choice in ("paid", "retry", "same", "also"):
            refund.gateway = refund.gateway_id = None
        match choice:
            case "received" | "now":
                refund.awaits_goods = False
                ledger.enter(refund, "goods_waived" if choice == "now" else "goods_received", by)
            case "retry":
                refund.status = Status.APPROVED
                ledger.enter(refund, "retried", by)
            case "anyway":
                doubt.as_another()
                ledger.enter(refund, "confirmed", by, doubt.account.order.unclear)
            case "also":
                doubt.as_another()
                ledger.enter(refund, Status.PAID, by)
            case "same":
                doubt.as_this(by)
                ledger.enter(refund, Status.PAID, by)
            case "paid" | "went":
                ledger.enter(refund, Status.PAID, by)
            case "lost":
                ledger.enter(refund, Status.FAILED, by)
            case "cancel":
                ledger.enter(refund, Status.CANCELLED, by)
