"""The last id that each table gave out. Ids are in buttons, so a deleted row's is never reused."""

from collections.abc import Mapping

from sqlalchemy import Connection, text

_SQLITE = """
    SELECT name, coalesce(seq, 0) FROM sqlite_master LEFT JOIN sqlite_sequence USING (name)
    WHERE type = 'table' AND sql LIKE '%AUTOINCREMENT%'"""
_POSTGRES = """
    SELECT table_name, column_name, pg_get_serial_sequence(quote_ident(table_name), column_name)
    FROM information_schema.columns
    WHERE table_schema = current_schema() AND column_default LIKE 'nextval(%'"""


def read(connection: Connection) -> dict[str, int]:
    if connection.dialect.name == "sqlite":
        return dict(connection.execute(text(_SQLITE)).all())
    last = text("SELECT pg_sequence_last_value(CAST(CAST(:sequence AS text) AS regclass))")
    return {
        table: connection.scalar(last, {"sequence": sequence}) or 0
        for table, _, sequence in connection.execute(text(_POSTGRES)).all()
    }


def advance(connection: Connection, counters: Mapping[str, int]) -> None:
    """Move each past this id, and past the table's own rows."""
    if connection.dialect.name == "sqlite":
        for table, own in read(connection).items():
            values = {"table": table, "last": max(own, counters.get(table, 0))}
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
        return
    quote, own_counters = connection.dialect.identifier_preparer.quote, read(connection)
    setting = text("SELECT setval(CAST(CAST(:sequence AS text) AS regclass), :last)")
    for table, column, sequence in connection.execute(text(_POSTGRES)).all():
        highest = connection.scalar(text(f"SELECT max({quote(column)}) FROM {quote(table)}")) or 0
        if (last := max(highest, own_counters[table], counters.get(table, 0))) > 0:
            connection.execute(setting, {"sequence": sequence, "last": last})
