"""Refunds through Stripe's SDK."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import ROUND_DOWN, Decimal
from typing import Any

import httpx2
import stripe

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
from bot.shop.tables import Order

TAG = "sportello_reference"
OUTCOMES = {
    "succeeded": Outcome.PAID,
    "pending": Outcome.PENDING,
    "requires_action": Outcome.PENDING,
    "failed": Outcome.REFUSED,
    "canceled": Outcome.REFUSED,
}
# Stripe's decimals differ from ISO 4217's. For example, Stripe counts ISK in hundredths.
DECIMALS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA"), 0),
    **dict.fromkeys(("PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3),
}
SMALLEST = Decimal("0.01")
"""Stripe wants the last digit of a three-decimal amount to be 0."""


class _Transport(stripe.HTTPClient):
    """Sends the SDK's requests through our HTTP client, in place of the SDK's own."""

    name = "httpx"

    def __init__(self, client: httpx2.AsyncClient) -> None:
        super().__init__()
        self._client = client

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        try:
            response = await self._client.request(method, url, headers=headers, content=post_data)
        except Exception as error:
            raise stripe.APIConnectionError(type(error).__name__) from error  # type: ignore[no-untyped-call]
        return response.content, response.status_code, response.headers


class Stripe:
    name = "stripe"
    may_fail_later = True

    def __init__(
        self,
        key: str,
        url: str,
        timeout: float = TIMEOUT_SECONDS,
        outages: OutageMonitor | None = None,
    ) -> None:
        stripe.enable_telemetry = False
        self._key = key
        # The SDK must not retry: a refused retry would hide that the first request may have paid.
        self._client = stripe.StripeClient(
            key,
            base_addresses={"api": url},
            http_client=_Transport(http.Client(TITLES[self.name], url, timeout, outages)),
            max_network_retries=0,
        )

    def handles(self, order: Order) -> bool:
        return (order.payment_id or "").startswith(("ch_", "py_", "pi_"))

    async def probe(self) -> None:
        with suppress(stripe.StripeError):
            await self._client.v1.refunds.list_async({"limit": 1})

    async def check(self) -> KeyCheck:
        api, missing = self._client.v1, []
        reads: dict[str, Any] = {
            "Charges": api.charges,
            "PaymentIntents": api.payment_intents,
            "Refunds": api.refunds,
        }
        for resource, service in reads.items():
            try:
                await service.list_async({"limit": 1})
            except stripe.PermissionError:
                missing.append(f"SPORTELLO_STRIPE_KEY has no permission to read {resource}.")
            except stripe.StripeError as error:
                raise GatewayError(self._cause(error)) from None
        return KeyCheck(missing, ["No read can show whether it may write Refunds."])

    async def refunds(self, order: Order) -> list[Payout]:
        try:
            page = await self._client.v1.refunds.list_async(_request(order, limit=100))
            return [_payout(refund) async for refund in page.auto_paging_iter()]
        except stripe.StripeError as error:
            raise GatewayError(self._cause(error)) from None

    async def pay(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> Payout:
        try:
            units = _units(amount, order.currency)
            await _check_payment(self._client, order)
        except GatewayError as error:
            return Payout(Outcome.REFUSED, amount, reference, detail=str(error))
        except stripe.StripeError as error:
            return Payout(Outcome.REFUSED, amount, reference, detail=self._cause(error))
        try:
            refund = await self._client.v1.refunds.create_async(
                _request(order, amount=units, metadata={TAG: reference}),
                {"idempotency_key": reference},
            )
        except stripe.StripeError as error:
            outcome = Outcome.REFUSED if _certainly_refused(error) else Outcome.UNKNOWN
            return Payout(outcome, amount, reference, detail=self._cause(error))
        return _payout(refund)

    def _cause(self, error: stripe.StripeError) -> str:
        if isinstance(error, stripe.APIConnectionError):
            return f"No answer from Stripe ({type(error.__cause__).__name__})."
        if isinstance(error, stripe.AuthenticationError):
            return "Stripe does not accept SPORTELLO_STRIPE_KEY."
        return redact((self._key,), f"Stripe: {error.user_message}")


def _request(order: Order, **fields: object) -> Any:
    payment = order.payment_id or ""
    return {"payment_intent" if payment.startswith("pi_") else "charge": payment, **fields}


async def _check_payment(client: stripe.StripeClient, order: Order) -> None:
    """Check that the payment matches the order. A wrong id in a file would refund someone else."""
    number = order.payment_id or ""
    service = client.v1.payment_intents if number.startswith("pi_") else client.v1.charges
    payment = await service.retrieve_async(number)
    currency = payment.currency.upper()
    # The field `amount` is the intended amount, which may be more than was captured.
    units = payment["amount_received" if number.startswith("pi_") else "amount_captured"]
    taken = Decimal(units).scaleb(-DECIMALS.get(currency, 2))
    if currency != order.currency or abs(taken - order.total) >= SMALLEST:
        raise GatewayError(
            f"The order is for {order.total} {order.currency}, but Stripe took {taken} {currency}."
        )


def _units(amount: Decimal, currency: str) -> int:
    if currency == "UGX":
        raise GatewayError("Stripe documents two scales for UGX. Refund this in its dashboard.")
    if DECIMALS.get(currency) == 3:  # Rounding down never pays more than an admin approved.
        amount = amount.quantize(SMALLEST, ROUND_DOWN)
    units = amount.scaleb(DECIMALS.get(currency, 2))
    if units <= 0 or units != int(units):
        raise GatewayError(f"Stripe cannot refund {amount} {currency}.")
    return int(units)


def _payout(refund: stripe.Refund) -> Payout:
    fields = refund.to_dict()
    return Payout(
        OUTCOMES.get(refund.status or "", Outcome.UNKNOWN),
        Decimal(refund.amount).scaleb(-DECIMALS.get(refund.currency.upper(), 2)),
        (fields.get("metadata") or {}).get(TAG),
        refund.id,
        fields.get("failure_reason") or fields.get("pending_reason") or "",
    )


def _certainly_refused(error: stripe.StripeError) -> bool:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return True
    # An idempotency key in use is no refusal: it means that an earlier request reached Stripe.
    return error.code != "idempotency_key_in_use" and isinstance(
        error,
        stripe.InvalidRequestError
        | stripe.CardError
        | stripe.AuthenticationError
        | stripe.PermissionError
        | stripe.RateLimitError,
    )
