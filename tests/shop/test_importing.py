import io
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import event

from bot.shop.orders import importing
from bot.shop.orders.importing import ImportRefused, Options, read, save, sheets, table
from bot.shop.orders.importing.saving import Changes

SAMPLES = Path(__file__).parent / "orders"
HEADER = "id;email;total;currency;delivered_on\n"
PLAIN = [
    ("1001", "anna@example.com", "1234.50", "EUR", date(2026, 3, 4)),
    ("1002", "niccolo@example.com", "120.00", "EUR", date(2026, 3, 25)),
    ("1003", "carla@example.com", "19.90", "EUR", None),
    ("1004", "dario@example.com", "2000.00", "EUR", date(2026, 4, 1)),
]


def sample(name):
    return (SAMPLES / f"{name}.csv").read_text(encoding="utf-8")


def plain(orders):
    return [(o.id, o.email, str(o.total), o.currency, o.delivered_on) for o in orders]


def first(text, **options):
    return read(text.encode(), "f", Options(**options)).summary.first[0]


def rows(totals=("1",), dates=("",), currency="EUR"):
    pairs = [(total, day) for total in totals for day in dates]
    return HEADER + "".join(f"{n};a@b.it;{t};{currency};{d}\n" for n, (t, d) in enumerate(pairs, 1))


def workbook(money_format="General", **tabs):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in tabs.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
        for cell in sheet["C"]:
            cell.number_format = money_format
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize("name", ["plain", "hand-kept"])
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("cp1252", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-8", "\r"),
    ],
)
async def test_every_way_of_saving_gives_the_same_orders(imported, name, encoding, newline):
    text = sample(name).replace("\n", newline).replace(" €", "\xa0€")
    if encoding == "utf-16":
        text = text.replace(";", "\t")
    assert plain(await imported(text.encode(encoding))) == PLAIN


async def test_a_workbook_is_read_across_its_sheets(imported):
    header = ["Ordine", "E-mail", "Importo", "Data di consegna"]
    data = workbook(
        "#,##0.00\\ [$€-410]",
        Note=[["Da ricordare"]],
        Marzo=[
            ["Ordini"],
            [],
            header,
            [1001, "anna@example.com", 1234.5, date(2026, 3, 4)],
            ["#1002", "niccolo@example.com", "120,00", "25/03/2026"],
            [1003, "carla@example.com", 19.8996, None],
            [None, None, 1374.4],
        ],
        Aprile=[
            header,
            [1004, "dario@example.com", 2000, datetime.fromisoformat("2026-04-01T23:59")],
        ],
    )
    assert plain(await imported(data)) == PLAIN
    skipped = read(data, "f").summary.skipped
    assert list(map(str, skipped)) == ["f, sheet Note", "f, sheet Marzo, row 7"]


def test_a_workbook_is_refused_with_the_row_that_excel_shows():
    data = workbook(A=[[], [], [None, *HEADER.split(";")], [None, 1, "a@b.it", "ten", "EUR"]])
    with pytest.raises(ImportRefused, match="f, row 4: under total, «ten» is not an amount"):
        read(data, "f")


@pytest.mark.parametrize(
    ("name", "shipped_on", "ids"),
    [
        ("shopify", date(2026, 3, 2), (None, None)),
        ("advanced-order-export", date(2026, 3, 2), (None, None)),
        ("webtoffee", None, ("pi_1001", "501")),
    ],
)
async def test_a_shops_export(imported, name, shipped_on, ids):
    paid, unpaid = await imported(sample(name), currency="EUR")
    assert plain([paid]) == [("1001", "anna@example.com", "85.00", "EUR", None)]
    assert (paid.shipping, paid.refunded, paid.shipped_on) == (5, 15, shipped_on)
    assert paid.items == [
        {"name": "Mug", "quantity": 2, "price": "15.00"},
        {"name": "Teapot, 1 l", "quantity": 1, "price": "50.00"},
    ]
    assert (paid.payment_id, paid.remote_id) == ids
    assert (paid.unpaid, paid.cancelled) == (False, False)
    assert (unpaid.id, unpaid.total, unpaid.unpaid) == ("1002", 1200, True)
    assert unpaid.cancelled == (name != "advanced-order-export")


async def test_importing_again_counts_nothing_twice(imported):
    await imported(sample("shopify"))
    paid, _ = await imported(sample("shopify") * 2)
    assert (paid.total, paid.refunded, len(paid.items)) == (85, 15, 2)


async def test_a_file_changes_only_what_it_has_columns_for(imported):
    before, _ = await imported(sample("shopify"))
    after, _ = await imported(HEADER + "1001;;85;EUR;2026-03-05")
    assert (after.email, after.delivered_on) == ("anna@example.com", date(2026, 3, 5))
    assert (after.refunded, after.items, after.shipped_on) == (15, before.items, before.shipped_on)
    assert after.as_of > before.as_of
    again, _ = await imported(sample("shopify"))
    assert again.delivered_on == date(2026, 3, 5)


async def test_saving_writes_to_the_orders_alone(database):
    sent = []
    async with database.write() as tx:
        connection = (await tx.connection()).sync_connection
        event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2]))
        await save(tx, read(sample("shopify").encode(), "f"))
    writes = [statement for statement in sent if not statement.startswith("SELECT")]
    assert {statement.partition(" (")[0] for statement in writes} == {"INSERT INTO orders"}


@pytest.mark.parametrize(
    ("totals", "options", "expected"),
    [
        (["1.234,50 €"], {}, "1234.50"),
        (["EUR 1,234.5"], {}, "1234.50"),
        (["1\u202f234,50 euro"], {}, "1234.50"),
        (["1'234.50"], {}, "1234.50"),
        (["120,-"], {}, "120.00"),
        (["1.234.567"], {}, "1234567.00"),
        (["19.989999999999998"], {}, "19.99"),
        (["1.234", "5,50"], {}, "1234.00"),
        (["1,234", "5.50"], {}, "1234.00"),
        (["1.234"], {"decimal": "comma"}, "1234.00"),
        (["1.200"], {"decimal": "point"}, "1.20"),
    ],
)
def test_amounts(totals, options, expected):
    assert str(first(rows(totals), **options)["total"]) == expected


@pytest.mark.parametrize(
    ("total", "currency", "expected"), [("1,200", "JPY", "1200"), ("1.250", "KWD", "1.250")]
)
def test_the_currency_settles_three_digits(total, currency, expected):
    assert str(first(rows([total], currency=currency))["total"]) == expected


@pytest.mark.parametrize(
    ("dates", "options"),
    [
        (["2026-03-04T23:30:00-05:00"], {}),
        (["2026/3/4"], {}),
        (["20260304"], {}),
        (["46085"], {}),
        (["4 marzo 2026"], {}),
        (["mercoledì 4 mar 2026"], {}),
        (["Wed, March 4th, 2026 at 9:30 PM"], {}),
        (["04-Mar-26"], {}),
        (["04/03/2026 10.30", "25/03/2026"], {}),
        (["3/4/26 9:30 PM", "3/25/26"], {}),
        (["04.03.2026"], {"dates": "dmy"}),
        (["03/04/2026"], {"dates": "mdy"}),
    ],
)
def test_dates(dates, options):
    assert first(rows(dates=dates), **options)["delivered_on"] == date(2026, 3, 4)


@pytest.mark.parametrize("written", ["#1002", "'1002", '"=""1002"""', "1002.0", "1.002", "1,002"])
def test_an_order_number_survives_a_spreadsheet(written):
    assert first(f"{HEADER}{written};a@b.it;5;EUR;")["id"] == "1002"


@pytest.mark.parametrize("number", ["0042", "TOT-7", "2026/15"])
def test_an_order_number_is_otherwise_kept(number):
    assert first(f"{HEADER}{number};;5;EUR;")["id"] == number


@pytest.mark.parametrize(("column", "cell"), [("Rimborsato", "sì"), ("Status", "Refunded")])
def test_an_order_marked_as_refunded_has_nothing_left(column, cell):
    assert first(f"{HEADER.strip()};{column}\n1;a@b.it;5;EUR;;{cell}")["refunded"] == 5


def test_notes_and_sums_are_passed_over_and_reported():
    text = "Importo (€);Ordine;Email;Consegna\n5;1;a@b.it;\n;Aprile;;\n6;2;a@b.it;\n11;Totale;;"
    summary = read(text.encode(), "f").summary
    assert (summary.orders, summary.totals) == (2, {"EUR": Decimal(11)})
    assert list(map(str, summary.skipped)) == ["f, row 3", "f, row 5"]


@pytest.mark.parametrize(
    ("text", "message", "option"),
    [
        (rows(dates=["", "03/04/2026"]), "row 3: .*«03/04/2026».*--dates dmy", "dates"),
        (rows(["1.234"]), "row 2: .*«1.234».*--decimal comma", "decimal"),
        (rows(["5.50", "1.200"]), "row 3: .*--decimal comma", "decimal"),
        (rows(currency=""), "row 2: .*--currency EUR", "currency"),
        (rows(["$5"], currency=""), "row 2: .*several currencies.*--currency", "currency"),
        (rows(dates=["25/03/2026", "03/26/2026", "03/04/2026"]), "row 4: .*has both", None),
        (rows(dates=["2026-02-30"]), "row 2: .*not a date", None),
        (rows(dates=["4/3/0226"]) + "9;;1;EUR;25/3/26", "row 2: .*unlikely year", None),
        (rows(["£5"]), "row 2: .*the amount is in £", None),
        (rows(["$5"]), "row 2: .*not the sign of EUR", None),
        (rows(["-5"]), "row 2: .*negative", None),
        (rows(["inf"]), "row 2: .*not an amount", None),
        (rows(["12,34,5"]), "row 2: .*not an amount", None),
        (rows(["5.5"], currency="JPY"), "row 2: .*more decimals", None),
        (rows([""]), "row 2: order 1 has no total", None),
        (rows() + "1;a@b.it;2;EUR;", "row 3: order 1 is also in row 2, with another total", None),
        (rows() + "1;a@b.it;1;EUR;;", "row 3: .*its total is unclear", None),
        (rows() + ";;7;;", "row 3: the order number is missing", None),
        (rows() + "2", "row 3: order 2 has no total", None),
        (rows() + "1.2E+11;a@b.it;1;EUR;", "row 3: .*lost its digits", None),
        (rows() + "2;Anna Neri;1;EUR;", "row 3: .*not an email", None),
        (rows() + '2;"a@b.it;1;EUR;\n3;a@b.it;1;EUR;', "row 3: a quotation mark", None),
        ("id,email,currency,delivered_on,total\n1,a@b.it,EUR,,12,50", "row 2: .*more cells", None),
        ("id,email,total,total,delivered_on\n", "row 1: two columns are headed total", None),
        ("id,email,total,arrived\n", "row 1: no column is headed as the delivery date", None),
        ("Date,Order #,Status,Customer,Net Sales\n", "no header names .* an email", None),
        (HEADER, "no orders", None),
        ("", "no header", None),
        ("PK\x03\x04 and no more", "the workbook cannot be read", None),
    ],
)
def test_what_is_unclear_is_refused(text, message, option):
    with pytest.raises(ImportRefused, match=message) as caught:
        read(text.encode(), "f")
    assert caught.value.option == option


def test_a_flag_does_not_override_what_a_file_plainly_says():
    with pytest.raises(ImportRefused, match="fits --dates mdy"):
        first(rows(dates=["25/03/2026"]), dates="mdy")
    with pytest.raises(ImportRefused, match="does not fit --decimal"):
        first(rows(["12,50"]), decimal="point")
    assert first(rows(), currency="usd")["currency"] == "EUR"


async def test_the_limits(monkeypatch):
    with pytest.raises(ImportRefused, match="over 100 MB"):
        await importing.read_isolated(bytes(importing.MAX_BYTES + 1), "f", Options())
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(ImportRefused, match="over 2 rows"):
        first(rows(["1", "2"]))
    monkeypatch.setattr(sheets, "MAX_UNPACKED", 10**6)
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(10**6 + 1))
    with pytest.raises(ImportRefused, match="unpacks to over 1 MB"):
        read(data.getvalue(), "f")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(sorted(SAMPLES.iterdir())),
    st.floats(0, 1),
    st.integers(0, 12),
    st.binary(max_size=4) | st.text("0123456789.,;-/\"'€$e() \n", max_size=12).map(str.encode),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(path, place, cut, junk):
    data = path.read_bytes()
    at = int(place * len(data))
    try:
        summary = read(data[:at] + junk + data[at + cut :], "f", Options(currency="EUR")).summary
    except ImportRefused as error:
        assert str(error).endswith("Nothing was imported.")
    else:
        assert all(total >= 0 for total in summary.totals.values())


async def test_an_order_total_repeated_on_each_line_counts_once(imported):
    [order] = await imported(
        "Order Number,Order Status,Email (Billing),SKU,Order Total Amount\n"
        "7,Completed,a@b.it,M1,85\n7,Completed,a@b.it,T1,85\n",
        currency="EUR",
    )
    assert order.total == 85


def with_column(heading, cell):
    return f"{HEADER.strip()};{heading}\n1;a@b.it;100;EUR;;{cell}"


@pytest.mark.parametrize(
    ("heading", "cell", "told"),
    [
        ("Stato", "Rimborsata", {"refunded": 100}),
        ("Stato", "Reso e rimborsato", {"refunded": 100}),
        ("Stato", "Rimborsato il 22/12", {"refunded": 100}),
        ("Stato", "Refunded in full", {"refunded": 100}),
        ("Stato", "Stornato", {"refunded": 100}),
        ("Stato;Rimborsi", "Rimborsato parzialmente;30", {"refunded": 30}),
        ("Stato;Rimborsato", "Reso;no", {}),
        ("Stato", "Annullata", {"cancelled": True}),
        ("Stato", "In attesa di bonifico", {"unpaid": True}),
        ("Stato", "wc-completed", {"fulfilled": True}),
        ("Stato", "Non consegnato", {}),
        ("Già rimborsato", "sì", {"refunded": 100}),
        ("Rimborsato il", "22/12/2026", {"refunded": 100}),
        ("Rimborsato il;Refunds", "22/12/2026;1", {"refunded": 1}),
        ("Rimborsato;Importo rimborsato", "sì;", {"refunded": 100}),
        ("Rimborsato?", "✓", {"refunded": 100}),
        ("Rimborsato", "1 EUR", {"refunded": 1}),
        ("Annullato", "✓", {"cancelled": True}),
        ("Pagato", "no", {"unpaid": True}),
        ("Pagato", "40", {"unpaid": True}),
        ("Pagato", "22/12/2026", {}),
    ],
)
def test_what_a_sheet_says_of_an_orders_money(heading, cell, told):
    order = first(with_column(heading, cell))
    names = ("refunded", "cancelled", "unpaid", "fulfilled")
    assert {name: order[name] for name in names if order.get(name)} == told


@pytest.mark.parametrize(
    ("heading", "cell", "cause"),
    [
        ("Rimborsato", "1", "a yes or an amount"),
        ("Stato", "#N/A", "gives an error"),
    ],
)
def test_doubtful_words_about_money_are_refused(heading, cell, cause):
    with pytest.raises(ImportRefused, match=f"row 2: .*{cause}"):
        first(with_column(heading, cell))


def test_a_workbooks_error_is_refused_only_in_a_column_that_is_read():
    header = [None, *HEADER.strip().split(";"), "Note", "Rimborsato"]
    order = [None, 1, "a@b.it", 5, "EUR", None]
    summary = read(workbook(A=[[], header, [*order, "#REF!", 2]]), "f").summary
    assert (summary.first[0]["refunded"], summary.ignored) == (2, ["Note"])
    with pytest.raises(ImportRefused, match="row 3: under Rimborsato, a formula gives an error"):
        read(workbook(A=[[], header, [*order, None, "#REF!"]]), "f")


async def test_an_empty_cell_wipes_no_refund_and_a_confirmed_zero_does(imported):
    await imported(with_column("Rimborsato;Stato", "40;Annullato"))
    [order] = await imported(with_column("Rimborsato;Stato", ";"))
    assert (order.refunded, order.cancelled) == (40, True)
    [order] = await imported(with_column("Rimborsato", "0"), lower=True)
    assert order.refunded == 0


async def test_a_number_with_another_email_inherits_nothing(imported, database):
    await imported(sample("webtoffee"))
    text = HEADER + "1001;new@b.it;90;EUR;\n1002;bruno@example.com;7;EUR;\n1003;c@b.it;5;EUR;"
    async with database.read() as tx:
        changes = await importing.preview(tx, read(text.encode(), "f"))
    assert (changes.new, changes.changed) == (1, 1)
    assert changes.lowered == {"1001": "anna@example.com → new@b.it, 15.00 → 0 EUR"}
    order, *_ = await imported(text)
    assert (order.email, order.refunded) == ("anna@example.com", 15)
    order, *_ = await imported(text, lower=True)
    assert (order.email, order.total, order.refunded, order.items) == ("new@b.it", 90, 0, [])
    assert (order.payment_id, order.remote_id) == (None, None)
    async with database.read() as tx:
        assert await importing.preview(tx, read(text.encode(), "f")) == Changes()
