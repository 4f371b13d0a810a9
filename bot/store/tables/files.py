"""The table of files that have crossed from one channel to another."""

from base64 import b64encode
from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, LargeBinary, UniqueConstraint, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.tables.handoffs import Handoff
from bot.store.tables.runs import Approval, Verdict
from bot.store.user_data import ErasureScope, HoldsUserData


class StoredFile(Base, HoldsUserData):
    __tablename__ = "files"
    __table_args__ = (UniqueConstraint("ref", "person_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    ref: Mapped[str]
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    """The customer who sent the file, or to whom it was sent."""
    incoming: Mapped[bool]
    """The customer sent the file."""
    name: Mapped[str]
    size: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)
    """This column is last, so that SQLite reads the others without it."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        sent = select(cls).filter_by(person_id=person_id, incoming=True).order_by(cls.id)
        files = [
            {"created_at": x.created_at, "name": x.name, "base64": b64encode(x.data).decode()}
            for x in await tx.scalars(sent)
        ]
        return {"files": files} if files else {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        covered = scope.covers(cls.person_id, cls.created_at)
        if scope.before:  # The admins may still need the files of someone who waits for them.
            asking = select(Approval.person_id).filter_by(verdict=Verdict.PENDING)
            waiting = asking.union(select(Handoff.person_id).filter_by(unanswered=True))
            covered &= cls.person_id.not_in(waiting)
        await tx.execute(delete(cls).where(covered))
