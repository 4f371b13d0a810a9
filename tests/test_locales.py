"""The shipped catalogues, and the code's use of them."""

import ast
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import bot
from bot import business, locales
from bot.business.opening_hours import OpeningHours
from bot.locales import owner_files, t
from bot.locales.catalogue import placeholders, shipped
from bot.shop.money import money, percentage
from bot.shop.texts import t as shops

PACKAGE = Path(bot.__file__).parent
ENGLISH = shipped()["en"]


@pytest.mark.parametrize("language", shipped())
def test_a_shipped_language_has_every_text_with_the_same_placeholders(language):
    file = owner_files.read(PACKAGE / "locales" / f"{language}.toml")
    assert file.mistakes == []
    assert sorted(ENGLISH.keys() - file.entries.keys()) == []
    assert list(owner_files.left_out_placeholders(file)) == []


def sources():
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        own = re.search(r"from bot\.(\w+)\.texts import t\b", source)
        yield f"{own[1]}." if own else "", ast.parse(source)


def test_every_text_that_the_code_names_exists_and_gets_its_placeholders():
    checked = 0
    for prefix, module in sources():
        for node in ast.walk(module):
            match node:
                case ast.Call(
                    ast.Name("t") | ast.Attribute(ast.Name("t"), "lazy"),
                    [ast.Constant(key)],
                    keywords,
                ):
                    entry, given = ENGLISH[prefix + key], {keyword.arg for keyword in keywords}
                    template = entry if isinstance(entry, str) else entry["other"]
                    assert None in given or set(placeholders(template)) <= given, key
                    checked += 1
    assert checked > 50


def test_no_text_is_looked_up_before_the_owners_files_are_read():
    def run_at_import(node):
        yield node
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        for child in node.decorator_list if is_function else ast.iter_child_nodes(node):
            if not isinstance(child, ast.Lambda):
                yield from run_at_import(child)

    calls = [x for _, module in sources() for x in run_at_import(module) if type(x) is ast.Call]
    early = {"t", "t.words", "t.any_word", "languages", "joined", "in_each_language"}
    assert calls
    assert [ast.unparse(call) for call in calls if ast.unparse(call.func) in early] == []


def test_a_users_braces_stay_text():
    assert "{0.__class__}" in t("start.unknown", name="{0.__class__}")["en"]


def test_plural_forms_follow_each_languages_rule():
    forms = {"one": "{days} dzień", "few": "{days} dni", "many": "{days} dni!", "other": "{days}"}
    locales.use({"pl": {"shop.rule.days": forms}})
    one = {"en": "1 day", "de": "1 Tag", "it": "1 giorno", "pl": "1 dzień"}
    assert one.items() <= shops("rule.days", days=1).items()
    assert shops("rule.days", days=0)["de"] == "0 Tage"
    assert [shops("rule.days", days=n)["pl"] for n in (22, 25)] == ["22 dni", "25 dni!"]


def test_a_missing_text_is_english_with_the_english_plural_rule():
    locales.use({"ja": {"stop.done": "停止しました。"}, "en": {"stop.nothing": "All quiet."}})
    assert shops("rule.days", days=1)["ja"] == "1 day"
    assert t("stop.nothing")["ja"] == "All quiet."
    assert t("stop.nothing")["it"] == shipped()["it"]["stop.nothing"]


def test_dates_and_numbers_are_written_as_each_language_writes_them():
    delivered = shops("order.delivered", order="7", date=date(2026, 3, 4))
    assert delivered["en"] == "Order 7 was delivered on 4 Mar 2026."
    assert delivered["de"] == "Die Bestellung 7 wurde am 4. März 2026 geliefert."
    assert "4 mar 2026" in delivered["it"]
    assert money(Decimal("1234.5"), "EUR")["de"] == "1.234,50\xa0€"
    expected = {"en": "12.5%", "de": "12,5\xa0%", "it": "12,5%"}
    assert expected.items() <= percentage(Decimal("12.50")).items()
    assert percentage(Decimal(100))["en"] == "100%"


def test_french_spanish_and_portuguese_dates_name_the_month_in_full():
    delivered = shops("order.delivered", order="7", date=date(2026, 2, 1))
    assert delivered["fr"].endswith("le 1er février 2026.")
    assert delivered["es"].endswith("el 1 de febrero de 2026.")
    assert delivered["pt"].endswith("a 1 de fevereiro de 2026.")


@pytest.mark.parametrize(
    ("country", "currency", "language", "written"),
    [
        (None, "EUR", "pt", "12 345,50 €"),
        ("PT", "EUR", "pt", "12 345,50 €"),
        ("BR", "BRL", "pt", "R$ 12.345,50"),
        ("MX", "MXN", "es", "$12,345.50"),
        ("AT", "EUR", "de", "€ 12.345,50"),
        ("AT", "EUR", "es", "12.345,50 €"),
        ("IE", "EUR", "en", "€12,345.50"),
    ],
)
def test_money_is_written_as_in_the_shops_country(
    monkeypatch, country, currency, language, written
):
    monkeypatch.setattr(business, "hours", lambda: OpeningHours(country=country))
    assert money(Decimal("12345.5"), currency)[language].split() == written.split()
