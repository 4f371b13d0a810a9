"""The restores that this database has been through."""

from datetime import datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base


class Restore(Base):
    __tablename__ = "restores"

    id: Mapped[int] = mapped_column(primary_key=True)
    restored_at: Mapped[datetime] = mapped_column(default=now)
    lost_since: Mapped[datetime | None]
    """The ledger may lack refunds made between this time and the restore. None means no gap."""
    missing_services: Mapped[list[str]] = mapped_column(JSON, default=list)
    """The backup used these gateways and mail server. Each must be set up or given up."""
