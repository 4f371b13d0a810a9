"""WooCommerce as its source has it: the ways in, the lines of a refund, and a guess's cost."""

import re
from decimal import Decimal

import pytest

from bot.outages import OutageMonitor
from bot.shop.gateways import Breakdown, GatewayError, Outcome
from bot.shop.gateways.woocommerce import WooCommerce
from bot.shop.orders.samples import EMAIL
from bot.shop.orders.shops import OutOfSight
from bot.shop.orders.tries import TRIES_PER_ORDER, TRIES_PER_PERSON
from bot.shop.tables import Order, Refund, VerificationAttempt
from tests.support.mail_server import MailServer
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


@pytest.mark.parametrize(("item", "count", "left"), [(12, 1, {"Mug & lid": 3}), (11, 2, None)])
async def test_items_refunded_in_the_dashboard_are_not_paid_again(bench, server, item, count, left):
    server.orders[1002].update(status="completed", date_completed=f"{days_ago(3)}T10:00:00")
    meta = [{"key": "_refunded_item_id", "value": str(item)}]
    earlier = server.dashboard_refund("1002", "20.80" if left else "24.40")
    earlier["line_items"] = [{"quantity": -count, "meta_data": meta}]
    await bench.start()
    (bench.home / "policy.toml").write_text(PAY_AT_ONCE)
    await quote(bench.user, "1002")
    [order] = await bench.rows(Order)
    assert order.bought == (left or {"Mug & lid": 1, "Book": 1})
    await bench.user.tap("Request refund")
    await bench.admin.tap("Approve")
    mugs = (3, 30, {VAT: 6.6}) if left else (1, 10, {VAT: 2.2})
    assert (booked(server.refunds[-1])[11], server.refunded("1002")) == (mugs, Decimal("63.50"))


async def test_an_item_refunded_in_part_in_the_dashboard_needs_a_person(server, woo):
    meta = [{"key": "_refunded_item_id", "value": "12"}]
    server.dashboard_refund("1002", "15.00")["line_items"] = [{"quantity": -1, "meta_data": meta}]
    assert (await woo.order("1002")).unclear_status == "Removed: 20.80, refunded: 15.00"


async def test_digits_find_an_order_only_if_no_other_has_them(server, woo):
    for id, number in enumerate(["WC-3001", "WC-30011", "A-3002", "B-3002", "WC-1002"], 50):
        server.add_order(number, EMAIL, "9", id=id)
    assert [(await woo.order(each)).id for each in ("3001", "1002")] == ["WC-3001", "1002"]
    assert await woo.order("3002") is None


async def test_an_orders_name_and_its_digits_share_one_limit_of_tries(bench, server):
    server.add_order("WC-3001", EMAIL, "9", id=50)
    await bench.start()
    for attempt in range(TRIES_PER_ORDER):
        number = ("3001", "WC-3001")[attempt % 2]
        await bench.channel.actor(100 + attempt).say(f"/refund {number} x@example.com")
    assert "€9.00" not in await quote(bench.user, "3001")


async def test_an_outage_is_no_address_without_orders(bench, server, monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    async with MailServer() as mail:
        for name, value in mail.env.items():
            monkeypatch.setenv(name, value)
        await (await bench.start()).user.say("/refund")
        await bench.user.say("I don't know it")
        await bench.user.tap("Email me a code")
        server.down = True
        assert "can’t reach the shop" in await bench.user.say(EMAIL)
        assert not await bench.rows(VerificationAttempt)
        for search in "1002", EMAIL:
            assert "can’t reach the shop" in await bench.admin.say(f"/order {search}")
