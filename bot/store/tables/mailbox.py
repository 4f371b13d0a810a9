"""What comes in and what goes out."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.tables.people import Chat


class Incoming(Base):
    __tablename__ = "inbox"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    address: Mapped[int]
    """Its chat's."""
    event: Mapped[str]
    """Emptied once handled. The key stays a while, to recognise a second delivery."""
    handled: Mapped[bool] = mapped_column(default=False, index=True)
    received_at: Mapped[datetime] = mapped_column(default=now, index=True)


class Outgoing(Base):
    """How a message should look. The channel makes it so: by sending, editing or deleting."""

    __tablename__ = "outbox"
    __table_args__ = (Index(None, "chat_id", "remote_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """Whose words or name it may hold, outside their own chat."""
    admins_only: Mapped[bool] = mapped_column(default=False)
    """The message is delivered only if its chat is still an admin's, or the admins' group."""
    text: Mapped[str]
    markdown: Mapped[bool] = mapped_column(default=False)
    file: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    buttons: Mapped[list[list[dict[str, Any]]]] = mapped_column(JSON, default=list)
    tag: Mapped[str | None] = mapped_column(index=True)
    """Shared by the messages that change together, such as the cards of one request."""
    transient: Mapped[bool] = mapped_column(default=False)
    """A status line, which gives way to everything else."""
    deleted: Mapped[bool] = mapped_column(default=False)
    revision: Mapped[int] = mapped_column(default=0)
    pending: Mapped[bool] = mapped_column(default=True, index=True)
    parts_sent: Mapped[int] = mapped_column(default=0)
    remote_id: Mapped[int | None]
    created_at: Mapped[datetime] = mapped_column(default=now)

    chat: Mapped[Chat] = relationship(lazy="joined", innerjoin=True)


class ChannelHeartbeat(Base):
    """When a channel last fetched its events, by which an outage is known afterwards."""

    __tablename__ = "channel_heartbeats"

    channel: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
