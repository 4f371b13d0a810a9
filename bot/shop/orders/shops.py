"""The interface to the system in which a shop keeps its orders. Flows use it through `lookup`."""

from typing import Protocol

from bot.shop.tables import Order


class Shop(Protocol):
    """Each coroutine raises `OperatorError` if the shop cannot be reached."""

    async def order(self, number: str, *, parcels: bool = True) -> Order | None:
        """Read an order by the number that the customer knows, or return None if there is none.

        The caller merges the result into the stored order, so a column that is not set keeps its
        value. Without `parcels`, the shop leaves out whatever would cost it further requests.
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


class Files:
    """This shop is known only from imports, so its stored orders are the latest that there are."""

    async def order(self, number: str, *, parcels: bool = True) -> None:
        return None

    async def orders_of(self, email: str) -> list[Order]:
        return []

    def can_cancel(self, order: Order) -> bool:
        return False

    async def cancel(self, order: Order) -> None:
        raise ValueError(f"Order {order.id} came from a file, so it is cancelled by hand.")

    def link(self, order: Order) -> None:
        return None
