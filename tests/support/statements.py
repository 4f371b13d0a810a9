"""Watching the SQL that the bot sends."""

from contextlib import contextmanager

from sqlalchemy import Engine, event


@contextmanager
def statements():
    """Collect the SQL statements, other than those that begin a transaction."""
    seen = []

    def note(_connection, _cursor, sql, *_):
        if not sql.startswith(("BEGIN", "SELECT pg_")):
            seen.append(sql)

    event.listen(Engine, "before_cursor_execute", note)
    yield seen
    event.remove(Engine, "before_cursor_execute", note)
