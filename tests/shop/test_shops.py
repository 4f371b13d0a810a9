"""The interface for a shop: how far an order has come, its parcels, and cancelling it."""

from datetime import date
from decimal import Decimal

import pytest

from bot.api import Refused
from bot.runtime.tools.context import Context, ToolEnvironment
from bot.shop import integrations
from bot.shop.orders import lookup, phones
from bot.shop.parcels import Parcel, Progress, order_columns
from bot.shop.tables import Order
from bot.store.connect import open_database
from tests.support.woocommerce_server import WooServer

TODAY = date(2026, 3, 10)
BEFORE, AFTER = date(2026, 3, 5), date(2026, 3, 12)
ITEMS = [
    {"id": 1, "name": "Mug", "quantity": 2, "total": "30"},
    {"id": 2, "name": "Tea &amp; pot", "quantity": 1, "total": "50"},
]


@pytest.fixture
async def server():
    async with WooServer() as server:
        yield server


@pytest.fixture
async def ctx(server, tmp_path):
    (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in server.env.items()))
    async with open_database(tmp_path / "shop.db") as db:
        integrations.start(tmp_path, db.outages)
        yield Context(None, "", None, "", ToolEnvironment(tmp_path, db, rehearsal=False), None)


def meta(**values):
    return [{"id": 1, "key": f"_{key}", "value": value} for key, value in values.items()]


def fulfilment(item, count, is_fulfilled=True, **values):
    packed = [{"item_id": item, "qty": count}]
    return {"is_fulfilled": is_fulfilled, "meta_data": meta(items=packed, **values)}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, Progress.UNSHIPPED),
        ({"carrier": "DHL", "expected_on": AFTER}, Progress.UNSHIPPED),
        ({"shipped_on": AFTER, "tracking_number": "A1"}, Progress.UNSHIPPED),
        ({"tracking_number": "A1"}, Progress.SHIPPED),
        ({"fulfilled": True}, Progress.SHIPPED),
        ({"shipped_on": TODAY, "delivered_on": AFTER}, Progress.SHIPPED),
        ({"delivered_on": TODAY}, Progress.DELIVERED),
        ({"fulfilled": True, "partly_shipped": True}, Progress.PARTLY_SHIPPED),
        (order_columns([Parcel(delivered_on=BEFORE), Parcel()]), Progress.PARTLY_SHIPPED),
        (order_columns([Parcel(delivered_on=BEFORE), Parcel(sent=True)]), Progress.SHIPPED),
        (order_columns([Parcel(delivered_on=BEFORE)] * 2), Progress.DELIVERED),
        (order_columns([Parcel(sent=True)] * 2) | {"delivered_on": TODAY}, Progress.DELIVERED),
    ],
)
def test_how_far_an_order_has_come(columns, expected):
    assert Order(**columns).progress(TODAY) == expected


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("'+39 333 123-4567", "+393331234567"),
        ("0049 (0)30 123456", "+4930123456"),
        ("(06) 1234.5678", "0612345678"),
        ("3331234567.0", "3331234567"),
        ("3.93331E+11", None),
        ("333 1234567 or 06 123456", None),
        ("0", None),
    ],
)
def test_phone_numbers_have_one_form(written, stored):
    assert phones.normalised(written) == stored


async def test_fulfilments_become_parcels_and_the_rest_waits(server, ctx):
    billing = {"email": "a@example.com", "phone": "+39 333 1234567"}
    server.add_order("1", "", "80", line_items=ITEMS, billing=billing)
    sent = fulfilment(
        1,
        2,
        tracking_number="A1",
        shipment_provider="royal-mail",
        tracking_url="https://example.com/A1",
        date_fulfilled="2026-03-05 10:00:00",
    )
    server.fulfillments = {1: [sent, fulfilment(2, 1, False, tracking_number="DRAFT")]}
    order = await lookup.current(ctx, "1")
    assert order.parcels == [
        Parcel("Royal Mail", "A1", "https://example.com/A1", BEFORE, items={"Mug": 2}, sent=True),
        Parcel(items={"Tea & pot": 1}),
    ]
    assert (order.progress(TODAY), order.phone) == (Progress.PARTLY_SHIPPED, "+393331234567")

    await lookup.refresh(ctx, "1", parcels=False)
    await lookup.refresh_all_of(ctx, ["a@example.com"])
    async with ctx.read() as tx:
        assert (await lookup.find(tx, "1")).parcels == order.parcels

    server.fulfillments[1][1] = fulfilment(2, 1, shipping_provider="dhl")
    order = await lookup.current(ctx, "1")
    assert (order.progress(TODAY), order.parcels[1].carrier) == (Progress.SHIPPED, "DHL")


async def test_a_tracking_plugin_is_read_and_a_missing_feature_is_no_outage(server, ctx):
    entry = {"tracking_provider": "", "custom_tracking_provider": "Bici Express"}
    entry |= {"tracking_number": 123, "date_shipped": "1772668800"}
    entry |= {"custom_tracking_link": "javascript:alert(1)"}
    server.add_order("1", "a@example.com", "80", meta_data=meta(wc_shipment_tracking_items=[entry]))
    order = await lookup.current(ctx, "1")
    assert order.parcels == [Parcel("Bici Express", "123", shipped_on=BEFORE, sent=True)]
    assert not ctx._environment.db.outages.failing

    server.shipments = None
    assert (await lookup.current(ctx, "1")).parcels == order.parcels
    assert not ctx._environment.db.outages.failing

    listed = {"tracking_provider": "GLS", "tracking_number": "123", "date_shipped": "2026-03-05"}
    server.shipments = {1: [listed | {"tracking_link": "https://example.com/123"}]}
    [parcel] = (await lookup.current(ctx, "1")).parcels
    assert parcel == Parcel("GLS", "123", "https://example.com/123", BEFORE, sent=True)


@pytest.mark.parametrize("value", ["", "text", {"a": 1}, [None, 7], None])
async def test_odd_meta_data_does_not_hide_the_order(server, ctx, value):
    server.add_order("1", "a@example.com", "80", meta_data=meta(wc_shipment_tracking_items=value))
    assert (await lookup.current(ctx, "1")).parcels == [Parcel()]


async def test_only_a_note_to_the_customer_gives_a_link(server, ctx):
    server.add_order("1", "a@example.com", "80", date_completed="2026-03-05T10:00:00")
    server.notes[1] = [
        {"note": "Track it: https://example.com/t?a=1&amp;b=2.", "customer_note": True},
        {"note": "Review us at https://example.com/review", "customer_note": True},
        {"note": "Tracking dispute: https://example.com/private", "customer_note": False},
    ]
    [parcel] = (await lookup.current(ctx, "1")).parcels
    assert (parcel.tracking_url, parcel.shipped_on) == ("https://example.com/t?a=1&b=2", BEFORE)


@pytest.mark.parametrize(
    ("fault", "outcome", "status"),
    [
        (None, "cancelled", "cancelled"),
        ("lose", "cancelled", "cancelled"),
        ("drop", "by_hand", "processing"),
        ("refuse", "by_hand", "processing"),
    ],
)
async def test_the_order_itself_says_whether_it_was_cancelled(server, ctx, fault, outcome, status):
    order = server.add_order("1", "a@example.com", "80")
    server.faults.append(fault)
    assert (await lookup.cancel(ctx, "1", TODAY), order["status"]) == (outcome, status)
    assert server.refunds == []


async def test_an_order_that_shipped_meanwhile_is_not_cancelled(server, ctx):
    order = server.add_order("1", "a@example.com", "80", line_items=ITEMS)
    assert (await lookup.current(ctx, "1")).progress(TODAY) == Progress.UNSHIPPED
    server.fulfillments = {1: [fulfilment(1, 1)]}
    assert (await lookup.cancel(ctx, "1", TODAY), order["status"]) == ("shipped", "processing")


async def test_a_stored_order_never_passes_for_a_fresh_one(server, ctx):
    server.add_order("1", "a@example.com", "80")
    await lookup.current(ctx, "1")
    server.down = True
    with pytest.raises(Refused):
        await lookup.current(ctx, "1")
    assert await lookup.cancel(ctx, "1", TODAY) == "by_hand"


async def test_an_id_from_a_file_never_cancels_another_order(server, ctx):
    other = server.add_order("5", "other@example.com", "80")
    async with ctx.write() as tx:
        tx.add(Order(id="A7", email="", total=Decimal(80), currency="EUR", remote_id="5"))
    assert (await lookup.cancel(ctx, "A7", TODAY), other["status"]) == ("by_hand", "processing")


async def test_an_order_from_a_file_is_cancelled_by_hand(tmp_path):
    async with open_database(tmp_path / "shop.db") as db:
        ctx = Context(None, "", None, "", ToolEnvironment(tmp_path, db, rehearsal=True), None)
        async with db.write() as tx:
            tx.add(Order(id="1", email="", total=Decimal(80), currency="EUR"))
        order = await lookup.current(ctx, "1")
        assert (lookup.can_cancel(ctx, order), lookup.link(ctx, order)) == (False, None)
        assert await lookup.cancel(ctx, "1", TODAY) == "by_hand"
