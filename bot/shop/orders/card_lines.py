"""The lines about an order that a refund's card, a case's card and /order all show."""

from collections.abc import Mapping
from datetime import date

from babel.dates import format_timedelta

from bot.api import Text, quoted
from bot.clock import now
from bot.locales import in_each_language, joined, localize
from bot.shop.money import money
from bot.shop.orders.items import listed
from bot.shop.parcels import Progress
from bot.shop.tables import CustomerEmail, Order
from bot.shop.texts import t


def customer(order: Order, proved: CustomerEmail) -> Text:
    return t("card.customer", email=quoted(order.email), proof=t(f"card.by_{proved.proof}"))


def purchase(order: Order) -> Text:
    items = t("card.bought", items=listed(order.bought)) if order.items else None
    return joined([t("card.total", total=money(order.total, order.currency)), items])


def progress(state: Progress, day: date | None) -> Text:
    return joined([t(f"case.is_{state}"), t("case.on", date=day) if day else None], " ")


def refunded_in_shop(order: Order) -> Text | None:
    """Return a line with the shop's own refunded sum, which may include the bot's refunds."""
    refunded = max(order.refunded, order.refunded_at_gateway)
    return t("card.shop_refunded", amount=money(refunded, order.currency)) if refunded else None


def age(order: Order) -> Text:
    span = now() - order.as_of
    return t("card.age", age=in_each_language(lambda each: format_timedelta(span, locale=each)))


def with_changes(details: Mapping[str, str], changes: Text | None) -> Text:
    """Add, replace or remove the line of a stored card that says how its order has changed."""
    result = {}
    for language, old in details.items():
        lead = localize(t("card.changed"), language)
        new = [f"{lead} {localize(changes, language)}"] if changes else []
        result[language] = "\n".join(new + [x for x in old.split("\n") if not x.startswith(lead)])
    return result
