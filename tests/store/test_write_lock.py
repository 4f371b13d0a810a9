"""SQLite's write lock is given up on a cancellation, and waited for without blocking."""

import asyncio
import sqlite3
from contextlib import closing

from sqlalchemy import text

from bot.store.sqlite import SQLite


async def test_a_write_cancelled_in_a_bulk_statement_gives_up_the_lock(tmp_path):
    db, reached = SQLite(tmp_path / "test.db"), asyncio.Event()
    async with db.write() as tx:
        await tx.execute(text("CREATE TABLE numbers (n)"))

    async def write():
        async with db.write() as tx:
            await tx.connection()
            reached.set()
            rows = [{"n": n} for n in range(20_000)]
            await tx.execute(text("INSERT INTO numbers VALUES (:n)"), rows)

    task = asyncio.create_task(write())
    await reached.wait()
    task.cancel()
    [error] = await asyncio.gather(task, return_exceptions=True)
    assert isinstance(error, asyncio.CancelledError)
    with closing(sqlite3.connect(db.file, timeout=0)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert other.execute("SELECT count(*) FROM numbers").fetchone() == (0,)
    await db.close()


async def test_a_writer_waits_for_another_programs_lock_while_the_loop_runs(tmp_path):
    db = SQLite(tmp_path / "test.db")
    async with db.write() as tx:
        await tx.execute(text("CREATE TABLE numbers (n)"))
    with closing(sqlite3.connect(db.file)) as other:
        other.execute("INSERT INTO numbers VALUES (1)")
        asyncio.get_running_loop().call_later(0.2, other.commit)
        async with db.write() as tx:
            assert await tx.scalar(text("SELECT count(*) FROM numbers")) == 1
    await db.close()
