"""What was said in the hand-offs that have ended, so that an admin can look up a promise."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.base import Base
from bot.store.database import Tx
from bot.store.user_data import ErasureScope, HoldsUserData


class HandoffLine(Base, HoldsUserData):
    __tablename__ = "handoff_lines"

    id: Mapped[int] = mapped_column(primary_key=True)
    handoff_id: Mapped[int]
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    """The customer, whichever side wrote the line."""
    from_admin: Mapped[bool]
    text: Mapped[str]
    at: Mapped[datetime]

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        lines = [
            {"at": x.at, "side": "admin" if x.from_admin else "user", "text": x.text}
            for x in await tx.scalars(select(cls).filter_by(person_id=person_id).order_by(cls.id))
        ]
        return {"earlier_with_a_person": lines} if lines else {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.at)))
