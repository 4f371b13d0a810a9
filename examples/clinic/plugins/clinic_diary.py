"""The clinic's settings, and its table of appointments."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import holidays
from pydantic import Field, field_validator
from sqlalchemy import delete
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Mapped, mapped_column

from bot.api import Settings, Table


class Clinic(Settings, env_prefix="CLINIC_"):
    time_zone: ZoneInfo
    country: str
    """The code of the country on whose public holidays the clinic is closed, such as IT."""
    opens: time = time(9)
    closes: time = time(17)
    visit_minutes: int = Field(30, ge=5, le=480)
    days_ahead: int = Field(14, ge=1, le=90)
    reminder_hours: float = Field(24, gt=0)

    @field_validator("country")
    @classmethod
    def _is_known(cls, code: str) -> str:
        if code.upper() not in holidays.list_supported_countries():
            raise ValueError("it must be a country's code, such as IT")
        return code.upper()


clinic = Clinic()


class Appointment(Table):
    """A request holds its time from the moment that it is made, so nobody else can ask for it."""

    __tablename__ = "plugin_appointments"

    key: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(index=True)
    patient: Mapped[str]
    kind: Mapped[str]
    starts_at: Mapped[datetime] = mapped_column(unique=True)
    confirmed: Mapped[bool] = mapped_column(default=False)

    @classmethod
    async def expire(cls, session: AsyncSession, before: datetime) -> None:
        """Delete the visits that took place more than `SPORTELLO_KEEP_DAYS` ago."""
        await session.execute(delete(cls).where(cls.starts_at < before))


def opening_times(now: datetime) -> Iterator[datetime]:
    """Yield the time of each visit from tomorrow on, Monday to Friday, except on holidays."""
    today, length = local(now).date(), timedelta(minutes=clinic.visit_minutes)
    closed = holidays.country_holidays(clinic.country)
    for ahead in range(1, clinic.days_ahead + 1):
        day = today + timedelta(days=ahead)
        start = datetime.combine(day, clinic.opens, clinic.time_zone)
        closing = datetime.combine(day, clinic.closes, clinic.time_zone)
        while day.weekday() < 5 and day not in closed and start + length <= closing:
            yield start
            start += length


def local(moment: datetime) -> datetime:
    return moment.astimezone(clinic.time_zone)


def spelt(moment: datetime) -> str:
    return f"{local(moment):%a %d %b %H:%M}"
