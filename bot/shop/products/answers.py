"""The tool that answers a question about a product with its price, stock and link."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.api import Context, Text, quoted, tool
from bot.errors import OperatorError
from bot.locales import joined
from bot.shop import integrations
from bot.shop.money import money
from bot.shop.orders.shops import Shop
from bot.shop.parcels import LINK
from bot.shop.products.matching import Match, Question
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
        matches = await _meant(shop, asked, earlier)
        first = matches[:PRODUCTS_SHOWN]
        variants = await asyncio.gather(*(shop.variants(each.product) for each in first))
    except OperatorError as error:
        log.warning("Products cannot be read. %s", error)
        return Found(t("product.shop_down"))
    shown = [
        _describe(asked, match.product, asked.variants(forms))
        for match, forms in zip(first, variants, strict=True)
        if forms
    ]
    doubt = t("product.closest") if all(each.is_doubtful for each in first) else None
    more = t("product.more_products") if matches[PRODUCTS_SHOWN:] else None
    return Found(joined([doubt, *shown, more, t("product.offer")], "\n\n") if shown else None)


async def _meant(shop: Shop, asked: Question, earlier: Sequence[str]) -> list[Match]:
    """A question that names only options, such as "and in lavender?", keeps the last product."""
    own = await _search(shop, asked) if asked.nouns else []
    names_product = bool(asked.nouns) and (not own or any(each.named for each in own))
    follow_up = None if names_product else asked.after(earlier)
    if follow_up and (last := [each for each in await _search(shop, follow_up) if each.named]):
        fitting = [each for each in last if not own or asked.products([each.product])]
        return fitting or [replace(each, is_doubtful=True) for each in own]
    return own if asked.nouns else await _search(shop, asked)


async def _search(shop: Shop, question: Question) -> list[Match]:
    """A shop's search knows no colours or sizes, so its newest products are compared too."""
    if not question.search:
        return []
    searched, newest = await asyncio.gather(shop.products(question.search), shop.products(()))
    return question.products({each.id: each for each in (*searched, *newest)}.values())


def _describe(asked: Question, product: Product, variants: Sequence[Variant]) -> Text:
    is_met = any(asked.is_met_by(product, each) for each in variants)
    return joined(
        [
            quoted(product.name, 100),
            None if is_met else t("product.no_variant"),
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
