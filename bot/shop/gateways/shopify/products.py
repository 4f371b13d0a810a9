"""Reading Shopify's products, as far as the online store shows them."""

from collections.abc import Sequence
from decimal import Decimal

from pydantic import AliasPath, Field

from bot.shop.gateways.shopify import queries
from bot.shop.gateways.shopify.api import Api, Page, Record
from bot.shop.gateways.shopify.transactions import Node
from bot.shop.products.product import Product, Stock, Variant


class _Option(Record):
    values: list[str]


class _Choice(Record):
    value: str


class _Variant(Record):
    price: Decimal
    taxable: bool
    available_for_sale: bool
    inventory_quantity: int | None
    is_counted: bool = Field(validation_alias=AliasPath("inventoryItem", "tracked"))
    selected_options: list[_Choice]

    @property
    def stock(self) -> Stock:
        if not self.available_for_sale:
            return Stock.SOLD_OUT
        has_none = self.is_counted and (self.inventory_quantity or 0) <= 0
        return Stock.BACKORDER if has_none else Stock.IN_STOCK


class _Product(Node):
    title: str
    status: str
    online_store_url: str | None
    has_only_default_variant: bool
    options: list[_Option]
    hidden: _Choice | None
    """The metafield with which an owner keeps a product out of the store's own search."""
    variants: Page[_Variant] = Page(nodes=[])

    @property
    def public_url(self) -> str | None:
        """An unlisted product has an address too, but only for those who were given it."""
        is_hidden = self.hidden is not None and self.hidden.value not in ("0", "false")
        return self.online_store_url if self.status == "ACTIVE" and not is_hidden else None


class _Found(Record):
    products: Page[_Product]


class _Detailed(Record):
    currency: str = Field(validation_alias=AliasPath("shop", "currencyCode"))
    taxes_included: bool = Field(validation_alias=AliasPath("shop", "taxesIncluded"))
    product: _Product | None


async def search(api: Api, words: Sequence[str]) -> list[Product]:
    # A prefix cannot be quoted, so a word with anything but letters and digits is left out.
    terms = " OR ".join(f"{word.lower()}*" for word in words if word.isalnum())
    if words and not terms:
        return []
    query = "status:active" + (f" AND ({terms})" if terms else "")
    sort = "RELEVANCE" if terms else "CREATED_AT"
    found = await api.run(_Found, queries.PRODUCTS, query=query, sort=sort, reverse=not terms)
    return [
        Product(each.id, each.title, url, _options(each))
        for each in found.products.nodes
        if (url := each.public_url)
    ]


async def variants(api: Api, product: Product) -> list[Variant]:
    found: list[Variant] = []
    after = None
    while True:
        read = await api.run(_Detailed, queries.VARIANTS, id=product.id, after=after)
        if read.product is None or not read.product.public_url:
            return []
        for each in read.product.variants.nodes:
            choices = () if read.product.has_only_default_variant else each.selected_options
            options = tuple(choice.value for choice in choices)
            before_tax = each.taxable and not read.taxes_included
            found.append(Variant(options, each.price, read.currency, each.stock, before_tax))
        if not read.product.variants.has_next:
            return found
        after = read.product.variants.cursor


def _options(product: _Product) -> tuple[str, ...]:
    options = () if product.has_only_default_variant else product.options
    return tuple(value for option in options for value in option.values)
