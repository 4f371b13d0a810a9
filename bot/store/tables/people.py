"""Who may use the bot, and where they write."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.chat_key import TELEGRAM, ChatKey
from bot.store.notifications import ADMINS, ERASURES, OUTBOX, Notification


class Role(StrEnum):
    STRANGER = auto()
    REQUESTED = auto()
    """The admins have been asked whether to let this stranger in."""
    MEMBER = auto()
    STAFF = auto()
    """Staff use /pending, and approve up to their `limits`. They change nothing else."""
    ADMIN = auto()
    BLOCKED = auto()


class Person(Base):
    """One account on one channel. The same external id on another channel is another person."""

    __tablename__ = "people"
    __table_args__ = (Index(None, "channel", "external_id", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """Plugins see this as `User.id`. For a Telegram user it is their Telegram id."""
    channel: Mapped[str]
    external_id: Mapped[str]
    """The channel's own id for the person, which is also that of their private chat."""
    name: Mapped[str] = mapped_column(default="")
    username: Mapped[str | None]
    language: Mapped[str] = mapped_column(default="en")
    """The person's own language: their phone's, or the one that they chose."""
    chose_language: Mapped[bool] = mapped_column(default=False)
    """The person has used /language, so neither their phone nor their messages change it."""
    time_zone: Mapped[str | None]
    """The zone's IANA name, once the person has been asked for it."""
    role: Mapped[str] = mapped_column(default=Role.STRANGER, index=True)
    limits: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    """The most that this member of staff may give back on one order, by currency."""
    configured: Mapped[bool] = mapped_column(default=False, index=True)
    """The owner's settings make this person an admin, and no other admin can remove them."""
    forgotten_at: Mapped[datetime | None]
    """When /forget last erased this person. A restore uses it to erase them from the backup."""

    @property
    def acting_role(self) -> str:
        """The person's role, which the owner's settings may raise to admin."""
        return Role.ADMIN if self.configured else self.role

    @property
    def is_admin(self) -> bool:
        return self.acting_role == Role.ADMIN

    @property
    def is_staff(self) -> bool:
        """Whether the person may use /pending, as every admin does."""
        return self.is_admin or self.role == Role.STAFF

    @property
    def is_anonymous(self) -> bool:
        """A Telegram group's anonymous admin writes as the group, and has no private chat."""
        return self.channel == TELEGRAM and self.external_id.startswith("-")

    def notifications(self) -> Iterator[Notification]:
        if self.has_changed("role", "configured", *(["language"] if self.is_staff else [])):
            yield Notification(ADMINS)


class Invitation(Base):
    __tablename__ = "invitations"

    code: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    expires_at: Mapped[datetime]


class Disclosure(StrEnum):
    DUE = auto()
    """The next message to the chat starts by saying that the desk is automatic."""
    MADE = auto()


class Chat(Base):
    """A private chat, a group, or one topic of a forum."""

    __tablename__ = "chats"
    __table_args__ = (UniqueConstraint("channel", "external_id", "topic"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str]
    external_id: Mapped[str]
    topic: Mapped[int] = mapped_column(default=0)
    private: Mapped[bool] = mapped_column(default=True)
    language: Mapped[str] = mapped_column(default="en")
    """The bot answers in this language. `chat/chat_language.py` decides it."""
    is_admin_group: Mapped[bool] = mapped_column(default=False, index=True)
    cards_admin_id: Mapped[int | None]
    """The admin who sent /cards here. The group gets cards only while that person is an admin."""
    unreachable: Mapped[str | None]
    """Why nothing can be sent here. Messages wait until somebody writes in the chat again."""
    reply_until: Mapped[datetime | None]
    """When the window closes, on a channel that allows replies only for a time."""
    disclosure: Mapped[str | None]
    """This is a `Disclosure`, or None until the chat has written to an agent that `discloses`."""
    numbered: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """If the last message had numbers in place of buttons, this is the `data` of each."""

    @property
    def key(self) -> ChatKey:
        return ChatKey(self.channel, self.external_id, self.topic)

    @property
    def window_is_closed(self) -> bool:
        return self.reply_until is not None and self.reply_until <= now()

    def notifications(self) -> Iterator[Notification]:
        if self.has_changed("unreachable"):
            yield Notification(OUTBOX, str(self.key))
        if self.has_changed("is_admin_group", "cards_admin_id"):
            yield Notification(ADMINS)


class Erasure(Base):
    """An erasure is pending clean-up: a chat's deleted rows left traces in caches and files."""

    __tablename__ = "erasures"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """The person who sent /forget. They are told when all of their erasures are done."""
    conversation_id: Mapped[int | None]
    """The conversation that was deleted in /chats, and must be erased from the backups too."""

    def notifications(self) -> Iterator[Notification]:
        yield Notification(ERASURES)
