"""The /refund workflow. After the quote, the customer only has to tap "Request refund"."""

import re
from collections import Counter
from functools import partial

from bot.api import Flow, Text, workflow
from bot.locales import clipped, joined
from bot.runtime.actions import MAX_BUTTONS
from bot.runtime.dialogue import phrases
from bot.runtime.workflows.gathering import gather
from bot.shop.cases import mentions
from bot.shop.cases.cancel import cancel_held_back, cancel_order
from bot.shop.cases.claim import claim_order
from bot.shop.cases.conditions import order_facts
from bot.shop.cases.items import (
    WHY,
    ask_how_many,
    choose_or_correct,
    means_only_some,
    pick_from_words,
)
from bot.shop.discounts import takes_discount
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.orders.identify import HUMAN, call_person, identify, person_button
from bot.shop.orders.items import listed
from bot.shop.refunds.card import MAX_REASON
from bot.shop.refunds.quotes import Quote
from bot.shop.refunds.request import RefundDetails, quote_refund, request_refund
from bot.shop.texts import t


@workflow(command=t.lazy("menu.refund"), available=lookup.exist, steps=200)
def refund(flow: Flow) -> Text | None:
    order = identify(flow)
    if order and takes_discount(flow, order, instead=t("question.return")):
        return None
    return return_order(flow, order) if order else None


def return_order(flow: Flow, order: str) -> Text | None:
    """Quote and request the return of an order that the customer has proved theirs."""
    extras, agreed, facts = RefundDetails(), None, partial(flow.call, order_facts, order=order)
    quote = flow.call(quote_refund, order=order, extras=extras)
    if _means_a_fault(flow, order, quote):
        return claim_order(flow, facts(), quote.reported or {}, missed=quote.missed)
    if items := _items_to_return(flow, quote):
        extras.items = items
        quote = flow.call(quote_refund, order=order, extras=extras)
    choice: str | dict[str, int] = ""
    while quote.amount != agreed:
        if unsent := _never_sent(extras.items, quote):
            return cancel_held_back(flow, facts(), unsent)
        if quote.under_way and not quote.amount:
            return quote.under_way
        lead = t("refund.moved") if agreed else t("refund.explained") if choice == WHY else None
        text = joined([quote.under_way, joined([lead, _offer(order, quote, extras)])], "\n\n")
        buttons = _buttons(flow, quote, extras, doubted=choice == WHY)
        yes = "request" if "request" in [*buttons][:1] else None
        choice = choose_or_correct(
            flow, text, buttons, quote.returnable, quote.items, explains=bool(quote.amount), yes=yes
        )
        agreed = quote.amount if choice == "request" else None
        if isinstance(choice, dict):
            extras.items = {} if choice == quote.returnable else choice
        elif choice == "items":
            extras.items = _pick_some(flow, quote, flow.said.text)
        elif choice == "reason":
            extras.reason = clipped(gather(flow, t("refund.ask_reason")).words, MAX_REASON)
        elif choice == "claim":
            return claim_order(flow, facts(), extras.items, missed=quote.missed)
        elif choice == "stop":
            return cancel_order(flow, facts())
        elif choice == HUMAN:
            flow.call(call_person)
            return None
        quote = flow.call(quote_refund, order=order, extras=extras)
    flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
    return None


def _never_sent(items: dict[str, int], quote: Quote) -> dict[str, int]:
    """Return the items to be returned, if the customer has been sent none of their kind."""
    items = items or dict(+Counter(quote.left))
    return items if all(0 < quote.held_back.get(x, 0) == quote.left.get(x) for x in items) else {}


def _means_a_fault(flow: Flow, order: str, quote: Quote) -> bool:
    """Ask a customer who has spoken of a fault, because a claim needs no goods sent back."""
    words = flow.said.text
    is_wrong = t.has_word(words, "faulty") or mentions.says_of_goods(words, "lost")
    has_spoken = is_wrong or quote.missed or quote.reported is not None
    if not (has_spoken and quote.claimable) or quote.unsent:
        return False
    buttons = {"claim": t("button.claim"), "return": t("button.changed_mind")}
    question = t("refund.is_faulty", order=order)
    return flow.choose(question, buttons, yes="claim", no="return") == "claim"


def _items_to_return(flow: Flow, quote: Quote) -> dict[str, int]:
    """Return the items that the customer means, or nothing if they mean all that is left.

    A customer who has named only some of the items is asked, and is not offered the whole order.
    """
    words, opening = flow.said.text, flow.said.opening
    if mentions.means_everything(flow.goal, quote.left):
        return {}
    if items := mentions.given_up(words, quote.returnable):
        return {} if items == quote.returnable else items
    names = mentions.named(opening, quote.left)
    if len(names) == 1 and quote.returnable and mentions.is_about_the_order(flow.goal, names[0]):
        return _pick_some(flow, quote, "")
    if len(names) == 1 and not re.search(t.whole_word("rest_of_order", "exception"), words):
        most = quote.left[names[0]] or 1  # If none is left, the quote says why.
        count = mentions.quantity(opening, names[0], most)
        is_unsure = mentions.may_be_singular(opening, names[0]) or mentions.count(opening, most)
        if not count and quote.amount and is_unsure:
            count = ask_how_many(flow, names[0], most)
        items = {names[0]: count or most}
        return {} if Counter(items) == +Counter(quote.left) else items
    is_some = quote.returnable and quote.amount and means_only_some(flow, quote.returnable)
    return _pick_some(flow, quote, words) if is_some else {}


def _pick_some(flow: Flow, quote: Quote, words: str) -> dict[str, int]:
    picked = pick_from_words(flow, quote.returnable, t("refund.which_items"), words)
    return {} if picked == quote.returnable else picked


def _offer(order: str, quote: Quote, extras: RefundDetails) -> Text:
    kind, amount = "quote" if quote.amount else "nothing", money(quote.amount, quote.currency)
    return joined(
        [
            t(f"refund.{kind}", order=order, amount=amount, why=quote.for_customer),
            t("card.returned", items=listed(quote.items)) if quote.items else None,
            t("refund.with_notes") if extras.reason else None,
        ]
    )


def _buttons(flow: Flow, quote: Quote, extras: RefundDetails, *, doubted: bool) -> dict[str, Text]:
    """Return the likeliest next steps."""
    said = flow.said
    has_explained = extras.reason or said.files or phrases.has_prose(said.text)
    offered = {
        "request": quote.amount,
        "items": quote.returnable and (quote.amount or extras.items),
        "stop": quote.stoppable and not quote.amount,
        "claim": quote.claimable,
        "reason": quote.amount and not has_explained,
    }
    keys = [key for key in offered if offered[key]]
    person = {} if quote.amount and not (quote.contested or doubted) else person_button()
    labels = {key: t(f"button.{key}") for key in keys[: MAX_BUTTONS - len(person)]}
    if extras.items and "items" in labels:
        labels["items"] = t("button.other_items")
    return {**labels, **person}
