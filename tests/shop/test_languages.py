"""What customers type, and what owners import, in German, French, Spanish and Portuguese."""

import pickle
import re
from datetime import date
from decimal import Decimal

import pytest

from bot.business import typed_hours
from bot.locales import languages
from bot.locales.catalogue import shipped
from bot.runtime.dialogue import phrases
from bot.shop.cases import mentions
from bot.shop.orders import extract
from bot.shop.orders.importing import ImportRefused, read
from bot.shop.orders.statuses import StatusFlags, status
from bot.shop.reports import periods
from bot.shop.setup.typed_tiers import read_tiers
from bot.shop.texts import t


@pytest.mark.parametrize(
    ("recognises", "these", "not_these"),
    [
        (
            phrases.is_yes,
            "oui, s’il vous plaît|D'accord|sí, por favor|vale|Sim, obrigada|esta bem",
            "oui, mais seulement la tasse|vale, gracias|sim?",
        ),
        (
            phrases.is_no,
            "Non|non, merci|rien d’autre|no, nada mas|Não, obrigado|nao",
            "non lo voglio|no lo quiero|não quero|non mi è arrivato",
        ),
        (
            phrases.only_takes_back,
            "laissez tomber|Non, finalement je la garde|dejalo|al final me lo quedo|deixe estar",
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
        ("shipped", "Expédiée, En reparto, Concluída"),
        ("partially shipped", "Partiellement expédiée, Enviado parcialmente"),
        ("delivered", "Livrée, Entregado, Entregue"),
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
