"""What customers type, and what owners import, in German, French, Spanish and Portuguese."""

import pickle
import re
from datetime import date
from decimal import Decimal

import pytest

from bot.business import typed_hours
from bot.locales import languages
from bot.locales.catalogue import shipped
from bot.runtime.actions import Attachment
from bot.runtime.dialogue import phrases
from bot.shop import countries
from bot.shop.cases import mentions
from bot.shop.orders import extract
from bot.shop.orders.importing import ImportRefused, read
from bot.shop.orders.statuses import StatusFlags, payment_status, status
from bot.shop.reports import periods
from bot.shop.setup.typed_tiers import read_tiers
from bot.shop.texts import t
from tests.support.shop import open_shop


@pytest.mark.parametrize(
    ("recognises", "these", "not_these"),
    [
        (
            phrases.is_yes,
            "oui, s’il vous plaît|D'accord|sí, por favor|vale|Sim, obrigada|esta bem"
            "|tout à fait|venga|exato|passt so",
            "oui, mais seulement la tasse|vale, gracias|sim?|passt nicht",
        ),
        (
            phrases.is_no,
            "Non|non, merci|rien d’autre|no, nada mas|Não, obrigado|nao",
            "non lo voglio|no lo quiero|não quero|non mi è arrivato",
        ),
        (
            phrases.only_takes_back,
            "laissez tomber|Non, finalement je la garde|dejalo|al final me lo quedo|deixe estar"
            "|ah non en fait je la garde|no, al final sí lo quiero",
            "je garde la tasse|me quedo la taza|no lo tengo|no me lo quedo|não fico com ele",
        ),
        (
            extract.says_lacking,
            "je ne l’ai pas|je ne lai pas|no tengo el numero|nao tenho|Não sei",
            "no tengo el paquete|não tenho a encomenda",
        ),
    ],
)
def test_short_answers_are_recognised_as_people_type_them(recognises, these, not_these):
    assert [x for x in these.split("|") if not recognises(x)] == []
    assert [x for x in not_these.split("|") if recognises(x)] == []


@pytest.mark.parametrize(
    "text",
    [
        "commande n° 42, reçue il y a 100 jours",
        "ma commande est le 42, code postal 69003",
        "pedido nº 42 del 3 de enero 2026",
        "encomenda n.º 42, NIF 123456789",
    ],
)
def test_an_order_number_is_told_from_other_numbers(text):
    assert extract.order_number(text) == "42"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("deux des tasses", 2),
        ("une tasse est tres abimee", 1),
        ("dos", 2),
        ("quiero devolver dos de las tazas", 2),
        ("tres tazas", 3),
        ("um dos pratos", 1),
        ("quero a devolução dos pratos", None),
        ("tres canecas", 3),
    ],
)
def test_a_number_in_one_language_is_not_read_in_another(text, count):
    assert mentions.count(text, 4) == count


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("la theiere", "Théière"),
        ("les théières", "Théière"),
        ("le café", "Café"),
        ("les plateaux", "Plateau"),
        ("la lampara", "Lámpara de pie"),
    ],
)
def test_an_item_is_named_with_or_without_its_accents(text, name):
    assert mentions.named(text, [name, "Tasse"]) == [name]
    assert re.search(mentions.pattern([name]), text)


@pytest.mark.parametrize("language", shipped())
def test_the_examples_in_the_setups_questions_are_understood(language):
    def example(key, code):
        return t(key)[code].rpartition(": ")[2]

    for key, reads in ("setup.ask_hours", typed_hours.read), ("setup.ask_returns", read_tiers):
        assert reads(example(key, language)) == reads(example(key, "en"))
    last_month = periods.parse(t("report.last_month")[language], None)
    assert last_month == periods.parse("last month", None)


@pytest.mark.parametrize(
    "hours",
    [
        "du lundi au mercredi de 9h à 18h30, fermé le dimanche",
        "de lunes a miercoles de 9 a 18:30",
        "de segunda-feira a quarta-feira, das 9h às 18h30",
    ],
)
def test_opening_hours_are_read_as_each_language_writes_them(hours):
    assert typed_hours.read(hours) == typed_hours.read("Mon-Wed 9-18:30")


def test_portuguese_counts_zero_as_portugal_does():
    assert t("rule.days", days=0)["pt"] == "0 dias"


@pytest.mark.parametrize(
    "file",
    [
        "Bestellnummer;E-Mail-Adresse;Gesamtbetrag;Versandkosten;Lieferdatum;Erstattet\n"
        "7;a@b.de;1.234,50 €;4,90;1. März 2026;nein",
        "N° de commande;Courriel;Total HT;Total TTC;Frais de port;Livrée le;Remboursée\n"
        "7;a@b.de;1 028,75;1 234,50 €;4,90;1er mars 2026 à 14h30;non",
        "Nº pedido;Correo electrónico;Importe (€);Gastos de envío;Fecha de entrega;Reembolsado\n"
        "7;a@b.de;1.234,50;4,90;1 de marzo de 2026;no\nSuma;;1.234,50",
        "N.º da encomenda;E-mail;Valor total;Portes;Data de entrega;Reembolsada;Moeda\n"
        "7;a@b.de;1234,50;4,90;domingo, 1 de março de 2026 às 14:30;não;EUR",
        "Best.-Nr.;Mailadresse;Rechnungsbetrag;Versandkosten;Lieferdatum;Zahlstatus\n"
        "7;a@b.de;1.234,50 €;4,90;01. Mrz 26;Komplett bezahlt\nGesamtsumme;;1.234,50 €",
        "Réf. commande;E-mail;Prix TTC;Frais d'envoi;Date de livraison\n"
        "7;a@b.de;1234€50;4€90;01-mars-26",
    ],
)
def test_a_sheet_is_read_in_each_language(file):
    summary = read(file.encode(), "f").summary
    [order] = summary.first
    assert (order["id"], order["email"], order["currency"]) == ("7", "a@b.de", "EUR")
    assert (order["total"], order["shipping"]) == (Decimal("1234.50"), Decimal("4.90"))
    assert order["delivered_on"] == date(2026, 3, 1)
    assert (summary.refunded, summary.unclear) == (0, [])


@pytest.mark.parametrize(
    ("english", "others"),
    [
        ("refunded", "Rückerstattet, Remboursée, Reembolsado, Estornado"),
        ("partially refunded", "Teilweise erstattet, Remboursement partiel, Reembolso parcial"),
        ("returned", "Retourniert, Retournée, Devuelto, Devolvida"),
        ("cancelled", "Storniert, Annulée, Anulado, Cancelada"),
        ("pending", "Zahlung ausstehend, Attente paiement, Pendiente de pago, Pagamento pendente"),
        ("on hold", "In Wartestellung, En attente, En espera, Aguardando"),
        ("processing", "En cours de préparation, No enviado, Em processamento, Non livrée"),
        ("shipped", "Expédiée, En reparto, Concluída, Verschickt, Envoyée, En camino"),
        ("partially shipped", "Partiellement expédiée, Enviado parcialmente"),
        ("delivered", "Livrée, Entregado, Entregue, Abgeholt, Retirée, Recogido, Levantada"),
    ],
)
def test_a_status_means_the_same_in_each_language(english, others):
    for was_paid in False, True:
        meanings = {status(each, was_paid=was_paid) for each in others.split(", ")}
        assert meanings == {status(english, was_paid=was_paid)}
    assert status(english) != StatusFlags.UNCLEAR


def test_a_refusal_leaves_the_parsers_process_in_every_language():
    with pytest.raises(ImportRefused) as caught:
        read("Commande;E-mail;Total;Livrée le\n7;a@b.fr;{dix} €;".encode(), "f.csv")
    text = pickle.loads(pickle.dumps(caught.value)).text
    assert text["es"] == (
        "f.csv, fila 2: en la columna Total, «{dix} €» no es un importe. No se ha importado nada."
    )
    assert len(set(text.values())) == len(languages())


def test_an_open_payment_is_still_owed():
    assert payment_status("Offen") == payment_status("open") == StatusFlags.UNPAID


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Anmerkungen", "am 5.3. erstattet"),
        ("Kommentar", "Kundin hat widerrufen"),
        ("Avoirs", "AV-12"),
        ("Abono", "R-12"),
        ("Nota de crédito", "NC 2026/4"),
        ("Obs.", "já reembolsado em parte"),
    ],
)
def test_a_refund_noted_in_an_unread_column_sends_its_order_to_a_person(heading, cell):
    file = f"id;email;total;delivered_on;{heading}\n7;a@b.de;9 €;;{cell}\n8;a@b.de;9 €;;"
    assert read(file.encode(), "f").summary.unclear == [f"7 ({heading}: {cell})"]


def test_a_currency_sign_never_joins_two_numbers():
    def total(written):
        [order] = read(f"id;email;total;status\n7;a@b.de;{written};".encode(), "f").summary.first
        return str(order["total"]), order["currency"]

    assert total("12€50") == ("12.50", "EUR")
    assert total("R$ 1.234,56") == ("1234.56", "BRL")
    with pytest.raises(ImportRefused, match="not an amount"):
        total("12€5")


def test_a_country_is_named_as_people_type_it():
    typed = "en France", "Espana", "no Brasil", "Polo\u0301nia", "Pays Bas", "in der Schweiz", "NO"
    assert list(map(countries.code, typed)) == ["FR", "ES", "BR", "PL", "NL", "CH", "NO"]


async def test_an_imports_questions_and_notes_are_in_the_admins_language(bench):
    await open_shop(bench)
    admin = bench.channel.actor(1, "fr")
    file = "Commande;E-mail;Total;Livrée le;Pays\n7;a@b.fr;9 €;03/04/2026;Lune\nà vérifier lundi"
    bench.channel.files["f"] = file.encode()
    question = await admin.say("", attachment=Attachment("document", "f", "f.csv", len(file)))
    assert "«f.csv, ligne 2»" in question
    preview = await admin.tap("Le jour")
    assert "«f.csv, ligne 3»" in preview
    assert 'f.csv, ligne 2, dans la colonne Pays, "Lune" n’est pas un pays' in preview
