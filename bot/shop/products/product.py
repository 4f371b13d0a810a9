"""A product as a live shop describes it. Products are read for each question, and never stored."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto


class Stock(StrEnum):
    IN_STOCK = auto()
    BACKORDER = auto()
    """None is in stock, but the shop takes orders."""
    SOLD_OUT = auto()


@dataclass(frozen=True)
class Product:
    id: str
    """The shop's own id for the product."""
    name: str
    url: str
    options: tuple[str, ...] = ()
    """Every size, colour and the like in which the product comes, such as `Green` and `L`."""


@dataclass(frozen=True)
class Variant:
    """One form in which a product is sold. A product without options has one variant."""

    options: tuple[str, ...]
    price: Decimal | None
    """The price of one, or None if it is not known."""
    currency: str
    stock: Stock
    before_tax: bool = False
    """If true, the shop adds tax to the price at the checkout."""
