"""The daily backup: when it is made, which ones are kept, and what reaches inside them."""

import asyncio
import threading
from datetime import timedelta
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from bot import clock
from bot.chat.privacy.backups import Backups
from bot.cli import daily_backup
from bot.cli.backup import back_up
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store.backups import archive, copies
from bot.store.tables import Example, Fact
from tests.support.bench import USER

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]

MARK = "zqxjv"


async def make(bench, **settings):
    await asyncio.to_thread(daily_backup.make_if_due, Settings(home=bench.home, **settings))
    return copies.daily(bench.home)


def contents(path):
    with ZipFile(path) as zip:
        return {name: zip.read(name) for name in zip.namelist()}


def holds_mark(path):
    return any(MARK.encode() in data for data in contents(path).values())


async def test_one_is_made_a_day_and_only_the_oldest_daily_ones_are_deleted(bench):
    await bench.start()
    await bench.stop()
    await asyncio.to_thread(back_up, Settings(home=bench.home), f"{bench.home}/backups/")
    [owners] = bench.home.glob("backups/*")
    [first] = await make(bench, backup_days=2)
    clock.offset += timedelta(hours=23)
    assert await make(bench, backup_days=2) == [first]
    clock.offset += timedelta(hours=1)
    [_, second] = await make(bench, backup_days=2)
    clock.offset += timedelta(days=60)  # The bot was off, and still keeps a backup from before.
    [kept, third] = await make(bench, backup_days=2)
    assert kept == second and set(bench.home.glob("backups/*")) == {owners, second, third}


async def test_a_damaged_backup_or_one_from_the_future_does_not_count(bench):
    await bench.start()
    await bench.stop()
    clock.offset = timedelta(days=400)
    await make(bench)
    clock.offset = timedelta()
    today, _ = await make(bench)
    today.write_text("damaged")
    assert len(await make(bench)) == 3


async def test_a_backup_that_does_not_open_is_not_kept_and_replaces_none(bench, monkeypatch):
    await bench.start()
    await bench.stop()
    [good] = await make(bench, backup_days=1)
    clock.offset += timedelta(days=1)
    monkeypatch.setattr(archive.Snapshot, "pack", lambda _, path, *more: path.write_text("short"))
    with pytest.raises(OperatorError, match="damaged"):
        await make(bench, backup_days=1)
    assert list((bench.home / "backups").iterdir()) == [good]


async def test_the_admins_hear_when_the_disk_has_no_room_and_when_it_has_again(bench, monkeypatch):
    disk = SimpleNamespace(free=50_000_000)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    monkeypatch.setattr("bot.outages.LASTING", timedelta())
    await bench.start()
    serving = asyncio.create_task(daily_backup.serve(Settings(home=bench.home), bench.db))
    try:
        await bench.sees(bench.admin, "The daily backup is not working")
        assert "has 50.0 MB free" in bench.admin.messages[-1].text
        disk.free = 10**12
        await bench.sees(bench.admin, "The daily backup works again")
    finally:
        serving.cancel()
    assert len(copies.daily(bench.home)) == 1


async def test_forget_takes_the_person_out_and_leaves_a_backup_that_restores(bench):
    bench.agent(memory=True)
    intents = [{"id": name, "name": name, "description": name} for name in ("hi", "bye")]
    intents[0]["examples"] = ["Hello", f"Ciao {MARK}"]
    bench.agent("taught", default=False, intents=intents)
    (bench.home / "notes/empty").mkdir(parents=True)
    (bench.home / "notes/stock.txt").write_text("12 teapots")
    await bench.start()
    await bench.user.say(f"Hello {MARK}")
    await bench.other.say("/remember kept")
    async with bench.db.write() as tx:
        fields = {"agent": "taught", "intent": "hi", "text": f"Ciao {MARK}", "accepted": True}
        tx.add(Example(person_id=USER, **fields))
    [path] = await make(bench)
    before = contents(path)
    assert holds_mark(path)
    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    await bench.sees(bench.user, "Erased.")
    assert not holds_mark(path) and contents(path).keys() == before.keys()

    await bench.stop()
    bench.home = bench.home.parent / "new"
    await asyncio.to_thread(restore, Settings(home=bench.home), path.parent, replace=False)
    await bench.start()
    assert [fact.text for fact in await bench.rows(Fact)] == ["kept"]
    assert (bench.home / "notes/stock.txt").read_text() == "12 teapots"


async def test_forget_waits_for_a_backup_that_is_being_written(bench, monkeypatch):
    await bench.start()
    await bench.user.say(f"Hello {MARK}")
    copied, go_on, pack = threading.Event(), threading.Event(), archive.Snapshot.pack

    def slow_pack(*arguments):
        copied.set()
        go_on.wait()
        pack(*arguments)

    def waiting(*_):
        go_on.set()
        return 0.01

    monkeypatch.setattr(archive.Snapshot, "pack", slow_pack)
    monkeypatch.setattr("bot.chat.privacy.backups.Backoff", lambda: SimpleNamespace(after=waiting))
    making = asyncio.create_task(make(bench))
    try:
        await asyncio.to_thread(copied.wait, 60)
        await bench.user.say("/forget")
        await bench.user.tap("Erase")
        await bench.sees(bench.user, "Erased.")
    finally:
        go_on.set()
    [path] = await making
    assert not holds_mark(path)


async def test_retention_reaches_it(bench):
    await bench.start()
    await bench.user.say(f"Hello {MARK}")
    [path] = await make(bench)
    backups = Backups(bench.home, bench.db, bench.app.services.registry)
    assert await backups.expire(clock.now() - timedelta(days=1)) == [] and holds_mark(path)
    assert await backups.expire(clock.now()) == [] and not holds_mark(path)
