"""These tables hold conversations, and the text that the model reads with them."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base


class Conversation(Base):
    """A conversation is one history with one agent. The one opened last is the chat's current."""

    __tablename__ = "conversations"
    __table_args__ = (Index(None, "chat_id", "opened"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    agent: Mapped[str]
    opened: Mapped[int]
    """Opening a conversation sets this to one more than the chat's highest value."""
    title: Mapped[str | None]
    named_by: Mapped[int | None]
    """The person who chose the title. Without one, the title is the first message's start."""
    summary: Mapped[str] = mapped_column(default="")
    summarised_through: Mapped[int] = mapped_column(default=0)
    """Messages up to this id are replaced in the prompt by the summary."""
    has_documents: Mapped[bool] = mapped_column(default=False)
    """A document has been sent in this conversation. If not, a turn skips the search for one."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class HistoryMessage(Base):
    """A message of a conversation's history, as the model reads it."""

    __tablename__ = "messages"
    __table_args__ = (Index(None, "conversation_id", "pinned"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id"), index=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"))
    run_id: Mapped[int | None]
    role: Mapped[str]
    text: Mapped[str]
    retrieved_text: Mapped[str] = mapped_column(default="")
    """The passages that were taken from documents for this message."""
    stage: Mapped[int | None]
    """The user's message was answered in this stage of the agent's procedure."""
    instruction: Mapped[str | None]
    """The model reads that stage's instruction after the message."""
    images: Mapped[list[str]] = mapped_column(JSON, default=list)
    calls: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    pinned: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)


class Document(Base):
    """The text of a file that someone sent."""

    __tablename__ = "documents"

    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id"), index=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"))
    run_id: Mapped[int]
    name: Mapped[str]
    text: Mapped[str]
    shown: Mapped[bool] = mapped_column(default=False)
    """The whole text is in the history, so it is not searched until the history is compacted."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Fact(Base):
    """What a person asked to have remembered between conversations."""

    __tablename__ = "facts"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    text: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Example(Base):
    """A message with its intent, which a user, an admin or a file of past tickets gave it."""

    __tablename__ = "examples"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    person_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    """This person wrote the message. A past ticket has no person."""
    agent: Mapped[str]
    intent: Mapped[str]
    text: Mapped[str]
    accepted: Mapped[bool] = mapped_column(default=False)
    """The agent learns from the example. The first release also copied it to the agent's file."""
    created_at: Mapped[datetime] = mapped_column(default=now)
