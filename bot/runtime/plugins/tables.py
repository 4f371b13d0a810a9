"""Defines the base class of a plugin's own tables, which live in the bot's database."""

from collections.abc import Callable
from datetime import datetime
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, ClassVar

from sqlalchemy import MetaData, delete, select
from sqlalchemy.orm import DeclarativeBase

from bot.runtime.plugins.code import UsageError
from bot.store.base import Base
from bot.store.database import Tx

if TYPE_CHECKING:
    from alembic.operations import Operations

Migration = Callable[["Operations"], object]


class Table(DeclarativeBase):
    """A plugin's SQLAlchemy model inherits this class. The bot creates and migrates its table.

    If the table has a `user_id` column, /export shows a user's rows and /forget deletes them.
    """

    metadata = MetaData(naming_convention=Base.metadata.naming_convention)
    type_annotation_map = Base.type_annotation_map
    __migrations__: ClassVar[list[Migration]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        cls.__migrations__ = []
        if (name := vars(cls).get("__tablename__")) in Base.metadata.tables:
            raise UsageError(f"the bot has its own table {name}, so name yours plugin_{name}")
        super().__init_subclass__(**keywords)

    @classmethod
    def migration(cls, number: int) -> Callable[[Migration], Migration]:
        """Register a function `(op)` that changes the table of an existing database, once."""

        def register(function: Migration) -> Migration:
            if iscoroutinefunction(function):
                raise UsageError("a migration must be a plain function: remove async")
            if number != (expected := len(cls.__migrations__) + 1):
                raise UsageError(f"the next migration of {cls.__name__} must be number {expected}")
            cls.__migrations__.append(function)
            return function

        return register

    @classmethod
    async def export(cls, session: Tx, user_id: int) -> object:
        """Return what /export shows this user of the table."""
        if "user_id" not in cls.__table__.c:
            return None
        theirs = select(cls.__table__).filter_by(user_id=user_id)
        rows = await session.execute(theirs.order_by(*cls.__table__.primary_key))
        return [dict(row) for row in rows.mappings()]

    @classmethod
    async def erase(cls, session: Tx, user_id: int) -> None:
        """Remove this user's data from the table, for /forget."""
        if "user_id" in cls.__table__.c:
            await session.execute(delete(cls).filter_by(user_id=user_id))

    @classmethod
    async def expire(cls, session: Tx, before: datetime) -> None:
        """Remove what is older than the retention time. By default, every row is kept."""


def defined() -> list[type[Table]]:
    """Return the imported plugins' models. Each comes after the ones that it refers to."""
    models = {each.local_table: each.class_ for each in Table.registry.mappers if not each.single}
    return [models[table] for table in Table.metadata.sorted_tables if table in models]


def clear() -> None:
    """Drop the definitions of an earlier import."""
    Table.registry.dispose()
    Table.metadata.clear()
