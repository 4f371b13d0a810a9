"""Finding orders in the database and, if WooCommerce is set up, in the live shop."""

import logging
from collections.abc import Sequence

from sqlalchemy import func, select

from bot.api import Context, Text
from bot.errors import OperatorError
from bot.shop import integrations
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.database import Tx

log = logging.getLogger(__name__)


def payer(ctx: Context, order: Order) -> Text | None:
    """Return the name of the service that pays this order's refunds, or None for by hand."""
    gateway = integrations.of(ctx).gateways.for_order(order)
    return t(f"gateway.{gateway.name}") if gateway else None


async def exist(tx: Tx) -> bool:
    return await tx.scalar(select(Order.id).limit(1)) is not None


async def find(tx: Tx, number: str) -> Order | None:
    any_case = select(Order).where(func.lower(Order.id) == number.lower())
    return await tx.get(Order, number) or await tx.scalar(any_case)


async def refresh(ctx: Context, number: str) -> bool:
    """Fetch an order from the live shop and store it. Return False if the shop cannot be read."""
    try:
        if (shop := integrations.of(ctx).gateways.woocommerce) and (
            order := await shop.order(number)
        ):
            await _store(ctx, [order])
    except OperatorError as error:
        log.warning("Orders cannot be read. %s", error)
        return False
    return True


async def refresh_all_of(ctx: Context, emails: Sequence[str]) -> None:
    try:
        if emails and (shop := integrations.of(ctx).gateways.woocommerce):
            await _store(ctx, [order for email in emails for order in await shop.orders_of(email)])
    except OperatorError as error:
        log.warning("Orders cannot be read. %s", error)


async def _store(ctx: Context, orders: Sequence[Order]) -> None:
    async with ctx.write() as tx:
        for order in orders:
            await tx.merge(order)
