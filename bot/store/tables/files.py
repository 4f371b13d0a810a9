"""The table of files that have crossed from one channel to another."""

from datetime import datetime

from sqlalchemy import ForeignKey, LargeBinary, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base


class StoredFile(Base):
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
