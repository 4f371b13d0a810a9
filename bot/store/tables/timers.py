"""This table holds everything that happens at a set time."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from bot.store.base import Base
from bot.store.notifications import TIMERS, Notification


class Timer(Base):
    __tablename__ = "timers"

    kind: Mapped[str] = mapped_column(primary_key=True)
    """The kind chooses the handler."""
    subject_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """The id of the run, approval or hand-off that the timer is for, or 0."""
    due_at: Mapped[datetime] = mapped_column(index=True)

    def notifications(self) -> Iterator[Notification]:
        yield Notification(TIMERS)
