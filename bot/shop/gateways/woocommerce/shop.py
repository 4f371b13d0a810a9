"""The WooCommerce client, which is both a `Shop` and a `Gateway`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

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
from bot.shop.gateways.woocommerce.api import NO_SUCH_METHOD, ONE_ORDER, PAGE, Forbidden, WooApi
from bot.shop.gateways.woocommerce.products import WooProducts
from bot.shop.gateways.woocommerce.records import Billing, Numbered, WooOrder
from bot.shop.gateways.woocommerce.refunds import WooRefund, line_items, reason, reference_in
from bot.shop.orders.shops import meant_by
from bot.shop.orders.statuses import StatusFlags
from bot.shop.orders.woo_tracking import Fulfilment, Note, Shipment, parcels_in
from bot.shop.parcels import Parcel
from bot.shop.products.product import Product, Variant
from bot.shop.tables import Order

TRACKING_API = "wc-shipment-tracking/v3"
MAX_PAGES = 5
"""A search matches parts of words, so without a limit the query `1` could list every order."""
NO_SUCH_ORDER = "woocommerce_rest_shop_order_invalid_id"
OTHER_READS = {
    "products": "products, so it cannot answer questions about them",
    "payment_gateways": "payment methods, so it cannot tell which of them refund",
    "settings/general": "the shop's settings, so it gives no product's price",
}


class Buyer(BaseModel):
    id: int
    billing: Billing


class PaymentMethod(BaseModel):
    method_supports: list[str] | dict[str, str] | None = None
    """PHP writes a list as an object once a plugin has removed an entry."""

    @property
    def can_refund(self) -> bool:
        features = self.method_supports
        if features is None:
            return True
        return "refunds" in (features.values() if isinstance(features, dict) else features)


class WooCommerce:
    name = "woocommerce"
    may_fail_later = False

    def __init__(
        self,
        url: str,
        key: str,
        secret: str,
        timeout: float = TIMEOUT_SECONDS,
        outages: OutageMonitor | None = None,
    ) -> None:
        self._api = WooApi(url, key, secret, timeout, outages)
        self._products = WooProducts(self._api)
        self._can_refund: dict[str, bool] = {}
        """The shop's latest answer for each payment method."""

    async def order(self, number: str, *, parcels: bool = True) -> Order | None:
        if (found := await self._by_number(number.strip().lstrip("#"))) is None:
            return None
        if parcels and found.transaction_id and not self._can_refund.get(found.payment_method):
            await self._ask_if_refundable(found)
        return self._converted(found, await self._parcels(found) if parcels else None)

    async def orders_of(self, email: str) -> list[Order]:
        """Fetch the orders of an email address, newest first."""
        email, ids = email.strip().lower(), list[str]()
        for page in range(1, MAX_PAGES + 1) if email else ():
            found = await self._api.page(
                list[Buyer], "orders", page, search=email, _fields="id,billing"
            )
            ids += (str(each.id) for each in found if each.billing.address == email)
            if len(found) < PAGE:
                break
        if not ids:
            return []
        theirs = await self._api.page(list[WooOrder], "orders", 1, include=",".join(ids[:PAGE]))
        theirs = [each for each in theirs if each.billing.address == email]
        return [self._converted(await self._less_refunded_items(each)) for each in theirs]

    async def products(self, words: Sequence[str]) -> list[Product]:
        return await self._products.search(words)

    async def variants(self, product: Product) -> list[Variant]:
        return await self._products.variants(product)

    def can_cancel(self, order: Order) -> bool:
        return bool(order.remote_id) and not order.unclear

    async def cancel(self, order: Order) -> None:
        await self._live(order)
        await self._api.write(Numbered, "PUT", f"orders/{order.remote_id}", {"status": "cancelled"})

    def link(self, order: Order) -> str | None:
        # A shop that keeps its orders in their own tables redirects from this address.
        page = f"{self._api.site}/wp-admin/post.php?post={order.remote_id}&action=edit"
        return page if order.remote_id else None

    def handles(self, order: Order) -> bool:
        # Cash and bank transfers have no transaction, and the shop cannot send them back.
        return bool(order.remote_id and order.payment_id)

    async def probe(self) -> None:
        with suppress(GatewayError):
            await self._api.get(list[Any], "orders", **ONE_ORDER)

    async def check(self) -> KeyCheck:
        await self._api.get(list[Any], "orders", **ONE_ORDER)
        missing = []
        for path, what in OTHER_READS.items():
            try:
                await self._api.get(list[Any], path, per_page="1", _fields="id")
            except Forbidden:
                missing.append(f"The user of SPORTELLO_WOO_KEY may not read {what}.")
        return KeyCheck(missing, ["No read can show whether it may also write."])

    async def refunds(self, order: Order) -> list[Payout]:
        listed = await self._api.every(list[WooRefund], f"orders/{order.remote_id}/refunds")
        return [refund.payout() for refund in listed]

    async def pay(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> Payout:
        # WooCommerce has one error code for every failure, even one after its gateway has paid.
        # So whatever would make it refuse is ruled out first.
        try:
            live = await self._live(order)
            if not 0 < amount <= live.total - live.refunded:
                raise Refusal(f"WooCommerce cannot refund {amount} {order.currency} of this order.")
            if not await self._ask_if_refundable(live):
                raise Refusal(f"WooCommerce cannot send money back by {live.payment_method}.")
        except GatewayError as error:
            return Payout(Outcome.REFUSED, amount, reference, detail=str(error))
        body = {
            "amount": f"{amount:f}",
            "reason": reason(reference, order.country),
            "line_items": line_items(live, amount, breakdown),
            "api_refund": True,
            "api_restock": breakdown.restock,
        }
        try:
            made = await self._api.write(WooRefund, "POST", f"orders/{live.id}/refunds", body)
        except GatewayError as error:
            return Payout(outcome_of(error), amount, reference, detail=str(error))
        return made.payout()

    def _converted(self, found: WooOrder, parcels: Sequence[Parcel] | None = None) -> Order:
        order = found.order(parcels)
        if not self._can_refund.get(found.payment_method, True):
            order.payment_id = None  # Its cards then say from the start that an admin pays by hand.
        return order

    async def _ask_if_refundable(self, order: WooOrder) -> bool:
        """Return False if the shop says that the order's payment method cannot send money back."""
        if not order.payment_method:
            return True
        path = f"payment_gateways/{order.payment_method}"
        try:
            # Without `_fields`, the answer would include the payment provider's secret keys.
            method = await self._api.optional(PaymentMethod, path, _fields="method_supports")
            able = method is None or method.can_refund
        except Refusal as refusal:
            if refusal.code != NO_SUCH_METHOD:
                raise
            able = False
        self._can_refund[order.payment_method] = able
        return able

    async def _live(self, order: Order) -> WooOrder:
        """Read the order by its id, which in a file may be wrong and so be someone else's."""
        live = await self._by_id(order.remote_id or "0")
        if live is None or (live.known_as, live.currency) != (order.id, order.currency):
            raise Refusal(
                f"WooCommerce has no order {order.id} in {order.currency} "
                f"under the id {order.remote_id}."
            )
        return live

    async def _by_number(self, number: str) -> WooOrder | None:
        # The number is the id too, unless a plugin numbers the orders.
        if re.fullmatch("[0-9]{1,18}", number):
            order = await self._by_id(number)
            if order and order.known_as == number:
                return order
        ids: dict[str, int] = {}
        for page in range(1, MAX_PAGES + 1) if number else ():
            found = await self._api.page(
                list[Numbered], "orders", page, search=number, _fields="id,number"
            )
            ids |= {each.known_as: each.id for each in found}
            if number.lower() in map(str.lower, ids):
                break
            if len(found) < PAGE or all(each.known_as == str(each.id) for each in found):
                break
        name = meant_by(number, ids)
        return await self._by_id(str(ids[name])) if name else None

    async def _by_id(self, remote_id: str) -> WooOrder | None:
        try:
            order = await self._api.get(WooOrder, f"orders/{remote_id}")
        except Refusal as refusal:
            if refusal.code == NO_SUCH_ORDER:
                return None
            raise
        return await self._less_refunded_items(order)

    async def _less_refunded_items(self, order: WooOrder) -> WooOrder:
        """Take off the items refunded in the dashboard. The ledger takes off the bot's own."""
        if not all(reference_in(each.reason) for each in order.refunds):
            for refund in await self._api.every(list[WooRefund], f"orders/{order.id}/refunds"):
                for line in () if reference_in(refund.reason) else refund.line_items:
                    order.take_off(line.meta_data.item_id, abs(line.quantity))
        return order

    async def _parcels(self, order: WooOrder) -> list[Parcel]:
        """Ask each place that may hold an order's tracking, until one does."""
        path, read = f"orders/{order.id}", self._api.optional
        if parcels := order.parcels(await read(list[Fulfilment], f"{path}/fulfillments") or []):
            return parcels
        stored = [shipment.parcel() for shipment in order.meta_data.shipments or ()]
        has_left = bool(stored) or StatusFlags.FULFILLED in order.flags
        if not has_left or (stored and all(parcel.tracking_url for parcel in stored)):
            return stored
        # The extension gives the links of its built-in carriers only through its own route.
        listed = await read(list[Shipment], f"{path}/shipment-trackings", TRACKING_API)
        if parcels := [shipment.parcel() for shipment in listed or ()] or stored:
            return parcels
        # Without `type`, the answer would include the staff's private notes.
        return parcels_in(await read(list[Note], f"{path}/notes", type="customer") or [])
