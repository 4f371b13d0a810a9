"""The table of cases. A change here needs a migration."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, ForeignKey, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.locales import Text
from bot.shop.tables import Amount, Refund
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.tables import Verdict
from bot.store.user_data import ErasureScope, HoldsUserData


class Case(Base, HoldsUserData):
    """A request to the admins. The customer's words and files are on its approval's card."""

    __tablename__ = "cases"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """The idempotency key of the `open_case` call, by which the approval is found."""
    kind: Mapped[str]
    title: Mapped[Text] = mapped_column(JSON)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    order_id: Mapped[str | None] = mapped_column(index=True)
    items: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The quantity of each item that the case is about, by name."""
    status: Mapped[str] = mapped_column(default=Verdict.PENDING)
    parcels_delivered: Mapped[int] = mapped_column(default=0)
    external_refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """This and `parcels_delivered` record the order as the card shows it, to notice a change."""
    requested_at: Mapped[datetime] = mapped_column(default=now)
    closed_at: Mapped[datetime | None]

    @classmethod
    async def by_key(cls, tx: Tx, key: str) -> "Case":
        return (await tx.scalars(select(cls).filter_by(key=key))).one()

    @classmethod
    async def of_order(cls, tx: Tx, number: str, **only: object) -> list["Case"]:
        """Return an order's cases, oldest first, except the discounts that are refunds by now."""
        its = select(cls).filter_by(order_id=number, **only).order_by(cls.id)
        refunds = select(Refund.key).filter_by(order_id=number)
        return list(await tx.scalars(its.where(cls.key.not_in(refunds))))

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        keys = "kind", "title", "order_id", "items", "status", "requested_at", "closed_at"
        theirs = await tx.scalars(select(cls).filter_by(person_id=person_id).order_by(cls.id))
        return {"cases": [{key: getattr(case, key) for key in keys} for case in theirs]}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        """Retention spares a case that waits. An order keeps its own record of replaced items."""
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.closed_at)))
