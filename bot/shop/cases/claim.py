"""A claim reports goods that are damaged, faulty, wrong or missing. No return window applies."""

from collections.abc import Mapping, Sequence

from bot.api import Flow, Refused, Text
from bot.locales import clipped, joined
from bot.runtime.workflows.gathering import gather
from bot.shop.cases import mentions
from bot.shop.cases.cancel import cancel_held_back, is_held_back
from bot.shop.cases.conditions import OrderFacts
from bot.shop.cases.items import pick_items
from bot.shop.cases.kinds import PART, REPLACEMENT
from bot.shop.cases.request import ask_admins
from bot.shop.money import money
from bot.shop.orders.identify import HUMAN, call_person, person_button
from bot.shop.orders.items import listed
from bot.shop.refunds.card import MAX_REASON
from bot.shop.refunds.quotes import Quote
from bot.shop.refunds.request import RefundDetails, quote_refund, request_refund
from bot.shop.texts import t

MONEY = "money"
REMEDIES = REPLACEMENT, PART, MONEY
"""Each is also the name of the word list by which a message is known to ask for it."""
DESCRIPTION_WORDS = 9
"""A message of this many words is taken to describe the fault, even in an unknown language."""


def claim_order(
    flow: Flow, facts: OrderFacts, picked: Mapping[str, int] = {}, *, missed: bool = False
) -> Text | None:
    """Take a claim on an order that the customer has proved theirs.

    With `missed`, they have already reported that the parcel did not come.
    """
    order = facts.number
    if facts.closed:
        return facts.closed
    items = picked or pick_items(flow, facts.items, t("claim.which"))
    if is_held_back(items, facts.held_back) and not _has_arrived(flow, order, items):
        return cancel_held_back(flow, facts, dict(items))
    says_lost = missed or mentions.says_of_goods(flow.said.text, "lost")
    never_came = says_lost and not t.has_word(flow.said.text, "faulty")
    reason = flow.said.text if never_came else _gather_evidence(flow)
    whole, words = items == facts.items, flow.said.text
    lost = never_came or any(mentions.says_of_goods(words, each) for each in ("lost", "not_here"))
    remedies = (REPLACEMENT, MONEY) if lost and not t.has_word(words, PART) else REMEDIES
    settle(flow, order, items, reason=reason, whole=whole, undelivered=lost, remedies=remedies)
    return None


def settle(
    flow: Flow,
    order: str,
    items: Mapping[str, int],
    *,
    whole: bool,
    reason: str,
    undelivered: bool = False,
    remedies: Sequence[str] = REMEDIES,
) -> None:
    """Ask for a replacement, a part or the money. `whole` means all that is left of the order.

    With `undelivered`, the request ends if the goods are delivered before it is approved.
    """
    claimed = RefundDetails(
        items={} if whole else dict(items),
        claim=True,
        lost=undelivered,
        reason=clipped(reason, MAX_REASON),
    )
    quote: Quote | None
    try:
        quote = flow.call(quote_refund, order=order, extras=claimed)
        why = quote.for_customer
    except Refused as refusal:  # Goods can be replaced even while no money can be quoted.
        quote, why = None, refusal.text
    amount = money(quote.amount, quote.currency) if quote and quote.amount else None
    about = t("claim.about" if items else "claim.about_order", order=order, items=listed(items))
    remedy = _choose_remedy(flow, about, amount, why, remedies)
    if remedy == HUMAN:
        flow.call(call_person)
    elif quote and remedy == MONEY:
        flow.call(request_refund, order=order, amount=quote.amount, extras=claimed)
    else:
        ask_admins(
            flow,
            remedy,
            t(f"claim.title_{remedy}", order=order),
            order=order,
            details=t("claim.card"),
            items=items,
            undelivered=undelivered,
            replaces=remedy == REPLACEMENT,
            approve=t(f"claim.approve_{remedy}"),
            approved=t(f"claim.approved_{remedy}", order=order),
        )


def _has_arrived(flow: Flow, order: str, items: Mapping[str, int]) -> bool:
    """Ask about items that seem unshipped, so that the shop does not send them twice."""
    buttons = {"arrived": t("case.button_arrived"), "waiting": t("case.button_not_arrived")}
    question = t("case.held_back", order=order, items=listed(items))
    return flow.choose(question, buttons, yes="arrived", no="waiting") == "arrived"


def _gather_evidence(flow: Flow) -> str:
    """Ask only for what is missing: the fault in words, a picture of it, or both."""
    said = flow.said
    long = any(len(message.split()) >= DESCRIPTION_WORDS for message in said.words)
    described = long or t.has_word(said.text, "faulty")
    shown = any(file.outgoing for file in said.files)
    if not described:
        return gather(flow, t("claim.ask_words" if shown else "claim.ask_both")).words
    if not shown:
        more = gather(flow, t("claim.ask_files"), done=t("claim.no_files")).words
        return "\n".join(filter(None, [said.opening, more]))
    return said.text


def _choose_remedy(
    flow: Flow, about: Text, amount: Text | None, why_not: Text, remedies: Sequence[str]
) -> str:
    """Offer the remedies. One that the customer has named comes first, and needs only a yes."""
    labels: dict[str, Text] = {x: t(f"claim.button_{x}") for x in remedies if x != MONEY}
    labels |= {MONEY: t("button.request")} if amount else person_button()
    if PART in remedies:
        offers = t("claim.offer", amount=amount), t("claim.offer_no_money", why=why_not)
    else:
        offers = t("lost.remedies", amount=amount), t("lost.no_money", why=why_not)
    offer = offers[0] if amount else offers[1]
    note = t("claim.keep") if PART in remedies else t("lost.decides")
    words = flow.said.text
    while True:
        wished = mentions.wished(words, *REMEDIES)
        wish = wished[0] if len(wished) == 1 and wished[0] in labels and amount else None
        question = t(f"claim.confirm_{wish}", amount=amount) if wish else offer
        buttons = {wish: labels[wish]} | labels if wish else labels
        text = joined([about, question, note])
        if (words := flow.ask(text, t.whole_word(*REMEDIES), buttons, yes=wish)) in labels:
            return words
