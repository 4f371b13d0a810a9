"""The Shopify client, which is both a `Shop` and a `Gateway`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import AliasPath, Field

from bot.errors import OperatorError
from bot.outages import OutageMonitor
from bot.shop.gateways.gateway import (
    TIMEOUT_SECONDS,
    Breakdown,
    GatewayError,
    KeyCheck,
    Outcome,
    Payout,
    Refusal,
    outcome_of,
)
from bot.shop.gateways.shopify import products, queries
from bot.shop.gateways.shopify.api import Api, AppKeys, Page, Record, quoted
from bot.shop.gateways.shopify.orders import Heading, LineItem, ShopifyOrder
from bot.shop.gateways.shopify.refunding import refund_input
from bot.shop.gateways.shopify.transactions import Refund
from bot.shop.orders.shops import OutOfSight, meant_by
from bot.shop.products.product import Product, Variant
from bot.shop.tables import Order

ORDER_ID = "gid://shopify/Order/"
MAX_FOUND = 50
MAX_ORDERS_OF_EMAIL = 10
"""Each order costs a request. The desk offers only the latest few as buttons."""
SCOPES = {
    "read_orders": "no order can be read",
    "write_orders": "no refund can be paid",
    "read_products": "questions about products go to the admins",
    "read_legal_policies": "the shop's policies are not in the FAQ",
    "read_locations": "refunded goods are not put back in stock",
}


class _Scope(Record):
    handle: str


class _Granted(Record):
    scopes: list[_Scope] = Field(
        validation_alias=AliasPath("currentAppInstallation", "accessScopes")
    )

    def has(self, scope: str) -> bool:
        """The right to write includes the right to read."""
        return any(each.handle in (scope, scope.replace("read_", "write_")) for each in self.scopes)


class _Numbered(Heading):
    number: int


class _Found(_Granted):
    oldest: Page[_Numbered]
    orders: Page[_Numbered]
    prefix: str = Field(validation_alias=AliasPath("shop", "orderNumberFormatPrefix"))
    suffix: str = Field(validation_alias=AliasPath("shop", "orderNumberFormatSuffix"))

    def named(self, number: str) -> _Numbered | None:
        name = meant_by(number, {each.known_as for each in self.orders.nodes})
        confirmed = [x for x in self.orders.nodes if x.confirmation_number == number.upper()]
        only = confirmed[0] if len(confirmed) == 1 else None
        return next((each for each in self.orders.nodes if each.known_as == name), only)

    def in_full(self, number: str) -> str:
        """Return the name that the shop gives to the order of these digits."""
        return f"{self.prefix}{number}{self.suffix}".lstrip("#") if number.isdigit() else number

    def may_hide(self, name: str) -> bool:
        """Return whether an order of this name would be older than any that the app can see.

        A missing order with a later number is treated as a wrong email is. Otherwise a guesser
        would learn which numbers exist.
        """
        numbers = [int(digits) for digits in re.findall("[0-9]{1,18}", name)]
        is_older = all(any(x < first.number for x in numbers) for first in self.oldest.nodes)
        return is_older and not self.has("read_all_orders")


class _Read(Record):
    zone: ZoneInfo = Field(validation_alias=AliasPath("shop", "ianaTimezone"))
    order: ShopifyOrder | None


class _MoreLines(Record):
    lines: Page[LineItem] = Field(validation_alias=AliasPath("order", "lineItems"))


class _Refunds(Record):
    refunds: list[Refund] | None = Field(None, validation_alias=AliasPath("order", "refunds"))


class _UserError(Record):
    message: str


class _Created(Record):
    refund: Refund | None = Field(validation_alias=AliasPath("refundCreate", "refund"))
    errors: list[_UserError] = Field(validation_alias=AliasPath("refundCreate", "userErrors"))


class Shopify:
    name = "shopify"
    may_fail_later = True

    def __init__(
        self,
        url: str,
        keys: str | AppKeys,
        timeout: float = TIMEOUT_SECONDS,
        outages: OutageMonitor | None = None,
    ) -> None:
        self._site = url.rstrip("/")
        self.api = Api(self._site, keys, timeout, outages)

    async def order(self, number: str, *, parcels: bool = True) -> Order | None:
        if not (name := number.strip().lstrip("#")):
            return None
        or_code = "" if name.isdigit() else f" OR confirmation_number:{quoted(name.upper())}"
        found = await self._find(_by_name(name) + or_code)
        # The search also matches names that are merely alike.
        if not found.named(name) and (full := found.in_full(name)) != name:
            found = await self._find(_by_name(full))
        if same := found.named(name):
            order, zone = await self._read(same.id)
            return order.order(zone)
        if found.may_hide(name):
            raise _out_of_sight()
        return None

    async def orders_of(self, email: str) -> list[Order]:
        if not (email := email.strip().lower()):
            return []
        found = await self._find(f"email:{quoted(email)}")
        theirs = [each for each in found.orders.nodes if each.buyer == email]
        read = [await self._read(each.id) for each in theirs[:MAX_ORDERS_OF_EMAIL]]
        return [order.order(zone) for order, zone in read]

    def can_cancel(self, order: Order) -> bool:
        return False  # Shopify's cancellation cannot be undone, so an admin makes it.

    async def cancel(self, order: Order) -> None:
        raise ValueError(f"Order {order.id} is cancelled by hand, in Shopify's admin.")

    def link(self, order: Order) -> str | None:
        number = _remote_id(order).removeprefix(ORDER_ID)
        return f"{self._site}/admin/orders/{number}" if number else None

    async def products(self, words: Sequence[str]) -> list[Product]:
        return await products.search(self.api, words)

    async def variants(self, product: Product) -> list[Variant]:
        return await products.variants(self.api, product)

    def handles(self, order: Order) -> bool:
        return bool(_remote_id(order)) and (order.payment_id or "").startswith("gid://shopify/")

    async def probe(self) -> None:
        with suppress(GatewayError):
            await self._find("", first=1)

    async def check(self) -> KeyCheck:
        granted = await self.api.run(_Granted, queries.SCOPES)
        problems = [
            f"The app lacks the scope {scope}, so {effect}."
            for scope, effect in SCOPES.items()
            if not granted.has(scope)
        ]
        try:
            if granted.has("read_orders"):
                for newest in (await self._find("", first=1)).orders.nodes:
                    await self._read(newest.id)
        except Refusal as refusal:
            problems.append(str(refusal))
        note = "It shows the last 60 days of orders. The scope read_all_orders would show all."
        return KeyCheck(problems, [] if granted.has("read_all_orders") else [note])

    async def refunds(self, order: Order) -> list[Payout]:
        read = await self.api.run(_Refunds, queries.REFUNDS, id=_remote_id(order))
        if read.refunds is None:
            raise _out_of_sight()
        # Shopify also records an edit or a restock as a refund, without money.
        return [x.payout() for x in read.refunds if x.reference or x.transactions.nodes]

    async def pay(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> Payout:
        try:
            refund = await self._prepare(order, amount, reference, breakdown)
        except OperatorError as error:
            return Payout(Outcome.REFUSED, amount, reference, detail=str(error))
        try:
            made = await self.api.run(_Created, queries.CREATE_REFUND, input=refund, key=reference)
        except GatewayError as error:
            return Payout(outcome_of(error), amount, reference, detail=str(error))
        if made.refund:
            return made.refund.payout()
        detail = self.api.redact(" ".join(["Shopify:", *(each.message for each in made.errors)]))
        # These errors have no code. One about the key means that an earlier request has arrived.
        is_refused = made.errors and not re.search("(?i)idempoten|in progress|concurrent", detail)
        outcome = Outcome.REFUSED if is_refused else Outcome.UNKNOWN
        return Payout(outcome, amount, reference, detail=detail)

    async def _prepare(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> dict[str, Any]:
        live, _ = await self._read(_remote_id(order))
        if (live.known_as, live.presentment_currency_code) != (order.id, order.currency):
            raise Refusal(f"Shopify has no order {order.id} in {order.currency} under its id.")
        granted = await self.api.run(_Granted, queries.SCOPES)
        sees_locations = granted.has("read_locations") or granted.has("read_inventory")
        return await refund_input(
            self.api, live, amount, reference, breakdown, sees_locations=sees_locations
        )

    async def _find(self, query: str, first: int = MAX_FOUND) -> _Found:
        return await self.api.run(_Found, queries.FIND_ORDERS, vital=True, query=query, first=first)

    async def _read(self, remote_id: str) -> tuple[ShopifyOrder, ZoneInfo]:
        read = await self.api.run(_Read, queries.ORDER, vital=True, id=remote_id)
        if read.order is None:
            raise _out_of_sight()
        page = read.order.line_items
        while page.has_next:
            more = await self.api.run(
                _MoreLines, queries.MORE_LINES, id=remote_id, after=page.cursor
            )
            page = more.lines
            read.order.line_items.nodes += page.nodes
        return read.order, read.zone


def _by_name(name: str) -> str:
    return f"name:{quoted(name)} OR name:{quoted(f'#{name}')}"


def _remote_id(order: Order) -> str:
    """Return Shopify's id for an order, or nothing for one that came from elsewhere."""
    return order.remote_id if order.remote_id and order.remote_id.startswith(ORDER_ID) else ""


def _out_of_sight() -> OutOfSight:
    return OutOfSight(
        "Shopify does not show this order to the bot, which sees only the last 60 days. "
        "Look at it, and make any refund, in Shopify's admin."
    )
