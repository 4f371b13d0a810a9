"""Copies every row from one database to another. Each can be SQLite or PostgreSQL.

The tables are found by reflection, so the copy works at any schema version and includes the
plugins' own tables.
"""

import re
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    CheckConstraint,
    Column,
    ColumnElement,
    Connection,
    DefaultClause,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    cast,
    column,
    func,
    insert,
    inspect,
    literal,
    select,
    table,
    text,
    type_coerce,
)
from sqlalchemy.exc import CompileError, StatementError
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.errors import OperatorError
from bot.store import schema_version, sequences
from bot.store.database import Database

BATCH = 200
"""Rows are copied this many at a time. The number is small, as one row may hold a whole document or
a photo. Rows that hold files are copied one by one.
"""
_PLAIN_DEFAULT = re.compile(r"(-?[\d.]+|'[^']*'|true|false|CURRENT_\w+)(::[\w ]+)?", re.IGNORECASE)


async def copy(source: Database, target: Database) -> dict[str, int]:
    """Copy a consistent snapshot of `source` in one transaction. Return each table's row count."""
    async with source.read() as reading, target.write() as writing:
        old, new = await reading.connection(), await writing.connection()
        if (version := await old.run_sync(schema_version.of, source.name)) is None:
            raise OperatorError(f"{source.name} holds no data of Sportello's.")
        tables = await old.run_sync(_reflect)
        await new.run_sync(_prepare, target.name, version)
        for each in tables:
            try:
                await _copy_table(old, new, each)
            except (StatementError, CompileError, NotImplementedError, ValueError) as error:
                cause = error.orig if isinstance(error, StatementError) else error
                raise OperatorError(f"The table {each.name} cannot be copied: {cause}") from error
        await new.run_sync(sequences.advance, await old.run_sync(sequences.read))
        rows, copied = await old.run_sync(count_rows), await new.run_sync(count_rows)
        if mismatched := [name for name in rows if rows[name] != copied.get(name)]:
            raise OperatorError(
                f"The copy of {', '.join(mismatched)} had the wrong row count, and was undone."
            )
    return rows


def count_rows(connection: Connection) -> dict[str, int]:
    return {
        name: connection.scalar(select(func.count()).select_from(table(name))) or 0
        for name in _names(connection)
    }


def holds_data(connection: Connection) -> bool:
    first_rows = (
        select(literal(1)).select_from(table(name)).limit(1) for name in _names(connection)
    )
    return any(map(connection.scalar, first_rows))


def _names(connection: Connection) -> list[str]:
    return [name for name in inspect(connection).get_table_names() if name != schema_version.TABLE]


def _reflect(connection: Connection) -> list[Table]:
    """Return the tables in dependency order: each comes after the tables that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection, only=_names(connection))
    return metadata.sorted_tables


def _prepare(connection: Connection, name: str, version: str) -> None:
    own = schema_version.of(connection, name)
    if holds_data(connection):
        raise OperatorError(
            f"{name} already holds data. Nothing was copied: give an empty database."
        )
    if own and own > version:
        raise OperatorError(f"{name} has a newer schema version. Give a database with no tables.")
    schema_version.upgrade(connection, version)


async def _copy_table(old: AsyncConnection, new: AsyncConnection, source: Table) -> None:
    target = await new.run_sync(_target_table, source)
    # JSON is copied as text, so that SQL's NULL and JSON's null stay distinct.
    as_text = {each.name for each in source.c if isinstance(each.type, JSON)}
    columns = [column(c.name, None if c.name in as_text else c.type) for c in target.c]
    writing = insert(table(target.name, *columns))
    reading = select(*(_read(each, old.dialect.name).label(each.name) for each in source.c))
    size = 1 if any(isinstance(each.type, LargeBinary) for each in source.c) else BATCH
    reading = reading.order_by(*source.primary_key).execution_options(yield_per=size)
    async with old.stream(reading) as rows:
        async for batch in rows.mappings().partitions(size):
            # SQLite returns a JSON number as a number, so convert it back to text.
            values = [
                {**row, **{name: str(row[name]) for name in as_text if row[name] is not None}}
                for row in batch
            ]
            await new.execute(writing, values)


def _read(source: Column[Any], dialect: str) -> ColumnElement[Any]:
    if not isinstance(source.type, JSON):
        return source
    return type_coerce(source, Text) if dialect == "sqlite" else cast(source, Text)


def _target_table(connection: Connection, source: Table) -> Table:
    if not inspect(connection).has_table(source.name):
        _portable(source, connection.dialect.name).create(connection)
    return Table(source.name, MetaData(), autoload_with=connection, resolve_fks=False)


def _portable(source: Table, dialect: str) -> Table:
    """Return a definition that works in either database, for a table that no migration creates.

    The definition has generic column types, and no check constraints or computed defaults.
    """
    metadata = MetaData()
    for sibling in source.metadata.tables.values():
        sibling.to_metadata(metadata)
    made = metadata.tables[source.name]
    made.constraints -= {each for each in made.constraints if isinstance(each, CheckConstraint)}
    for each in made.c:
        each.type = each.type.as_generic()
        if isinstance(each.type, Integer):
            each.type = Integer() if dialect == "sqlite" else BigInteger()
        plain = _PLAIN_DEFAULT.fullmatch(str(getattr(each.server_default, "arg", "")))
        each.server_default = DefaultClause(text(plain[1])) if plain else None
    return made
