"""The warnings that an admin must read before paying. A refund with one is never automatic."""

from datetime import timedelta

from sqlalchemy import select, union

from bot.api import Text
from bot.clock import now
from bot.locales import joined
from bot.shop.cases.table import Case
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.refunds.status_text import case_for_admins
from bot.shop.tables import CustomerEmail, ErasedProof, Order, ProvedOrder, Refund
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Restore, Verdict

UNDATED_ORDER_AGE = timedelta(days=90)
"""An order with no date is assumed to be up to this old, so it may be older than a restore."""
IDS_SHOWN = 5
NO_REMEDY = ("invoice", "payment", "refund_search", "change")
"""A case of these kinds gives the customer nothing, unless it is about items."""


async def warnings(tx: Tx, balance: OrderBalance, person_id: int) -> list[Text]:
    found = [
        await doubtful_proof(tx, balance.order, person_id),
        await lost_in_a_restore(tx, balance.order),
        await _other_remedies(tx, balance.order),
    ]
    return [warning for warning in found if warning]


async def doubtful_proof(tx: Tx, order: Order, person_id: int) -> Text | None:
    """Warn if another account, which may since have been erased, has proved this order too."""
    others = other_accounts_warning(await other_accounts(tx, order, person_id))
    return others or await _erased_proof(tx, order)


async def other_accounts(tx: Tx, order: Order, person_id: int) -> list[int]:
    return [each for each in await accounts(tx, order) if each != person_id]


async def accounts(tx: Tx, order: Order) -> list[int]:
    """Return everyone who has proved this order theirs, or asked for its refund."""
    everyone = union(
        select(ProvedOrder.person_id).filter_by(
            order_id=order.id, email=order.email or order.phone
        ),
        select(CustomerEmail.person_id).filter_by(email=order.email, proof="code"),
        select(Refund.person_id).filter_by(order_id=order.id),
    )
    return sorted(await tx.scalars(everyone))


def other_accounts_warning(ids: list[int]) -> Text | None:
    """Return the warning. It gives ids and no names, so that /forget leaves no name behind."""
    shown = ", ".join(map(str, ids[:IDS_SHOWN]))
    return t("card.other_accounts", ids=shown) if ids else None


async def _other_remedies(tx: Tx, order: Order) -> Text | None:
    """List the cases that may give the customer money or goods, which the ledger does not know."""
    live = Case.status.in_([Verdict.PENDING, Verdict.APPROVED])
    outside = Case.key.not_in(select(Refund.key).filter_by(order_id=order.id))
    cases = await tx.scalars(
        select(Case).filter_by(order_id=order.id).where(live, outside).order_by(Case.id)
    )
    lines = [case_for_admins(case) for case in cases if case.items or case.kind not in NO_REMEDY]
    return joined([t("card.cases"), *lines[-IDS_SHOWN:]]) if lines else None


async def _erased_proof(tx: Tx, order: Order) -> Text | None:
    return t("card.erased_proof") if await tx.get(ErasedProof, order.id) else None


async def lost_in_a_restore(tx: Tx, order: Order) -> Text | None:
    day = min(filter(None, [order.shipped_on, order.delivered_on]), default=None)
    earliest = day or (min(now() - UNDATED_ORDER_AGE, order.as_of)).date()
    gaps = select(Restore).where(Restore.lost_since.is_not(None)).order_by(Restore.id)
    for restore in await tx.scalars(gaps):
        if order.as_of <= restore.restored_at or earliest <= restore.restored_at.date():
            return t("card.after_restore", since=restore.lost_since)
    return None
