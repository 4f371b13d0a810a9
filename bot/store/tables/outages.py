"""These tables hold the outages that the admins have been told of."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from bot.store.base import Base


class Outage(Base):
    """The row is deleted when the outage ends. It lets `doctor` and a restarted bot know of it."""

    __tablename__ = "outages"

    service: Mapped[str] = mapped_column(primary_key=True)
    cause: Mapped[str]
    since: Mapped[datetime]
    failed_at: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """This maps each process for which the service fails to the time of its latest attempt."""


class EndedOutage(Base):
    """Recent ends show that a service is unsteady, and keep two processes from reporting one."""

    __tablename__ = "ended_outages"

    service: Mapped[str] = mapped_column(primary_key=True)
    ended_at: Mapped[datetime] = mapped_column(primary_key=True)
