"""Cancelling an order, or some of its items, before it leaves the shop."""

from bot.api import Flow, Text
from bot.locales import joined
from bot.shop.cases import mentions
from bot.shop.cases.conditions import OrderFacts, order_facts
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.money import money
from bot.shop.parcels import Progress
from bot.shop.refunds.quotes import Quote, listed
from bot.shop.refunds.request import RefundDetails, quote_refund, request_refund
from bot.shop.texts import t

CANCEL, REMOVAL = "cancel", "removal"
"""These are the kinds of case for a whole order, and for some of its items."""
CONFIRM, SOME, WHOLE, KEEP = "confirm", "some", "whole", "keep"


def cancel_order(flow: Flow, order: str, facts: OrderFacts | None = None) -> Text | None:
    """Ask the admins to stop goods. Whatever was paid for them is refunded through the ledger."""
    facts = facts or flow.call(order_facts, order=order)
    if facts.closed or facts.progress != Progress.UNSHIPPED:
        return facts.closed or t("case.too_late", order=order)
    choice = SOME if _names_only_some(flow.said.text, facts) else WHOLE
    while choice != CONFIRM:
        items = pick_items(flow, facts.items, t("cancel.which")) if choice == SOME else facts.items
        extras = RefundDetails(cancel=True, items={} if items == facts.items else items)
        quote = flow.call(quote_refund, order=order, extras=extras) if facts.paid else None
        if (choice := _confirm(flow, order, facts, extras.items, quote)) == KEEP:
            return t("cancel.kept", order=order)
    if quote and quote.amount:
        flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
        return None
    some = "_items" if extras.items else ""
    ask_admins(
        flow,
        REMOVAL if some else CANCEL,
        t(f"cancel.title{some}", order=order),
        order=order,
        details=t("cancel.card_paid", why=quote.why) if quote else None,
        items=extras.items,
        urgent=True,
        unshipped=True,
        replaces=bool(some),  # An admin settles these items, so the bot must not refund them too.
        cancels=not some,
        approve=t(f"cancel.approve{some}"),
        approved=t(f"cancel.approved{some}", order=order, items=listed(extras.items)),
    )
    return None


def _names_only_some(words: str, facts: OrderFacts) -> bool:
    """Return whether the words name some of the items, or fewer of one than were bought."""
    names = mentions.named(words, facts.items)
    named = {name: mentions.count(words, facts.items[name]) or facts.items[name] for name in names}
    return bool(named) and named != facts.items


def _confirm(
    flow: Flow, order: str, facts: OrderFacts, some: dict[str, int], quote: Quote | None
) -> str:
    """Show what would be cancelled, and for how much. Only `CONFIRM` agrees to just that."""
    if quote and quote.amount:
        outcome = t("cancel.with_refund", amount=money(quote.amount, quote.currency))
    else:
        outcome = t("cancel.no_refund", why=quote.why) if quote else t("cancel.unpaid")
    if some:
        question = t("cancel.confirm_items", order=order, items=listed(some))
        buttons = {CONFIRM: t("cancel.button_items"), WHOLE: t("cancel.button_whole")}
    else:
        question, buttons = t("cancel.confirm", order=order), {CONFIRM: t("cancel.button")}
        buttons |= {SOME: t("button.items")} if sum(facts.items.values()) > 1 else {}
    buttons[KEEP] = t("cancel.button_keep")
    return flow.choose(joined([question, outcome], " "), buttons, yes=CONFIRM, no=KEEP)
