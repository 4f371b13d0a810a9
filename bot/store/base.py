"""The base class and the column types that all tables share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase
from sqlalchemy.orm.attributes import instance_state

from bot.store.notifications import Notification

NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
"""A table needs this option if its ids appear in buttons or idempotency keys."""


class UtcDateTime(TypeDecorator[datetime]):
    """This column type holds an aware datetime. It stores UTC, as SQLite keeps no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class SafeText(TypeDecorator[str]):
    """This column type accepts any string, and stores `?` for a character that it cannot hold.

    JSON can contain a lone surrogate, which UTF-8 cannot encode, and PostgreSQL rejects NUL.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "?")


class Base(DeclarativeBase):
    # A migration alters a SQLite table by copying it, and then every constraint needs a name.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        # Telegram's ids need 64 bits. SQLite's INTEGER has 64 bits, and is the only SQLite type
        # that auto-increments.
        int: BigInteger().with_variant(Integer(), "sqlite"),
        str: SafeText(),
        datetime: UtcDateTime(),
        dict[str, Any]: JSON(),
    }

    def notifications(self) -> Iterable[Notification]:
        """Return what to publish when this row has been added, changed or deleted."""
        return ()

    def has_changed(self, *names: str) -> bool:
        attributes = instance_state(self).attrs
        return any(attributes[name].history.has_changes() for name in names)

    def assign(self, **values: object) -> None:
        """Set the values that differ. Setting an equal value would still cost a flush."""
        for name, value in values.items():
            if getattr(self, name) != value:
                setattr(self, name, value)
