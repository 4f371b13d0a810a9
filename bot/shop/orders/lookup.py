"""The one way in which tools reach orders, whether from a live `Shop` or from imports.

Nothing here checks whose an order is. A function that takes a context may wait for the network,
so call it outside a transaction.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Literal

from sqlalchemy import func, select

from bot.api import Context, Refused, Text
from bot.errors import OperatorError
from bot.shop import integrations
from bot.shop.orders.shops import OutOfSight, Shop, digits_of, meant_by
from bot.shop.parcels import Progress
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.database import Tx

log = logging.getLogger(__name__)

Reading = Literal["read", "out_of_sight", "shop_down"]
Cancellation = Literal["cancelled", "by_hand", "shipped"]


def payer(ctx: Context, order: Order) -> Text | None:
    """Return the name of the service that pays this order's refunds, or None for by hand."""
    gateway = integrations.of(ctx).gateways.for_order(order)
    return t(f"gateway.{gateway.name}") if gateway else None


def link(ctx: Context, order: Order) -> str | None:
    """Return the address of the order's page for the shop's staff, if the shop has one."""
    return shop.link(order) if (shop := _live(ctx)) else None


def can_cancel(ctx: Context, order: Order) -> bool:
    """Return False if an admin must cancel this order by hand."""
    return (shop := _live(ctx)) is not None and shop.can_cancel(order)


async def exist(tx: Tx) -> bool:
    return await tx.scalar(select(Order.id).limit(1)) is not None


async def find(tx: Tx, number: str) -> Order | None:
    any_case = select(Order).where(func.lower(Order.id) == number.lower())
    if order := await tx.get(Order, number) or await tx.scalar(any_case):
        return order
    if digits_of(number) != number:
        confirmed = (await tx.scalars(select(Order).filter_by(confirmation=number.upper()))).all()
        return confirmed[0] if len(confirmed) == 1 else None
    alike = select(Order.id).where(Order.id.contains(number))
    name = meant_by(number, (await tx.scalars(alike)).all())
    return await tx.get(Order, name) if name else None


async def refresh(ctx: Context, number: str, *, parcels: bool = True) -> bool:
    """Read an order from the shop and store it. Return False if the shop cannot be read."""
    return await read(ctx, number, parcels=parcels) == "read"


async def read(ctx: Context, number: str, *, parcels: bool = True) -> Reading:
    """Read an order from the shop, and store it if there is one."""
    try:
        if (shop := _live(ctx)) and (order := await shop.order(number, parcels=parcels)):
            await _store(ctx, [order])
    except OutOfSight as hidden:
        async with ctx.write() as tx:
            # What the shop once showed may have changed unseen. A file is the owner's own word.
            if (stored := await find(tx, number)) and stored.remote_id:
                stored.unclear_status, stored.payment_id = str(hidden), None
        return "out_of_sight"
    except OperatorError as error:
        log.warning("Orders cannot be read. %s", error)
        return "shop_down"
    return "read"


async def refresh_all_of(ctx: Context, emails: Sequence[str]) -> bool:
    """Read and store the orders of these addresses. Return False if the shop cannot be read."""
    shop = _live(ctx)
    try:
        if shop and (orders := [x for email in emails for x in await shop.orders_of(email)]):
            await _store(ctx, orders)
    except OperatorError as error:
        log.warning("Orders cannot be read. %s", error)
        return False
    return True


async def current(ctx: Context, number: str) -> Order:
    """Return the order as the shop has it now, or raise `Refused` if that cannot be known."""
    if not await refresh(ctx, number):
        raise Refused(t("whose.shop_down"))
    async with ctx.read() as tx:
        if order := await find(tx, number):
            return order
    raise Refused(t("whose.not_found"))


async def cancel(ctx: Context, number: str, today: date) -> Cancellation:
    """Cancel an order in the shop, unless some of it has shipped. No money moves.

    The result is `by_hand` if the shop cannot cancel it, or cannot be reached.
    """
    try:
        order = await current(ctx, number)
        if order.progress(today) != Progress.UNSHIPPED:
            return "shipped"
        if (shop := _live(ctx)) and shop.can_cancel(order) and not order.cancelled:
            with suppress(OperatorError):  # An answer may be lost, so the order itself decides.
                await shop.cancel(order)
            order = await current(ctx, number)
    except Refused:
        return "by_hand"
    return "cancelled" if order.cancelled else "by_hand"


def _live(ctx: Context) -> Shop | None:
    """Without a live shop, the stored orders are the latest that there are."""
    return integrations.of(ctx).gateways.shop


async def _store(ctx: Context, orders: Sequence[Order]) -> None:
    async with ctx.write() as tx:
        for order in orders:
            await tx.merge(order)
