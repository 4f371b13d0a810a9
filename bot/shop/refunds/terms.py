"""Choosing the terms of a refund: those of the owner's policy, or the law's minimum."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from bot.api import Text
from bot.shop.money import percentage
from bot.shop.parcels import Progress
from bot.shop.refunds import law
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order
from bot.shop.texts import t

NOTHING, EVERYTHING = Decimal(0), Decimal(100)


@dataclass(frozen=True)
class Terms:
    percent: Decimal
    why: Text
    with_shipping: bool = False
    fee: Decimal = Decimal(0)
    withdrawal: bool = False
    """If true, the customer is using the EU's right of withdrawal in time."""
    advice: Text | None = None
    """Only the customer reads this. The admins read `why` too, so that addresses neither."""


def of_return(policy: RefundPolicy, order: Order, day: date) -> Terms:
    """Return the terms for a change of mind on that day."""
    return _of_withdrawal(policy, order, day) or _as_written(policy, order, day)


def of_claim(policy: RefundPolicy, order: Order, day: date) -> Terms:
    """Return the full value. No rule applies, so the explanation only says when the goods came."""
    if arrival := _arrival(policy, order, day):
        why = arrival[1]
    else:
        why = t(f"rule.{'undated' if order.is_undated(day) else _on_its_way(order, day)}")
    return Terms(EVERYTHING, t("rule.unpaid") if order.unpaid else why, with_shipping=True)


def of_cancellation(policy: RefundPolicy, order: Order, day: date) -> Terms:
    """Return the terms for stopping an order. An admin always decides on one."""
    if order.has_left(day):
        return Terms(NOTHING, t("rule.has_left"))
    if policy.undelivered == "person":
        policy = policy.model_copy(update={"undelivered": EVERYTHING})
    has_excluded = any(policy.excludes(line["name"]) for line in order.items)
    terms = (_as_written if has_excluded else of_return)(policy, order, day)
    return replace(terms, with_shipping=True)


def of_held_back(policy: RefundPolicy, order: Order, day: date) -> Terms:
    """Return the terms for stopping the items that a partly shipped order has left in the shop."""
    percent = EVERYTHING if policy.undelivered == "person" else policy.undelivered
    written = replace(_fixed("partly", percent), with_shipping=policy.refund_shipping)
    has_excluded = any(map(policy.excludes, order.unshipped(day)))
    return (None if has_excluded else _of_withdrawal(policy, order, day)) or written


def _of_withdrawal(policy: RefundPolicy, order: Order, day: date) -> Terms | None:
    """Return the law's terms, if it gives this customer the right to withdraw on that day."""
    if policy.eu_country is None or order.unpaid or order.cancelled or order.is_undated(day):
        return None
    if arrival := _arrival(policy, order, day):
        start, when = arrival
        if not order.delivered_on:  # The customer gets the benefit of the doubt.
            start = max(start, order.expected_on or start)
        if day > (last := law.last_day(policy.eu_country, start)):
            return None
        why = t("rule.withdrawal_until", when=when, last=last)
    else:
        why = t("rule.withdrawal", when=t(f"rule.{_on_its_way(order, day)}"))
    return Terms(EVERYTHING, why, with_shipping=True, withdrawal=True)


def _as_written(policy: RefundPolicy, order: Order, day: date) -> Terms:
    comes_back = order.has_left(day) and not order.cancelled
    fee = policy.return_fee.get(order.currency, NOTHING) if comes_back else NOTHING
    return replace(_rule(policy, order, day), with_shipping=policy.refund_shipping, fee=fee)


def _rule(policy: RefundPolicy, order: Order, day: date) -> Terms:
    if order.unpaid:
        return Terms(NOTHING, t("rule.unpaid"))
    if order.cancelled:
        return _fixed("cancelled", policy.cancelled)
    if order.progress(day) == Progress.PARTLY_SHIPPED:
        return _fixed("partly", "person")
    if order.is_undated(day):
        return _fixed("undated", "person")
    if policy.count_from == "shipping" and order.shipped_on:
        return _tier(policy, day, *_dated("shipped", order.shipped_on, order, day))
    if (arrival := _arrival(policy, order, day)) is None:
        return _fixed(_on_its_way(order, day), policy.undelivered)
    tier = _tier(policy, day, *arrival)
    may_be_in_time = policy.eu_country and not order.delivered_on and tier.percent < EVERYTHING
    return replace(tier, advice=t("rule.came_later")) if may_be_in_time else tier


def _arrival(policy: RefundPolicy, order: Order, day: date) -> tuple[date, Text] | None:
    """Return the day on which the last parcel came or is presumed to, and a sentence about it."""
    if order.progress(day) in (Progress.UNSHIPPED, Progress.PARTLY_SHIPPED):
        return None
    if order.delivered_on and order.delivered_on <= day:
        return _dated("delivered", order.delivered_on, order, day)
    if order.shipped_on and not order.delivered_on:
        return _dated("presumed", order.shipped_on + timedelta(policy.transit_days), order, day)
    return None


def _on_its_way(order: Order, day: date) -> str:
    cases = {Progress.UNSHIPPED: "unshipped", Progress.PARTLY_SHIPPED: "partly"}
    return cases.get(order.progress(day), "undelivered")


def _dated(event: str, start: date, order: Order, day: date) -> tuple[date, Text]:
    age = t("rule.days", days=max(0, (day - start).days))
    return start, t(f"rule.{event}", date=start, age=age, shipped=order.shipped_on)


def _tier(policy: RefundPolicy, day: date, start: date, when: Text) -> Terms:
    for tier in policy.tiers:
        if (day - start).days <= tier.days:
            why = t("rule.tier", when=when, percent=percentage(tier.percent), days=tier.days)
            return Terms(tier.percent, why)
    if policy.eu_country and all(tier.days < law.PERIOD.days for tier in policy.tiers):
        return Terms(NOTHING, t("rule.late", when=when, days=law.PERIOD.days))
    if not policy.tiers:
        return Terms(NOTHING, t("policy.never"))
    return Terms(NOTHING, t("rule.late", when=when, days=policy.tiers[-1].days))


def _fixed(case: str, percent: Decimal | Literal["person"]) -> Terms:
    if percent == "person":
        return Terms(NOTHING, t("rule.person", when=t(f"rule.{case}")))
    return Terms(percent, t("rule.fixed", when=t(f"rule.{case}"), percent=percentage(percent)))
