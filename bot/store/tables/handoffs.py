"""These tables hold the hand-offs that are open, and what is kept of those that have ended."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, delete, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.notifications import HANDOFFS, Notification
from bot.store.tables.people import Person
from bot.store.user_data import ErasureScope, HoldsUserData


class Handoff(Base):
    """While this row exists, the person's private messages go to the admins."""

    __tablename__ = "handoffs"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), unique=True)
    unanswered: Mapped[bool] = mapped_column(default=False)
    """The person has written since an admin last answered."""
    since: Mapped[datetime] = mapped_column(default=now)
    """When the person began to wait, or else when they were last answered."""
    taken_by: Mapped[int | None]
    """The admin or staff member who has taken the hand-off, or was the first to answer it."""
    note: Mapped[Any] = mapped_column(JSON, nullable=True)
    """The text that `hand_over` was given for the card."""
    log: Mapped[list[dict[str, Any]] | None] = mapped_column(JSON(none_as_null=True))
    """The latest messages of both sides. See `chat/handoff/handoff_log.py`."""
    run_ids: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    """The runs that led to the hand-off, for its trace."""
    faq_folder: Mapped[str | None]
    """The `documents` folder of the agent that the person was writing to."""
    needs_search: Mapped[bool] = mapped_column(default=False)
    """The FAQ has not been searched since the person's last message."""
    suggestion: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The FAQ's `Entry` that may answer the person."""

    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True)

    def notifications(self) -> Iterator[Notification]:
        if self.needs_search:
            yield Notification(HANDOFFS)


class HandoffLine(Base, HoldsUserData):
    """A line that has left a hand-off's log is kept, so that an admin can look up a promise."""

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


class HandoffWait(Base):
    """Reports read the times of a hand-off here, because its own row is deleted when it ends."""

    __tablename__ = "handoff_waits"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """The id of the hand-off."""
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    run_id: Mapped[int]
    """The run that handed the person over."""
    began_at: Mapped[datetime] = mapped_column(default=now)
    answered_at: Mapped[datetime | None]
    """The time of an admin's first answer."""
