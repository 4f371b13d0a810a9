"""Small order files that would take gigabytes to read, through the parser's real process."""

import pytest

from bot.shop.orders.importing import ImportRefused, Options, read_isolated
from tests.support.files import attach, repeating_ods, xlsx

ROWS = [
    ("id", "email", "total", "currency", "delivered_on"),
    (1001, "anna@example.com", 12.5, "EUR", "2026-03-25"),
    (),
    (1002, "bob@example.com", 30, "EUR", None),
]


async def summary_of(data):
    return (await read_isolated(data, "f", Options())).summary


@pytest.mark.parametrize("address", ["CQ1048576", "XFD1048576", "A1048576"])
async def test_a_stray_cell_changes_no_order(address):
    summary = await summary_of(xlsx(ROWS, **{address: "x"}))
    assert [(order["id"], order["total"]) for order in summary.first] == [
        ("1001", 12.5),
        ("1002", 30),
    ]
    assert list(map(str, summary.skipped)) == ["f, row 1048576"] * (address == "A1048576")


async def test_a_distant_order_or_note_is_still_read():
    far = {"A900000": 7, "B900000": "c@example.com", "C900000": 1, "D900000": "EUR"}
    summary = await summary_of(xlsx(ROWS, **far, XFD4="refunded by hand"))
    assert summary.orders == 3
    assert [each[:4] for each in summary.unclear] == ["1002"]


async def test_an_error_keeps_its_row_number_beside_a_stray_cell():
    with pytest.raises(ImportRefused, match="row 4: under total, a formula"):
        await summary_of(xlsx(ROWS, C4="#N/A", CQ1048576="x"))


async def test_an_ods_of_billions_of_cells_is_refused_for_them():
    with pytest.raises(ImportRefused, match="over 100,000,000 cells"):
        await summary_of(repeating_ods(1_000_000, 16_000))


async def test_an_admin_reads_the_memory_limit_in_their_own_language(bench):
    await bench.start()
    admin = bench.channel.actor(1, "it")
    file = attach(bench, "document", repeating_ods(1_000_000, 90), "ordini.xls")
    assert "più di 500 MB di memoria" in await admin.say("", attachment=file)
