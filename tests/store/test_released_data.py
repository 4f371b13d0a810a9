"""The database and the backup in `tests/formats/460f9d0`, which that release wrote, carry on."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import update

from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.shop.tables import Order
from bot.store import copying
from bot.store.backups import archive
from tests.formats.make import FOLDER
from tests.support import shop
from tests.support.bench import BotHarness

RELEASED = FOLDER / "460f9d0"
UNPAID, ASKED_FOR_EMAIL, QUOTED = 12, 13, 14


@pytest.fixture
async def bench(bench):
    bench = BotHarness(bench.home)
    yield bench
    await bench.stop()


@pytest.fixture
async def upgraded(bench):
    """The bot on the released database, with its screens as they were and no request expired."""
    bench.home.mkdir()
    database = shutil.copy(RELEASED / "sportello.db", bench.home)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE outbox SET due = true")
        connection.execute("""UPDATE approvals SET remind_at = NULL,
            expires_at = datetime('now', '+1 day') WHERE expires_at IS NOT NULL""")
    await bench.start()
    recent = update(Order).where(Order.id > "2000").values(delivered_on=shop.days_ago(1))
    await bench.execute(recent)
    await bench.channel.settle()
    return bench


async def test_the_upgrade_keeps_every_row(upgraded):
    stored = archive.read_manifest(RELEASED / "backup.zip").rows
    async with upgraded.db.read() as tx:
        now = await (await tx.connection()).run_sync(copying.count_rows)
    assert now.pop("outbox") >= stored.pop("outbox")
    del stored["inbox"]  # The keys of handled events are deleted after two days.
    now["contacts"] = now["channel_heartbeats"]
    assert {name: now[name] for name in stored} == stored


async def test_the_pending_and_the_unpaid_refund_carry_on(upgraded):
    await upgraded.admin.tap("Mark paid")
    assert "has paid your refund of €40.00" in shop.last(upgraded.channel.actor(UNPAID))
    await upgraded.admin.tap("Approve")
    assert "€60.00 for order 1002 is approved" in shop.last(upgraded.user)
    assert [status for *_, status in await shop.ledger(upgraded)] == ["paid", "approved", "paid"]


async def test_the_waiting_questions_take_their_answers(upgraded):
    answer = await upgraded.channel.actor(ASKED_FOR_EMAIL).say("asked@example.com")
    assert "Order 2002: you can get €30.00 back" in answer
    assert "refund of €60.00 for order 2003" in await upgraded.channel.actor(QUOTED).tap("Request")


async def test_the_open_hand_off_goes_on(upgraded):
    await upgraded.other.say("And torn")
    assert "And torn" in shop.last(upgraded.admin)
    await upgraded.admin.say("So sorry", reply_to=upgraded.admin.messages[-1].id)
    assert shop.last(upgraded.other) == "👤 So sorry"


async def test_the_backup_restores_whole(bench):
    settings = Settings(home=bench.home)
    await asyncio.to_thread(restore, settings, RELEASED / "backup.zip", replace=False)
    await bench.start()
    assert await shop.ledger(bench) == [
        ("1001", "80.00", "paid"),
        ("1002", "60.00", "pending"),
        ("2001", "40.00", "approved"),
    ]
    await bench.channel.settle()
    shown = "\n".join(message.text for message in bench.admin.messages)
    assert all(words in shown for words in ("order 1002", "order 2001", "waits for a person"))
    assert bench.app.services.agents.load("mine").prompt == "The owner wrote this."


async def test_earlier_proofs_and_list_prices_are_trusted_no_further(upgraded):
    customer = upgraded.channel.actor(QUOTED)
    assert "email" in await customer.say("/refund 2004")
    assert "get €60.00 back" in await customer.say("/refund 2003")
    assert "Only some items" not in shop.labels(customer)
