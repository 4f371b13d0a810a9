"""This table holds the recent outages whose end the admins have been told of."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from bot.store.base import Base


class EndedOutage(Base):
    """These rows show that a service is unsteady, and keep two processes from reporting one end."""

    __tablename__ = "ended_outages"

    service: Mapped[str] = mapped_column(primary_key=True)
    ended_at: Mapped[datetime] = mapped_column(primary_key=True)
