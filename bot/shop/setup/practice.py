"""The made-up order with which an admin tries the desk.

It goes through the same flows as any order, up to the request. That is shown to the admin and then
rolled back, so no refund, case, email or payment can come of it.
"""

import secrets
from datetime import timedelta
from decimal import Decimal

from babel.numbers import get_territory_currencies
from sqlalchemy import delete, select

from bot.api import Card, Context, Refused, tool
from bot.clock import now
from bot.locales import joined
from bot.locales import t as common
from bot.runtime import timers
from bot.runtime.tools.definition import require_admin
from bot.shop.orders import lookup
from bot.shop.parcels import Parcel, order_columns
from bot.shop.refunds import policy_file
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import CustomerEmail, DelayedRequest, Order, ProvedOrder
from bot.shop.texts import t
from bot.store.database import Tx

REMOVAL_TIMER = "test_orders"
LIFETIME = timedelta(hours=1)
_ITEMS = ("mug", 2, 15), ("teapot", 1, 50)
_DOMAIN = "@test-order.invalid"
IS_TEST = Order.email.endswith(_DOMAIN)


@tool(repeatable=True)
async def add_test_order(ctx: Context) -> str:
    """Give an admin a delivered order that counts as theirs, and return its number."""
    require_admin(ctx)
    policy = policy_file.current(ctx)
    theirs = select(CustomerEmail.email).filter_by(person_id=ctx.user.id)
    async with ctx.write() as tx:
        if not (order := await tx.scalar(select(Order).where(IS_TEST, Order.email.in_(theirs)))):
            order = _made_up(await _unused_number(tx), policy, ctx.user.language)
            proof = CustomerEmail(person_id=ctx.user.id, email=order.email, proof="code")
            tx.add_all([order, proof])
        await timers.schedule(tx, REMOVAL_TIMER, 0, now() + LIFETIME)
        return order.id


async def _unused_number(tx: Tx) -> str:
    number = 101
    while await lookup.find(tx, f"TEST-{number}"):
        number += 1
    return f"TEST-{number}"


def _made_up(number: str, policy: RefundPolicy, language: str) -> Order:
    today = policy.day_of(now())
    parcel = Parcel(shipped_on=today - timedelta(5), delivered_on=today - timedelta(3))
    return Order(
        id=number,
        email=secrets.token_hex(4) + _DOMAIN,
        total=Decimal(sum(quantity * price for _, quantity, price in _ITEMS)),
        currency=[*get_territory_currencies(policy.country or ""), "EUR"][0],
        items=[
            {"name": t(f"setup.{name}")[language], "quantity": quantity, "price": str(price)}
            for name, quantity, price in _ITEMS
        ],
        **order_columns([parcel]),
    )


def refuse_request(order: Order, card: Card) -> None:
    """Call this in each hook that stores a request. For a test order, it shows the card instead."""
    if order.email.endswith(_DOMAIN):
        told = card.acknowledgement or common("approval.sent", title=card.title)
        shown = joined([common("card.head", id=1, title=card.title), card.details])
        raise Refused(t("setup.test_request", told=told, card=shown))


async def remove(tx: Tx, _: int) -> None:
    """Delete the test orders and their proofs. This handles `REMOVAL_TIMER`."""
    for order in list(await tx.scalars(select(Order).where(IS_TEST))):
        await tx.execute(delete(CustomerEmail).filter_by(email=order.email))
        for table in ProvedOrder, DelayedRequest:
            await tx.execute(delete(table).filter_by(order_id=order.id))
        await tx.delete(order)
