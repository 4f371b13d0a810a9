"""Who may use the bot, and where they write."""

from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.store.base import NEVER_REUSE_IDS, Base


class Role(StrEnum):
    STRANGER = auto()
    REQUESTED = auto()
    """A stranger about whom the admins have been asked."""
    MEMBER = auto()
    ADMIN = auto()
    BLOCKED = auto()


class Person(Base):
    __tablename__ = "people"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """The channel's id for them, which is also the address of their private chat."""
    channel: Mapped[str]
    name: Mapped[str] = mapped_column(default="")
    username: Mapped[str | None]
    language: Mapped[str] = mapped_column(default="en")
    chose_language: Mapped[bool] = mapped_column(default=False)
    """With /language, so that their phone's no longer counts."""
    role: Mapped[str] = mapped_column(default=Role.STRANGER, index=True)
    configured: Mapped[bool] = mapped_column(default=False, index=True)
    """An admin by the owner's settings, whom no other admin can remove."""
    forgotten_at: Mapped[datetime | None]
    """When /forget last erased this person. Older copies of the database are erased by it."""

    @property
    def is_admin(self) -> bool:
        return self.configured or self.role == Role.ADMIN


class Invitation(Base):
    __tablename__ = "invitations"

    code: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    expires_at: Mapped[datetime]


class Chat(Base):
    """A private chat, a group, or one topic of a forum."""

    __tablename__ = "chats"
    __table_args__ = (UniqueConstraint("channel", "address", "topic"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str]
    address: Mapped[int]
    topic: Mapped[int] = mapped_column(default=0)
    private: Mapped[bool] = mapped_column(default=True)
    language: Mapped[str] = mapped_column(default="en")
    """That of whoever wrote last."""
    is_admin_group: Mapped[bool] = mapped_column(default=False, index=True)
    """The admins' group."""
    cards_admin_id: Mapped[int | None]
    """The admin who sent /cards here. The group gets cards only while that person is an admin."""
    unreachable: Mapped[str | None]
    """Why nothing can be sent here. Letters wait until the chat is heard from again."""


class Handoff(Base):
    """A person whose private chat is with the admins."""

    __tablename__ = "handoffs"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), unique=True)
    remind_at: Mapped[datetime | None]
    """Set while they wait for an answer."""

    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True)


class Erasure(Base):
    """A chat that has lost rows, of which the model and the database's files still hold traces."""

    __tablename__ = "erasures"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """Who asked, and is told when all of theirs are done."""
