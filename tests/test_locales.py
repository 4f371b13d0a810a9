import ast
from pathlib import Path
from string import Formatter

import pytest

import bot
from bot.locales import Catalogue, t
from bot.shop.texts import t as shops

PACKAGE = Path(bot.__file__).parent


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


@pytest.mark.parametrize("folder", ["locales", "shop/locales"])
def test_italian_has_every_text_with_the_same_blanks(folder):
    english, italian = (
        {key: placeholders(text) for key, text in texts.items()}
        for texts in Catalogue(PACKAGE / folder).templates.values()
    )
    assert english == italian


def test_every_text_that_the_code_names_exists_and_gets_its_blanks():
    checked = 0
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text()
        texts = (shops if "from bot.shop.texts import t" in source else t).templates["en"]
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(ast.Name("t"), [ast.Constant(key)], keywords):
                    given = {keyword.arg for keyword in keywords}
                    assert None in given or placeholders(texts[key]) <= given, key
                    checked += 1
    assert checked > 50


def test_a_users_braces_stay_text():
    assert "{0.__class__}" in t("start.unknown", name="{0.__class__}")["en"]
