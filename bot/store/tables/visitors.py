"""The website's visitors and their transcripts. Other channels keep these on their own servers."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, delete, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.chat_key import ChatKey
from bot.store.database import Tx
from bot.store.notifications import Notification, notify
from bot.store.tables.people import Person
from bot.store.user_data import ErasureScope, HoldsUserData

TRANSCRIPTS = "transcripts"
"""The key of this notification topic is a visitor's id."""


class Visitor(Base):
    __tablename__ = "web_visitors"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The person's `external_id`. Admins see it, and it opens nothing."""
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), unique=True)
    token_digest: Mapped[str] = mapped_column(unique=True)
    """Only the browser has the token itself, so a backup opens no conversation."""
    read_id: Mapped[int] = mapped_column(default=0)
    """The last message that was on the visitor's screen."""
    reported_id: Mapped[int] = mapped_column(default=0)
    """The last message that was emailed, or reported to the admins, because it was not read."""

    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True)

    @property
    def chat_key(self) -> ChatKey:
        return ChatKey(self.person.channel, self.id)

    def notifications(self) -> Iterator[Notification]:
        yield Notification(TRANSCRIPTS, self.id)


class WebMessage(Base, HoldsUserData):
    __tablename__ = "web_messages"
    __table_args__ = (UniqueConstraint("visitor_id", "key"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    visitor_id: Mapped[str] = mapped_column(ForeignKey("web_visitors.id"))
    key: Mapped[str]
    """The browser's key for a visitor's message, or the `remote_id` of one from the outbox."""
    revision: Mapped[int] = mapped_column(default=0)
    content: Mapped[dict[str, Any]]
    """The message as the browser gets it."""
    file_ref: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)

    def notifications(self) -> Iterator[Notification]:
        yield Notification(TRANSCRIPTS, self.visitor_id)

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls).join(Visitor).filter_by(person_id=person_id).order_by(cls.id)
        lines = [
            {"at": each.created_at, "from": "user" if each.content.get("mine") else "shop"}
            | {key: each.content[key] for key in ("text", "file") if each.content.get(key)}
            for each in await tx.scalars(theirs)
        ]
        return {"web_chat": lines} if lines else {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        owner = select(Visitor.person_id).filter_by(id=cls.visitor_id).scalar_subquery()
        erased = delete(cls).where(scope.covers(owner, cls.created_at))
        for visitor_id in set(await tx.scalars(erased.returning(cls.visitor_id))):
            notify(tx, TRANSCRIPTS, visitor_id)
