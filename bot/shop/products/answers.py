"""The tool that answers a question about a product with its price, stock and link."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bot.api import Context, Text, quoted, tool
from bot.errors import OperatorError
from bot.locales import joined
from bot.shop import integrations
from bot.shop.money import money
from bot.shop.orders.shops import Shop
from bot.shop.parcels import LINK
from bot.shop.products.matching import Question
from bot.shop.products.product import Product, Variant
from bot.shop.texts import t

log = logging.getLogger(__name__)

PRODUCTS_SHOWN, VARIANTS_SHOWN = 3, 8


@dataclass(frozen=True)
class Found:
    text: Text | None
    """The answer, or None if no product matches."""
    is_live: bool = True
    """If false, the shop is known only from files, which list no products."""


@tool(repeatable=True, timeout=180)
async def find_products(ctx: Context, question: str, earlier: list[str]) -> Found:
    """Describe the live shop's products that a question names."""
    if (shop := integrations.of(ctx).gateways.shop) is None:
        return Found(None, is_live=False)
    asked = Question.of(question)
    try:
        products = await _search(shop, subject := asked.after(earlier))
        if not products and subject != asked:
            products = await _search(shop, asked)
        variants = await asyncio.gather(*map(shop.variants, products[:PRODUCTS_SHOWN]))
    except OperatorError as error:
        log.warning("Products cannot be read. %s", error)
        return Found(t("product.shop_down"))
    shown = [
        _describe(product, asked.variants(forms))
        for product, forms in zip(products, variants, strict=False)
        if forms
    ]
    more = t("product.more_products") if products[PRODUCTS_SHOWN:] else None
    return Found(joined([*shown, more, t("product.offer")], "\n\n") if shown else None)


async def _search(shop: Shop, question: Question) -> list[Product]:
    """A shop's search knows no colours or sizes, so its newest products are compared too."""
    if not question.search:
        return []
    searched, newest = await asyncio.gather(shop.products(question.search), shop.products(()))
    return question.products({each.id: each for each in (*searched, *newest)}.values())


def _describe(product: Product, variants: Sequence[Variant]) -> Text:
    return joined(
        [
            quoted(product.name, 100),
            *map(_line, variants[:VARIANTS_SHOWN]),
            t("product.more_variants") if variants[VARIANTS_SHOWN:] else None,
            product.url if LINK.fullmatch(product.url) else None,
        ]
    )


def _line(variant: Variant) -> Text:
    price = None if variant.price is None else money(variant.price, variant.currency)
    if price and variant.before_tax:
        price = t("product.before_tax", price=price)
    options = quoted(", ".join(variant.options), 60) if variant.options else None
    return joined([options, price, t(f"product.{variant.stock}")], " · ")
