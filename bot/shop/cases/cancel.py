"""Cancelling an order, or some of its items, before it leaves the shop."""

from collections import Counter
from collections.abc import Mapping

from bot.api import Flow, Text
from bot.locales import joined
from bot.shop.cases import kinds, mentions
from bot.shop.cases.conditions import OrderFacts, order_facts
from bot.shop.cases.items import choose_or_correct, means_only_some, pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.money import money
from bot.shop.orders.items import listed
from bot.shop.parcels import Progress
from bot.shop.refunds.quotes import Quote
from bot.shop.refunds.request import RefundDetails, quote_refund, request_refund
from bot.shop.texts import t

CONFIRM, SOME, WHOLE, KEEP = "confirm", "some", "whole", "keep"


def cancel_order(flow: Flow, facts: OrderFacts) -> Text | None:
    """Ask the admins to stop goods. Whatever was paid for them is refunded through the ledger."""
    order = facts.number
    if facts.held_back:
        named = mentions.quantities(flow.said.text, facts.held_back)
        return cancel_held_back(flow, facts, named or facts.held_back)
    if facts.closed or facts.progress != Progress.UNSHIPPED:
        return facts.closed or t("case.too_late", order=order)
    choice: str | dict[str, int] = SOME if means_only_some(flow, facts.items) else WHOLE
    while choice != CONFIRM:
        items = choice if isinstance(choice, dict) else facts.items
        items = pick_items(flow, facts.items, t("cancel.which")) if choice == SOME else items
        extras = RefundDetails(cancel=True, items={} if items == facts.items else items)
        quote = flow.call(quote_refund, order=order, extras=extras) if facts.paid else None
        if (choice := _confirm(flow, facts, extras.items, quote)) == KEEP:
            return t("cancel.kept", order=order)
    return _request(flow, order, extras, quote)


def cancel_held_back(flow: Flow, facts: OrderFacts, items: dict[str, int]) -> Text | None:
    """Ask the admins to stop items that are still in the shop, although the others have left."""
    order, extras = facts.number, RefundDetails(cancel=True, items=items)
    quote = flow.call(quote_refund, order=order, extras=extras) if facts.paid else None
    question = joined(
        [t("cancel.confirm_rest", order=order, items=listed(items)), _outcome(quote)], " "
    )
    buttons = {CONFIRM: t("cancel.button_items"), KEEP: t("cancel.button_keep")}
    choice = choose_or_correct(
        flow, question, buttons, facts.held_back, items, yes=CONFIRM, no=KEEP
    )
    if isinstance(choice, dict):
        return cancel_held_back(flow, facts, choice)
    return t("cancel.kept", order=order) if choice == KEEP else _request(flow, order, extras, quote)


def is_held_back(items: Mapping[str, int], held_back: Mapping[str, int]) -> bool:
    return bool(items) and Counter(items) <= Counter(held_back)


def _request(flow: Flow, order: str, extras: RefundDetails, quote: Quote | None) -> Text | None:
    """Send the card, unless the goods have left while the customer was deciding."""
    facts = flow.call(order_facts, order=order)
    unshipped = facts.progress == Progress.UNSHIPPED
    if facts.closed or not (unshipped or is_held_back(extras.items, facts.held_back)):
        return facts.closed or t("case.too_late", order=order)
    if quote and quote.amount:
        flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
        return None
    some = "_items" if extras.items else ""
    ask_admins(
        flow,
        kinds.REMOVAL if some else kinds.CANCEL,
        t(f"cancel.title{some}", order=order),
        order=order,
        details=t("cancel.card_paid", why=quote.why) if quote else None,
        items=extras.items,
        urgent=True,
        unshipped=unshipped,
        replaces=bool(some),  # An admin settles these items, so the bot must not refund them too.
        cancels=not some,
        approve=t(f"cancel.approve{some}"),
        approved=t(f"cancel.approved{some}", order=order, items=listed(extras.items)),
    )
    return None


def _confirm(
    flow: Flow, facts: OrderFacts, some: dict[str, int], quote: Quote | None
) -> str | dict[str, int]:
    """Show what would be cancelled, and for how much. Only `CONFIRM` agrees to just that."""
    order = facts.number
    if some:
        question = t("cancel.confirm_items", order=order, items=listed(some))
        buttons = {CONFIRM: t("cancel.button_items"), WHOLE: t("cancel.button_whole")}
    else:
        question, buttons = t("cancel.confirm", order=order), {CONFIRM: t("cancel.button")}
        buttons |= {SOME: t("button.items")} if sum(facts.items.values()) > 1 else {}
    buttons[KEEP] = t("cancel.button_keep")
    offer = joined([question, _outcome(quote)], " ")
    return choose_or_correct(flow, offer, buttons, facts.items, some, yes=CONFIRM, no=KEEP)


def _outcome(quote: Quote | None) -> Text:
    if quote and quote.amount:
        return t("cancel.with_refund", amount=money(quote.amount, quote.currency))
    return t("cancel.no_refund", why=quote.for_customer) if quote else t("cancel.unpaid")
