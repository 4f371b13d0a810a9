"""From a file or a live shop to the amount that the customer is quoted."""

import asyncio
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import update

from bot.clock import now
from bot.locales import localize
from bot.shop.gateways.woocommerce.records import WooOrder
from bot.shop.money import money
from bot.shop.orders import importing
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import DelayedRequest, Order, Refund
from bot.store.tables import Restore
from tests.shop.test_books import upload
from tests.support.shop import (
    PAY_AT_ONCE,
    add_order,
    approve,
    card,
    change_order,
    days_ago,
    labels,
    last,
    ledger,
    open_shop,
    quote,
    request,
)
from tests.support.woocommerce_server import WooServer

AUTOMATIC = 'undelivered = 100\n[automatic]\nup_to = 500\ncurrency = "EUR"'
SHOPIFY = (
    "Name,Email,Financial Status,Fulfilled at,Currency,Shipping,Taxes,Total,Discount Amount,"
    "Lineitem quantity,Lineitem name,Lineitem price,Lineitem discount\n"
)
WOO = (
    "Order Number,Completed Date,Currency,Email (Billing),Item Name,Quantity (- Refund),Item Cost,"
    "Order Refund Amount,Order Total Amount\n"
)


def shopify(total, *lines, shipping=0, tax=0, discount=0):
    head = f"paid,{days_ago(2)},EUR,{shipping},{tax},{total},{discount}"
    rows = (f"#7,{EMAIL},{',' * 6 if n else head},{line}\n" for n, line in enumerate(lines))
    return SHOPIFY + "".join(rows)


def woo(total, refunded, *lines, days=2):
    return WOO + "".join(f"7,{days_ago(days)},EUR,{EMAIL},{x},{refunded},{total}\n" for x in lines)


def sheet(heading, cell, number=7):
    header = f"id;email;total;currency;delivered_on;{heading}"
    return f"{header}\n{number};{EMAIL};120;EUR;{days_ago(2)};{cell}\n"


@pytest.fixture
async def shop(bench):
    return await open_shop(bench, PAY_AT_ONCE)


async def load(shop, text, lower=False):
    async with shop.db.write() as tx:
        return await importing.save(tx, importing.read(text.encode(), "f"), lower=lower)


async def quote_item(shop, *taps):
    await quote(shop.user, "7")
    for label in ("Only some items", *taps):
        await shop.user.tap(label)
    return await shop.user.tap("Done")


@pytest.mark.parametrize(
    ("file", "taps", "offer"),
    [
        (shopify(60, "1,Kettle,60,0", "1,Mug,20,20", discount=20), ["Kettle"], "get €60.00"),
        (shopify(60, "1,Kettle,60,0", "1,Mug,20,20", discount=20), ["Mug"], "Nothing was paid"),
        (shopify(63, "1,Kettle,60,0", "2,Mug,10,10", discount=17), ["Kettle"], "get €54.00"),
        (shopify(93, "1,Pot,60,0", "1,Mug,20,0", shipping=5, tax=8), ["Mug"], "get €22.00"),
        (shopify(80, "1,Pot,60,0", "1,Mug,20,0", "1,Mug,20,20"), ["Mug (20"], "get €20.00"),
        (shopify(910, "1,Pot,900,0", "3,Mug,4,2"), ["Mug", "3"], "get €10.00"),
        (woo(140, 100, "Coat,0,100", "Scarf,1,10", "Gloves,1,30"), ["Scarf"], "get €10.00"),
        (woo(140, 100, "Coat,0,100", "Hat,1,10", "Cap,1,30", days=25), ["Hat"], "get €5.00"),
        (woo(70, 20, "Mug,1,20", "Gloves,1,30"), ["Mug"], "get €20.00"),
    ],
)
async def test_an_item_is_worth_what_was_paid_for_it(shop, file, taps, offer):
    await load(shop, file)
    assert offer in await quote_item(shop, *taps)


@pytest.mark.parametrize(
    ("file", "whole"),
    [
        (shopify(60, "1,Kettle,60,0", "1,Mug,20,0"), "€60.00"),
        (shopify(200, "1,Kettle,60,0", "1,Mug,20,0"), "€200.00"),
        (woo(140, 105, "Coat,0,100", "Scarf,1,10", "Gloves,1,30"), "€35.00"),
    ],
)
async def test_items_that_do_not_add_up_are_returned_whole(shop, file, whole):
    assert importing.read(file.encode(), "f").summary.whole_only == ["7"]
    await load(shop, file)
    assert f"get {whole} back" in await quote(shop.user, "7")
    assert "Only some items" not in labels(shop.user)


async def test_known_items_do_not_explain_a_new_total(shop):
    await load(shop, shopify(80, "1,Kettle,60,0", "1,Mug,20,0"))
    await load(shop, sheet("Note", ""))
    await quote(shop.user, "7")
    assert "Only some items" not in labels(shop.user)


def test_a_name_is_not_cut_at_the_separator():
    packed = "name:Mug | {}|product_id:4|quantity:1|total:{}|meta:Size:L"
    text = sheet(
        "line_item_1;line_item_2", f"{packed.format('red', 20)};{packed.format('XL', 100)}"
    )
    [order] = importing.read(text.encode(), "f").summary.first
    assert [item["name"] for item in order["items"]] == ["Mug | red", "Mug | XL"]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *(("Status", x) for x in ("Återbetald", "Zwrócono", "Contestato", "Reversed", "Возврат")),
        *(("Status", x) for x in ("Reso", "Partially refunded", "Da annullare", "Zzz", "?")),
        ("Status;Refunded", "Chargeback;0"),
        ("Status;Paid at", "On hold;2026-01-20"),
        ("Financial Status;Order Status", "paid;disputed"),
        ("Pagato", "Contestato"),
        ("Reso", "sì"),
        ("Chargeback", "120"),
        ("Erstattung", "40,00"),
        ("Refunded;Chargeback", "10;yes"),
        ("Notes", "refunded by bank transfer"),
    ],
)
async def test_what_is_not_understood_about_money_goes_to_a_person(shop, heading, cell):
    file = sheet(heading, cell)
    assert len(importing.read(file.encode(), "f").summary.unclear) == 1
    await load(shop, file)
    await load(shop, sheet("Cliente", "Anna"))  # A file without that column clears nothing.
    assert "need a person" in await quote(shop.user, "7")
    assert labels(shop.user) == ["Talk to a person"]


@pytest.mark.parametrize(
    ("heading", "cell", "refunded"),
    [
        ("Refunded so far", "20", 20),
        ("Refunded;Refund reason", "20;chipped", 20),
        ("Reso;Chargeback", "no;0,00 €", 0),
        ("Refunded;Return date", "20;2026-01-20", 20),
        ("Status;Refunded", "Refunded;120", 120),
        ("Status;Refunded", "Refunded;0.00", 120),
        ("Status;Refunded", "Returned;no", 0),
        ("Status;Refunded", "Returned;120", 120),
        ("Financial Status;Status", "paid;completed", 0),
        ("Stato ordine;Stato", "Completato;Italia", 0),
        ("Fulfillment status;Lineitem fulfillment status", "partial;pending", 0),
        ("Return by;Refundable", "2026-01-20;yes", 0),
        ("Credit card;Carta di credito;Payment method", "Visa;Visa;Store credit", 0),
        ("Payment address;Product type;Product;City", "2 Return Road;Return labels;Return;Reso", 0),
        ("Pagamento;Payment method", "Accredito bancario;Contra reembolso", 0),
        ("Paid;Status", "PayPal;Zugestellt", 0),
        ("Financial Status;Outstanding Balance", "pending;120", 0),
        ("Statut;Zahlungsstatus", "Annulé;unbezahlt", 0),
        ("Type;Payment reference", "Sale;rXdevolQ1", 0),
        ("Status;Notes", "In lavorazione;Leave it at the Resort", 0),
        ("Returning customer;Return address", "yes;Via Roma 1", 0),
    ],
)
def test_harmless_columns_hold_up_no_order(heading, cell, refunded):
    summary = importing.read(sheet(heading, cell).encode(), "f").summary
    assert (summary.unclear, summary.first[0].get("refunded", 0)) == ([], refunded)


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Status;Refunded", "Refunded;30"),
        ("Status;Refunded", "Refunded;no"),
        ("Refunded;Refund amount", "yes;30"),
        ("Refunded;Refund amount", "no;30"),
        ("Refunded;Refund amount", "10;30"),
        *(("Status;Refund amount", x) for x in ("Returned;0.00", "Reso;0", "Returned;30")),
        *((x, "transfer") for x in ("Refunded by", "Refund by")),
        *((x, "20") for x in ("Store credit", "Credit", "Zurückgezahlt", "Rücksendung", "RMA")),
        ("Type", "Refund"),
        ("Tipo", "Rimborso"),
        ("Whatever", "Chargeback"),
        ("Notes", "gave her store credit"),
        ("Refunded;Notes", "10;rest refunded by transfer"),
        ("Refunded;Second refund", "10;yes"),
        ("Financial status;Status", "paid;on-hold"),
        ("Financial status;Status", "paid;Återbetald"),
        ("Payment status;Status", "paid;failed"),
        ("Status;Transaction state", "completed;on hold"),
        *((x, "partial") for x in ("Payment status", "Financial status", "Status")),
        ("Payment status", "sent"),
        *((x, "120") for x in ("Rückzahlung", "Estorno", "Återbetalt", "Tilbagebetalt", "İade")),
        *((x, "120") for x in ("返金", "Επιστροφή", "Outstanding Balance")),
        *(("Payment", x) for x in ("unpaid", "Voided")),
        ("Pagamento", "non pagato"),
        ("State", "cancelled"),
        *(("Refunded on", x) for x in ("not yet", "pending", "never")),
        *(("Refunded", x) for x in ("pending", "50%", "?")),
    ],
)
def test_a_contradiction_or_a_hint_of_a_refund_is_unclear(heading, cell):
    assert len(importing.read(sheet(heading, cell).encode(), "f").summary.unclear) == 1


@pytest.mark.parametrize(
    ("heading", "cell"), [("Status", "Erstattet"), ("Status", "Remboursé"), ("Estado", "Cancelado")]
)
async def test_a_closed_order_in_a_shipped_language_gets_no_quote(shop, heading, cell):
    await load(shop, sheet(heading, cell))
    answer = await quote(shop.user, "7")
    assert "refunded" in answer or "cancelled" in answer
    assert "Request refund" not in labels(shop.user)


def test_a_completed_payment_is_not_a_shipment():
    [order] = importing.read(sheet("Payment status", "completed").encode(), "f").summary.first
    assert not any(map(order.get, ("fulfilled", "unpaid", "unclear_status")))


@pytest.mark.parametrize("status", ["refunded", "returned", "partially-refunded", "completed"])
@pytest.mark.parametrize("amount", ["0.00", "30.00", "120.00"])
def test_a_file_and_the_api_read_a_status_and_an_amount_alike(status, amount):
    file = sheet("Status;Refunded", f"{status};{amount}")
    [row] = importing.read(file.encode(), "f").summary.first
    fields = {"id": 7, "number": 7, "currency": "EUR", "total": "120.00", "billing": {}}
    live = WooOrder(**fields, status=status, refunds=[{"total": f"-{amount}"}]).order()
    assert (row["refunded"], bool(row["unclear_status"])) == (live.refunded, bool(live.unclear))


@pytest.mark.parametrize(
    ("status", "column", "value"),
    [("Chargeback", "unclear_status", "Status: Chargeback"), ("Cancelled", "cancelled", True)],
)
async def test_a_row_that_is_held_back_still_stores_its_warning(shop, status, column, value):
    await load(shop, sheet("Status;Refunded", "Completed;30"))
    assert (await load(shop, sheet("Status;Refunded", f"{status};0"))).lowered
    [order] = [order for order in await shop.rows(Order) if order.id == "7"]
    assert (order.refunded, getattr(order, column)) == (30, value)


async def test_a_higher_refunded_sum_is_stored_but_clears_no_warning_unasked(shop):
    await load(shop, sheet("Status;Refunded", "Återbetald;0"))
    assert (await load(shop, sheet("Status;Refunded", "Completed;10"))).lowered
    [order] = [order for order in await shop.rows(Order) if order.id == "7"]
    assert (order.refunded, order.unclear) == (10, "Status: Återbetald")


@pytest.mark.parametrize(
    "problem", [{"unclear_status": "Status: Zzz"}, {"fulfilled": True, "delivered_on": None}]
)
async def test_an_order_that_goes_to_a_person_keeps_the_customers_date(shop, problem):
    await change_order(shop, "1001", **problem)
    assert "can’t offer" in await quote(shop.user, "1001")
    await shop.execute(update(DelayedRequest).values(asked_at=now() - timedelta(days=10)))
    await change_order(shop, "1001", unclear_status=None, delivered_on=days_ago(15))
    assert "get €80.00 back" in await quote(shop.user, "1001")


@pytest.mark.parametrize("approved", [False, True])
async def test_items_of_unknown_price_are_not_paid_unchecked(shop, approved):
    await quote(shop.user, "1001")
    for label in ("Only some items", "Mug", "1", "Done", "Request refund"):
        await shop.user.tap(label)
    if approved:
        await shop.admin.tap("Approve")
    await change_order(shop, "1001", splittable=False)
    if approved:
        await shop.sees(shop.admin, "can’t tell what was paid for these items")
        await shop.admin.tap("Go ahead")
        await shop.admin.tap("Mark paid")
    else:
        await shop.admin.tap("Approve")
        assert "can’t tell what was paid for each item" in last(shop.user)
    assert await ledger(shop) == [("1001", "15.00", "paid" if approved else "cancelled")]


@pytest.mark.parametrize("status", ["on-hold", "failed", "delivered", "partial-refund", "custom"])
async def test_a_live_order_with_such_a_status_is_never_quoted(bench, monkeypatch, status):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.add_order("7", EMAIL, "20.00", status=status, date_completed=None)
        shop = await open_shop(bench, AUTOMATIC)
        assert "can’t offer" in await quote(shop.user, "7")
        assert "Talk to a person" in labels(shop.user)


async def test_an_import_warns_on_a_pending_card_and_approve_asks_for_no_goods(bench):
    shop = await open_shop(bench)
    await request(shop.user, "1002")
    await change_order(shop, "1002", refunded=Decimal(120))
    await shop.sees(shop.admin, "Approve now cancels")
    await change_order(shop, "1002", refunded=Decimal(0), unclear_status="Status: Chargeback")
    await shop.sees(shop.admin, "«Status: Chargeback»")
    assert "Approve now cancels" not in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "The shop is checking" in last(shop.user)


async def test_the_hand_off_names_the_cell_that_was_not_understood(shop):
    await change_order(shop, "1002", unclear_cell="RMA: R-12")
    await quote(shop.user, "1002")
    await shop.user.tap("Talk to a person")
    await shop.sees(shop.admin, "«RMA: R-12»")


async def test_a_dispute_stops_an_approved_refund_until_an_admin_has_read_it(shop):
    await load(shop, sheet("Status", "Completed"))
    await approve(shop, "7")
    await load(shop, sheet("Status", "Contestato"))
    await shop.sees(shop.admin, "«Status: Contestato»")
    assert shop.admin.button("Mark paid") is None
    await shop.admin.tap("Go ahead")
    await shop.admin.tap("Mark paid")
    assert await ledger(shop) == [("7", "120.00", "paid")]


@pytest.mark.parametrize(
    ("heading", "newer", "older"),
    [("Refunded", "120", "0"), ("Status", "Disputed", "Completed"), ("Status", "Zzz", "Completed")],
)
async def test_an_older_export_makes_nothing_refundable_again(shop, heading, newer, older):
    await load(shop, sheet(heading, newer))
    assert "7: " in (preview := await upload(shop, shop.admin, sheet(heading, older)))
    assert "older export" in preview and newer in preview
    await shop.admin.press(shop.admin.messages[-1].buttons[0][0].data)
    assert "Left as they were (1): «7»" in await shop.admin.hear()
    assert "can’t offer" in await quote(shop.user, "7")


async def test_a_corrected_sum_holds_under_a_refund_that_stands(shop):
    await load(shop, sheet("Refunded", "100"))
    await approve(shop, "7")
    await shop.admin.tap("Mark paid")
    assert "7: 100.00 → 10.00 EUR" in await upload(shop, shop.admin, sheet("Refunded", "10"))
    await shop.admin.tap("lower those sums")
    assert not (await load(shop, sheet("Refunded", "10"))).lowered
    assert "get €90.00 back" in await quote(shop.user, "7")


@pytest.mark.parametrize(("answer", "offer"), [("The same", "get €60.00"), ("Another", "can’t")])
async def test_an_admin_says_whether_a_transfer_is_the_shops_refund(shop, answer, offer):
    await load(shop, sheet("Refunded", "0"))
    await request(shop.user, "7")
    await shop.admin.tap("Lower amount")
    await shop.admin.say("60")
    await shop.admin.tap("Mark paid")
    await load(shop, sheet("Refunded", "60"))
    await shop.sees(shop.admin, "Is that the same refund?")
    assert "check an earlier refund" in await quote(shop.user, "7")
    await shop.restart()
    await shop.admin.tap(answer)
    await load(shop, sheet("Refunded", "60"))
    assert offer in await quote(shop.user, "7")
    assert sum("the same refund?" in message.text for message in shop.admin.messages) == 1


async def test_nobody_is_asked_when_nothing_is_left_either_way(shop):
    await load(shop, sheet("Refunded", "0"))
    await approve(shop, "7")
    await shop.admin.tap("Mark paid")
    await load(shop, sheet("Refunded", "120"))
    assert "Earlier refunds (€120.00)" in await quote(shop.user, "7")
    assert shop.admin.button("The same") is None


async def test_an_old_transfer_is_asked_about_when_its_customer_returns(shop):
    await approve(shop, "1002")
    await shop.admin.tap("Mark paid")
    await shop.execute(update(Refund).values(approved_at=now() - timedelta(days=200)))
    await load(shop, sheet("Refunded", "60", number=1002))
    assert "check an earlier refund" in await quote(shop.user, "1002")
    assert labels(shop.admin) == ["The same refund", "Another refund", "Write to them"]


async def test_an_import_by_another_process_rewrites_the_card(shop, monkeypatch):
    await approve(shop, "1002")
    assert "Pay this yourself" in last(shop.admin)
    Path("new.csv").write_text(sheet("Refunded", "120", number=1002))
    monkeypatch.setenv("SPORTELLO_DATABASE_URL", shop.database_url or "")
    command = Path(sys.executable).with_name("sportello"), "orders", "import", "new.csv"
    assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0
    await shop.sees(shop.admin, "Don’t pay this yet")
    assert not any("Pay this yourself" in message.text for message in shop.admin.messages)


async def test_an_order_older_than_a_restore_may_have_been_refunded(bench):
    shop = await open_shop(bench, AUTOMATIC)
    async with shop.db.write() as tx:
        restored_at = now() - timedelta(days=3)
        tx.add(Restore(restored_at=restored_at, lost_since=restored_at - timedelta(days=1)))
    await add_order(shop, "7", "10.00", days=1)
    await request(shop.user, "7")
    await request(shop.user, "1001")
    assert "may have been refunded since" in card(shop.admin)
    assert [status for *_, status in await ledger(shop)] == ["approved", "pending"]


@pytest.mark.parametrize(
    ("total", "currency", "stored", "shown"),
    [
        ("12990.50", "HUF", "12990.50", "12,990.50"),
        ("12.990", "HUF", "12990.00", "12,990"),
        ("150000.25", "COP", "150000.25", "150,000.25"),
        ("99000.10", "IDR", "99000.10", "99,000.10"),
        ("25000.125", "IQD", "25000.125", "25,000.125"),
        ("25,000", "IQD", "25000.000", "25,000"),
    ],
)
def test_currencies_have_their_iso_decimals(total, currency, stored, shown):
    text = f"id;email;total;currency;delivered_on\n1;a@b.it;{total};{currency};"
    assert str(importing.read(text.encode(), "f").summary.first[0]["total"]) == stored
    assert localize(money(Decimal(stored), currency), "en").endswith(shown)


@pytest.mark.parametrize(
    ("encoding", "name", "price"),
    [
        ("cp1250", "Żółta świeca zapachowa", "120"),
        ("cp1250", "Hrneček červený", "120"),
        ("cp1252", "Men’s shirt", "120"),
        ("cp1252", "Caffè macinato", "120\xa0€"),
        ("cp1252", "Mug", "£120"),
        ("utf-8", "Mug", "£120"),
        ("utf-16", "Żółta świeca", "120"),
    ],
)
def test_a_sheet_keeps_its_letters_in_any_usual_encoding(encoding, name, price):
    text = sheet("Item name;Item cost", f"{name};{price}").encode(encoding)
    [order] = importing.read(text, "f").summary.first
    assert order["items"][0]["name"] == name
