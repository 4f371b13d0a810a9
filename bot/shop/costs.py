"""What approving each of the shop's cards would cost, to compare with a limit of staff.

A cost is all that the order would then have given back, in money and in goods. So a limit holds
however a customer or a member of staff divides a request.
"""

from decimal import Decimal
from typing import Any

from sqlalchemy import select

from bot.api import Context, Verdict
from bot.runtime.tools.definition import Cost
from bot.shop.cases import kinds
from bot.shop.cases.card import Request
from bot.shop.cases.request import open_case
from bot.shop.cases.table import Case
from bot.shop.discounts import balance_of_case, grant_discount
from bot.shop.money import minor_unit
from bot.shop.refunds import follow_up, ledger, risks
from bot.shop.refunds.discrepancy import UNPAID
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.refunds.request import request_refund
from bot.store.database import Tx


@request_refund.on_cost
async def _of_refund(ctx: Context, amount: Decimal, **_: Any) -> Cost | None:
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, ctx.key)
        balance = await OrderBalance.read(tx, refund.order_id)
        return await _cost(tx, balance, amount) if _is_in(refund.currency, balance) else None


@follow_up.ask_admins.on_cost
async def _of_task(ctx: Context, key: str, **_: Any) -> Cost | None:
    """A refund that may have been paid already can be paid twice, so only an admin settles it."""
    async with ctx.read() as tx:
        refund = await ledger.by_key(tx, key)
        balance = await OrderBalance.read(tx, refund.order_id)
        is_certain = refund.stage in UNPAID and _is_in(refund.currency, balance)
        return await _cost(tx, balance, Decimal(0)) if is_certain else None


@grant_discount.on_cost
async def _of_discount(ctx: Context, amount: Decimal | None, **_: Any) -> Cost | None:
    async with ctx.read() as tx:
        balance = await balance_of_case(tx, ctx)
        return await _cost(tx, balance, amount or minor_unit(balance.order.currency))


@open_case.on_cost
async def _of_case(ctx: Context, request: Request, **_: Any) -> Cost | None:
    changes_order = request.conditions.replaces or request.cancels
    gives_goods = changes_order or request.kind in (kinds.PART, kinds.CANCEL)
    if not (gives_goods or request.needs_answer or request.kind in kinds.FREE):
        return None
    async with ctx.read() as tx:
        case = await Case.by_key(tx, ctx.key)
        if case.order_id is None:
            return None if gives_goods else Cost()
        balance = await OrderBalance.read(tx, case.order_id)
        stops_unpaid = balance.order.unpaid and request.conditions.unshipped
        if stops_unpaid or not gives_goods:
            return Cost(customers=await risks.accounts(tx, balance.order))
        return await _cost(tx, balance, balance.value(case.items))


async def _cost(tx: Tx, balance: OrderBalance, more: Decimal) -> Cost | None:
    """Add `more` to what the order has given back. A restore may have left that unknown."""
    order = balance.order
    if await risks.lost_in_a_restore(tx, order):
        return None
    parts = select(Case.items).filter_by(
        order_id=order.id, kind=kinds.PART, status=Verdict.APPROVED
    )
    goods = [*(order.replacements or {}).values(), *await tx.scalars(parts)]
    so_far = balance.refunded + sum(map(balance.value, goods))
    return Cost(so_far + more, order.currency, await risks.accounts(tx, order))


def _is_in(currency: str, balance: OrderBalance) -> bool:
    """Return whether the order still has this currency, which an import may have changed."""
    return currency == balance.order.currency
