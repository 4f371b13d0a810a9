"""Reads and advances the sequences that hold the last id that each table gave out.

Buttons contain row ids, so the id of a deleted row must never be used again.
"""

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


def advance(connection: Connection, last_ids: Mapping[str, int]) -> None:
    """Advance each table's sequence past its value in `last_ids`, and past the table's own ids."""
    if connection.dialect.name == "sqlite":
        for table, own in read(connection).items():
            values = {"table": table, "last": max(own, last_ids.get(table, 0))}
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
        return
    quote, own_last_ids = connection.dialect.identifier_preparer.quote, read(connection)
    setting = text("SELECT setval(CAST(CAST(:sequence AS text) AS regclass), :last)")
    for table, column, sequence in connection.execute(text(_POSTGRES)).all():
        highest = connection.scalar(text(f"SELECT max({quote(column)}) FROM {quote(table)}")) or 0
        if (last := max(highest, own_last_ids[table], last_ids.get(table, 0))) > 0:
            connection.execute(setting, {"sequence": sequence, "last": last})
