"""Tracking, parcels and phone numbers in files of orders."""

import json
from datetime import date

import pytest

from bot.shop.orders.importing import ImportRefused, read
from bot.shop.parcels import Parcel, Progress
from tests.shop.test_importing import sample, workbook

TODAY = date(2026, 3, 22)
HEADER = "id;email;total;currency;shipped_on;carrier;tracking_number;tracking_url;expected_on\n"


def march(day):
    return date(2026, 3, day)


def row(shipped="", carrier="", number="", link="", expected="", total="10"):
    return f"1;a@b.it;{total};EUR;{shipped};{carrier};{number};{link};{expected}\n"


def tracking(order):
    return [(x.carrier, x.tracking_number, x.tracking_url) for x in order.parcels]


async def test_a_plain_file_gives_tracking_by_parcel(imported):
    whole, split, waiting = await imported(sample("tracked"))
    link = "https://example.com/t?id=0034&x=a_b"
    assert whole.parcels == [Parcel("DHL", "00340434161094042557", link, march(20), march(24))]
    assert split.parcels == [
        Parcel("BRT", "B100", "https://example.com/B100", march(16), march(19), march(18)),
        Parcel("GLS", "G200", "https://example.com/G200", march(21), march(26)),
    ]
    assert (split.total, split.shipped_on, split.delivered_on) == (120, march(21), None)
    assert (waiting.progress(TODAY), waiting.expected_on) == (Progress.UNSHIPPED, march(30))
    assert (whole.phone, split.phone, waiting.phone) == ("+393331234567", None, "0612345678")


async def test_a_hand_kept_sheet_may_have_a_status_for_each_parcel(imported):
    [order] = await imported(
        "Ordine;Cellulare;Importo;Stato;Corriere;Tracking;Consegna prevista\n"
        "7;333 1234567;10 €;Spedito;BRT;www.example.com/7;24/03/2026\n"
        "7;333 1234567;10 €;Da spedire;;;02/04/2026\n"
    )
    assert order.parcels == [
        Parcel("BRT", None, "https://www.example.com/7", expected_on=march(24), sent=True),
        Parcel(expected_on=date(2026, 4, 2)),
    ]
    assert (order.progress(TODAY), order.phone) == (Progress.PARTLY_SHIPPED, "3331234567")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["Consegnato"], Progress.DELIVERED),
        (["Completed"], Progress.SHIPPED),
        (["Out for delivery"], Progress.SHIPPED),
        (["Partially delivered"], Progress.PARTLY_SHIPPED),
        (["Delivered", "Shipped"], Progress.SHIPPED),
        (["Delivered", "Delivered"], Progress.DELIVERED),
    ],
)
async def test_a_status_says_how_far_an_order_has_come(imported, statuses, expected):
    rows = "".join(f"1;a@b.it;5 €;{status};A{n}\n" for n, status in enumerate(statuses))
    [order] = await imported("id;email;total;status;tracking\n" + rows)
    assert order.progress(TODAY) == expected


@pytest.mark.parametrize(
    "rows",
    [
        row("", "DHL, UPS", "A1, B 2", "https://a.it/1,2 https://b.it"),
        row("", "DHL/UPS", "A1 / B 2", "https://a.it/1,2,https://b.it"),
        row("", "DHL", "A1", "https://a.it/1,2") + row("", "UPS", "B 2", "https://b.it", total=""),
        row("", "DHL", "A1", "https://a.it/1,2") + ";;;;;UPS;B 2;https://b.it;\n",
        (row("", "DHL", "A1", "https://a.it/1,2") + row("", "UPS", "B 2", "https://b.it")) * 2,
    ],
)
async def test_every_way_of_writing_two_parcels(imported, rows):
    [order] = await imported(HEADER + rows)
    assert tracking(order) == [("DHL", "A1", "https://a.it/1,2"), ("UPS", "B 2", "https://b.it")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (row(number="A1") + row(number="B2", total="20"), "another total"),
        (row(number="A1") + row(number="B2").replace("a@", "z@"), "another email"),
        (row("2026-03-01", number="A1") + row("2026-03-02", number="A1"), "another shipped_on"),
        (row(number="A1") + ";z@b.it;;;;;B2;;\n", "order number is missing"),
        (row(expected="03/04/2026"), "--dates"),
    ],
)
def test_parcels_do_not_hide_a_second_order(rows, cause):
    with pytest.raises(ImportRefused, match=cause):
        read((HEADER + rows).encode(), "f")


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        ({"number": "3.4E+17"}, "lost its digits"),
        ({"number": "to do"}, "not a tracking number"),
        ({"number": "ships 12/03"}, "not a tracking number"),
        ({"link": "javascript:alert(1)"}, "not a link"),
        ({"expected": "3-5 days"}, "not a date"),
        ({"carrier": "x" * 101}, "longer than 100"),
    ],
)
async def test_a_bad_cell_is_named_and_its_order_is_kept(imported, cells, fault):
    [cell] = map(str, read((HEADER + row(**cells)).encode(), "f").summary.unread)
    assert cell.startswith("f, row 2, under ") and fault in cell
    [order] = await imported(HEADER + row(**cells))
    assert order.parcels == [Parcel()]


async def test_a_workbook_may_hold_numbers_and_failed_lookups(imported):
    header = ["id", "email", "total", "currency", "Tracking number", "Phone", "Phone"]
    lines = [[1, "a@b.it", 5, "EUR", 123456789012, 3331234567], [2, "a@b.it", 5, "EUR", "#N/A"]]
    orders = await imported(workbook(Orders=[header, *lines]))
    assert [(x.tracking_number, x.phone) for x in orders] == [
        ("123456789012", "3331234567"),
        (None, None),
    ]


async def test_a_return_in_the_tracking_column_still_sends_the_order_to_a_person(imported):
    [order] = await imported(HEADER + row(number="Returned"))
    assert order.unclear == "tracking number: Returned"


async def test_shopify_says_which_items_wait_and_nothing_is_taken_from_the_address(imported):
    export = (
        "Name,Email,Financial Status,Fulfillment Status,Currency,Total,Lineitem quantity,"
        "Lineitem name,Lineitem price,Lineitem fulfillment status,Shipping Company,Shipping Phone\n"
        "#1,a@b.it,paid,partial,EUR,80,2,Mug,15,fulfilled,Acme Ltd,+39 333 7654321\n"
        "#1,a@b.it,,,,,1,Teapot,50,pending,,\n"
    )
    [order] = await imported(export)
    assert order.parcels == [Parcel(sent=True), Parcel(items={"Teapot": 1})]
    assert (order.progress(TODAY), order.phone) == (Progress.PARTLY_SHIPPED, None)
    [order] = await imported(export.replace("partial", "fulfilled"))
    assert order.parcels == [Parcel(sent=True)]


async def test_an_export_with_a_row_for_each_item_gives_each_parcels_items(imported):
    [order] = await imported(
        "Order Number;Order Status;Email;Item Name;Quantity;Item Cost;Order Total;Tracking Number\n"
        "1;Processing;a@b.it;Mug;2;15;90 €;A1\n"
        "1;Processing;a@b.it;Teapot;1;50;90 €;\n"
        "1;Processing;a@b.it;Lid;1;10;90 €;A1\n"
    )
    assert [(x.tracking_number, x.items) for x in order.parcels] == [
        ("A1", {"Mug": 2, "Lid": 1}),
        (None, {"Teapot": 1}),
    ]
    assert order.progress(TODAY) == Progress.PARTLY_SHIPPED


async def test_webtoffee_exports_the_tracking_plugins_entries(imported):
    entry = {"tracking_provider": "dhl", "tracking_number": "A1", "date_shipped": "1772668800"}
    cell = json.dumps([entry]).replace('"', '""')
    [order] = await imported(
        "order_number,billing_email,order_total,order_currency,status,billing_phone,"
        f'meta:_wc_shipment_tracking_items\n1,a@b.it,5,EUR,completed,0039061234567,"{cell}"\n'
    )
    assert order.parcels == [Parcel("DHL", "A1", shipped_on=march(5), sent=True)]
    assert order.phone == "+39061234567"


async def test_a_later_file_changes_only_what_it_has(imported):
    await imported(HEADER + row("2026-03-20", "DHL", "A1", "https://a.it/A1", "2026-03-24"))
    short = "id;email;total;currency;{}\n1;a@b.it;10;EUR;{}\n".format
    for later in short("status", "paid"), short("tracking", "A1"), short("tracking", ""):
        [order] = await imported(later)
        assert order.parcels == [Parcel("DHL", "A1", "https://a.it/A1", march(20), march(24))]
    [order] = await imported(short("tracking", "B2"))
    assert tracking(order) == [("DHL", "B2", None)]

    [order] = await imported(short("tracking", "B2, C3"))
    assert [(x.tracking_number, x.shipped_on) for x in order.parcels] == [
        ("B2", march(20)),
        ("C3", march(20)),
    ]
    [order] = await imported(short("delivered_on", "2026-03-22"))
    assert (order.progress(TODAY), len(order.parcels)) == (Progress.DELIVERED, 2)
