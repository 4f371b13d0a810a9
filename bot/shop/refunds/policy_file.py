"""The shop's name, hours and refund policy: `policy.toml` in the data folder."""

import logging
import re
import tomllib
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from babel.numbers import is_currency
from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator

from bot.api import Context, Refused, Text, tool
from bot.business import Business, typed_hours
from bot.business.opening_hours import OpeningHours
from bot.business.week import ALWAYS, Week
from bot.clock import now
from bot.errors import OperatorError
from bot.locales import folded, joined
from bot.runtime.agents import jsonfile
from bot.runtime.agents.file_cache import FileCache
from bot.runtime.tools.definition import require_admin
from bot.shop import countries
from bot.shop.money import money, percentage
from bot.shop.refunds import law
from bot.shop.tables import ORDERS, Order
from bot.shop.texts import t
from bot.store.notifications import notify

log = logging.getLogger(__name__)

FILE = "policy.toml"
MAX_NAME, MAX_ADDRESS = 60, 500
Percent = Annotated[Decimal, Field(ge=0, le=100)]
Days = Annotated[int, Field(ge=0, le=36500, strict=True)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_ADDRESS)]


class Tier(BaseModel, frozen=True, extra="forbid"):
    days: Days
    percent: Percent


class Automatic(BaseModel, frozen=True, extra="forbid"):
    """The limits within which a refund is approved without an admin."""

    up_to: Decimal = Field(ge=0)
    daily_cap: Decimal = Field(Decimal(500), ge=0)
    currency: str = Field(pattern="^[A-Z]{3}$")


class RefundPolicy(BaseModel, frozen=True, extra="forbid"):
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME)] = ""
    country: str | None = None
    hours: Week = ALWAYS
    tiers: tuple[Tier, ...] = (
        Tier(days=14, percent=Decimal(100)),
        Tier(days=30, percent=Decimal(50)),
    )
    time_zone: ZoneInfo | None = None
    """The zone of the hours, and in which days are counted. None means this machine's zone."""
    count_from: Literal["delivery", "shipping"] = "delivery"
    transit_days: Days = 3
    undelivered: Percent | Literal["person"] = "person"
    cancelled: Percent | Literal["person"] = "person"
    refund_shipping: bool = True
    wait_for_goods: bool = True
    return_address: Words = ""
    return_days: Annotated[Days, Field(ge=1)] = 14
    return_postage: Literal["customer", "shop"] = "customer"
    return_fee: dict[str, Annotated[Decimal, Field(ge=0, max_digits=12)]] = {}
    """The fee for each return, by the order's currency."""
    excluded: tuple[Words, ...] = ()
    """An item whose name contains one of these cannot be returned for a change of mind."""
    automatic: Automatic | None = None

    @field_validator("country")
    @classmethod
    def _known_country(cls, written: str) -> str:
        if (code := countries.code(written)) is None:
            raise ValueError(f'{written!r} is no country. Write its two letters, such as "IT"')
        return code

    @field_validator("hours", mode="plain")
    @classmethod
    def _typed_hours(cls, written: object) -> Week:
        if not isinstance(written, str):
            raise ValueError('write them in quotes, such as "Mon-Fri 9-18, Sat 9-13"')
        return typed_hours.read(written) if written.strip() else ALWAYS

    @field_validator("return_fee", mode="before")
    @classmethod
    def _by_currency(cls, fees: object) -> dict[str, object]:
        if not (isinstance(fees, dict) and all(is_currency(code.upper()) for code in fees)):
            raise ValueError("write the fee with its currency's code, such as { EUR = 4.90 }")
        return {code.upper(): fee for code, fee in fees.items()}

    @field_validator("excluded", mode="before")
    @classmethod
    def _list_of_names(cls, names: object) -> object:
        if not (isinstance(names, list | tuple) and all(_words(str(name)) for name in names)):
            raise ValueError('write a list of words from product names, such as ["gift card"]')
        return names

    @field_validator("tiers")
    @classmethod
    def _in_order(cls, tiers: tuple[Tier, ...]) -> tuple[Tier, ...]:
        if len({tier.days for tier in tiers}) < len(tiers):
            raise ValueError("two tiers have the same days")
        return tuple(sorted(tiers, key=lambda tier: tier.days))

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.time_zone).date()

    @property
    def eu_country(self) -> str | None:
        """The shop's country, if the EU's right of withdrawal applies there."""
        return self.country if self.country in law.EU else None

    def excludes(self, item: str) -> bool:
        """Return whether an entry of `excluded` is in the name, from the start of a word.

        "Gift cards" therefore matches "E-Giftcard 50", and "tea" does not match "White apron".
        """
        words = _words(item)
        tails = ["".join(words[n:]) for n in range(len(words))]
        entries = ["".join(_words(entry)) for entry in self.excluded]
        stems = tuple(re.sub(r"(?<=.{4})s$", "", entry) for entry in entries)
        return any(tail.startswith(stems) for tail in tails)

    def waits_for_goods(self, order: Order, *, claim: bool) -> bool:
        return self.wait_for_goods and self.takes_back(order, claim=claim)

    def takes_back(self, order: Order, *, claim: bool) -> bool:
        """Return whether a refund of this order means that goods come back to the shop."""
        return order.has_left(self.day_of(now())) and not (order.cancelled or claim)

    def how_to_return(self, send_by: date | None) -> Text:
        """Return where to send goods, who pays for that and, if it is known, by when."""
        address = self.return_address
        return joined(
            [
                t("return.address", address=address) if address else t("return.no_address"),
                t("return.by", date=send_by) if send_by else None,
                t(f"return.{self.return_postage}_pays"),
            ]
        )

    def describe(self) -> Text:
        lines: list[Text] = [t("policy.withdrawal")] if self.eu_country else []
        if self.tiers or not self.eu_country:
            lines.append(self.describe_tiers())
        for case, percent in (("undelivered", self.undelivered), ("cancelled", self.cancelled)):
            if percent != "person":
                lines.append(t(f"policy.{case}", percent=percentage(percent)))
        lines.append(t("policy.shipping_back" if self.refund_shipping else "policy.shipping_kept"))
        if fees := [money(fee, currency) for currency, fee in self.return_fee.items() if fee]:
            lines.append(t("policy.fee", amount=joined(fees, " / ")))
        if self.excluded:
            lines.append(t("policy.excluded", names=", ".join(self.excluded)))
        if self.wait_for_goods:
            lines.append(t("policy.goods_first"))
        if self.tiers or self.eu_country:
            lines += [t("policy.how"), self.how_to_return(None)]
        return joined([*lines, t("policy.claims")])

    def describe_tiers(self) -> Text:
        lines = [t(f"policy.from_{self.count_from}"), *self._tier_lines(), t("policy.after")]
        return joined(lines) if self.tiers else t("policy.never")

    def _tier_lines(self) -> Iterator[Text]:
        first = 0
        for tier in self.tiers:
            key = "policy.later" if first else "policy.first"
            yield t(key, first=first, last=tier.days, percent=percentage(tier.percent))
            first = tier.days + 1


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(name))


def load(home: Path) -> RefundPolicy:
    path = home / FILE
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        return RefundPolicy.model_validate(written)
    except FileNotFoundError:
        return RefundPolicy()
    except ValidationError as error:
        errors = (f"{'.'.join(map(str, e['loc'][:3]))}: {e['msg']}" for e in error.errors())
        causes = "; ".join(errors).replace("Value error, ", "")
        raise OperatorError(f"{path}: {causes}.") from None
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


def watch(home: Path) -> Callable[[], Business]:
    """Return a function that gives the present name and hours, for the cost of one `stat`."""
    cache = FileCache()

    def read() -> Business:
        cache.depend_on(home / FILE)
        policy = or_defaults(home)
        return Business(policy.name, OpeningHours(policy.hours, policy.time_zone, policy.country))

    return lambda: cache.get(FILE, read)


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


@tool(read_only=True)
async def refund_policy(ctx: Context) -> Text:
    """Return the shop's refund policy."""
    return current(ctx).describe()


@tool(repeatable=True)
async def change_policy(ctx: Context, values: dict[str, Any]) -> None:
    """Set keys of the policy file for an admin, and keep its other keys and its comments."""
    require_admin(ctx)
    current(ctx)
    try:
        async with ctx.write() as tx:  # The write lock keeps two admins from writing at once.
            _write((ctx.home / FILE).resolve(), values)
            notify(tx, ORDERS)
    except (OSError, ValueError) as error:
        raise Refused(t("setup.not_saved", cause=str(error))) from None


def _write(path: Path, values: dict[str, Any]) -> None:
    import tomlkit

    old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    document = tomlkit.parse(old)
    for key, value in values.items():
        if isinstance(value, list):  # As `[[tiers]]`, it would take in any key added below it.
            document[key] = rows = tomlkit.array().multiline(True)
            for fields in value:
                row = tomlkit.inline_table()
                row.update(fields)
                rows.append(row)
        else:
            document[key] = value
    new = tomlkit.dumps(document)
    if (written := tomllib.loads(new)) != tomllib.loads(old) | values:
        raise ValueError(f"Another setting in {FILE} would change too.")
    RefundPolicy.model_validate(written)
    jsonfile.write_text(path, new)
