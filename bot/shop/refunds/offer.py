"""The message that shows a customer their refund's quote, with its buttons."""

from bot.api import Flow, Text
from bot.locales import joined
from bot.runtime.actions import MAX_BUTTONS
from bot.runtime.dialogue import phrases
from bot.shop.cases.items import WHY, choose_or_correct
from bot.shop.money import money
from bot.shop.orders.identify import person_button
from bot.shop.orders.items import listed
from bot.shop.refunds.quotes import Quote
from bot.shop.refunds.request import RefundDetails
from bot.shop.texts import t

REQUEST, ITEMS, STOP, CLAIM, REASON = "request", "items", "stop", "claim", "reason"
Choice = str | dict[str, int]
"""A button's key, or the items in a typed correction such as "only the teapot"."""


def ask(flow: Flow, order: str, quote: Quote, extras: RefundDetails, *, previous: Choice) -> Choice:
    """Show the quote and return the answer. `previous` is the answer to the quote before it."""
    text = joined([quote.under_way, _text(order, quote, extras, previous)], "\n\n")
    buttons = _buttons(flow, quote, extras, doubted=previous == WHY)
    yes = REQUEST if REQUEST in buttons else None
    return choose_or_correct(
        flow, text, buttons, quote.returnable, quote.items, explains=bool(quote.amount), yes=yes
    )


def _text(order: str, quote: Quote, extras: RefundDetails, previous: Choice) -> Text:
    kind, amount = "quote" if quote.amount else "nothing", money(quote.amount, quote.currency)
    return joined(
        [
            # A customer who accepted a quote sees another only if the amount has changed.
            t("refund.moved") if previous == REQUEST else None,
            t("refund.explained") if previous == WHY else None,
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
        REQUEST: quote.amount,
        ITEMS: quote.returnable and (quote.amount or extras.items),
        STOP: quote.stoppable and not quote.amount,
        CLAIM: quote.claimable,
        REASON: quote.amount and not has_explained,
    }
    keys = [key for key in offered if offered[key]]
    person = {} if quote.amount and not (quote.contested or doubted) else person_button()
    labels = {key: t(f"button.{key}") for key in keys[: MAX_BUTTONS - len(person)]}
    if extras.items and ITEMS in labels:
        labels[ITEMS] = t("button.other_items")
    return {**labels, **person}
