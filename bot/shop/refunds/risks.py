"""The warnings that an admin must read before paying. A refund with one is never automatic."""

from datetime import timedelta

from sqlalchemy import select, union

from bot.api import Text
from bot.clock import now
from bot.locales import joined
from bot.shop.cases import kinds
from bot.shop.cases.table import Case
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.refunds.status_text import SHOWN, for_admins
from bot.shop.tables import CustomerEmail, ErasedProof, Order, ProvedOrder, Refund
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Restore, Verdict

UNDATED_ORDER_AGE = timedelta(days=90)
"""An order with no date is assumed to be up to this old, so it may be older than a restore."""


async def warnings(tx: Tx, balance: OrderBalance, person_id: int) -> list[Text]:
    found = [
        await doubtful_proof(tx, balance.order, person_id),
        await lost_in_a_restore(tx, balance.order),
        await _other_remedies(tx, balance.order),
    ]
    return [warning for warning in found if warning]


async def doubtful_proof(tx: Tx, order: Order, person_id: int) -> Text | None:
    """Warn if another account, which may since have been erased, has proved this order too."""
    if others := [each for each in await accounts(tx, order) if each != person_id]:
        return other_accounts_warning(others)
    return t("card.erased_proof") if await tx.get(ErasedProof, order.id) else None


async def accounts(tx: Tx, order: Order) -> list[int]:
    """Return everyone who has proved this order theirs, or asked for its refund."""
    contact = order.email or order.phone
    everyone = union(
        select(ProvedOrder.person_id).filter_by(order_id=order.id, email=contact),
        select(CustomerEmail.person_id).filter_by(email=order.email, proof="code"),
        select(Refund.person_id).filter_by(order_id=order.id),
    )
    return sorted(await tx.scalars(everyone))


def other_accounts_warning(ids: list[int]) -> Text:
    """Return the warning. It gives ids and no names, so that /forget leaves no name behind."""
    return t("card.other_accounts", ids=", ".join(map(str, ids[:SHOWN])))


async def _other_remedies(tx: Tx, order: Order) -> Text | None:
    """List the cases that may give the customer money or goods, which the ledger does not know."""
    lines = [
        for_admins(case)
        for case in await Case.of_order(tx, order.id)
        if case.status in (Verdict.PENDING, Verdict.APPROVED)
        and (case.items or case.kind not in kinds.NO_REMEDY)
    ]
    return joined([t("card.cases"), *lines[-SHOWN:]]) if lines else None


async def lost_in_a_restore(tx: Tx, order: Order) -> Text | None:
    """Warn if the order may be older than a restore that lost the latest refunds."""
    day = min(filter(None, [order.shipped_on, order.delivered_on]), default=None)
    earliest = day or (min(now() - UNDATED_ORDER_AGE, order.as_of)).date()
    gaps = select(Restore).where(Restore.lost_since.is_not(None)).order_by(Restore.id)
    for restore in await tx.scalars(gaps):
        if order.as_of <= restore.restored_at or earliest <= restore.restored_at.date():
            return t("card.after_restore", since=restore.lost_since)
    return None
