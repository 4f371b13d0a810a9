"""The table of reminders. A change here needs a migration."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter
from sqlalchemy import ForeignKey, Select, delete, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.assistant.reminders.schedule import Schedule, zone_or_utc
from bot.clock import now
from bot.runtime import timers
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.tables import Chat, Person, Timer
from bot.store.user_data import ErasureScope, HoldsUserData

DUE_TIMER = "reminder_due"
MAX_LENGTH = 600

_SCHEDULE = TypeAdapter(Schedule)


class Reminder(Base, HoldsUserData):
    __tablename__ = "reminders"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """The idempotency key of the call that set the reminder."""
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    chat_id: Mapped[int] = mapped_column(ForeignKey("chats.id"))
    text: Mapped[str]
    rule: Mapped[dict[str, Any]]
    """This is the `schedule`, as JSON."""
    due_at: Mapped[datetime | None]
    """This is None once the reminder has come for the last time. The row stays for snoozing."""
    last_due_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)

    person: Mapped[Person] = relationship(lazy="joined", innerjoin=True)
    chat: Mapped[Chat] = relationship(lazy="joined", innerjoin=True)

    @property
    def schedule(self) -> Schedule:
        return _SCHEDULE.validate_python(self.rule)

    @property
    def zone(self) -> ZoneInfo:
        return zone_or_utc(self.person.time_zone)

    @property
    def tag(self) -> str:
        return f"reminder:{self.id}"

    @property
    def snoozed_key(self) -> str:
        """A repeating reminder is snoozed as a copy that comes once, and has this key."""
        return f"snoozed:{self.id}"

    @classmethod
    def upcoming(cls) -> "Select[Reminder]":
        """Select the reminders that are still to come."""
        return select(cls).where(cls.due_at.is_not(None))

    async def set(self, tx: Tx, schedule: Schedule) -> None:
        """Store the reminder with this schedule. A first time that has passed comes at once."""
        self.rule = _SCHEDULE.dump_python(schedule, mode="json", exclude_defaults=True)
        tx.add(self)
        await self.come_at(tx, schedule.first(self.zone))

    async def come_at(self, tx: Tx, moment: datetime) -> None:
        self.due_at = moment
        await tx.flush()
        await timers.schedule(tx, DUE_TIMER, self.id, moment)

    async def remove(self, tx: Tx) -> None:
        await timers.cancel(tx, DUE_TIMER, self.id)
        await tx.delete(self)

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = await tx.scalars(select(cls).filter_by(person_id=person_id).order_by(cls.id))
        keys = "text", "rule", "due_at", "last_due_at", "created_at"
        return {"reminders": [{key: getattr(each, key) for key in keys} for each in theirs]}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        """Retention spares a reminder that is still to come."""
        covered = scope.covers(cls.person_id, cls.last_due_at)
        if scope.before:
            covered &= cls.due_at.is_(None)
        its_timer = Timer.subject_id.in_(select(cls.id).where(covered))
        await tx.execute(delete(Timer).where(Timer.kind == DUE_TIMER, its_timer))
        await tx.execute(delete(cls).where(covered))
