"""Creates the plugins' tables, and runs their migrations.

Each table has its own version, which is the number of its last migration. A missing table is
created as its model now defines it, so it needs none of them.
"""

from collections.abc import Sequence
from inspect import getfile
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Integer, MetaData, Text, insert, select, update

from bot.clock import now
from bot.errors import OperatorError
from bot.runtime.plugins.code import PluginCode, stack_of, type_and_message
from bot.runtime.plugins.tables import Migration, Table
from bot.store import migrate
from bot.store.base import UtcDateTime
from bot.store.connect import explained
from bot.store.database import Database, Tx

STATE = sa.Table(
    "sportello_plugin_tables",
    MetaData(),
    Column("name", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("erased_through", UtcDateTime, nullable=False),
)
"""Each plugin's table has a row here. `erased_through` is the time of the last /forget in it.

The bot's own migrations leave this table alone, so it stays with the tables that it describes
when an old backup is upgraded, edited and downgraded again.
"""


async def upgrade(db: Database, models: Sequence[type[Table]], home: Path) -> None:
    """Bring the tables up to date in one transaction. A backup precedes any migration."""
    if not models:
        return
    with explained("The plugins' tables cannot be set up"):
        async with db.read() as tx:
            run = (await tx.connection()).run_sync
            pending = [await run(_pending, model) for model in models]
        if any(pending):
            await migrate.back_up(db, home)
        async with db.write() as tx:
            await upgrade_in(tx, models)


async def rehearse(db: Database, models: Sequence[type[Table]]) -> dict[str, int]:
    """Try an upgrade and roll it back. Return the number of pending migrations of each table."""
    with explained("The plugins' tables cannot be set up"):
        async with db.write() as tx:
            run = (await tx.connection()).run_sync
            pending = {model.__tablename__: len(await run(_pending, model)) for model in models}
            await upgrade_in(tx, models)
            await tx.rollback()
    return pending


async def upgrade_in(tx: Tx, models: Sequence[type[Table]]) -> None:
    for model in models:
        await (await tx.connection()).run_sync(_upgrade_table, model)


def _upgrade_table(connection: Connection, model: type[Table]) -> None:
    name, table = model.__tablename__, Table.metadata.tables[model.__tablename__]
    for migration in _pending(connection, model):
        _run(connection, migration)
    table.create(connection, checkfirst=True)
    stored = {column["name"] for column in sa.inspect(connection).get_columns(name)}
    if missing := [column.name for column in table.c if column.name not in stored]:
        raise OperatorError(
            f"{getfile(model)}: the table {name} has no column {missing[0]}. Add it in a "
            f"function under @{model.__name__}.migration({len(model.__migrations__) + 1})."
        )
    STATE.create(connection, checkfirst=True)
    version = len(model.__migrations__)
    if not connection.execute(update(STATE).filter_by(name=name).values(version=version)).rowcount:
        connection.execute(insert(STATE).values(name=name, version=version, erased_through=now()))


def _pending(connection: Connection, model: type[Table]) -> list[Migration]:
    name, stored = model.__tablename__, sa.inspect(connection)
    if not stored.has_table(name):
        return []
    its_version = select(STATE.c.version).filter_by(name=name)
    version = (stored.has_table(STATE.name) and connection.scalar(its_version)) or 0
    if version > len(model.__migrations__):
        raise OperatorError(
            f"{getfile(model)} lacks migration {version}, which the table {name} has had. "
            "Put the newer plugin back."
        )
    return model.__migrations__[version:]


def _run(connection: Connection, migration: Migration) -> None:
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    try:
        migration(Operations(MigrationContext.configure(connection)))
    except (Exception, SystemExit) as error:
        code = PluginCode.of(migration, "the migration")
        assert code
        cause = type_and_message(getattr(error, "orig", None) or error)
        problem = code.describe(f"failed ({cause})", stack_of(error))
        raise OperatorError(f"{problem} No table was changed.") from error
