"""The approval card of a refund request, with all that an admin needs to decide."""

from collections.abc import Sequence
from decimal import Decimal

from bot.api import Amendment, Card, Context, Refused, Text, quoted
from bot.clock import now
from bot.locales import joined
from bot.shop.money import decimals, money, rounded
from bot.shop.orders import card_lines, extract, lookup
from bot.shop.orders.items import listed
from bot.shop.refunds import status_text
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.refunds.quotes import OrderBalance, Quote
from bot.shop.tables import CustomerEmail, Order, Refund
from bot.shop.texts import t

MAX_REASON = 1000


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
    goods = refund.items or order.bought
    excluded = {name: count for name, count in goods.items() if policy.excludes(name)}
    progress = t(f"case.is_{order.progress(policy.day_of(now()))}")
    lines = [
        *stop,
        *warnings,
        t("card.excluded", items=listed(excluded)) if excluded and stop else None,
        t("card.claim") if refund.claim else None,
        t("card.lost", state=progress) if refund.parcels_delivered is not None else None,
        t("card.withdrawal", date=refund.pay_by) if refund.is_withdrawal else None,
        card_lines.customer(order, customer),
        card_lines.purchase(order),
        items_line(refund),
        quote.why if refund.claim else t("card.rule", why=quote.why),
        t("card.reason", words=quoted(refund.reason, MAX_REASON)) if refund.reason else None,
        _earlier(balance),
        card_lines.refunded_in_shop(order),
        t("card.same_items") if refund.items and balance.external_refunded else None,
        card_lines.age(order),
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


def how_it_is_paid(ctx: Context, order: Order) -> Text:
    payer = lookup.payer(ctx, order)
    return t("does.pay", payer=payer) if payer else t("does.pay_by_hand")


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


def title(refund: Refund) -> Text:
    key = "card.cancel_title" if refund.cancels else "card.title"
    key = "card.removal_title" if refund.removes_items else key
    return t(key, amount=money(refund.amount, refund.currency), order=refund.order_id)


def items_line(refund: Refund) -> Text | None:
    key = "case.items" if refund.claim or refund.unsent else "card.returned"
    return t(key, items=listed(refund.items)) if refund.items else None


def _earlier(balance: OrderBalance) -> Text:
    lines = [status_text.for_admins(refund) for refund in balance.refunds[-status_text.SHOWN :]]
    if balance.external_refunded:
        amount = money(balance.external_refunded, balance.order.currency)
        lines.append(t("card.external", amount=amount))
    return joined([t("card.earlier"), *lines]) if lines else t("card.no_earlier")
