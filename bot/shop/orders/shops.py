"""The interface to a live shop, such as WooCommerce. Flows use it through `lookup`."""

import re
from collections.abc import Collection, Sequence
from typing import Protocol

from bot.errors import OperatorError
from bot.shop.products.product import Product, Variant
from bot.shop.tables import Order

MIN_DIGITS = 3
"""A shorter number may be a quantity, so it finds only the order of exactly that name."""


class OutOfSight(OperatorError):
    """The order may exist, but the shop does not show it to the bot, as when it is too old."""


def meant_by(number: str, names: Collection[str]) -> str | None:
    """Return the order that has this name, or else the only one with these digits, as `EN1001`."""
    if same := next((each for each in names if each.lower() == number.lower()), None):
        return same
    alike = [each for each in names if digits_of(each) == number]
    return alike[0] if len(alike) == 1 else None


def digits_of(name: str) -> str | None:
    """Return the one number in an order's name, if it has only one."""
    found = re.fullmatch(rf"\D*([0-9]{{{MIN_DIGITS},}})\D*", name)
    return found[1] if found else None


class Shop(Protocol):
    """Each coroutine raises `OperatorError` if the shop cannot be reached."""

    async def order(self, number: str, *, parcels: bool = True) -> Order | None:
        """Read an order by the number that the customer knows, or return None if there is none.

        `meant_by` says which order a number finds.
        The caller merges the result into the stored order, so a column that is not set keeps its
        value. Without `parcels`, the shop leaves out whatever would cost it further requests.
        Raise `OutOfSight` if the shop may be hiding the order.
        """
        ...

    async def orders_of(self, email: str) -> list[Order]:
        """Read the orders of an email address, as `order` does without `parcels`."""
        ...

    def can_cancel(self, order: Order) -> bool:
        """Return False if an admin must cancel this order by hand."""
        ...

    async def cancel(self, order: Order) -> None:
        """Cancel an order that `can_cancel` allows, and move no money. A repeat does nothing."""
        ...

    def link(self, order: Order) -> str | None:
        """Return the address of the order's page for the shop's staff."""
        ...

    async def products(self, words: Sequence[str]) -> list[Product]:
        """Find the products that have a word which starts with any of these, or else the newest.

        The newest are returned only for no words. Each word is lower-case letters and digits.
        The caller ranks the result, so it may hold too much, but never a draft or a hidden product.
        """
        ...

    async def variants(self, product: Product) -> list[Variant]:
        """Read the present price and stock of each form in which a product is on sale."""
        ...
