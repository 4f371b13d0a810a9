"""This table holds the work that could end the process, while that work is under way."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base


class RiskyWork(Base):
    """The row is deleted when the work ends, so it outlives its process only after a crash."""

    __tablename__ = "risky_work"

    key: Mapped[str] = mapped_column(primary_key=True)
    """The key names an event, a timer, or one step of a run."""
    process: Mapped[str | None]
    """The random id of the process that is doing the work."""
    crashes: Mapped[int] = mapped_column(default=0)
    blamed: Mapped[bool] = mapped_column(default=False)
    """The work is to be set aside, and not tried again."""
    created_at: Mapped[datetime] = mapped_column(default=now)
