"""Orders and refunds through WooCommerce's REST API, version 3."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import TypeVar

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from bot.outages import OutageMonitor
from bot.shop.gateways import http
from bot.shop.gateways.gateway import TIMEOUT_SECONDS, TITLES, GatewayError, Outcome, Payout, redact
from bot.shop.gateways.woo_records import WooOrder, WooRefund, tagged
from bot.shop.tables import Order

T = TypeVar("T")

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
    name = "woocommerce"

    def __init__(
        self,
        url: str,
        key: str,
        secret: str,
        timeout: float = TIMEOUT_SECONDS,
        outages: OutageMonitor | None = None,
    ) -> None:
        self._root = f"{url.rstrip('/')}/wp-json/wc/v3/"
        self._keys = key, secret
        self._http = http.Client(TITLES[self.name], url, timeout, outages, self._keys)

    async def order(self, number: str) -> Order | None:
        """Fetch an order by the number that the customer knows. Store it with `tx.merge`."""
        number = number.strip().lstrip("#")
        if not number:
            return None
        # The number is the id too, unless a plugin numbers the orders.
        if re.fullmatch("[0-9]{1,18}", number):
            order = await self._by_id(number)
            if order and order.id == number:
                return order
        return next((o for o in await self._search(number) if o.id.lower() == number.lower()), None)

    async def orders_of(self, email: str) -> list[Order]:
        """Fetch the orders of an email address, newest first."""
        email = email.strip().lower()
        return [o for o in await self._search(email) if o.email == email] if email else []

    def handles(self, order: Order) -> bool:
        # Cash and bank transfers have no transaction, and the shop cannot send them back.
        return bool(order.remote_id and order.payment_id)

    async def probe(self) -> None:
        with suppress(GatewayError):
            await self._send("GET", "orders", {"per_page": 1})

    async def refunds(self, order: Order) -> list[Payout]:
        found = await self._pages(list[WooRefund], f"orders/{order.remote_id}/refunds")
        if len(found) == PAGE * MAX_PAGES:
            raise GatewayError(f"Order {order.id} has too many refunds to check.")
        return [refund.payout() for refund in found]

    async def pay(self, order: Order, amount: Decimal, reference: str) -> Payout:
        try:
            await self._check(order, amount)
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

    async def _check(self, order: Order, amount: Decimal) -> None:
        """Check that the id is this order's. A wrong id in a file would refund someone else."""
        if amount <= 0:
            raise Refusal(f"WooCommerce cannot refund {amount} {order.currency}.")
        live = await self._by_id(order.remote_id or "0")
        if live is None or (live.id, live.currency) != (order.id, order.currency):
            raise Refusal(
                f"WooCommerce has no order {order.id} in {order.currency} "
                f"under the id {order.remote_id}."
            )

    async def _by_id(self, remote_id: str) -> Order | None:
        try:
            return _parsed(WooOrder, await self._send("GET", f"orders/{remote_id}")).order()
        except NoSuchOrder:
            return None

    async def _search(self, text: str) -> list[Order]:
        return [each.order() for each in await self._pages(list[WooOrder], "orders", search=text)]

    async def _pages(self, kind: type[list[T]], path: str, **query: str) -> list[T]:
        found: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            response = await self._send("GET", path, {**query, "per_page": PAGE, "page": page})
            found += (more := _parsed(kind, response))
            if len(more) < PAGE or response.headers.get("X-WP-TotalPages") == str(page):
                break
        return found

    async def _send(
        self, method: str, path: str, query: dict[str, str | int] | None = None, body: object = None
    ) -> httpx2.Response:
        try:
            response = await self._http.request(method, self._root + path, params=query, json=body)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = redact(self._keys, str(error) or "timed out")
            raise Refusal(f"Cannot reach WooCommerce: {cause}.") from None
        except httpx2.HTTPError as error:
            raise GatewayError(f"No answer from WooCommerce ({type(error).__name__}).") from None
        if not response.is_success:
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
