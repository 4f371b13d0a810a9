"""The owner's refund policy: `policy.toml` in the data folder."""

import logging
import tomllib
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, ValidationError, field_validator

from bot.api import Context, Refused, Text
from bot.clock import now
from bot.errors import OperatorError
from bot.locales import joined
from bot.shop.money import percentage
from bot.shop.tables import Order
from bot.shop.texts import t

log = logging.getLogger(__name__)

FILE = "policy.toml"
Percent = Annotated[Decimal, Field(ge=0, le=100)]
Days = Annotated[int, Field(ge=0, le=36500, strict=True)]


class Tier(BaseModel, frozen=True, extra="forbid"):
    days: Days
    percent: Percent


class Automatic(BaseModel, frozen=True, extra="forbid"):
    """The limits within which a refund is approved without an admin."""

    up_to: Decimal = Field(ge=0)
    daily_cap: Decimal = Field(Decimal(500), ge=0)
    currency: str = Field(pattern="^[A-Z]{3}$")


class RefundPolicy(BaseModel, frozen=True, extra="forbid"):
    tiers: tuple[Tier, ...] = (
        Tier(days=14, percent=Decimal(100)),
        Tier(days=30, percent=Decimal(50)),
    )
    time_zone: ZoneInfo | None = None
    """The zone in which days are counted. None means this machine's zone."""
    count_from: Literal["delivery", "shipping"] = "delivery"
    transit_days: Days = 3
    undelivered: Percent | Literal["person"] = "person"
    cancelled: Percent | Literal["person"] = "person"
    refund_shipping: bool = True
    wait_for_goods: bool = True
    automatic: Automatic | None = None

    @field_validator("tiers")
    @classmethod
    def _in_order(cls, tiers: tuple[Tier, ...]) -> tuple[Tier, ...]:
        if len({tier.days for tier in tiers}) < len(tiers):
            raise ValueError("two tiers have the same days")
        return tuple(sorted(tiers, key=lambda tier: tier.days))

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.time_zone).date()

    def rule(self, order: Order, day: date) -> tuple[Decimal, Text]:
        """Return the percentage due for a request made on that day, and the explanation."""
        if order.unpaid:
            return Decimal(0), t("rule.unpaid")
        if order.cancelled:
            return _fixed("cancelled", self.cancelled)
        if self.count_from == "shipping" and order.shipped_on:
            start, event = order.shipped_on, "shipped"
        elif order.delivered_on and order.delivered_on <= day:
            start, event = order.delivered_on, "delivered"
        elif order.shipped_on and order.shipped_on <= day and not order.delivered_on:
            start, event = order.shipped_on + timedelta(self.transit_days), "presumed"
        elif order.fulfilled and not (order.delivered_on or order.shipped_on):
            return _fixed("undated", "person")
        else:
            return _fixed("undelivered", self.undelivered)
        days = max(0, (day - start).days)
        age = t("rule.days", days=days)
        when = t(f"rule.{event}", date=start, age=age, shipped=order.shipped_on)
        for tier in self.tiers:
            if days <= tier.days:
                why = t("rule.tier", when=when, percent=percentage(tier.percent), days=tier.days)
                return tier.percent, why
        if not self.tiers:
            return Decimal(0), t("policy.never")
        return Decimal(0), t("rule.late", when=when, days=self.tiers[-1].days)

    def waits_for_goods(self, order: Order, *, claim: bool) -> bool:
        sent = order.delivered_on or order.shipped_on or order.fulfilled
        return self.wait_for_goods and bool(sent) and not (order.cancelled or claim)

    def describe(self) -> Text:
        lines = [t(f"policy.from_{self.count_from}")] if self.tiers else []
        first = 0
        for tier in self.tiers:
            key = "policy.later" if first else "policy.first"
            lines.append(t(key, first=first, last=tier.days, percent=percentage(tier.percent)))
            first = tier.days + 1
        lines.append(t("policy.after" if self.tiers else "policy.never"))
        for case, percent in (("undelivered", self.undelivered), ("cancelled", self.cancelled)):
            if percent != "person":
                lines.append(t(f"policy.{case}", percent=percentage(percent)))
        lines.append(t("policy.shipping_back" if self.refund_shipping else "policy.shipping_kept"))
        if self.wait_for_goods:
            lines.append(t("policy.goods_first"))
        return joined([*lines, t("policy.claims")])


def _fixed(case: str, percent: Decimal | Literal["person"]) -> tuple[Decimal, Text]:
    if percent == "person":
        return Decimal(0), t("rule.person", when=t(f"rule.{case}"))
    return percent, t("rule.fixed", when=t(f"rule.{case}"), percent=percentage(percent))


def load(home: Path) -> RefundPolicy:
    path = home / FILE
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        return RefundPolicy.model_validate(written)
    except FileNotFoundError:
        return RefundPolicy()
    except ValidationError as error:
        errors = (f"{'.'.join(map(str, e['loc'][:3]))}: {e['msg']}" for e in error.errors())
        raise OperatorError(f"{path}: {'; '.join(errors)}.") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise OperatorError(f"{path}: {error}.") from None


def or_defaults(home: Path) -> RefundPolicy:
    """Return the policy for a request that is already made, which a broken file must not stop."""
    try:
        return load(home)
    except OperatorError:
        return RefundPolicy()


def today(home: Path) -> date:
    return or_defaults(home).day_of(now())


def current(ctx: Context) -> RefundPolicy:
    """Return the policy, or raise `Refused` if its file is broken.

    The defaults are no substitute for a broken file, because they could promise wrong amounts.
    """
    try:
        return load(ctx.home)
    except OperatorError as error:
        log.error("%s", error)
        raise Refused(str(error) if ctx.user.is_admin else t("policy.broken")) from None
