"""What every table is made of."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase

NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
"""For tables whose ids end up in buttons and idempotency keys."""


class UtcDateTime(TypeDecorator[datetime]):
    """An aware time. SQLite keeps no zone, so the column holds UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class SafeText(TypeDecorator[str]):
    """Any string. JSON can hold half a character, which UTF-8 cannot, and PostgreSQL no NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "?")


class Base(DeclarativeBase):
    # SQLite alters a table by copying it, for which every constraint needs a name.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        # Telegram's ids need 64 bits. SQLite's INTEGER has them, and only it counts up by itself.
        int: BigInteger().with_variant(Integer(), "sqlite"),
        str: SafeText(),
        datetime: UtcDateTime(),
        dict[str, Any]: JSON(),
    }
