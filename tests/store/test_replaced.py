"""`restore --replace` keeps the refunds, blocks and erasures of the database that it sets aside."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import update

from bot.cli.backup import back_up
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.shop.tables import Order
from bot.store import schema_version
from bot.store.backups import archive
from bot.store.connect import connect
from bot.store.tables import Fact, Person, Restore, Role
from tests.formats.make import FOLDER
from tests.support import shop
from tests.support.bench import OTHER, USER, BotHarness
from tests.support.stripe_server import StripeServer

pytestmark = pytest.mark.sqlite

AT_ONCE = "wait_for_goods = false"


async def save(bench):
    await asyncio.to_thread(back_up, Settings(home=bench.home), bench.home.parent / "saved.zip")


async def go_back(bench, path=None, things=()):
    """Restore over the bench's own data, and start it on empty screens."""
    await bench.stop()
    path = path or bench.home.parent / "saved.zip"
    await asyncio.to_thread(restore, Settings(home=bench.home), path, replace=True)
    bench.channel.screen.clear()
    await bench.start(*things)
    await bench.channel.settle()


def buttons(actor):
    return [key.label for message in actor.messages for row in message.buttons for key in row]


def offers(actor, label):
    return sum(label in each for each in buttons(actor))


async def gaps(bench):
    return [row.lost_since for row in await bench.rows(Restore)]


async def as_first_release(bench):
    await bench.stop()
    async with connect(bench.home / "sportello.db") as db, db.write() as tx:
        await (await tx.connection()).run_sync(schema_version.downgrade, "0002")


@pytest.mark.parametrize("saved_after", range(3), ids=["unknown", "pending", "owed"])
@pytest.mark.parametrize("old_format", [False, True])
async def test_a_refund_paid_since_is_not_offered_again(bench, saved_after, old_format):
    await shop.open_shop(bench, AT_ONCE)
    for number, step in enumerate(["1002", "Approve", "Mark paid"]):
        if number == saved_after:
            await save(bench)
        await (bench.admin.tap(step) if number else shop.request(bench.user, step))
    if old_format:
        await as_first_release(bench)
    for restores in 1, 2:
        await go_back(bench)
        assert await shop.ledger(bench) == [("1002", "60.00", "paid")]
        assert await gaps(bench) == [None] * restores
        await bench.admin.say("/pending")
        assert buttons(bench.admin) == []
        await shop.quote(bench.user, "1002")
        assert not offers(bench.user, "Request refund")


@pytest.mark.parametrize("known", [True, False])
async def test_a_refund_approved_since_can_be_paid_once(bench, known):
    await shop.open_shop(bench, AT_ONCE)
    await save(bench)
    await shop.add_order(bench, "3000", "50")
    await shop.request(bench.user, "3000")
    if known:
        await save(bench)
    await bench.admin.tap("Approve")
    await go_back(bench)
    assert (offers(bench.admin, "Approve"), offers(bench.admin, "Mark paid")) == (0, 1)
    await bench.admin.tap("Mark paid")
    assert "has paid your refund" in shop.last(bench.user)
    assert await shop.ledger(bench) == [("3000", "50.00", "paid")]


async def test_a_rejection_stands_and_a_later_request_still_waits(bench):
    await shop.request((await shop.open_shop(bench, AT_ONCE)).user, "1002")
    stale = bench.admin.button("Approve")
    await save(bench)
    await bench.admin.tap("Reject")
    await shop.request(bench.other, "1001")
    await go_back(bench)
    await bench.admin.press(stale.data)
    assert "no longer active" in await bench.admin.hear()
    assert offers(bench.admin, "Approve") == 1
    await bench.admin.tap("Approve")
    await bench.admin.tap("Mark paid")
    assert [status for *_, status in await shop.ledger(bench)] == ["rejected", "paid"]


async def test_a_refund_that_the_gateway_paid_is_not_sent_again(bench, monkeypatch):
    async with StripeServer() as stripe:
        for name, value in stripe.env.items():
            monkeypatch.setenv(name, value)
        stripe.add_payment("pi_1", 12000)
        await shop.change_order(await shop.open_shop(bench, AT_ONCE), "1002", payment_id="pi_1")
        await save(bench)
        await shop.approve(bench, "1002")
        await go_back(bench)
        assert await shop.ledger(bench) == [("1002", "60.00", "paid")]
        assert buttons(bench.admin) == [] and len(stripe.refunds) == 1


async def test_a_refund_that_an_import_showed_since_still_counts(bench):
    await shop.open_shop(bench)
    await save(bench)
    await shop.change_order(bench, "1002", refunded=120)
    await go_back(bench)
    await shop.quote(bench.user, "1002")
    assert "1002" in shop.last(bench.user) and not offers(bench.user, "Request refund")


async def test_every_order_that_an_import_changed_since_is_carried_over(bench):
    await shop.open_shop(bench)
    await save(bench)
    await shop.change_order(bench, "1002", unclear_status="Status: Chargeback")
    await bench.execute(update(Order).filter_by(id="1001").values(cancelled=True))  # Held back.
    await shop.add_order(bench, "3000", "50")
    await go_back(bench)
    orders = {order.id: order for order in await bench.rows(Order)}
    assert orders["1001"].cancelled and orders["1001"].items and orders["3000"].total == 50
    assert "need a person" in await shop.quote(bench.user, "1002")


async def test_blocks_and_removed_admins_stand(bench):
    await shop.request((await shop.open_shop(bench)).user, "1002")
    await bench.other.say("/start")
    await bench.execute(update(Person).values(role=Role.ADMIN).where(Person.id >= USER))
    (bench.home / ".env").write_text("SPORTELLO_ADMINS=1,2,3")
    await save(bench)
    (bench.home / ".env").unlink()
    await bench.channel.actor(12).say("/start")
    for person_id, role in (USER, Role.MEMBER), (OTHER, Role.BLOCKED), (12, Role.BLOCKED):
        await bench.execute(update(Person).values(role=role).filter_by(id=person_id))
    await go_back(bench)
    roles = [person.role for person in await bench.rows(Person) if person.id >= USER]
    assert roles == ["member", "blocked", "blocked"] and bench.other.messages == []
    assert "SPORTELLO_ADMINS=1,2\n" in (bench.home / ".env").read_text()


async def test_removed_staff_and_lowered_limits_stand(bench):
    await shop.request((await shop.open_shop(bench)).user, "1002")
    await bench.other.say("/start")
    staff = update(Person).where(Person.id >= USER)
    await bench.execute(staff.values(role=Role.STAFF, limits={"EUR": "500"}))
    await save(bench)
    await bench.execute(staff.filter_by(id=USER).values(role=Role.MEMBER, limits=None))
    await bench.execute(staff.filter_by(id=OTHER).values(limits={"EUR": "5"}))
    await go_back(bench)
    rights = [(each.role, each.limits) for each in await bench.rows(Person) if each.id >= USER]
    assert rights == [("member", None), ("staff", {"EUR": "5"})]


@pytest.mark.parametrize("old_format", [False, True])
async def test_erased_words_stay_erased(bench, old_format):
    bench.agent(memory=True)
    await shop.open_shop(bench)
    await bench.user.say("/remember zqxjv")
    await bench.other.say("/remember kept")
    await shop.request(bench.user, "1002")
    await save(bench)
    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    await bench.sees(bench.user, "Erased.")
    await shop.request(bench.user, "1001")  # The bot knows their name again.
    if old_format:
        await as_first_release(bench)
    await go_back(bench)
    assert [fact.text for fact in await bench.rows(Fact)] == ["kept"]
    assert [status for *_, status in await shop.ledger(bench)] == ["cancelled", "pending"]
    assert not any(b"zqxjv" in file.read_bytes() for file in bench.home.glob("sportello.db*"))
    assert bench.user.messages == []


@pytest.mark.parametrize("fault", ["another bot's", "cannot be read", "older than the backup"])
async def test_a_database_that_says_nothing_newer_leaves_a_gap(bench, tmp_path, capsys, fault):
    await shop.request((await shop.open_shop(bench, AT_ONCE)).user, "1002")
    archive.duplicate(bench.home / "sportello.db", other := tmp_path / "other.db")
    await bench.admin.tap("Approve")
    await save(bench)
    await bench.stop()
    if fault == "another bot's":
        stranger = await shop.open_shop(BotHarness(tmp_path / "stranger"))
        await shop.request(stranger.user, "1001")
        await stranger.stop()
        other = stranger.home / "sportello.db"
    elif fault == "cannot be read":
        other.write_bytes(other.read_bytes()[:10000])
    shutil.copy(other, bench.home / "sportello.db")
    await go_back(bench)
    assert fault in capsys.readouterr().out
    assert await shop.ledger(bench) == [("1002", "60.00", "approved")]
    assert await gaps(bench) == [archive.read_manifest(tmp_path / "saved.zip").taken_at]


async def test_the_first_releases_database_is_carried_over(bench):
    bench.home.mkdir()
    database = shutil.copy(FOLDER / "460f9d0/sportello.db", bench.home)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE refunds SET status = 'paid' WHERE order_id = '2001'")
    await go_back(bench, FOLDER / "460f9d0/backup.zip")
    assert [status for *_, status in await shop.ledger(bench)] == ["paid", "pending", "paid"]
    assert await gaps(bench) == [None]
