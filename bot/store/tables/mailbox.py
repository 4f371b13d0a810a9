"""These tables hold incoming events and outgoing messages."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.notifications import OUTBOX, Notification
from bot.store.tables.people import Chat


class Incoming(Base):
    __tablename__ = "inbox"
    __table_args__ = (Index(None, "handled", "external_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    channel: Mapped[str]
    external_id: Mapped[str]
    topic: Mapped[int]
    """These three are the `ChatKey` of the event's chat."""
    event: Mapped[str]
    """The event is emptied once handled. Its key stays, to recognise a second delivery."""
    handled: Mapped[bool] = mapped_column(default=False)
    received_at: Mapped[datetime] = mapped_column(default=now, index=True)


class Outgoing(Base):
    """A message as it should appear. The channel sends, edits or deletes to match this row."""

    __tablename__ = "outbox"
    __table_args__ = (
        Index(None, "chat_id", "remote_id"),
        Index(None, "pending", "chat_id"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """The person whose text or name the message may hold, so that /forget finds it."""
    admins_only: Mapped[bool] = mapped_column(default=False)
    """The message is delivered only if its chat is still an admin's, or the admins' group."""
    text: Mapped[str]
    markdown: Mapped[bool] = mapped_column(default=False)
    file: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    buttons: Mapped[list[list[dict[str, Any]]]] = mapped_column(JSON, default=list)
    tag: Mapped[str | None] = mapped_column(index=True)
    """Messages that change together share a tag, as the cards of one request do."""
    transient: Mapped[bool] = mapped_column(default=False)
    """The message is a status line, which is sent only when the chat has nothing else pending."""
    held_until: Mapped[datetime | None]
    """The message waits until this time for more lines, and lets the chat's others go first."""
    receipt: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """Who is told whether the message was delivered. See `store/receipts.py`."""
    deleted: Mapped[bool] = mapped_column(default=False)
    revision: Mapped[int] = mapped_column(default=0)
    news_revision: Mapped[int | None]
    """The last edit that changed the words or added a button, until that has been delivered."""
    pending: Mapped[bool] = mapped_column(default=True)
    """This revision has not been delivered yet."""
    parts_sent: Mapped[int] = mapped_column(default=0)
    remote_id: Mapped[str | None]
    """The channel's own id for the message, once it has been sent."""
    created_at: Mapped[datetime] = mapped_column(default=now)

    chat: Mapped[Chat] = relationship(lazy="joined", innerjoin=True)

    def notifications(self) -> Iterator[Notification]:
        if self.pending is not False:  # A new row has no value yet.
            yield Notification(OUTBOX, str(self.chat.key))


class ChannelHeartbeat(Base):
    """When a channel last fetched its events. A long gap shows that there was an outage."""

    __tablename__ = "channel_heartbeats"

    channel: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
