"""This table holds the FAQ entries that admins have saved, changed or deleted in the chat."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.notifications import FAQ, Notification


class SavedEntry(Base):
    """The bot lays these rows over the owner's FAQ files, and never writes to the files."""

    __tablename__ = "faq_entries"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    folder: Mapped[str]
    """The entry belongs to every agent that has this folder as its `documents`."""
    question: Mapped[str] = mapped_column(default="")
    answer: Mapped[str] = mapped_column(default="")
    """Without an answer, the row only hides the entry that it replaces."""
    topic: Mapped[str] = mapped_column(default="")
    replaces: Mapped[str | None]
    """The `Entry.key` of the entry that this one takes the place of."""
    is_draft: Mapped[bool] = mapped_column(default=True)
    """No admin has saved the entry yet, so no customer gets it."""
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """The question is in this customer's words."""
    created_at: Mapped[datetime] = mapped_column(default=now)

    def notifications(self) -> Iterator[Notification]:
        if self.is_draft is False:  # A new draft has no value yet.
            yield Notification(FAQ)
