"""Both gateways keep the same promises, each against its server on loopback."""

import asyncio
import logging
import ssl
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import anyio
import pytest

from bot.shop.gateways import Breakdown, GatewayError, Outcome
from bot.shop.gateways.stripe import Stripe
from bot.shop.gateways.woocommerce import WooCommerce
from bot.shop.tables import Order
from tests.support import stripe_server, woocommerce_server
from tests.support.stripe_server import StripeServer
from tests.support.woocommerce_server import WooServer

SIXTY = Decimal("60.00")


@dataclass
class Shop:
    server: Any
    order: Order

    def gateway(self, secret=None, **options):
        if isinstance(self.server, StripeServer):
            return Stripe(secret or stripe_server.KEY, self.server.url, **options)
        key, secret = woocommerce_server.KEY, secret or woocommerce_server.SECRET
        return WooCommerce(self.server.url, key, secret, **options)

    async def pay(self, amount=SIXTY, reference="ref-1", **options):
        return await self.gateway(**options).pay(self.order, amount, reference, Breakdown())

    async def refunds(self):
        found = await self.gateway().refunds(self.order)
        return [(payout.outcome, payout.amount, payout.reference) for payout in found]

    def dashboard_refund(self, euros):
        if isinstance(self.server, StripeServer):
            self.server.dashboard_refund(self.order.payment_id, euros * 100)
        else:
            self.server.dashboard_refund(self.order.id, f"{euros}.00", "Goodwill")


@pytest.fixture(params=["ch_1", "pi_1", "woo"])
async def shop(request):
    order = Order(
        id="1002", total=2 * SIXTY, currency="EUR", payment_id=request.param, remote_id="77"
    )
    async with WooServer() if request.param == "woo" else StripeServer() as server:
        if request.param == "woo":
            server.add_order("1002", "anna@example.com", "120.00", id=77)
        else:
            server.add_payment(request.param, 12000)
        yield Shop(server, order)


def only(*payments):
    return pytest.mark.parametrize("shop", payments, indirect=True)


async def test_a_refund_is_paid_and_found_again_by_its_reference(shop):
    payout = await shop.pay()
    assert (payout.outcome, payout.amount, payout.reference) == (Outcome.PAID, SIXTY, "ref-1")
    assert await shop.gateway().refunds(shop.order) == [payout]


async def test_no_request_reuses_a_connection_or_loads_certificates(shop, monkeypatch):
    gateway, connections = shop.gateway(), []
    connect = anyio.connect_tcp

    async def counting(*args, **kwargs):
        connections.append(args)
        return await connect(*args, **kwargs)

    monkeypatch.setattr(anyio, "connect_tcp", counting)
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", None)
    await gateway.refunds(shop.order)
    assert (await gateway.pay(shop.order, SIXTY, "ref-1", Breakdown())).outcome == Outcome.PAID
    assert len(connections) == len(shop.server.requests) >= 3


async def test_dashboard_refunds_are_listed_past_the_first_page(shop):
    for _ in range(105):
        shop.dashboard_refund(1)
    assert await shop.refunds() == [(Outcome.PAID, 1, None)] * 105


@pytest.mark.parametrize("amount", ["60.01", "0", "-1"])
async def test_an_impossible_amount_is_refused(shop, amount):
    shop.dashboard_refund(60)
    payout = await shop.pay(Decimal(amount))
    assert payout.outcome == Outcome.REFUSED
    assert "amount" in payout.detail or "cannot refund" in payout.detail
    assert await shop.refunds() == [(Outcome.PAID, SIXTY, None)]


@pytest.mark.parametrize(
    ("fault", "outcome", "paid"),
    [
        ("refuse", Outcome.REFUSED, False),
        ("drop", Outcome.UNKNOWN, False),
        ("lose", Outcome.UNKNOWN, True),
        ("crash", Outcome.UNKNOWN, True),
    ],
)
async def test_a_fault_is_reported_and_never_retried(shop, fault, outcome, paid):
    shop.server.faults.append(fault)
    assert (await shop.pay()).outcome == outcome
    assert shop.server.posts == 1
    assert await shop.refunds() == [(Outcome.PAID, SIXTY, "ref-1")] * paid


@only("pi_1", "woo")
async def test_a_time_out_is_unknown(shop):
    shop.server.faults.append("hold")
    assert (await shop.pay(timeout=2)).outcome == Outcome.UNKNOWN
    assert await shop.refunds() == [(Outcome.PAID, SIXTY, "ref-1")]


async def test_a_service_that_is_down_is_not_taken_for_one_without_refunds(shop):
    shop.server.down = True
    with pytest.raises(GatewayError):
        await shop.refunds()
    assert (await shop.pay()).outcome == Outcome.REFUSED
    assert shop.server.posts == 0


async def test_a_payment_in_another_currency_is_left_alone(shop):
    shop.order.currency = "USD"
    payout = await shop.pay()
    assert (payout.outcome, shop.server.posts) == (Outcome.REFUSED, 0)
    assert "USD" in payout.detail


async def test_a_wrong_key_is_named_but_never_shown(shop, caplog):
    caplog.set_level(logging.DEBUG)
    payout = await shop.pay(secret="sk_test_hush-hush")
    assert payout.outcome == Outcome.REFUSED
    assert "_KEY" in payout.detail
    assert "hush-hush" not in payout.detail + caplog.text


@only("pi_1")
async def test_stripe_pays_a_reference_once(shop):
    shop.server.faults.append("lose")
    await shop.pay()
    assert (await shop.pay()).outcome == Outcome.PAID
    assert (await shop.pay(Decimal(10))).outcome == Outcome.UNKNOWN
    assert shop.server.refunded("pi_1") == 6000


@only("pi_1")
async def test_a_stripe_key_still_in_use_is_unknown(shop):
    shop.server.faults.append("stall")
    first = asyncio.create_task(shop.pay())
    await shop.server.held.wait()
    assert (await shop.pay()).outcome == Outcome.UNKNOWN
    shop.server.release.set()
    assert (await first).outcome == Outcome.PAID
    assert shop.server.refunded("pi_1") == 6000


@only("pi_1")
async def test_a_pending_stripe_refund_may_fail_later(shop):
    shop.server.faults.append("pending")
    assert (await shop.pay()).outcome == Outcome.PENDING
    shop.server.settle(shop.server.refunds[0], "failed")
    [payout] = await shop.gateway().refunds(shop.order)
    assert (payout.outcome, payout.detail) == (Outcome.REFUSED, "expired_or_canceled_card")


@only("pi_1")
@pytest.mark.parametrize(
    ("currency", "amount", "units"),
    [
        ("EUR", "19.99", 1999),
        ("JPY", "500", 500),
        ("ISK", "500", 50000),
        ("HUF", "500", 50000),
        ("KWD", "1.250", 1250),
        ("JPY", "500.5", None),
        ("UGX", "500", None),
    ],
)
async def test_stripe_counts_in_its_own_minor_units(shop, currency, amount, units):
    shop.order.currency = currency
    shop.order.total = Decimal(10**6) * Decimal(amount) / units if units else Decimal(10**6)
    shop.server.add_payment("pi_1", 10**6, currency.lower())
    payout = await shop.pay(Decimal(amount))
    assert payout.outcome == (Outcome.PAID if units else Outcome.REFUSED)
    assert (shop.server.refunded("pi_1"), payout.amount) == (units or 0, Decimal(amount))


@pytest.mark.parametrize(
    ("shop", "fault", "listed"),
    [
        ("pi_1", "error", [Outcome.PAID]),
        ("woo", "notice", [Outcome.PAID]),
        ("woo", "die", [Outcome.UNKNOWN]),
        ("woo", "cut off", []),
    ],
    indirect=["shop"],
)
async def test_an_error_that_may_have_paid_is_unknown(shop, fault, listed):
    shop.server.faults.append(fault)
    assert (await shop.pay()).outcome == Outcome.UNKNOWN
    assert [outcome for outcome, _, _ in await shop.refunds()] == listed


@only("woo")
async def test_woocommerce_does_not_pay_another_order_under_that_id(shop):
    shop.server.orders[77]["number"] = "2000"
    assert (await shop.pay()).outcome == Outcome.REFUSED
    assert shop.server.posts == 0


@only("ch_1", "pi_1")
async def test_stripe_does_not_refund_a_payment_of_another_amount(shop):
    shop.order.total = Decimal(90)
    payout = await shop.pay()
    assert (payout.outcome, shop.server.posts) == (Outcome.REFUSED, 0)
    assert "90 EUR, but Stripe took 120.00 EUR" in payout.detail
    shop.order.total = Decimal(120)
    shop.server.add_payment(shop.order.payment_id, 12000, taken=5000)
    assert "but Stripe took 50.00 EUR" in (await shop.pay()).detail
