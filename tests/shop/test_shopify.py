"""The Shopify client, against a loopback shop that runs Shopify's real schema."""

import asyncio
from datetime import date, timedelta
from decimal import Decimal

import pytest
from graphql import FieldNode, FragmentSpreadNode, OperationDefinitionNode, parse

from bot.outages import OutageMonitor
from bot.shop.gateways import Breakdown, GatewayError, Outcome
from bot.shop.gateways.shopify import AppKeys, Shopify, queries
from bot.shop.orders.shops import OutOfSight
from bot.shop.parcels import Progress
from bot.shop.products.product import Stock
from tests.support.shopify_server import CLIENT_ID, CLIENT_SECRET, TOKEN, ShopifyServer
from tests.support.shopify_store import LOCATION

ANNA = "anna@example.com"
LINES = [("Mug", 3, "30.00"), ("Lamp", 1, "50.00")]
SENT, TODAY = "2026-03-01T23:30:00Z", date(2026, 3, 20)
DOCUMENTS = {name: x for name, x in vars(queries).items() if name.isupper() and name[0] != "_"}


@pytest.fixture
async def server(shopify_schema, monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.001)
    monkeypatch.setattr("bot.clock.offset", timedelta(0))
    async with ShopifyServer(shopify_schema) as server:
        yield server


@pytest.fixture
def outages():
    return OutageMonitor()


@pytest.fixture
def shop(server, outages):
    return Shopify(server.url, AppKeys(CLIENT_ID, CLIENT_SECRET), outages=outages)


async def pay(shop, amount, reference="r-1", **breakdown):
    order = await shop.order("1001")
    return await shop.pay(order, Decimal(amount), reference, Breakdown(**breakdown))


def booked(server):
    return [(x["quantity"], x["restockType"]) for x in server.inputs[-1]["refundLineItems"]]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_document_is_valid_and_within_the_cost_limit(shopify_schema, name):
    """The cost is by Shopify's published rule: 1 for an object, times each connection's size."""
    assert shopify_schema.checked(DOCUMENTS[name])[1] == []
    parts = parse(DOCUMENTS[name]).definitions

    def cost(node):
        if isinstance(node, FragmentSpreadNode):
            node = next(x for x in parts[1:] if x.name.value == node.name.value)
        if not node.selection_set:
            return 0
        inside = sum(map(cost, node.selection_set.selections))
        if not isinstance(node, FieldNode):
            return inside
        sizes = [x.value for x in node.arguments or () if x.name.value == "first"]
        if sizes:
            return 2 + inside * int(getattr(sizes[0], "value", 50))
        return 0 if node.name.value == "pageInfo" else 1 + inside

    assert isinstance(parts[0], OperationDefinitionNode)
    assert 0 < cost(parts[0]) <= 1000


@pytest.mark.parametrize(
    ("included", "total", "mug"), [(True, "77", "9"), (False, "93.94", "10.98")]
)
async def test_each_line_costs_what_the_customer_paid(server, shop, included, total, mug):
    lines = [("Mug", 3, "30", "3", "5.94"), ("Lamp", 1, "50", "5", "9.90")]
    address = {"countryCodeV2": "DE", "phone": "+49 30 123456"}
    server.add_order(
        "#1001",
        "Anna@Example.com",
        lines,
        shipping=("7", "2", "1.10"),
        taxesIncluded=included,
        billingAddress=address,
        presentmentCurrencyCode="CHF",
    )
    order = await shop.order("#1001")
    assert (order.id, order.email, order.currency) == ("1001", ANNA, "CHF")
    assert (order.total, order.tax, order.one_tax_rate) == (Decimal(total), Decimal("16.94"), True)
    assert order.shipping == Decimal("5" if included else "6.10")
    assert (Decimal(order.items[0]["price"]), order.splittable) == (Decimal(mug), True)
    assert (order.country, order.phone, order.unclear) == ("DE", "+4930123456", "")
    assert shop.link(order) == f"{server.url}/admin/orders/{order.remote_id.split('/')[-1]}"


async def test_parcels_have_tracking_contents_and_dates_in_the_shops_zone(server, shop):
    remote = server.add_order("#1001", ANNA, LINES)
    remote.fulfil(SENT, {1: 1}, status="CANCELLED")
    assert (await shop.order("1001")).progress(TODAY) == Progress.UNSHIPPED
    tracking = {"company": "DHL", "number": "JD1", "url": "https://dhl.example/JD1"}
    remote.fulfil(SENT, {0: 2}, [tracking], estimatedDeliveryAt="2026-03-05T10:00:00Z")
    sent, waiting = (await shop.order("1001")).parcels
    assert (sent.carrier, sent.tracking_number, sent.tracking_url) == tuple(tracking.values())
    assert (sent.shipped_on, sent.expected_on) == (date(2026, 3, 2), date(2026, 3, 5))
    assert (sent.items, waiting.items, waiting.sent) == ({"Mug": 2}, {"Mug": 1, "Lamp": 1}, False)
    remote.fulfil(SENT, None, [{"url": "javascript:x"}], deliveredAt="2026-03-04T10:00:00Z")
    order = await shop.order("1001")
    assert (order.progress(TODAY), order.parcels[1].tracking_url) == (Progress.SHIPPED, None)
    remote.fulfillments[1]["deliveredAt"] = "2026-03-06T10:00:00Z"
    order = await shop.order("1001")
    assert (order.progress(TODAY), order.delivered_on) == (Progress.DELIVERED, date(2026, 3, 6))


async def test_a_long_order_is_read_to_its_last_line(server, shop):
    server.add_order("#1001", ANNA, [(f"Bead {n}", 1, "1") for n in range(130)])
    order = await shop.order("1001")
    assert (len(order.items), order.splittable) == (130, True)


async def test_items_refunded_in_the_admin_are_gone_and_the_bots_own_stay(server, shop):
    server.add_order("#1001", ANNA, LINES).refund_in_admin("10", {0: 1})
    server.faults.append("PENDING")
    await pay(shop, "50", items={"Lamp": 1})
    order = await shop.order("1001")
    assert [(x["name"], x["quantity"]) for x in order.items] == [("Mug", 2), ("Lamp", 1)]
    assert (order.returned, order.refunded, order.splittable) == (10, 60, True)


@pytest.mark.parametrize(
    ("fields", "unclear"),
    [
        ({"disputes": [{"status": "NEEDS_RESPONSE"}]}, "Dispute: NEEDS_RESPONSE"),
        ({"disputes": [{"status": "WON"}]}, ""),
        ({"returnStatus": "IN_PROGRESS"}, "Return in Shopify: IN_PROGRESS"),
        ({"payments": {"paypal": "30.00"}}, "Received: 30.00 of 80.00"),
    ],
)
async def test_doubtful_money_goes_to_a_person(server, shop, fields, unclear):
    server.add_order("#1001", ANNA, LINES, **fields)
    assert (await shop.order("1001")).unclear == unclear


async def test_cash_and_unpaid_orders_are_not_refunded_through_shopify(server, shop):
    server.add_order("#1", ANNA, LINES, payments={"Cash on Delivery (COD)": "80"})
    server.add_order("#2", ANNA, LINES, payments={})
    cash, unpaid = await shop.order("1"), await shop.order("2")
    assert (cash.unpaid, shop.handles(cash)) == (False, False)
    assert (unpaid.unpaid, shop.handles(unpaid)) == (True, False)


async def test_only_the_exact_name_or_email_matches(server, shop):
    server.add_order("#100", "joanna@example.com", LINES, age=3)
    server.add_order("EN1001", ANNA, LINES, age=2)
    server.add_order("#10011", ANNA, LINES)
    server.add_order("#10012", None, LINES)
    assert await shop.order("1001") is None
    server.settings["orderNumberFormatPrefix"] = "EN"
    assert [(await shop.order(each)).id for each in ("en1001", "#1001")] == ["EN1001"] * 2
    assert [each.id for each in await shop.orders_of("Anna@example.com")] == ["10011", "EN1001"]
    assert await shop.orders_of(" ") == []


@pytest.mark.parametrize("words", ['2000" OR email:"a', "2000\\", "2000 OR name:*", "o'neil-2000"])
async def test_a_customers_words_stay_one_search_value(server, shop, words):
    server.add_order("#1001", ANNA, LINES)
    assert (await shop.order(words), await shop.orders_of(words)) == (None, [])
    by_number = [("name", words), ("name", f"#{words}"), ("confirmation_number", words.upper())]
    assert server.searches == [*by_number, ("email", words.lower())]


async def test_only_a_number_before_the_visible_ones_is_out_of_sight(server, shop):
    server.add_order("#1001", ANNA, LINES, age=61)
    server.add_order("#1002", ANNA, LINES)
    for number in "1001", "900":
        with pytest.raises(OutOfSight):
            await shop.order(number)
    assert await shop.order("1003") is None
    server.scopes.add("read_all_orders")
    assert ((await shop.order("1001")).id, await shop.order("900")) == ("1001", None)


async def test_a_token_is_shared_and_renewed_when_due_or_revoked(server, shop, monkeypatch):
    server.add_order("#1001", ANNA, LINES)
    await asyncio.gather(*(shop.order("1001") for _ in range(3)))
    assert server.tokens_given == 1
    monkeypatch.setattr("bot.clock.offset", timedelta(hours=23, minutes=58))
    await shop.order("1001")
    assert server.tokens_given == 2
    server.tokens.clear()
    assert (await pay(shop, "10")).outcome == Outcome.PAID
    assert server.tokens_given == 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("shpat_wrong", "SPORTELLO_SHOPIFY_TOKEN"), (AppKeys(CLIENT_ID, "wrong"), "_CLIENT_SECRET")],
)
async def test_wrong_keys_are_an_outage_at_once(server, outages, keys, cause):
    with pytest.raises(GatewayError, match=cause):
        await Shopify(server.url, keys, outages=outages).order("1001")
    assert outages.failing["Shopify"].lasting


async def test_a_wrong_address_is_not_taken_for_a_missing_order(server):
    with pytest.raises(GatewayError, match="SPORTELLO_SHOPIFY_URL"):
        await Shopify(f"{server.url}/blog", TOKEN).order("1001")


async def test_throttling_is_waited_out_and_never_reads_as_no_order(server, shop, outages):
    server.add_order("#1001", ANNA, LINES)
    server.throttled = 2
    assert (await shop.order("1001")).id == "1001"
    server.throttled = 3
    with pytest.raises(GatewayError, match="limiting"):
        await shop.order("1001")
    assert not outages.failing["Shopify"].lasting


@pytest.mark.parametrize("number", ["1001", "2000"])
async def test_withheld_buyers_are_one_outage_whether_or_not_the_order_exists(
    server, shop, outages, number
):
    server.add_order("#1001", ANNA, LINES)
    server.shows_buyers = False
    with pytest.raises(GatewayError, match="protected customer data"):
        await shop.order(number)
    await shop.products([])
    await shop.probe()
    assert (outages.failing["Shopify"].lasting, outages.ended) == (True, [])
    server.shows_buyers = True
    await shop.probe()
    assert not outages.failing


async def test_the_check_only_reads_and_names_what_is_missing(server, shop):
    server.add_order("#1001", ANNA, LINES)
    check = await shop.check()
    assert not check.missing and "60 days" in check.notes[0]
    server.scopes, server.shows_buyers = {"read_orders", "read_products", "read_locations"}, False
    refunds, policies, buyers = (await shop.check()).missing
    assert "write_orders" in refunds and "read_legal_policies" in policies
    assert "protected customer data" in buyers
    assert server.posts == 0


async def test_a_refund_books_its_lines_and_shipping_and_pays_the_ledgers_amount(server, shop):
    lines = [("Mug", 1, "10", "0", "1"), ("Mug", 2, "20", "0", "2")]
    remote = server.add_order("#1001", ANNA, lines, shipping=("10", "0", "1"), taxesIncluded=False)
    remote.fulfil(SENT)
    paid = await pay(shop, "22.00", items={"Mug": 3}, shipping=Decimal("5.50"), returned=True)
    assert (paid.outcome, paid.amount, paid.reference) == (Outcome.PAID, 22, "r-1")
    assert booked(server) == [(1, "RETURN"), (2, "RETURN")]
    sent = server.inputs[0]
    assert (sent["shipping"], sent["notify"]) == ({"amount": "5.00"}, False)
    assert sent["refundLineItems"][0]["locationId"] == LOCATION
    assert await shop.refunds(await shop.order("1001")) == [paid]


@pytest.mark.parametrize(
    ("breakdown", "lacks", "lines"),
    [
        ({"restock": True}, None, [(2, "CANCEL")]),
        ({"restock": True}, "read_locations", [(2, "NO_RESTOCK")]),
        ({}, None, [(2, "NO_RESTOCK")]),
        ({"keeps_goods": True}, None, []),
    ],
)
async def test_only_goods_that_the_shop_has_go_back_in_stock(server, shop, breakdown, lacks, lines):
    server.add_order("#1001", ANNA, LINES)
    server.scopes.discard(lacks)
    assert (await pay(shop, "20", items={"Mug": 2}, **breakdown)).outcome == Outcome.PAID
    assert booked(server) == lines


async def test_a_gift_card_is_refunded_before_the_card(server, shop):
    server.add_order("#1001", ANNA, LINES, payments={"shopify_payments": "55", "gift_card": "25"})
    await pay(shop, "10")
    await pay(shop, "40", "r-2")
    sent = [(x["gateway"], x["amount"]) for x in server.inputs[1]["transactions"]]
    assert sent == [("gift_card", "15"), ("shopify_payments", "25")]
    server.orders["#1001"].transactions[-1]["status"] = "FAILURE"
    partly = (await shop.refunds(await shop.order("1001")))[1]
    assert (partly.outcome, partly.amount) == (Outcome.UNKNOWN, 15)


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        *((each, Outcome.PENDING) for each in ("PENDING", "AWAITING_RESPONSE")),
        *((each, Outcome.REFUSED) for each in ("FAILURE", "ERROR", "refuse")),
        *((each, Outcome.UNKNOWN) for each in ("UNKNOWN", "lose", "drop", "crash")),
    ],
)
async def test_a_refund_is_sent_once_and_paid_only_if_its_money_went(server, shop, fault, outcome):
    server.add_order("#1001", ANNA, LINES)
    server.faults.append(fault)
    assert ((await pay(shop, "10")).outcome, server.posts) == (outcome, 1)


async def test_the_same_reference_pays_once(server, shop):
    remote = server.add_order("#1001", ANNA, LINES)
    assert await pay(shop, "10") == await pay(shop, "10")
    assert remote.refunded() == 10


async def test_a_retry_does_not_book_the_lines_of_a_failed_refund_again(server, shop):
    remote = server.add_order("#1001", ANNA, LINES)
    server.faults.append("FAILURE")
    await pay(shop, "50", items={"Lamp": 1})
    assert (await pay(shop, "50", "r-2", items={"Lamp": 1})).outcome == Outcome.PAID
    assert (booked(server), remote.refunded()) == ([], 50)


async def test_a_refund_that_cannot_be_made_says_why(server, shop):
    remote = server.add_order("#1001", ANNA, LINES)
    order = await shop.order("1001")
    refusals = [await pay(shop, "80.01")]
    server.scopes = {"read_orders"}
    refusals.append(await pay(shop, "10"))
    remote.age = 61
    refusals.append(await shop.pay(order, Decimal(10), "r-1", Breakdown()))
    for refusal, cause in zip(refusals, ["at most 80", "refundCreate", "60 days"], strict=True):
        assert refusal.outcome == Outcome.REFUSED and cause in refusal.detail
    assert remote.refunded() == 0
    with pytest.raises(OutOfSight):
        await shop.refunds(order)


async def test_products_are_those_of_the_online_store(server, shop):
    plain = {(): ("5.00", None, True)}
    sizes = {("S",): ("20", 3, True), ("M",): ("20", 0, True), ("L",): ("22", 0, False)}
    server.add_product("Green shirt", sizes)
    server.add_product("Shirt hanger", plain)
    server.add_product("Shirt for the till", plain, onlineStoreUrl=None)
    for status in "DRAFT", "ARCHIVED", "UNLISTED":
        server.add_product(f"Shirt {status}", plain, status=status)
    shirt, hanger = await shop.products(["shirt", "x) OR status:draft"])
    assert (shirt.name, shirt.options, hanger.options) == ("Green shirt", ("S", "M", "L"), ())
    assert [(x.options, x.price, x.stock) for x in await shop.variants(shirt)] == [
        (("S",), 20, Stock.IN_STOCK),
        (("M",), 20, Stock.BACKORDER),
        (("L",), 22, Stock.SOLD_OUT),
    ]
    assert [(x.options, x.stock) for x in await shop.variants(hanger)] == [((), Stock.IN_STOCK)]
    server.settings["taxesIncluded"] = False
    assert all(each.before_tax for each in await shop.variants(shirt))
    server.products[0]["status"] = "DRAFT"
    assert await shop.variants(shirt) == []
