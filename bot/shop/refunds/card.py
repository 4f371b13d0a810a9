"""The approval card of a refund request, with all that an admin needs to decide."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from babel.dates import format_timedelta

from bot.api import Amendment, Card, Context, Refused, Text, quoted
from bot.clock import now
from bot.locales import in_each_language, joined, localize
from bot.shop.money import decimals, money, rounded
from bot.shop.orders import extract, lookup
from bot.shop.refunds import status_text
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.refunds.quotes import OrderBalance, Quote, bought, listed
from bot.shop.tables import CustomerEmail, Order, Refund
from bot.shop.texts import t

MAX_REASON = 1000
EARLIER_SHOWN = 5


def card(
    ctx: Context,
    policy: RefundPolicy,
    refund: Refund,
    balance: OrderBalance,
    quote: Quote,
    customer: CustomerEmail,
    warnings: Sequence[Text],
) -> Card:
    order = balance.order
    stop = _stop_shipping(ctx, refund, order)
    goods = refund.items or bought(order)
    excluded = {name: count for name, count in goods.items() if policy.excludes(name)}
    progress = t(f"case.is_{order.progress(policy.day_of(now()))}")
    lines = [
        *stop,
        *warnings,
        t("card.excluded", items=listed(excluded)) if excluded and stop else None,
        t("card.claim") if refund.claim else None,
        t("card.lost", state=progress) if refund.parcels_delivered is not None else None,
        t("card.withdrawal", date=refund.pay_by) if refund.is_withdrawal else None,
        customer_line(order, customer),
        t("card.total", total=money(order.total, order.currency)),
        t("card.bought", items=listed(bought(order))) if order.items else None,
        items_line(refund),
        quote.why if refund.claim else t("card.rule", why=quote.why),
        t("card.reason", words=quoted(refund.reason, MAX_REASON)) if refund.reason else None,
        _earlier(balance),
        shop_refunded_line(order),
        t("card.same_items") if refund.items and balance.external_refunded else None,
        age_line(order),
        t("card.no_address") if refund.awaits_goods and not policy.return_address else None,
        None if refund.automatic else _what_approve_does(refund, lookup.payer(ctx, order)),
    ]
    return Card(
        title(refund),
        joined(lines),
        amendment=lowering(refund, t("button.lower")),
        automatic=refund.automatic,
        expires=not refund.is_withdrawal,
        urgent=bool(stop) and not refund.automatic,
    )


def lowering(refund: Refund, label: Text) -> Amendment:
    """Return the button that asks an admin for a lower amount, and for a reason if they wish."""
    amount = money(refund.amount, refund.currency)
    question = t("card.how_much", amount=amount, order=refund.order_id)
    return Amendment(label, joined([question, t("card.add_reason")]), extract.AMOUNT_ANSWER)


def typed_amount(words: str, most: Decimal, currency: str) -> Decimal:
    """Return the amount that an admin has typed, or raise `Refused`."""
    amount = extract.amount(words.strip(), decimals(currency))
    if amount is None or not 0 < amount <= most:
        raise Refused(t("card.not_lower", most=money(most, currency)))
    return rounded(amount, currency)


def _stop_shipping(ctx: Context, refund: Refund, order: Order) -> list[Text]:
    """Return the lines about goods that are to be refunded and are still in the shop."""
    if refund.claim or order.cancelled or not (refund.unsent or order.partly_shipped):
        return []
    if refund.items or not refund.unsent:
        return [t("card.dont_ship_items")]
    if refund.cancels and lookup.can_cancel(ctx, order):
        return [t("card.dont_ship"), t("card.cancels_in_shop")]
    return [t("card.dont_ship"), joined([t("card.cancel_by_hand"), lookup.link(ctx, order)])]


def _what_approve_does(refund: Refund, payer: Text | None) -> Text:
    if refund.awaits_goods:
        return t("card.approve_withdrawal" if refund.is_withdrawal else "card.approve_goods")
    amount = money(refund.amount, refund.currency)
    return t("card.approve_pays", amount=amount, payer=payer) if payer else t("card.approve_due")


def explains_approve(details: Text) -> bool:
    """Return whether a stored card has the line that `_what_approve_does` writes.

    The owner can reword that line. The first release's cards lack it, and only they lack German.
    """
    return not isinstance(details, str) and "de" in details


def with_changes(details: Mapping[str, str], changes: Text | None) -> Text:
    """Add, replace or remove the line of a stored card that says how its order has changed."""
    result = {}
    for language, old in details.items():
        lead = localize(t("card.changed"), language)
        new = [f"{lead} {localize(changes, language)}"] if changes else []
        result[language] = "\n".join(new + [x for x in old.split("\n") if not x.startswith(lead)])
    return result


def title(refund: Refund) -> Text:
    key = "card.cancel_title" if refund.cancels else "card.title"
    key = "card.removal_title" if refund.removes_items else key
    return t(key, amount=money(refund.amount, refund.currency), order=refund.order_id)


def items_line(refund: Refund) -> Text | None:
    key = "case.items" if refund.claim or refund.unsent else "card.returned"
    return t(key, items=listed(refund.items)) if refund.items else None


def customer_line(order: Order, customer: CustomerEmail) -> Text:
    return t("card.customer", email=quoted(order.email), proof=t(f"card.by_{customer.proof}"))


def age_line(order: Order) -> Text:
    age = in_each_language(lambda language: format_timedelta(now() - order.as_of, locale=language))
    return t("card.age", age=age)


def shop_refunded_line(order: Order) -> Text | None:
    """Return a line with the shop's own refunded sum, which may include the bot's refunds."""
    refunded = max(order.refunded, order.refunded_at_gateway)
    return t("card.shop_refunded", amount=money(refunded, order.currency)) if refunded else None


def _earlier(balance: OrderBalance) -> Text:
    lines = [status_text.for_admins(refund) for refund in balance.refunds[-EARLIER_SHOWN:]]
    if balance.external_refunded:
        lines.append(
            t("card.external", amount=money(balance.external_refunded, balance.order.currency))
        )
    return joined([t("card.earlier"), *lines]) if lines else t("card.no_earlier")
