"""What an earlier version stored opens whole, and what a later one stored is left alone."""

import asyncio
import zipfile
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from filelock import FileLock
from sqlalchemy import create_engine, text

from bot.cli import home
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store import copying, schema_version, sequences
from bot.store.backups import archive
from bot.store.base import Base
from bot.store.connect import connect, open_database, parse_location
from bot.store.migrate import version_of
from bot.store.tables import Document, Fact, HistoryMessage
from tests.formats.make import FOLDER
from tests.support import shop
from tests.support.postgres import query

KEPT = sorted(FOLDER.glob("*.zip"))
HELD_LOCKS = """SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database
                WHERE datname = current_database() AND locktype = 'advisory'"""


async def on(db, work, *arguments):
    async with db.write() as tx:
        return await (await tx.connection()).run_sync(work, *arguments)


def test_the_current_format_has_its_backup():
    assert schema_version.known()[-1] in [path.stem for path in KEPT], (
        "python -m tests.formats.make"
    )


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
async def test_every_kept_backup_opens_whole(path: Path, url, bench):
    bench.database_url = url
    if path.stem == "0002":  # That backup was made on a channel of this name.
        bench.use_channel("stage")
    settings = Settings(home=bench.home, database_url=url)
    await asyncio.to_thread(restore, settings, path, replace=False)
    async with home.database(settings) as bench.db:  # No bot runs yet, so no timer fires.
        stored, now = archive.read_manifest(path).rows, await on(bench.db, copying.count_rows)
        for mapper in Base.registry.mappers:  # Every column of every row can be read.
            assert len(await bench.rows(mapper.class_)) == now[mapper.local_table.name]
    await bench.start()
    assert now["outbox"] > stored.pop("outbox")
    assert now["restores"] == stored.pop("restores", 0) + 1
    del stored["inbox"]  # The keys of handled events are deleted after two days.
    now["contacts"] = now["channel_heartbeats"]
    assert {name: now[name] for name in stored} == stored
    assert "Ciao, è un piacere 👋" in [line.text for line in await bench.rows(HistoryMessage)]
    assert [fact.text for fact in await bench.rows(Fact)] == ["I am vegan"]
    assert "flowerpot" in (await bench.rows(Document))[0].text
    assert bench.app.services.agents.load("mine").prompt == "The owner wrote this."
    assert list(bench.app.services.agents.problems()) == []

    await bench.channel.settle()
    await bench.admin.tap("Approve")
    assert "€60.00 for order 1002 is approved" in shop.last(bench.user)
    assert [status for *_, status in await shop.ledger(bench)] == ["paid", "approved"]
    await bench.user.say("And now?")
    assert ("user", "Good morning") in bench.model.last


async def test_the_migrations_make_exactly_the_models_tables(url):
    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection), Base.metadata)

    async with open_database(parse_location(url, "")) as db:
        assert await on(db, differences) == []
        tables = Base.metadata.tables.values()
        never_reused = {each.name for each in tables if each.kwargs.get("sqlite_autoincrement")}
        assert never_reused and never_reused <= (await on(db, sequences.read)).keys()


async def at_the_first_format(url):
    async with connect(address := parse_location(url, "")) as db:
        await on(db, schema_version.upgrade, "0001")
        async with db.write() as tx:
            await tx.execute(
                text("INSERT INTO contacts VALUES ('telegram', '2026-01-02 03:04:05')")
            )
    return address


@pytest.mark.parametrize(("delivered_on", "unsent"), [("NULL", True), ("'2026-01-02'", False)])
def test_an_old_request_on_an_unshipped_order_is_marked_as_such(tmp_path, delivered_on, unsent):
    with zipfile.ZipFile(FOLDER / "0002.zip") as backup:
        engine = create_engine(f"sqlite:///{backup.extract('sportello.db', tmp_path)}")
    with engine.begin() as connection:
        dates = f"shipped_on = NULL, delivered_on = {delivered_on}"
        connection.execute(text(f"UPDATE orders SET fulfilled = false, {dates}"))
        schema_version.upgrade(connection, "0008")
        marks = dict(connection.execute(text("SELECT status, unsent FROM refunds")).all())
    engine.dispose()
    assert marks == {"paid": False, "pending": unsent}


async def test_an_upgrade_leaves_a_backup_of_how_it_was(url, tmp_path):
    address = await at_the_first_format(url)
    async with open_database(address, home=tmp_path) as db:
        assert await version_of(db) == schema_version.known()[-1]
    [backup] = (tmp_path / "backups").iterdir()
    manifest = archive.read_manifest(backup)
    assert (manifest.format, manifest.rows["contacts"]) == ("0001", 1)
    assert "orders" not in manifest.rows

    (tmp_path / "new/agents").mkdir(parents=True)
    (tmp_path / "new/agents/mine.md").write_text("It holds no agents, so these stay.")
    await asyncio.to_thread(restore, Settings(home=tmp_path / "new"), backup, replace=False)
    assert (tmp_path / "new/agents/mine.md").exists()
    async with connect(tmp_path / "new/sportello.db") as db:
        assert await version_of(db) == schema_version.known()[-1]


async def test_without_that_backup_there_is_no_upgrade(url, tmp_path):
    address = await at_the_first_format(url)
    (tmp_path / "backups").write_text("A file is in the way.")
    with pytest.raises(OperatorError, match="cannot be written"):
        async with open_database(address, home=tmp_path):
            pass
    async with connect(address) as db:
        assert await version_of(db) == "0001"


@pytest.mark.parametrize("lock_mode", ["any", "webhooks"])
async def test_there_is_no_upgrade_under_a_running_bot(url, tmp_path, lock_mode):
    address = await at_the_first_format(url)
    async with AsyncExitStack() as older_bot:
        old = await older_bot.enter_async_context(connect(address, "webhooks"))
        if isinstance(address, Path):
            older_bot.enter_context(FileLock(address.with_suffix(".lock")))
        with pytest.raises(OperatorError, match="must be upgraded, but another Sportello"):
            async with open_database(address, lock_mode, tmp_path):
                pass
        assert await version_of(old) == "0001"
    while not isinstance(address, Path) and query(url, HELD_LOCKS):  # noqa: ASYNC110
        await asyncio.sleep(0.05)  # The server has yet to notice that the older bot has gone.
    async with (
        open_database(address, lock_mode, tmp_path) as db,
        open_database(address, "webhooks", tmp_path),
    ):
        assert await version_of(db) == schema_version.known()[-1]


async def test_a_newer_database_is_refused_untouched(url, tmp_path):
    async with open_database(address := parse_location(url, "")) as db, db.write() as tx:
        await tx.execute(text("UPDATE alembic_version SET version_num = '9000'"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OperatorError, match=r"newer Sportello \(schema version 9000\)"):
        async with open_database(address, home=tmp_path):
            pass
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    async with connect(address) as db, db.read() as tx:
        assert await tx.scalar(text("SELECT version_num FROM alembic_version")) == "9000"
