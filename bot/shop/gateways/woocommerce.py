"""Orders, their tracking and refunds through WooCommerce's REST API, version 3."""

import logging
import re
from contextlib import suppress
from decimal import Decimal
from http import HTTPStatus
from typing import TypeVar

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from bot.outages import OutageMonitor
from bot.shop.gateways import http
from bot.shop.gateways.gateway import (
    TIMEOUT_SECONDS,
    TITLES,
    Breakdown,
    GatewayError,
    KeyCheck,
    Outcome,
    Payout,
    redact,
)
from bot.shop.gateways.woo_records import WooOrder, WooRefund, tagged
from bot.shop.orders.statuses import StatusFlags
from bot.shop.orders.woo_tracking import Fulfilment, Note, Shipment, parcels_in
from bot.shop.parcels import Parcel
from bot.shop.tables import Order

log = logging.getLogger(__name__)

T = TypeVar("T")

API, TRACKING_API = "wc/v3", "wc-shipment-tracking/v3"
PAGE = 100
MAX_PAGES = 5
"""A search matches parts of words, so without a limit the query `1` could fetch every order."""
REFUSAL = "woocommerce_rest_cannot_create_order_refund"
BEFORE_PAYING = re.compile(
    "Invalid (refund amount|order)|does not support automatic refunds|for this order does not exist"
)
"""Only these messages show that nothing was paid. The error code is the same for every failure."""


class ErrorBody(BaseModel):
    code: str
    message: str


class Refusal(GatewayError):
    """WooCommerce certainly did not carry out the request."""


class NoSuchOrder(Refusal):
    pass


class WooCommerce:
    """This client is both a `Shop` and a `Gateway`."""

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
        self._site = url.rstrip("/")
        self._keys = key, secret
        self._http = http.Client(TITLES[self.name], url, timeout, outages, self._keys)

    async def order(self, number: str, *, parcels: bool = True) -> Order | None:
        if (found := await self._by_number(number.strip().lstrip("#"))) is None:
            return None
        return found.order(await self._parcels(found) if parcels else None)

    async def orders_of(self, email: str) -> list[Order]:
        """Fetch the orders of an email address, newest first."""
        email = email.strip().lower()
        orders = [each.order() for each in await self._search(email)] if email else []
        return [order for order in orders if order.email == email]

    def can_cancel(self, order: Order) -> bool:
        return bool(order.remote_id) and not order.unclear

    async def cancel(self, order: Order) -> None:
        await self._check(order)
        await self._send("PUT", f"orders/{order.remote_id}", body={"status": "cancelled"})

    def link(self, order: Order) -> str | None:
        # A shop that keeps its orders in their own tables redirects from this address.
        page = f"{self._site}/wp-admin/post.php?post={order.remote_id}&action=edit"
        return page if order.remote_id else None

    def handles(self, order: Order) -> bool:
        # Cash and bank transfers have no transaction, and the shop cannot send them back.
        return bool(order.remote_id and order.payment_id)

    async def probe(self) -> None:
        with suppress(GatewayError):
            await self._send("GET", "orders", {"per_page": 1})

    async def check(self) -> KeyCheck:
        await self._send("GET", "orders", {"per_page": 1, "_fields": "id"})
        return KeyCheck()

    async def refunds(self, order: Order) -> list[Payout]:
        found = await self._pages(list[WooRefund], f"orders/{order.remote_id}/refunds")
        if len(found) == PAGE * MAX_PAGES:
            raise GatewayError(f"Order {order.id} has too many refunds to check.")
        return [refund.payout() for refund in found]

    async def pay(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> Payout:
        try:
            if amount <= 0:
                raise Refusal(f"WooCommerce cannot refund {amount} {order.currency}.")
            await self._check(order)
        except GatewayError as error:
            return Payout(Outcome.REFUSED, amount, reference, detail=str(error))
        body = {
            "amount": f"{amount:f}",
            "reason": tagged(reference),
            "api_refund": True,
            "api_restock": False,
        }
        try:
            response = await self._send("POST", f"orders/{order.remote_id}/refunds", body=body)
            return _parsed(WooRefund, response).payout()
        except GatewayError as error:
            outcome = Outcome.REFUSED if isinstance(error, Refusal) else Outcome.UNKNOWN
            return Payout(outcome, amount, reference, detail=str(error))

    async def _check(self, order: Order) -> None:
        """Check that the id is this order's. A wrong id in a file would change someone else's."""
        live = await self._by_id(order.remote_id or "0")
        if live is None or (live.known_as, live.currency) != (order.id, order.currency):
            raise Refusal(
                f"WooCommerce has no order {order.id} in {order.currency} "
                f"under the id {order.remote_id}."
            )

    async def _by_number(self, number: str) -> WooOrder | None:
        # The number is the id too, unless a plugin numbers the orders.
        if re.fullmatch("[0-9]{1,18}", number):
            order = await self._by_id(number)
            if order and order.known_as == number:
                return order
        found = await self._search(number) if number else []
        return next((each for each in found if each.known_as.lower() == number.lower()), None)

    async def _by_id(self, remote_id: str) -> WooOrder | None:
        try:
            return _parsed(WooOrder, await self._send("GET", f"orders/{remote_id}"))
        except NoSuchOrder:
            return None

    async def _search(self, text: str) -> list[WooOrder]:
        return await self._pages(list[WooOrder], "orders", search=text)

    async def _parcels(self, order: WooOrder) -> list[Parcel]:
        """Ask each place that may hold an order's tracking, until one does."""
        path = f"orders/{order.id}"
        if parcels := order.parcels(await self._optional(list[Fulfilment], f"{path}/fulfillments")):
            return parcels
        stored = [shipment.parcel() for shipment in order.meta_data.shipments or ()]
        has_left = bool(stored) or StatusFlags.FULFILLED in order.flags
        if not has_left or (stored and all(parcel.tracking_url for parcel in stored)):
            return stored
        # The extension gives the links of its built-in carriers only through its own route.
        listed = await self._optional(list[Shipment], f"{path}/shipment-trackings", TRACKING_API)
        if parcels := [shipment.parcel() for shipment in listed] or stored:
            return parcels
        # Without `type`, the answer would include the staff's private notes.
        return parcels_in(await self._optional(list[Note], f"{path}/notes", type="customer"))

    async def _optional(
        self, kind: type[list[T]], path: str, api: str = API, **query: str
    ) -> list[T]:
        """Read a list from a route that a shop may not have. Only an outage raises."""
        response = await self._send("GET", path, {**query}, api=api, optional=True)
        with suppress(GatewayError):  # A plugin's refusal must not hide the order itself.
            return _parsed(kind, response)
        if response.status_code != HTTPStatus.NOT_FOUND:
            log.warning("WooCommerce's %s cannot be read (HTTP %s).", path, response.status_code)
        return []

    async def _pages(self, kind: type[list[T]], path: str, **query: str) -> list[T]:
        found: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            response = await self._send("GET", path, {**query, "per_page": PAGE, "page": page})
            found += (more := _parsed(kind, response))
            if len(more) < PAGE or response.headers.get("X-WP-TotalPages") == str(page):
                break
        return found

    async def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str | int] | None = None,
        body: object = None,
        *,
        api: str = API,
        optional: bool = False,
    ) -> httpx2.Response:
        url, marks = f"{self._site}/wp-json/{api}/{path}", {http.OPTIONAL: optional}
        try:
            response = await self._http.request(
                method, url, params=query, json=body, extensions=marks
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = redact(self._keys, str(error) or "timed out")
            raise Refusal(f"Cannot reach WooCommerce: {cause}.") from None
        except httpx2.HTTPError as error:
            raise GatewayError(f"No answer from WooCommerce ({type(error).__name__}).") from None
        if not (response.is_success or (optional and not http.is_transient(response))):
            raise self._error(response)
        return response

    def _error(self, response: httpx2.Response) -> GatewayError:
        status = response.status_code
        try:
            body = ErrorBody.model_validate_json(response.content)
        except ValidationError:
            hint = " Check SPORTELLO_WOO_URL." if response.is_redirect or status == 404 else ""
            return GatewayError(f"The shop's web server answered HTTP {status}.{hint}")
        text = redact(self._keys, f"WooCommerce: {body.message}")
        if status in (401, 403):
            return Refusal(f"{text} Check SPORTELLO_WOO_KEY and SPORTELLO_WOO_SECRET.")
        if body.code == "woocommerce_rest_shop_order_invalid_id":
            return NoSuchOrder(text)
        if status in (400, 404) or (body.code == REFUSAL and BEFORE_PAYING.search(body.message)):
            return Refusal(text)
        return GatewayError(text)


def _parsed(kind: type[T], response: httpx2.Response) -> T:
    try:
        return TypeAdapter(kind).validate_json(response.content)
    except ValidationError:
        raise GatewayError("WooCommerce's answer is not the JSON that its API documents.") from None
