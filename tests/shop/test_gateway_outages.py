"""A payment service that keeps failing is an outage."""

import pytest

from bot.shop.orders.samples import EMAIL
from bot.store.tables import Outage
from tests.support.shop import PAY_AT_ONCE, approve, change_order, days_ago, open_shop, quote
from tests.support.stripe_server import StripeServer
from tests.support.woocommerce_server import WooServer


@pytest.fixture
async def woo(bench, monkeypatch):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.add_order("1002", EMAIL, "120.00", date_completed=f"{days_ago(23)}T10:00:00")
        yield server


async def test_a_quiet_bot_reports_the_start_and_the_end(bench, monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    async with StripeServer() as stripe:
        for name, value in stripe.env.items():
            monkeypatch.setenv(name, value)
        stripe.add_payment("pi_1", 12000)
        await change_order(await open_shop(bench, PAY_AT_ONCE), "1002", payment_id="pi_1")
        stripe.down = True
        await approve(bench, "1002")
        await bench.pass_time(seconds=31)
        await bench.sees(bench.admin, "Stripe is not working. Its refunds")
        assert "Stripe answered HTTP 503" in await bench.admin.say("/status")
        stripe.down = False
        await bench.restart()
        await bench.sees(bench.admin, "Stripe works again")
        assert stripe.posts == 0


async def test_a_customer_does_not_notice_one_failed_read(bench, woo, monkeypatch):
    def recover_during_the_pause(_failures):
        woo.down = False
        return 0

    monkeypatch.setattr("bot.shop.gateways.http.delay", recover_during_the_pause)
    await bench.start()
    woo.down = True
    assert "€60.00" in await quote(bench.user, "1002")
    assert not woo.down and not bench.admin.messages


async def test_a_wrong_key_is_told_at_once_and_removing_the_shop_closes_it(bench, woo, monkeypatch):
    monkeypatch.setenv("SPORTELLO_WOO_SECRET", "cs_wrong")
    await quote((await bench.start()).user, "1002")
    await bench.sees(bench.admin, "WooCommerce does not accept the bot's key")
    for name in woo.env:
        monkeypatch.delenv(name)
    await bench.restart()
    await bench.sees(bench.admin, "WooCommerce is no longer set up")
    assert not await bench.rows(Outage)
