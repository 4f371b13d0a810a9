"""What a customer's message already says about items and changes."""

import re

import pytest

from bot.shop.cases import mentions
from bot.shop.texts import t

NAMES = ["Tazza in ceramica - Blu", "Tovaglia in lino", "Camicia in lino S", "Camicia in lino M"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("due TAZZE sono scheggiate", [0]),
        ("vorrei rendere la camicia S", [2]),
        ("la camicia è stretta", [2, 3]),
        ("I'm sure that it's in the box", []),
        ("scrivete a tazza@example.it", []),
        ("(.*) [", []),
    ],
)
def test_the_items_that_a_message_names(text, expected):
    assert mentions.named(text, NAMES) == [NAMES[n] for n in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 of the 4 plates, order 2804", 3),
        ("zwei Teller", 2),
        ("ho fatto un ordine e 3 tazze sono rotte", 3),
        ("una delle 4 tazze", 1),
        ("order #3, paid 2,50 € on 1/12, 3% off, one@example.com", None),
        ("9 plates", None),
    ],
)
def test_the_quantity_that_a_message_gives(text, expected):
    assert mentions.count(text, 4) == expected


@pytest.mark.parametrize(
    ("text", "kind", "stated"),
    [
        ("I must change the address of order 2808 Thanks", "address", False),
        ("ordine 2808: mandatelo in corso Francia 12", "address", True),
        ("Neue Lieferadresse: Hauptstraße 5, 10115 Berlin", "address", True),
        ("Calle Colón 20, 46004 Valencia", "address", True),
        ("send it to my office: Rue Haute 20, Bruxelles", "address", True),
        ("Kann die Lieferung später kommen?", "date", False),
        ("could it come on 7 January?", "date", True),
        ("wrong size, I need an XL", "item", True),
        ("wrong size", "item", False),
        ("I'll tell you the size in 10 minutes", "item", False),
        ("I want to change my order", "other", False),
    ],
)
def test_the_change_that_a_message_asks_for(text, kind, stated):
    assert mentions.kind_of_change(text, "2808") == kind
    assert mentions.states_change(text, kind, "2808") == stated


BOUGHT = {"Mug": 2, "Teapot": 1, "Tazza": 2, "Kanne": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'd like to send back everything but the mugs", {"Teapot": 1, "Tazza": 2, "Kanne": 1}),
        ("vorrei restituire tutto, tranne una tazza", BOUGHT | {"Tazza": 1}),
        ("Ich möchte alles außer der Kanne zurückgeben", {"Mug": 2, "Teapot": 1, "Tazza": 2}),
        ("cancel the teapot but not the mugs", {"Teapot": 1}),
        ("return one mug and the teapot, order 501", {"Mug": 1, "Teapot": 1}),
        ("I like everything except the mug which I want to return", {}),
        ("I want a refund, but I'll keep everything except the mug", {}),
        ("everything came except the teapot", {}),
        ("don't cancel anything except the mug", {}),
        ("I want to return the teapot because it doesn't match the mugs", {}),
        ("return the teapot and keep the mugs", {}),
    ],
)
def test_the_items_that_a_message_gives_up(text, expected):
    assert mentions.given_up(text, BOUGHT) == expected


def test_a_request_to_wait_is_no_quantity():
    answers = "only one", "no, two of them", "3", "one moment", "un attimo", "2804"
    taken = [text for text in answers if re.search(mentions.count_answer(), text)]
    assert taken == ["only one", "no, two of them", "3"]


def test_an_items_own_size_is_not_the_one_wanted():
    assert not mentions.names_variant("the blue M is tight, order 42", ["Shirt M blue"], "42")
    assert mentions.names_variant("the blue M is tight, is there an L?", ["Shirt M blue"], "42")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two of the mugs and a towel", {"Coffee mug": 2, "Tea towel": 1}),
        ("Items: 2 mugs, 1 Teekanne", {"Coffee mug": 2, "Teekanne": 1}),
        ("I got the mugs 3 days ago", {"Coffee mug": None}),
        ("the mugs are fine but the towel is torn", {"Tea towel": None}),
        ("the mug doesn't match the towel", {}),
        ("Ich habe eine Frage zur Kanne", {"Teekanne": None}),
        ("Kann ich eine Kanne zurückgeben", {"Teekanne": 1}),
        ("vorrei fare un reso delle tazze", {"Tazza": None}),
        ("una delle tazze", {"Tazza": 1}),
        ("my Order came in a big pot", {}),
    ],
)
def test_the_items_and_quantities_that_a_message_states(text, expected):
    names = "Coffee mug", "Tea towel", "Teekanne", "Tazza", "Recorder"
    assert mentions.stated(text, names) == expected


def test_another_languages_everyday_word_is_no_fault():
    assert not t.has_word("il reso delle tazze che erano dentro, bitte holen", "faulty")
    assert t.has_word("Die Kanne hat eine Delle", "faulty")
    assert not t.has_word("order 1002, broken.arrow@example.com", "faulty")
    assert not t.has_word("je n'ai rien", "order") and not t.has_word("all’ordine", "every")


def test_only_a_short_statement_about_items_corrects_a_quote():
    answers = "nur die Kanne", "only the mug is broken", "just the mug?", "return the mug of 1002"
    answers += ("the mug is too small",)
    pattern = mentions.correction(["Mug", "Teekanne"])
    assert [each for each in answers if re.search(pattern, each)] == ["nur die Kanne"]


def test_a_word_of_an_items_name_may_be_chance():
    assert mentions.is_about_the_order("I'd like to return my order, it was a gift", "Gift card")
    assert not mentions.is_about_the_order("I'd like to return the card", "Gift card")
