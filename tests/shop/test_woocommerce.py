"""WooCommerce as its source has it: the ways in, the lines of a refund, and a guess's cost."""

import re
from decimal import Decimal

import pytest

from bot.outages import OutageMonitor
from bot.shop.gateways import Breakdown, GatewayError, Outcome
from bot.shop.gateways.woocommerce import WooCommerce
from bot.shop.orders.samples import EMAIL
from bot.shop.orders.shops import OutOfSight
from bot.shop.orders.tries import TRIES_PER_PERSON
from bot.shop.tables import Refund, VerificationAttempt
from tests.support.shop import PAY_AT_ONCE, days_ago, labels, ledger, quote
from tests.support.woocommerce_server import KEY, SECRET, WooServer

VAT, REDUCED = 1, 2


def line(id, net, tax, rate=VAT, **fields):
    taxes = [{"id": rate, "total": tax}, {"id": 9, "total": ""}]
    return {"id": id, "total": net, "total_tax": tax, "taxes": taxes, **fields}


TAXED = {
    "line_items": [
        line(11, "30.00", "6.60", name="Mug &amp; lid", quantity=3),
        line(12, "20.00", "0.80", REDUCED, name="Book", quantity=1),
    ],
    "shipping_lines": [line(13, "5.00", "1.10")],
    "shipping_total": "5.00",
    "shipping_tax": "1.10",
}


@pytest.fixture
async def server(monkeypatch):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.add_order("1002", EMAIL, "63.50", **TAXED)
        yield server


@pytest.fixture
def woo(server):
    return WooCommerce(server.url, KEY, SECRET)


async def cancel(bench):
    await quote(bench.user, "1002")
    for _ in range(2):
        await bench.user.tap("Cancel the order")
    await bench.admin.tap("Approve")


def booked(refund):
    """Each line's quantity, net amount and taxes, by its id."""
    return {
        x["id"]: (
            x["quantity"],
            x["refund_total"],
            {tax["id"]: tax["refund_total"] for tax in x["refund_tax"]},
        )
        for x in refund["line_items"]
    }


@pytest.mark.parametrize("pretty", [True, False])
@pytest.mark.parametrize("https", [True, False])
async def test_any_permalinks_and_a_hidden_scheme_work_with_no_outage(server, pretty, https):
    server.pretty_permalinks, server.sees_https, alerts = pretty, https, []
    woo = WooCommerce(server.url, KEY, SECRET, outages=OutageMonitor(lambda: alerts.append(1)))
    server.add_order("7", "o'neil+è@example.com", "9")
    assert [x.id for x in await woo.orders_of("o'neil+è@example.com")] == ["7"]
    order = await woo.order("1002")
    assert (await woo.pay(order, Decimal(5), "ref-1", Breakdown())).outcome == Outcome.PAID
    assert (server.posts, server.refunded("1002"), alerts) == (1, 5, [])


async def test_a_change_of_permalinks_needs_no_restart(server, woo):
    await woo.order("1002")
    server.pretty_permalinks = False
    with pytest.raises(GatewayError):
        await woo.order("1002")
    assert await woo.order("1002")


async def test_a_wrong_key_is_named_under_plain_permalinks_too(server):
    server.pretty_permalinks, outages = False, OutageMonitor()
    with pytest.raises(GatewayError, match="SPORTELLO_WOO_KEY"):
        await WooCommerce(server.url, KEY, "cs_wrong", outages=outages).order("1002")
    assert outages.failing["WooCommerce"].lasting


async def test_a_whole_refund_books_each_line_at_its_own_rate(server, bench):
    await bench.start()
    await cancel(bench)
    [refund] = server.refunds
    assert (refund["amount"], refund["restocked"]) == ("63.50", True)
    assert booked(refund) == {
        11: (3, 30, {VAT: 6.6}),
        12: (1, 20, {REDUCED: 0.8}),
        13: (0, 5, {VAT: 1.1}),
    }


async def test_half_of_one_item_books_half_of_its_tax(server, bench):
    server.orders[1002] |= {"status": "completed", "date_completed": f"{days_ago(23)}T10:00:00"}
    await bench.start()
    (bench.home / "policy.toml").write_text(PAY_AT_ONCE)
    await quote(bench.user, "1002")
    for label in ("Only some items", "Mug", "1", "Done", "Request refund"):
        await bench.user.tap(label)
    await bench.admin.tap("Approve")
    [refund] = server.refunds
    assert (booked(refund), refund["restocked"]) == ({11: (1, 5, {VAT: 1.1})}, False)
    assert re.fullmatch(r"Refund reference: RF-[0-9A-F]{10}-1", refund["reason"])


@pytest.mark.parametrize("amount", ["0.01", "10.00", "33.33"])
async def test_a_discount_returns_no_item_and_its_lines_add_up(server, woo, amount):
    server.orders[1002] |= {"fee_lines": [line(14, "2.00", "0.44")], "total": "65.94"}
    breakdown = Breakdown({"Mug & lid": 3, "Book": 1}, keeps_goods=True)
    await woo.pay(await woo.order("1002"), Decimal(amount), "ref-1", breakdown)
    lines = booked(server.refunds[0]).values()
    assert {quantity for quantity, _, _ in lines} == {0}
    assert f"{sum(net + sum(taxes.values()) for _, net, taxes in lines):.2f}" == amount


async def test_the_reason_is_in_the_language_of_the_orders_country(server, woo):
    server.orders[1002]["shipping"] = {"country": "AT"}
    await woo.pay(await woo.order("1002"), Decimal(1), "abc-2", Breakdown())
    assert server.refunds[0]["reason"] == "Referenz der Erstattung: RF-ABC-2"


async def test_a_refund_with_the_first_releases_tag_is_still_found(server, bench):
    server.faults += [None, "drop"]  # The first is for the cancellation.
    await bench.start()
    await cancel(bench)
    [refund] = await bench.rows(Refund)
    server.dashboard_refund("1002", "63.50", f"Refund [sportello:{refund.key}-1]", True)
    await bench.admin.tap("Look again")
    assert (await ledger(bench), server.posts) == ([("1002", "63.50", "paid")], 1)


async def test_a_wrong_guess_costs_little_and_nothing_after_the_lock_out(server, bench):
    for number in range(2000, 2600):
        server.add_order(str(number), "other@example.com", "63.50", **TAXED)
    await bench.start()
    await quote(bench.user, "2000")
    for _ in range(TRIES_PER_PERSON - 1):
        server.requests.clear()
        server.sent_bytes = 0
        await quote(bench.user, "2026-01")
        await quote(bench.other, "50")
        assert len(server.requests) <= 3 and server.sent_bytes < 8000
    server.requests.clear()
    await quote(bench.user, "1002")
    assert (labels(bench.user), server.requests) == (["Talk to a person"], [])


async def test_an_order_that_the_shop_hides_goes_to_a_person(server, bench, monkeypatch):
    read = WooCommerce.order

    async def hiding(self, number, **options):
        if number == "900":
            raise OutOfSight("It is too old.")
        return await read(self, number, **options)

    monkeypatch.setattr(WooCommerce, "order", hiding)
    await bench.start()
    assert "can’t see order 900" in await quote(bench.user, "900")
    assert labels(bench.user) == ["Talk to a person"]
    assert not await bench.rows(VerificationAttempt)
    assert "Order 1002" in await bench.user.say("1002")
