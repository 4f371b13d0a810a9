"""An order's country and tax, and the ledger's export for a period."""

import csv
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from sqlalchemy import update

from bot.shop.gateways.woocommerce.records import WooOrder
from bot.shop.orders.importing import read
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import Refund, RefundEvent
from tests.support.shop import PAY_AT_ONCE, add_order, approve, open_shop, request

PLAIN = "id,email,total,currency,delivered_on"
SHOPIFY = (
    "Name,Email,Financial Status,Currency,Shipping,Taxes,Total,Lineitem quantity,Lineitem name,"
    "Lineitem price,Billing Country,Shipping Country,Tax 1 Name\n"
)


def books(orders):
    return [(x.country, x.tax if x.tax is None else str(x.tax), x.one_tax_rate) for x in orders]


async def test_shopify_gives_the_destination_and_shows_one_rate(imported):
    rows = """#1,a@b.it,paid,EUR,0,22.00,122.00,1,Mug,61.00,IT,DE,IVA 22%
#1,a@b.it,,,,,,1,Cup,61.00,,,
#2,a@b.it,paid,EUR,0,13.00,113.00,1,Mug,61.00,FR,,IVA 22%
#2,a@b.it,,,,,,1,Book,52.00,,,
#3,a@b.it,paid,EUR,0,,10.00,1,Mug,10.00,,,
"""
    expected = [("DE", "22.00", True), ("FR", "13.00", False), (None, None, False)]
    assert books(await imported(SHOPIFY + rows)) == expected


async def test_a_sheet_kept_by_hand(imported):
    file = """Ordine;E-mail;Importo;Data di consegna;Nazione;IVA
1;a@b.it;122,00 €;;Germania;22,00 €
2;a@b.it;50,00 €;;United States (US);0
3;a@b.it;10,00 €;;Atlantide;esente
4;a@b.it;10,00 €;;;12,00
;;192,00 €;;;34,00
"""
    unknown = (None, None, False)
    expected = [("DE", "22.00", False), ("US", "0.00", True), unknown, unknown]
    assert books(await imported(file)) == expected
    assert len(read(file.encode(), "f").summary.unread) == 3


@pytest.mark.parametrize(("heading", "second"), [("VAT", "22"), ("IVA %", "10")])
async def test_a_rate_is_not_taken_for_an_amount(imported, heading, second):
    file = f"{PLAIN},{heading}\n1,a@b.it,100,EUR,,22\n2,a@b.it,50,EUR,,{second}\n"
    assert [order.tax for order in await imported(file)] == [None, None]
    assert "rates" in str(read(file.encode(), "f").summary.unread[0])


async def test_the_tax_is_kept_only_while_the_total_is(imported):
    await imported(f"{PLAIN},tax,country\n1,a@b.it,122,EUR,,22,it\n2,a@b.it,61,EUR,,11,it\n")
    orders = await imported(f"{PLAIN}\n1,a@b.it,122.00,EUR,\n2,a@b.it,70,EUR,\n")
    assert books(orders) == [("IT", "22.00", False), ("IT", None, False)]


def test_woocommerce_gives_the_tax_of_each_line():
    def order(*taxes, **fields):
        lines = [{"name": "Mug", "quantity": 1, "total": 100, "total_tax": tax} for tax in taxes]
        given = {"id": 1, "number": 1, "status": "completed", "currency": "EUR", "billing": {}}
        return WooOrder(**given | fields, total=200 + sum(taxes), line_items=lines).order()

    orders = [
        order(22, 22, total_tax="44", billing={"country": "IT"}, shipping={"country": "AT"}),
        order(22, 4, total_tax="26", billing={"country": "IT"}, shipping={"country": ""}),
        order(0, 0, shipping=[]),
    ]
    assert books(orders) == [("AT", "44.00", True), ("IT", "26.00", False), (None, None, None)]


async def exported(bench, period=""):
    await bench.admin.say(f"/refunds {period}")
    if not period:
        await bench.admin.tap("Export CSV")
    return list(csv.DictReader(bench.admin.messages[-1].file.content.splitlines()))


async def test_the_export_has_the_refunds_own_tax_or_none(bench):
    await open_shop(bench, PAY_AT_ONCE)
    tax = Decimal(22)
    await add_order(bench, "2001", "122", tax=tax, country="DE")
    await add_order(bench, "2002", "122", days=20, tax=tax, one_tax_rate=True)
    await add_order(bench, "2003", "122", days=20, tax=tax)
    for number in "2001", "2002", "2003", "1002":
        await request(bench.user, number)
    rows = await exported(bench)
    assert [*rows[0]][-4:] == ["history", "email", "country", "tax"]
    assert (rows[0]["email"], rows[0]["country"]) == (EMAIL, "DE")
    expected = [("122.00", "22.00"), ("61.00", "11.00"), ("61.00", ""), ("60.00", "")]
    assert [(row["amount"], row["tax"]) for row in rows] == expected

    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    [first, *_] = await exported(bench)
    assert (first["email"], first["country"], first["tax"]) == ("", "DE", "22.00")


async def test_a_paid_refund_is_in_the_month_of_its_payment_by_the_shops_clock(bench):
    await open_shop(bench, PAY_AT_ONCE + 'time_zone = "Europe/Rome"\n')
    await approve(bench, "1002")
    await bench.admin.tap("Mark paid")
    await request(bench.user, "1001")
    await bench.execute(update(Refund).values(requested_at=datetime(2025, 2, 9, tzinfo=UTC)))
    await bench.execute(update(RefundEvent).values(at=datetime(2025, 2, 28, 23, 30, tzinfo=UTC)))
    assert [row["order"] for row in await exported(bench, "2025-02")] == ["1001"]
    assert [row["order"] for row in await exported(bench, "March 2025")] == ["1002"]
    assert bench.admin.messages[-1].file.path == "refunds-2025-03-01-to-2025-03-31.csv"
    assert "no refunds for 1 Apr 2025" in await bench.admin.say("/refunds 2025-04")
