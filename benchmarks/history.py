"""The work outside the model in one turn, as the stored history grows.

    python -m benchmarks.history

The whole bot runs in this process on an instant model. Half of the stored messages are the
measured chat's own, long since summarised, and the rest are other chats'.
"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from statistics import median

from bot.chat import turns
from bot.cli.home import DATABASE
from tests.support.bench import BotHarness

TURNS = 50
CHATS = 100
FILL = """
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count})
    INSERT INTO {table} ({columns}) SELECT {columns} FROM n JOIN {table}
    ON {table}.id = CASE WHEN i % 2 THEN {per_turn} ELSE {per_turn} * (1 + i / 2 % {chats}) END
"""


def fill(file: Path, messages: int) -> None:
    """Copy the rows of each chat's first turn, until there are that many messages."""
    with closing(sqlite3.connect(file)) as db, db:
        for table, per_turn in ("messages", 2), ("runs", 1), ("steps", 1):
            names = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] != "id"]
            columns = ", ".join(f'"{name}"' for name in names)
            count = messages * per_turn // 2
            placeholders = {
                "table": table,
                "columns": columns,
                "count": count,
                "per_turn": per_turn,
            }
            db.execute(FILL.format(chats=CHATS, **placeholders))
        db.execute("UPDATE conversations SET summarised_through = (SELECT max(id) FROM messages)")


async def measure(messages: int, home: Path) -> float:
    bench = await BotHarness(home).start()
    for actor in bench.admin, *(bench.channel.actor(100 + n) for n in range(CHATS - 1)):
        await actor.say("A first message, of about the length that people write on a phone.")
    await bench.stop()
    fill(home / DATABASE, messages)
    await bench.restart()
    seconds = []
    for n in range(TURNS):
        began = time.perf_counter()
        assert await bench.admin.say(f"Message {n}") == "Fine."
        seconds.append(time.perf_counter() - began)
    await bench.stop()
    return median(seconds)


if __name__ == "__main__":
    turns.DEBOUNCE = timedelta(0)  # A wait, not work.
    for size in 100_000, 1_000_000:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{size:>9,} messages: {asyncio.run(measure(size, Path(folder))) * 1000:.1f} ms")
