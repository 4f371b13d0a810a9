"""The table that keeps a message to the admins from being sent twice."""

from sqlalchemy.orm import Mapped, mapped_column

from bot.store.base import Base


class Notice(Base):
    """The admins have been sent the message of this name, which is sent only once."""

    __tablename__ = "notices"

    name: Mapped[str] = mapped_column(primary_key=True)
