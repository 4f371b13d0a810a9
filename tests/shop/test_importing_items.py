"""Items in a sheet that is kept by hand."""

from decimal import Decimal

import pytest

from bot.shop.orders.importing import ImportRefused, read

GERMAN = "Bestellnummer;E-Mail;Artikel;Menge;Preis;Gesamtbetrag;Lieferdatum"
ITEMS = [
    {"name": "Café", "quantity": 2, "price": "10.00"},
    {"name": "Pot", "quantity": 1, "price": "30.00"},
]


def summary(*rows, header=GERMAN):
    return read("\r\n".join([header, *rows]).encode("cp1252"), "f").summary


@pytest.mark.parametrize(
    "header",
    [
        "Order;Email;Item;Qty;Price;Total;Delivery date",
        "Ordine;E-mail;Prodotto;Q.tà;Prezzo;Totale;Data di consegna",
        GERMAN,
        "N° de commande;E-mail;Désignation;Quantité;Prix unitaire (€);Total TTC;Date de livraison",
        "Nº pedido;Correo;Artículo;Cantidad;Precio;Importe;Fecha de entrega",
        "Encomenda;E-mail;Produto;Qtd.;Preço unitário;Valor total;Data de entrega",
    ],
)
@pytest.mark.parametrize(
    "second", ["1;a@b.de;Pot;1;30,00;50,00 €;20.03.2026", "1;;Pot;1;30,00;;", ";;Pot;1;30,00;;"]
)
def test_items_are_read_in_every_language(header, second):
    found = summary("1;a@b.de;Café;2;10,00;50,00 €;20.03.2026", second, header=header)
    [order] = found.first
    assert (order["total"], order["items"], order["splittable"]) == (50, ITEMS, True)
    assert found.ignored == []


def test_a_line_total_gives_the_unit_price():
    header = GERMAN.replace("Preis", "Positionssumme")
    [order] = summary("1;a@b.de;Café;2;20;50 €;", "1;;Pot;1;30;;", header=header).first
    assert order["items"] == ITEMS


@pytest.mark.parametrize("price", ["20,00", "16,81"])
def test_a_total_that_may_be_each_rows_own_is_refused(price):
    with pytest.raises(ImportRefused, match="row 3: order 1 is also in row 2, so its total is unc"):
        summary(f"1;a@b.de;Café;1;{price};20 €;", f"1;a@b.de;Pot;1;{price};20 €;")


def test_items_that_do_not_add_up_are_returned_whole():
    found = summary("1;a@b.de;Café;2;10;45 €;", "1;a@b.de;Pot;1;30;45 €;")
    assert (found.totals, found.whole_only) == ({"EUR": 45}, ["1"])


@pytest.mark.parametrize("cells", ["2 + 1;10", "3;je 10"])
def test_an_order_whose_only_item_is_unreadable_is_imported_without_it(cells):
    found = summary(f"1;a@b.de;Café, Pot;{cells};50 €;")
    assert (found.totals, len(found.unread)) == ({"EUR": 50}, 1)
    assert "items" not in found.first[0]


@pytest.mark.parametrize("last", [";;Preise inkl. MwSt;;;;", ";;Summe;2;;20 €;", ";;;2;;20 €;"])
def test_a_note_or_a_sum_is_no_item(last):
    found = summary("1;a@b.de;Café;2;10;20 €;", last)
    assert (found.first[0]["items"], len(found.skipped)) == (ITEMS[:1], 1)


def test_a_credit_among_the_items_makes_the_order_unclear():
    found = summary("1;a@b.de;Pot;1;30;30 €;", "1;a@b.de;Gutschrift;1;-30;30 €;")
    assert found.unclear == ["1 (Artikel: Gutschrift)"]


def test_a_tax_is_the_orders_only_if_one_row_has_it():
    rows = "1;a@b.de;Pot;1;30;30 €;;4,79", "2;a@b.de;A;1;5;10 €;;0,80", "2;a@b.de;B;1;5;10 €;;0,80"
    orders = summary(*rows, header=f"{GERMAN};MwSt").first
    assert [order.get("tax") for order in orders] == [Decimal("4.79"), None]


@pytest.mark.parametrize("headings", ["Artikel;Preis;Artikel;Preis", "Item #;Price;Size;Colour"])
def test_items_side_by_side_or_without_names_are_reported_as_not_read(headings):
    found = summary("1;a@b.de;50 €;;7;20;8;30", header=f"id;email;total;delivered_on;{headings}")
    assert "items" not in found.first[0]
    assert set(found.ignored) == set(headings.split(";"))
