"""The /refund workflow. After the quote, the customer only has to tap "Request refund"."""

from functools import partial

from bot.api import Flow, Text, workflow
from bot.locales import clipped
from bot.runtime.workflows.gathering import gather
from bot.shop.cases import mentions
from bot.shop.cases.cancel import cancel_held_back, cancel_order
from bot.shop.cases.claim import claim_order
from bot.shop.cases.conditions import order_facts
from bot.shop.discounts import takes_discount
from bot.shop.orders import lookup
from bot.shop.orders.identify import HUMAN, call_person, identify
from bot.shop.refunds import offer, selection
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
    extras = RefundDetails()
    quote = flow.call(quote_refund, order=order, extras=extras)
    if _means_a_fault(flow, order, quote):
        facts = flow.call(order_facts, order=order)
        return claim_order(flow, facts, quote.reported or {}, missed=quote.missed)
    if items := selection.items_to_return(flow, quote):
        extras.items = items
        quote = flow.call(quote_refund, order=order, extras=extras)
    return _agree_and_request(flow, order, quote, extras)


def _agree_and_request(flow: Flow, order: str, quote: Quote, extras: RefundDetails) -> Text | None:
    """Quote again after each answer, so that the request is for the amount that was accepted."""
    facts = partial(flow.call, order_facts, order=order)
    choice: offer.Choice = ""
    agreed = None
    while quote.amount != agreed:
        if unsent := selection.never_sent(extras.items, quote):
            return cancel_held_back(flow, facts(), unsent)
        if quote.under_way and not quote.amount:
            return quote.under_way
        choice = offer.ask(flow, order, quote, extras, previous=choice)
        if choice == offer.CLAIM:
            return claim_order(flow, facts(), extras.items, missed=quote.missed)
        if choice == offer.STOP:
            return cancel_order(flow, facts())
        if choice == HUMAN:
            flow.call(call_person)
            return None
        _amend(flow, quote, extras, choice)
        agreed = quote.amount if choice == offer.REQUEST else None
        quote = flow.call(quote_refund, order=order, extras=extras)
    flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
    return None


def _amend(flow: Flow, quote: Quote, extras: RefundDetails, choice: offer.Choice) -> None:
    """Change the request's items or reason, if the customer has chosen to."""
    if isinstance(choice, dict):
        extras.items = selection.unless_all(choice, quote)
    elif choice == offer.ITEMS:
        extras.items = selection.pick_some(flow, quote, flow.said.text)
    elif choice == offer.REASON:
        extras.reason = clipped(gather(flow, t("refund.ask_reason")).words, MAX_REASON)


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
