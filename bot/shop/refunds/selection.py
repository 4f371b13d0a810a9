"""Finding which of an order's items a customer wants to return."""

import re
from collections import Counter

from bot.api import Flow
from bot.shop.cases import mentions
from bot.shop.cases.items import ask_how_many, means_only_some, pick_from_words
from bot.shop.refunds.quotes import Quote
from bot.shop.texts import t


def items_to_return(flow: Flow, quote: Quote) -> dict[str, int]:
    """Return the items that the customer means, or nothing if they mean all that is left.

    A customer who has named only some of the items is asked, and is not offered the whole order.
    """
    words = flow.said.text
    if mentions.means_everything(flow.goal, quote.left):
        return {}
    if items := mentions.given_up(words, quote.returnable):
        return unless_all(items, quote)
    names = mentions.named(flow.said.opening, quote.left)
    if len(names) == 1 and quote.returnable and mentions.is_about_the_order(flow.goal, names[0]):
        return pick_some(flow, quote, "")
    if len(names) == 1 and not re.search(t.whole_word("rest_of_order", "exception"), words):
        items = {names[0]: _how_many(flow, quote, names[0])}
        return {} if Counter(items) == +Counter(quote.left) else items
    is_some = quote.returnable and quote.amount and means_only_some(flow, quote.returnable)
    return pick_some(flow, quote, words) if is_some else {}


def _how_many(flow: Flow, quote: Quote, name: str) -> int:
    """Return the quantity of the only item that the opening message names. Ask if it is unclear."""
    opening = flow.said.opening
    most = quote.left[name] or 1  # If none is left, the quote says why.
    if count := mentions.quantity(opening, name, most):
        return count
    is_unsure = mentions.may_be_singular(opening, name) or mentions.count(opening, most)
    return ask_how_many(flow, name, most) if quote.amount and is_unsure else most


def pick_some(flow: Flow, quote: Quote, words: str) -> dict[str, int]:
    """Ask which items the customer means. Return nothing if they pick all that is left."""
    picked = pick_from_words(flow, quote.returnable, t("refund.which_items"), words)
    return unless_all(picked, quote)


def unless_all(items: dict[str, int], quote: Quote) -> dict[str, int]:
    """Return the items, or nothing if they are all that is left, which a request does not list."""
    return {} if items == quote.returnable else items


def never_sent(items: dict[str, int], quote: Quote) -> dict[str, int]:
    """Return the items to be returned, if the customer has been sent none of their kind."""
    items = items or dict(+Counter(quote.left))
    return items if all(0 < quote.held_back.get(x, 0) == quote.left.get(x) for x in items) else {}
