"""The times of hand-offs, for reports. A hand-off's own row is deleted when it ends."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base


class HandoffWait(Base):
    __tablename__ = "handoff_waits"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """The id of the hand-off."""
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    run_id: Mapped[int]
    """The run that handed the person over."""
    began_at: Mapped[datetime] = mapped_column(default=now)
    answered_at: Mapped[datetime | None]
    """The time of an admin's first answer."""
