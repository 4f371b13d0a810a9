"""A question about a product gets its price, stock and link from the live shop."""

import pytest

from bot.runtime.intents.classifier import Prediction
from bot.shop.products.matching import Question
from bot.shop.products.product import Product, Stock, Variant
from tests.support.shop import card, labels, last
from tests.support.woocommerce_server import WooServer


@pytest.fixture
async def woo(monkeypatch):
    async with WooServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        forms = [
            ({"Colour": "Green", "Size": "M"}, "outofstock"),
            ({"Colour": "Green", "Size": "L"}, "instock", {"price": "42.00"}),
            ({"Colour": "Blue"}, "onbackorder"),
            ({"Colour": "Red", "Size": "L"}, "instock", {"status": "private"}),
        ]
        server.add_product("Hoodie", "39.00", forms)
        server.add_product("Tea &amp; pot", "25.00")
        yield server


@pytest.fixture
async def ask(woo, bench, monkeypatch):
    async def predict(*_):
        return Prediction([("product", 1), ("other", 0)], confident=True)

    await bench.start()
    await bench.user.say("/agent shop")
    monkeypatch.setattr(bench.app.selector.classifier, "predict", predict)
    return bench.user.say


async def test_a_colour_and_a_size_find_one_variant(bench, ask):
    answer = await ask("is the green one back in L?")
    assert "«Hoodie»\n«Green, L» · €42.00 · in stock\nhttps://shop.example/?p=1\n" in answer
    assert labels(bench.user)[0] == "Ask the shop" and not bench.admin.messages
    await bench.user.tap("Ask the shop")
    assert "green one back in L" in card(bench.admin)


async def test_a_follow_up_keeps_the_product(woo, ask):
    woo.add_product("Blue cap")
    assert "«Green, M» · €39.00 · sold out" in await ask("How much are your hoodies?")
    answer = await ask("and in blue, size m?")
    assert "«Hoodie»\n«Blue, M» · €39.00 · out of stock, but you can order it\nhttps" in answer
    assert "cap" not in answer


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "draft"},
        {"status": "private"},
        {"catalog_visibility": "hidden"},
        {"post_password": "friends"},
        {"price": ""},
    ],
)
async def test_what_is_not_on_sale_is_never_shown(woo, ask, fields):
    woo.add_product("Winter scarf", **fields)
    assert "Shall I ask the shop?" in await ask("Do you sell a winter scarf?")


async def test_a_disabled_variation_is_never_shown(ask):
    answer = await ask("Is the hoodie available in red?")
    assert "Red" not in answer and "doesn’t list that colour or size" in answer


async def test_an_option_alone_keeps_the_last_product_that_has_it(woo, ask):
    for name in "Candle", "Soap":
        woo.add_product(name, "5.00", [({"Scent": x}, "instock") for x in ("Lavender", "Pine")])
    await ask("How much is the soap?")
    answer = await ask("do you have it in lavender too?")
    assert "«Soap»\n«Lavender»" in answer and "Candle" not in answer and "Pine" not in answer
    await ask("How much is the hoodie?")
    assert "not sure which product" in await ask("do you have it in lavender?")


async def test_a_part_of_a_name_is_shown_as_a_guess(ask):
    assert "not sure which product" in await ask("Do you sell a hoodie string?")
    assert "not sure" not in await ask("Is the hoodie currently in stock? It is a gift")


async def test_a_variation_past_the_first_page_is_found(woo, ask):
    woo.add_product("Yarn", "4.00", [({"Shade": f"{x}"}, "instock") for x in range(100, 230)])
    assert "«Yarn»\n«215» · €4.00 · in stock\nhttps" in await ask("Is yarn 215 in stock?")


async def test_an_old_product_of_a_large_shop_is_found(woo, ask):
    for number in range(120):
        woo.add_product(f"Poster {number}")
    assert "«Tea & pot»\n€25.00 · in stock" in await ask("What does the tea pot cost?")
    answer = await ask("Which posters do you have?")
    assert answer.count("https://") == 3 and "Other products match" in answer


async def test_a_price_without_tax_says_so(woo, ask):
    woo.settings["tax"]["woocommerce_prices_include_tax"] = "no"
    assert "€25.00 before tax" in await ask("What does the tea pot cost?")


async def test_no_price_is_given_in_an_unknown_currency(woo, ask):
    woo.forbidden = ["settings"]
    assert "«Tea & pot»\nin stock\n" in await ask("What does the tea pot cost?")


async def test_an_outage_does_not_read_as_no_such_product(woo, ask, monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    woo.down = True
    assert "can’t reach the shop’s products" in await ask("Is the hoodie in stock?")


async def test_a_bare_topic_asks_for_the_product_once(bench, ask):
    assert "Which product is it" in await ask("product question")
    assert "€25.00" in await ask("tea pot")


async def test_the_answer_is_in_the_customers_language(bench, woo, ask):
    woo.add_product("Tazza verde", "9.50")
    await bench.user.say("/language it")
    await ask("Le tazze verdi sono ancora disponibili?")
    assert "9,50\xa0€ · disponibile" in last(bench.user)


CATALOGUE = {
    "Green mug": (),
    "Mug": ("White",),
    "Summer dress": ("Green", "S", "L"),
    "Lina corner sofa": (),
    "Sofa cover": (),
    "Wollpullover": ("Grün",),
    "Candle": ("Lavender", "Pine"),
    "Leather belt": (),
    "Cintura di pelle": (),
    "Shirt": ("Cotton",),
    "Gift card": (),
    "Tea pot": (),
    "Cape": (),
    "Poster 7": (),
    "Poster 8": (),
}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("is the green one back in L?", ["Summer dress"]),
        ("is the green one back?", ["Green mug", "Summer dress", "Wollpullover"]),
        ("Do you have green mugs?", ["Green mug"]),
        ("Do you have this sweater in green?", []),
        ("any dresses left?", ["Summer dress"]),
        ("Hello, I'm interested in the Lina sofa. How deep is it?", ["Lina corner sofa"]),
        ("Ist der grüne Pullover wieder lieferbar?", ["Wollpullover"]),
        ("is the lavender one in stock", ["Candle"]),
        ("https://shop.example/mug-shop/sofa-cover/?utm=candle in stock?", ["Sofa cover"]),
        ("is this in stock in L?", []),
        ("Quella verde è tornata in L?", ["Summer dress"]),
        ("Do you sell a leather wallet?", []),
        ("Vendete un portafoglio di pelle?", []),
        ("Do you have a cotton bag?", []),
        ("What does the cap cost?", []),
        ("Are the capes back?", ["Cape"]),
        ("Is the shirt in stock? It's a gift", ["Shirt"]),
        ("How much are the candle and the tea pot?", ["Candle", "Tea pot"]),
        ("Is poster 8 back?", ["Poster 8"]),
    ],
)
def test_the_products_that_a_question_names(text, names):
    products = [Product(name, name, "", options) for name, options in CATALOGUE.items()]
    assert [each.product.name for each in Question.of(text).products(products)] == names


@pytest.mark.parametrize(
    ("text", "options", "meant"),
    [
        ("in extra large?", ["L", "XL", "XXL"], "XL"),
        ("in L?", ["Large", "X-Large"], "Large"),
        ("in XXL?", ["XL", "2XL", "3XL"], "2XL"),
        ("c'è in rosso?", ["Rosa", "Rosso"], "Rosso"),
        ("la taglia grande?", ["S", "L"], "L"),
        ("die grüne?", ["Blue", "Verde"], "Verde"),
        ("in light blue?", ["Dark blue", "Light blue"], "Light blue"),
    ],
)
def test_the_variant_that_a_question_names(text, options, meant):
    variants = [Variant((each,), None, "", Stock.IN_STOCK) for each in options]
    assert [each.options for each in Question.of(text).variants(variants)] == [(meant,)]


def test_only_a_few_plain_words_reach_the_shop():
    words = Question.of('title:* OR status:draft "x" -(lamp) &per_page=1 ' + "word " * 9000).search
    assert len(words) == 4 and all(word.isalnum() for word in words)
