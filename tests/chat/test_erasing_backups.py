"""/forget and the retention time reach the bot's own copies in `backups/`."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from bot.chat.privacy.backups import Backups
from bot.cli.backup import back_up
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.clock import now
from bot.shop.orders.samples import EMAIL
from bot.store.backups import archive
from bot.store.tables import Erasure, Example, Fact
from tests.store.test_replaced import as_first_release, go_back
from tests.support import shop
from tests.support.bench import USER

pytestmark = pytest.mark.sqlite

MARK = "zqxjv"


@pytest.fixture
async def copies(bench, tmp_path):
    """An upgrade's backup and a replaced folder, each holding the user's words and request."""
    bench.agent(memory=True)
    await shop.open_shop(bench)
    await bench.user.say(f"Hello {MARK}")
    await bench.other.say("/remember kept")
    await shop.quote(bench.user, "1002")
    await bench.user.tap("Faulty")
    await bench.user.say(f"Torn {MARK}")
    await bench.user.tap("Done")
    await bench.user.tap("Request refund")
    await as_first_release(bench)
    await bench.start()
    await asyncio.to_thread(back_up, Settings(home=bench.home), tmp_path / "saved.zip")
    await go_back(bench)
    [aside] = bench.home.glob("backups/replaced-*")
    assert len(holding(bench)) == 2
    return bench.home / "backups/format-0002.zip", aside


def holding(bench):
    def contents(file):
        if file.suffix != ".zip":
            return file.read_bytes()
        with ZipFile(file) as zip:
            return zip.read("sportello.db")

    files = (file for file in (bench.home / "backups").rglob("*") if file.is_file())
    return [file.name for file in files if MARK.encode() in contents(file)]


async def erase(bench, actor):
    await actor.say("/forget")
    await actor.tap("Erase")
    await bench.sees(actor, "Erased.")


async def test_a_deleted_conversation_leaves_the_copies_too(bench):
    await bench.start()
    for text in "Kept", "/new", f"Hello {MARK}":
        await bench.user.say(text)
    await as_first_release(bench)
    await bench.start()
    assert holding(bench) == ["format-0002.zip"]
    await bench.user.say("/chats")
    for label in "Delete", MARK, "Yes, delete":
        await bench.user.tap(label)
    await bench.sees(bench.user, "is deleted")
    assert holding(bench) == []
    with ZipFile(bench.home / "backups/format-0002.zip") as zip:
        assert b"Kept" in zip.read("sportello.db")


async def test_the_copies_lose_that_person_and_still_restore(bench, copies):
    zip, _ = copies
    before = archive.read_manifest(zip)
    await erase(bench, bench.user)
    after = archive.read_manifest(zip)
    assert holding(bench) == [] and (after.format, after.taken_at) == ("0002", before.taken_at)

    await bench.stop()
    bench.home = bench.home.parent / "new"
    await asyncio.to_thread(restore, Settings(home=bench.home), zip, replace=False)
    await bench.start()
    assert [fact.text for fact in await bench.rows(Fact)] == ["kept"]
    await shop.request(bench.user, "1002")
    assert [status for *_, status in await shop.ledger(bench)] == ["cancelled", "pending"]


async def test_a_strangers_erasure_leaves_the_copies_untouched(bench, copies):
    files = [copies[0], copies[1] / "sportello.db"]
    before = [file.read_bytes() for file in files]
    await erase(bench, bench.channel.actor(99))
    assert [file.read_bytes() for file in files] == before


async def test_an_accepted_example_leaves_the_replaced_agents(bench, copies):
    intents = [{"id": "hi", "reply": "Hi", "examples": ["Hello", f"Ciao {MARK}"]}]
    bench.agent("taught", default=False, intents=intents)
    shutil.copytree(bench.home / "agents", copies[1] / "agents")
    async with bench.db.write() as tx:
        fields = {"agent": "gone", "intent": "hi", "text": f"Ciao {MARK}", "accepted": True}
        tx.add(Example(person_id=USER, **fields))
    await erase(bench, bench.user)
    assert holding(bench) == []
    assert "Hello" in (copies[1] / "agents/prompts/taught.json").read_text()


async def test_erased_is_said_only_when_the_copies_are_done(bench, copies, caplog):
    with closing(sqlite3.connect(copies[1] / "sportello.db")) as reader:
        reader.execute("SELECT * FROM people").fetchall()
        await bench.user.say("/forget")
        await bench.user.press(bench.user.button("Erase").data)
        await bench.until(lambda: "still in the backups" in caplog.text)
        assert await bench.rows(Erasure) and "Erased." not in shop.last(bench.user)
        await bench.stop()
    for name in ".editing-x", ".sportello-x":
        (killed := bench.home / "backups" / name).mkdir()
        (killed / "sportello.db").write_text(MARK)
    await bench.start()
    await bench.sees(bench.user, "Erased.")
    assert holding(bench) == []


async def test_a_copy_that_cannot_be_opened_is_kept_and_both_sides_are_told(bench, copies):
    (damaged := copies[1] / "sportello.db").write_text(f"Damaged {MARK}")
    await erase(bench, bench.user)
    assert holding(bench) == ["sportello.db"] and "can't be opened" in shop.last(bench.user)
    await bench.sees(bench.admin, str(damaged))


async def test_retention_reaches_the_copies_when_nothing_else_is_old(bench, copies):
    await bench.stop()
    (bench.home / "sportello.db").unlink()
    with closing(sqlite3.connect(copies[1] / "sportello.db")) as connection, connection:
        for table in "messages", "runs", "outbox", "approvals":
            connection.execute(f"UPDATE {table} SET created_at = '2020-01-01 00:00:00'")
        connection.execute("UPDATE approvals SET expires_at = created_at")
        connection.execute("UPDATE refunds SET requested_at = '2020-01-01 00:00:00'")
    recent = copies[0].read_bytes()
    await bench.start(keep_days=30)
    await bench.until(lambda: not any(bench.home.glob("backups/.*")) and len(holding(bench)) == 1)
    assert copies[0].read_bytes() == recent


async def test_a_request_that_never_expires_leaves_a_copy_once_it_is_settled(bench):
    await shop.open_shop(bench, 'country = "IT"')
    await bench.user.say(f"/refund 1001 {EMAIL} I have changed my mind about {MARK}")
    await bench.user.tap("Request refund")
    (bench.home / "backups").mkdir(exist_ok=True)
    copy = bench.home / "backups/format-copy.zip"
    await asyncio.to_thread(back_up, Settings(home=bench.home), copy)
    backups = Backups(bench.home, bench.db, bench.app.services.registry)
    assert await backups.expire(now()) == [] and holding(bench) == [copy.name]
    await bench.admin.tap("Approve")
    assert await backups.expire(now()) == [] and holding(bench) == []
