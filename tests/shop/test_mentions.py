import re
from decimal import Decimal

import pytest

from bot.shop.orders import extract


@pytest.mark.parametrize(
    ("words", "number"),
    [
        ("1002", "1002"),
        ("7", "7"),
        ("7, anna@example.com", "7"),
        ("#1002", "1002"),
        ("it's 1002.", "1002"),
        ("2 mugs on the 12th, order 7311", "7311"),
        ("Quanto mi spetta di rimborso per l'ordine 1002?", "1002"),
        ("ordine n. 3391 del 12/03/2026", "3391"),
        ("order no. 42", "42"),
        ("my order number is WEB-2026-015", "WEB-2026-015"),
        ("refund SO1234 please", "SO1234"),
        ("order 2026/15", "2026/15"),
        ("INV 15", "INV 15"),
        ("#ABCDEF is broken", "ABCDEF"),
        ("I paid 120 euro for 1002", "1002"),
        ("€120.00 back for 1002, bought on 3 March 2026", "1002"),
        ("1002 anna1985@example.com", "1002"),
        ("order 1002, 2 mugs", "1002"),
        ("order 1002, I paid 120", "1002"),
        ("1002, yes, 1002", "1002"),
        ("Meine Bestellnummer lautet 42", "42"),
        ("Bestell-Nr. 7311 vom 12.03.2026", "7311"),
        ("Ich habe vor 100 Tagen 120,- € für 1002 bezahlt, am 3. Okt. 2026", "1002"),
        ("Kundennummer: 55123, es geht um 1002", "1002"),
        ("Meine Sendungsnummer ist 00340434161094", None),
        ("ach nein, Hausnummer 121", None),
        ("sorry, house number 121", None),
        ("Bestellung 1001 und 1002", None),
        ("1001 or 1002", None),
        ("order 1001 and 1002", None),
        ("order 1001 and 1002 please", None),
        ("not order 1001 but order 1002", None),
        ("I'd like to order 2 more and return 7311", None),
        ("I want my 120 euros", None),
        ("2 mugs on the 12th", None),
        ("call me on +39 333 1234567", None),
        ("refund", None),
        ("", None),
    ],
)
def test_order_number(words, number):
    assert extract.order_number(words) == number


@pytest.mark.parametrize(
    ("words", "address"),
    [
        ("It's Anna.O'Neil+shop@Example.co.uk.", "anna.o'neil+shop@example.co.uk"),
        ("<anna@example.com>", "anna@example.com"),
        ("anna@example", None),
        ("anna@example,com", None),
        ("a@example.com or b@example.com", None),
    ],
)
def test_email_address(words, address):
    assert extract.email_address(words) == address


@pytest.mark.parametrize("words", ["hold on", "what is your policy?", "where is order 1001?"])
def test_what_plainly_is_no_email_is_not_taken_for_one(words):
    assert not re.search(extract.email_answer(), words)


@pytest.mark.parametrize(
    ("words", "decimals", "amount"),
    [
        ("40", 2, "40"),
        ("40,50 €", 2, "40.50"),
        ("EUR 40.5", 2, "40.5"),
        ("1.234", 2, None),
        ("1,234.50", 2, None),
        ("50%", 2, None),
        ("-5", 2, None),
        ("40.5", 0, None),
    ],
)
def test_amount(words, decimals, amount):
    assert extract.amount(words, decimals) == (amount and Decimal(amount))
