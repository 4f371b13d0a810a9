"""The approval card of a refund request, with all that an admin needs to decide."""

from collections.abc import Sequence

from babel.dates import format_timedelta

from bot.api import Amendment, Card, Text, quoted
from bot.clock import now
from bot.locales import in_each_language, joined
from bot.shop.money import money
from bot.shop.orders import extract
from bot.shop.refunds import status_text
from bot.shop.refunds.quotes import Items, OrderBalance, Quote, bought
from bot.shop.tables import CustomerEmail, Order, Refund
from bot.shop.texts import t

MAX_REASON = 1000
LINES_SHOWN = 10
EARLIER_SHOWN = 5


def card(
    refund: Refund,
    balance: OrderBalance,
    quote: Quote,
    customer: CustomerEmail,
    photos: Sequence[str],
    warnings: Sequence[Text],
    payer: Text | None,
) -> Card:
    order, amount = balance.order, money(refund.amount, refund.currency)
    lines = [
        *warnings,
        t("card.claim") if refund.claim else None,
        customer_line(order, customer),
        t("card.total", total=money(order.total, order.currency)),
        t("card.bought", items=listed(bought(order))) if order.items else None,
        t("card.returned", items=listed(refund.items)) if refund.items else None,
        t("card.rule", why=quote.why),
        t("card.reason", words=quoted(refund.reason, MAX_REASON)) if refund.reason else None,
        t("card.photos", count=len(photos)) if photos else None,
        _earlier(balance),
        shop_refunded_line(order),
        t("card.same_items") if refund.items and balance.external_refunded else None,
        age_line(order),
        None if refund.automatic else _what_approve_does(refund, payer),
    ]
    question = t("card.how_much", amount=amount, order=order.id)
    lower = Amendment(t("button.lower"), question, extract.AMOUNT_ANSWER)
    return Card(title(refund), joined(lines), photos, lower, automatic=refund.automatic)


def _what_approve_does(refund: Refund, payer: Text | None) -> Text:
    if refund.awaits_goods:
        return t("card.approve_goods")
    amount = money(refund.amount, refund.currency)
    return t("card.approve_pays", amount=amount, payer=payer) if payer else t("card.approve_due")


def explains_approve(details: Text) -> bool:
    """Return whether a stored card has the line that `_what_approve_does` writes.

    The owner can reword that line. The first release's cards lack it, and only they lack German.
    """
    return not isinstance(details, str) and "de" in details


def title(refund: Refund) -> Text:
    return t("card.title", amount=money(refund.amount, refund.currency), order=refund.order_id)


def customer_line(order: Order, customer: CustomerEmail) -> Text:
    return t("card.customer", email=quoted(order.email), proof=t(f"card.by_{customer.proof}"))


def age_line(order: Order) -> Text:
    age = in_each_language(lambda language: format_timedelta(now() - order.as_of, locale=language))
    return t("card.age", age=age)


def shop_refunded_line(order: Order) -> Text | None:
    """Return a line with the shop's own refunded sum, which may include the bot's refunds."""
    refunded = max(order.refunded, order.refunded_at_gateway)
    return t("card.shop_refunded", amount=money(refunded, order.currency)) if refunded else None


def listed(items: Items) -> str:
    lines = [f"{count} × {quoted(name, 50)}" for name, count in items.items()]
    more = [f"+{len(lines) - LINES_SHOWN}"] if lines[LINES_SHOWN:] else []
    return ", ".join([*lines[:LINES_SHOWN], *more])


def _earlier(balance: OrderBalance) -> Text:
    lines = [status_text.for_admins(refund) for refund in balance.refunds[-EARLIER_SHOWN:]]
    if balance.external_refunded:
        lines.append(
            t("card.external", amount=money(balance.external_refunded, balance.order.currency))
        )
    return joined([t("card.earlier"), *lines]) if lines else t("card.no_earlier")
