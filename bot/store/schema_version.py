"""A database's format is the number of the last migration that it has had."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from bot.bundled import bundled
from bot.errors import OperatorError

if TYPE_CHECKING:
    from alembic.config import Config

FIRST_RELEASED = "0002"
TABLE = "alembic_version"
MOVED = "moved from "
"""Before the format of a database whose data now lives in another."""


def known() -> list[str]:
    """Revisions are named as their files start, so the usual case needs no slow Alembic."""
    return sorted(path.name[:4] for path in bundled("migrations/versions").glob("[0-9]*.py"))


def of(connection: Connection, name: str) -> str | None:
    """None for a new database. Raises OwnerError for one that this version cannot read."""
    if not inspect(connection).has_table(TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {TABLE}"))
    if found and found.startswith(MOVED):
        raise OperatorError(
            f"The data of {name} was moved to another database. Set SPORTELLO_DATABASE_URL to that."
        )
    if found is not None and found not in known():
        raise newer(name, found)
    return found


def retire(connection: Connection) -> None:
    """A bot that was started on a database left behind would offer its requests again."""
    connection.execute(text(f"UPDATE {TABLE} SET version_num = '{MOVED}' || version_num"))


def newer(name: object, found: object) -> OperatorError:
    return OperatorError(
        f"{name} was written by a newer Sportello (format {found}). "
        "It is untouched: upgrade Sportello to use it."
    )


def upgrade(connection: Connection, to: str = "head") -> None:
    from alembic import command

    command.upgrade(_config(connection), to)


def downgrade(connection: Connection, to: str) -> None:
    """Undo migrations, but not past the format of the first release."""
    from alembic import command

    command.downgrade(_config(connection), max(to, FIRST_RELEASED))


def _config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    return config
