"""Reading products, and the price and stock of their variations, from WooCommerce."""

import asyncio
import html
import itertools
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, OnErrorOmit

from bot.clock import now
from bot.shop.gateways.woocommerce.api import WooApi
from bot.shop.orders.woo_tracking import Lenient
from bot.shop.products.product import Product, Stock, Variant

STOCK = {"instock": Stock.IN_STOCK, "onbackorder": Stock.BACKORDER}
SETTINGS_KEPT = timedelta(minutes=10)
MAX_COMBINATIONS = 500


class Attribute(BaseModel, coerce_numbers_to_str=True):
    name: str
    options: list[str] = []
    variation: bool = False
    """If true, the customer chooses among the options."""
    option: str = ""
    """A variation has this in place of `options`."""


class Variation(BaseModel):
    status: str
    price: Lenient[Decimal] = None
    stock_status: str
    attributes: list[Attribute] = []


class WooProduct(Variation):
    id: int
    name: str
    permalink: str
    type: str = "simple"
    catalog_visibility: str = "visible"
    post_password: str = ""

    @property
    def is_shown(self) -> bool:
        """A group and another shop's product have no price or stock of their own."""
        is_public = self.status == "publish" and self.catalog_visibility != "hidden"
        return is_public and not self.post_password and self.type not in ("grouped", "external")

    def product(self) -> Product:
        options = (html.unescape(x) for each in self.attributes for x in each.options)
        return Product(str(self.id), html.unescape(self.name), self.permalink, tuple(options))

    def combinations(self, variation: Variation) -> list[tuple[str, ...]]:
        """Return the options that a variation stands for. One that names no size has every size."""
        named = {each.name: [each.option] for each in variation.attributes if each.option}
        choices = {each.name: each.options for each in self.attributes if each.variation} | named
        every = itertools.islice(itertools.product(*choices.values()), MAX_COMBINATIONS)
        return [tuple(map(html.unescape, options)) for options in every]


class Setting(BaseModel):
    id: str
    value: Any = None


class WooProducts:
    def __init__(self, api: WooApi) -> None:
        self._api = api
        self._settings: dict[str, Any] = {}
        self._settings_read_at: datetime | None = None

    async def search(self, words: Sequence[str]) -> list[Product]:
        # The shop wants every word of a search to match, so each word gets its own.
        pages = await asyncio.gather(*(self._published(search=word) for word in words))
        found = itertools.chain(*pages) if words else await self._published()
        return [*{each.id: each.product() for each in found if each.is_shown}.values()]

    async def variants(self, product: Product) -> list[Variant]:
        path, settings = f"products/{product.id}", await self._read_settings()
        parent = await self._api.get(WooProduct, path, _fields=_fields(WooProduct))
        forms: list[Variation] = [parent] if parent.is_shown else []
        if forms and parent.type.startswith("variable"):
            query = {"status": "publish", "orderby": "menu_order", "order": "asc"}
            forms = await self._api.every(
                list[Variation], f"{path}/variations", **query, _fields=_fields(Variation)
            )
        currency = settings.get("woocommerce_currency")
        before_tax = (
            settings.get("woocommerce_calc_taxes") == "yes"
            and settings.get("woocommerce_prices_include_tax") != "yes"
        )
        return [
            Variant(
                options,
                form.price if currency else None,
                currency or "",
                STOCK.get(form.stock_status, Stock.SOLD_OUT),
                before_tax,
            )
            for form in forms
            if form.status == "publish" and form.price is not None  # No price means not for sale.
            for options in ([()] if form is parent else parent.combinations(form))
        ]

    async def _published(self, **query: str) -> list[WooProduct]:
        # Without `status`, the answer would include drafts and private products.
        query |= {"status": "publish", "_fields": _fields(WooProduct)}
        return await self._api.page(list[OnErrorOmit[WooProduct]], "products", 1, **query)

    async def _read_settings(self) -> dict[str, Any]:
        """Return the settings that say in which currency prices are, and whether with tax."""
        if self._settings_read_at is None or now() - self._settings_read_at > SETTINGS_KEPT:
            groups = [
                await self._api.optional(list[Setting], f"settings/{group}", _fields="id,value")
                for group in ("general", "tax")
            ]
            self._settings = {each.id: each.value for group in groups for each in group or ()}
            self._settings_read_at = now()
        return self._settings


def _fields(model: type[BaseModel]) -> str:
    return ",".join(model.model_fields)
