"""Runs, their steps, and the approvals that they wait for."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship
from sqlalchemy.orm.attributes import instance_state

from bot.clock import now
from bot.locales import unquoted
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.notifications import RUNS, Notification
from bot.store.tables.conversations import Conversation
from bot.store.tables.people import Chat, Person


class RunState(StrEnum):
    QUEUED = auto()
    """The run waits for the chat's earlier turns."""
    READY = auto()
    ASKING = auto()
    SUSPENDED = auto()
    """The run waits for an admin, for a set time, or to retry a tool that raised `Later`."""
    DONE = auto()
    LIMIT_REACHED = auto()
    STOPPED = auto()
    FAILED = auto()
    UNDONE = auto()
    """/undo has emptied the run. The row stays, so that /forget clears this chat's KV cache."""


RUNNABLE = RunState.QUEUED, RunState.READY
"""The states of a run that waits for nothing but the bot."""
UNFINISHED = *RUNNABLE, RunState.SUSPENDED
"""The states of a run that will continue without any message from its user."""


class Run(Base):
    """The work of answering one turn."""

    __tablename__ = "runs"
    __table_args__ = (Index(None, "state", "chat_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"), index=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"))
    conversation_id: Mapped[int | None] = mapped_column(ForeignKey("conversations.id"))
    workflow: Mapped[str | None]
    """The workflow that chooses the run's steps. Without one, the conversation's agent does."""
    builtin_workflow: Mapped[bool] = mapped_column(default=False)
    """The run follows the built-in workflow of that name, even if the owner has one too."""
    input_text: Mapped[str]
    """The user's message, or the text after the command."""
    parts: Mapped[list[tuple[str, int]]] = mapped_column(JSON, default=list)
    """The channel's id and the length of each message in `input_text`. An edit replaces one."""
    quote: Mapped[str | None]
    revision: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    """The `words` after /retry, and the `reply` that they are about, until the turn is answered."""
    continues: Mapped[bool] = mapped_column(default=False)
    """The run writes the rest of the previous reply, which a cap has cut."""
    offers_comparison: Mapped[bool] = mapped_column(default=False)
    """If the message is the conversation's plan, the reply offers to ask another agent."""
    attachment: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """A file for a workflow."""
    said: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The files and the earlier messages that the run starts with. See `runtime/said.py`."""
    next_wish: Mapped[str | None]
    """The rest of the user's message. It gets its own run once this one has asked everything."""
    pending_attachments: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    """Attachments that must be transcribed or read before the turn can start."""
    images: Mapped[list[str]] = mapped_column(JSON, default=list)
    """The turn's photos. They move to the history when the run ends."""
    pinned: Mapped[bool] = mapped_column(default=False)
    """The message will be pinned when it enters the history."""
    state: Mapped[str]
    seconds: Mapped[float] = mapped_column(default=0.0)
    tokens: Mapped[int] = mapped_column(default=0)
    """How many tokens the model has written."""
    crashes: Mapped[int] = mapped_column(default=0)
    unrelated_messages: Mapped[int] = mapped_column(default=0)
    """This counts the messages since the run's question that did not answer it."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    start_at: Mapped[datetime] = mapped_column(default=now)
    """Until this time, a further message joins this turn."""
    has_status_line: Mapped[bool] = mapped_column(default=False)
    parent_approval_id: Mapped[int | None]
    """The approval whose work the run carries on, or 0 for a task that the bot started itself."""
    subject_id: Mapped[int | None]
    """The customer whom an admin's run names, so that /forget finds the run."""

    chat: Mapped[Chat] = relationship(lazy="joined", innerjoin=True)
    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True)
    conversation: Mapped[Conversation | None] = relationship(lazy="joined")
    steps: Mapped[list["Step"]] = relationship(lazy="selectin", order_by="Step.id")

    @property
    def own_text(self) -> str:
        """The message without its forwarded and quoted lines, in which no wish is the user's."""
        return unquoted(self.input_text)

    @property
    def sent_at(self) -> datetime:
        """Return when the message was sent, but at most `start_at`: our clock may be behind."""
        return min(self.created_at, self.start_at)

    def notifications(self) -> Iterator[Notification]:
        for chat in instance_state(self).attrs.chat.history.sum():  # A run that moves has two.
            yield Notification(RUNS, str(chat.key))


class StepKind(StrEnum):
    CALL = auto()
    ASK = auto()
    SAY = auto()
    TELL = auto()
    SLEEP = auto()
    CLASSIFY = auto()
    ROUTE = auto()
    READ = auto()
    REPLY = auto()


class StepState(StrEnum):
    TODO = auto()
    WAITING = auto()
    """The step waits for the user's answer, an admin's decision or a set time."""
    APPROVED = auto()
    STARTED = auto()
    OK = auto()
    REFUSED = auto()
    """The tool raised `Refused`, with a text for the user."""
    DECLINED = auto()
    """The request was rejected, expired or withdrawn, so the call never ran."""
    ERROR = auto()
    UNKNOWN = auto()
    """The call started, but it is not known whether it took effect."""


class Step(Base):
    __tablename__ = "steps"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    number: Mapped[int]
    """Calls that were chosen together have the same number."""
    kind: Mapped[str]
    input: Mapped[str]
    """The policy's latest input, for the trace: the user's text, or the last step's result."""
    payload: Mapped[dict[str, Any]]
    """`runtime/steps.py` has a type for each kind's payload."""
    state: Mapped[str]
    result: Mapped[Any] = mapped_column(JSON, nullable=True)
    seconds: Mapped[float] = mapped_column(default=0.0)
    prompt_tokens: Mapped[int] = mapped_column(default=0)
    cached_tokens: Mapped[int] = mapped_column(default=0)
    completion_tokens: Mapped[int] = mapped_column(default=0)
    key: Mapped[str]
    """The call's idempotency key, which is the same at every attempt."""


class Verdict(StrEnum):
    PENDING = auto()
    APPROVED = auto()
    REJECTED = auto()
    EXPIRED = auto()
    CANCELLED = auto()


class Approval(Base):
    __tablename__ = "approvals"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    step_id: Mapped[int] = mapped_column(ForeignKey("steps.id"), unique=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"))
    card: Mapped[dict[str, Any]]
    verdict: Mapped[str] = mapped_column(default=Verdict.PENDING, index=True)
    decided_by: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    taken_by: Mapped[int | None]
    """The admin or staff member who has said that they will deal with it."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime | None]

    step: Mapped[Step] = relationship(lazy="joined", innerjoin=True)
    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True, foreign_keys=person_id)
    decider: Mapped[Person | None] = relationship(lazy="joined", foreign_keys=decided_by)

    @property
    def is_request(self) -> bool:
        """Whether the user asked for this and can withdraw it. Otherwise it is an admins' task."""
        return not self.card["choices"]
