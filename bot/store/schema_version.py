"""Reads and changes a database's schema version, which is the number of its last migration."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from bot.bundled import bundled
from bot.errors import OperatorError

if TYPE_CHECKING:
    from alembic.config import Config

FIRST_RELEASED = "0002"
TABLE = "alembic_version"
MOVED = "moved from "
"""This prefix on the stored schema version marks a database whose data was moved to another."""


def known() -> list[str]:
    """Return the schema versions that this release knows, oldest first.

    Each migration's file name starts with its version, so this needs no slow import of Alembic.
    """
    return sorted(path.name[:4] for path in bundled("migrations/versions").glob("[0-9]*.py"))


def of(connection: Connection, name: str) -> str | None:
    """Return a database's schema version, or None if the database is new.

    Raise `OperatorError` if the database was moved, or was written by a newer release.
    """
    if not inspect(connection).has_table(TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {TABLE}"))
    if found and found.startswith(MOVED):
        raise OperatorError(
            f"The data of {name} was moved to another database. Set SPORTELLO_DATABASE_URL to that."
        )
    if found is not None and found not in known():
        raise newer(name, f"schema version {found}")
    return found


def retire(connection: Connection) -> None:
    """Mark a database as moved, so that every command refuses it.

    Otherwise a bot started on the old database would offer the same requests for approval again.
    """
    connection.execute(text(f"UPDATE {TABLE} SET version_num = '{MOVED}' || version_num"))


def newer(name: object, version: str) -> OperatorError:
    return OperatorError(
        f"{name} was written by a newer Sportello ({version}). "
        "It is untouched: upgrade Sportello to use it."
    )


def upgrade(connection: Connection, to: str = "head") -> None:
    from alembic import command

    command.upgrade(_config(connection), to)


def downgrade(connection: Connection, to: str) -> None:
    """Undo migrations down to `to`, but never below the first release's schema version."""
    from alembic import command

    command.downgrade(_config(connection), max(to, FIRST_RELEASED))


def _config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    return config
