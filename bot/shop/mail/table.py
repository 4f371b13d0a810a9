"""The table of the emails that wait to be sent. A change here needs a migration."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import ForeignKey, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.notifications import Notification
from bot.store.user_data import ErasureScope, HoldsUserData

EMAILS = "emails"
"""The notification topic for a change to an email."""


class Kind(StrEnum):
    CODE = auto()
    ADDRESS_CODE = auto()
    """The user is not told its outcome, which would show that the address has an order."""
    RECEIPT = auto()
    """The email confirms a payment, or acknowledges a withdrawal."""
    UNREAD = auto()
    """The email holds the messages that a visitor to the website has not read."""
    APPROVED = auto()
    """An admin approved this call of `send_email`. Unlike the others, it is never sent twice."""


CODES = Kind.CODE, Kind.ADDRESS_CODE


class State(StrEnum):
    WAITING = auto()
    SENDING = auto()
    """An email that must not be sent twice is being handed to the server."""
    SENT = auto()
    REFUSED = auto()
    """The server refused this address or this message for good."""
    EXPIRED = auto()
    UNKNOWN = auto()
    """The server may have accepted an email that must not be sent twice."""


class Email(Base, HoldsUserData):
    """The row is deleted once its outcome has been reported."""

    __tablename__ = "emails"

    key: Mapped[str] = mapped_column(primary_key=True)
    """The idempotency key of the call that wrote the email, or of a receipt's refund."""
    kind: Mapped[str]
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"))
    """The person whose request caused the email."""
    recipient: Mapped[str]
    subject: Mapped[str]
    body: Mapped[str]
    state: Mapped[str] = mapped_column(default=State.WAITING)
    awaited: Mapped[bool] = mapped_column(default=False)
    """If true, a tool is waiting for the outcome, and will report it."""
    failures: Mapped[int] = mapped_column(default=0)
    cause: Mapped[str] = mapped_column(default="")
    """Why the latest attempt failed."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    """The time of the next attempt, or at which the sender reports the outcome."""
    expires_at: Mapped[datetime]

    @property
    def is_finished(self) -> bool:
        return self.state not in (State.WAITING, State.SENDING)

    @property
    def message_id(self) -> str:
        """The id is the same at every attempt, so that a mail program can hide a second copy."""
        return hashlib.sha256(self.key.encode()).hexdigest()[:32]

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Leave out the codes. Otherwise /export would prove anyone's order.

        A code to an address is not even listed, since that would show that the address has orders.
        """
        listed = select(cls).filter_by(person_id=person_id).where(cls.kind != Kind.ADDRESS_CODE)
        theirs = await tx.scalars(listed.order_by(cls.key))
        return {
            "unsent_emails": [
                {"to": each.recipient, "subject": each.subject, "created_at": each.created_at}
                | ({} if each.kind == Kind.CODE else {"text": each.body})
                for each in theirs
            ]
        }

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.created_at)))

    def notifications(self) -> Iterator[Notification]:
        yield Notification(EMAILS)
