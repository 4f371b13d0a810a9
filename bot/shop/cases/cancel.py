"""Cancelling an order before it leaves the shop."""

from bot.api import Flow, Text
from bot.locales import joined
from bot.shop.cases import mentions
from bot.shop.cases.changes import ask_for_change
from bot.shop.cases.conditions import OrderFacts, order_facts
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.money import money
from bot.shop.parcels import Progress
from bot.shop.refunds.request import RefundDetails, quote_refund, request_refund
from bot.shop.texts import t

CANCEL, SOME, KEEP = "cancel", "some", "keep"


def cancel_order(flow: Flow, order: str, facts: OrderFacts | None = None) -> Text | None:
    """Ask the admins to stop an order. Whatever was paid for it is refunded through the ledger."""
    facts = facts or flow.call(order_facts, order=order)
    if facts.closed or facts.progress != Progress.UNSHIPPED:
        return facts.closed or t("case.too_late", order=order)
    extras = RefundDetails(cancel=True)
    quote = flow.call(quote_refund, order=order, extras=extras) if facts.paid else None
    if quote and quote.amount:
        outcome = t("cancel.with_refund", amount=money(quote.amount, quote.currency))
    else:
        outcome = t("cancel.no_refund", why=quote.why) if quote else t("cancel.unpaid")
    question = joined([t("cancel.confirm", order=order), outcome], " ")
    choice = flow.choose(question, _buttons(flow, facts), yes=CANCEL, no=KEEP)
    if choice == KEEP:
        return t("cancel.kept", order=order)
    items = pick_items(flow, facts.items, t("cancel.which")) if choice == SOME else facts.items
    if items != facts.items:
        ask_for_change(flow, order, "fewer", items)
    elif quote and quote.amount:
        flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
    else:
        ask_admins(
            flow,
            "cancel",
            t("cancel.title", order=order),
            order=order,
            details=t("cancel.card_paid", why=quote.why) if quote else None,
            urgent=True,
            cancels=True,
            approve=t("cancel.approve"),
            approved=t("cancel.approved", order=order),
        )
    return None


def _buttons(flow: Flow, facts: OrderFacts) -> dict[str, Text]:
    """Put "Only some items" first if the customer has named only some."""
    whole, keep = {CANCEL: t("cancel.button")}, {KEEP: t("cancel.button_keep")}
    some = {SOME: t("button.items")} if sum(facts.items.values()) > 1 else {}
    named = 0 < len(mentions.named(flow.said.text, facts.items)) < len(facts.items)
    return {**some, **whole, **keep} if named else {**whole, **some, **keep}
