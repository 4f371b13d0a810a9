"""The old machine goes on after the backup. The new one must repeat none of that blindly."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import update

from bot.api import Flow, tool, workflow
from bot.cli.backup import back_up
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.clock import now
from bot.store.connect import open_database
from bot.store.tables import Approval, Outgoing, Person, Verdict
from tests.support import shop
from tests.support.bench import ADMIN, BotHarness
from tests.support.stripe_server import StripeServer

pytestmark = pytest.mark.sqlite

WARNING = "Restored from a backup"
AT_ONCE = "wait_for_goods = false\n"
AUTOMATIC = AT_ONCE + '[automatic]\nup_to = 100\ncurrency = "EUR"\n'


@pytest.fixture
async def stripe(monkeypatch):
    async with StripeServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.add_payment("pi_1", 12000)
        yield server


@pytest.fixture
def save(bench, tmp_path):
    return lambda: asyncio.to_thread(back_up, Settings(home=bench.home), tmp_path / "saved.zip")


@pytest.fixture
async def take_over(bench, tmp_path):
    """Stop the old bot, and start the backup in a new folder. The phones are the same."""
    benches = [bench]

    async def start(*things):
        old, new = benches[-1], BotHarness(tmp_path / f"new{len(benches)}")
        await old.stop()
        benches.append(new)
        settings = Settings(home=new.home)
        await asyncio.to_thread(restore, settings, tmp_path / "saved.zip", replace=False)
        new.channel.screen = dict(old.channel.screen)
        await new.start(*things)
        await new.channel.settle()
        return new

    yield start
    await benches[-1].stop()


async def approve_while_stopped(bench):
    """The tap is committed, and its effect has not begun."""
    [approval] = await bench.rows(Approval)
    await bench.stop()
    async with open_database(bench.home / "sportello.db") as db, db.write() as tx:
        admin = await tx.get_one(Person, ADMIN)
        await bench.app.services.approvals.decide(tx, approval.id, admin, Verdict.APPROVED)


async def store_while_stopped(bench, sending):
    await bench.stop()
    await sending
    await bench.db.close()


def parcels():
    shipped = []

    @tool(needs_approval=True)
    async def ship() -> str:
        """Ship it."""
        shipped.append(1)
        return "gone"

    @workflow(command="Send")
    def send(flow: Flow) -> None:
        flow.call(ship)

    return shipped, (ship, send)


async def test_the_old_card_still_shows_who_paid_and_the_new_one_warns(bench, save, take_over):
    await shop.approve(await shop.open_shop(bench, AT_ONCE), "1002")
    await save()
    await bench.admin.tap("Mark paid")
    paid = bench.admin.messages[-1]
    assert "Mark paid: «User 1»" in paid.text

    new = await take_over()
    for admin in new.admin, new.second_admin:
        lead, card = admin.messages[-2:]
        assert "I was restored" in lead.text and WARNING in card.text and card.buttons
    await new.admin.say("/pending")
    await new.admin.tap("1")  # This writes a task's text afresh.
    assert WARNING in shop.last(new.admin)
    await new.admin.tap("Mark paid")
    assert paid in new.admin.messages and WARNING not in shop.last(new.admin)
    assert await shop.ledger(new) == [("1002", "60.00", "paid")]


async def test_a_request_gets_its_time_again_and_passes_its_warning_on(bench, save, take_over):
    await shop.request((await shop.open_shop(bench)).user, "1002")
    old_button = bench.admin.button("Approve")
    await bench.stop()
    async with open_database(bench.home / "sportello.db") as db, db.write() as tx:
        await tx.execute(update(Approval).values(expires_at=now() - timedelta(days=1)))
    await save()

    new = await take_over()
    assert WARNING in shop.card(new.admin)
    await new.admin.press(old_button.data)
    task = await new.admin.hear()
    assert task.startswith("To do") and WARNING in task
    await shop.request(new.user, "1001")
    assert WARNING not in shop.card(new.admin)


async def test_a_tap_in_the_inbox_approves_nothing(bench, save, take_over):
    shipped, things = parcels()
    await (await bench.start(*things)).user.say("/send")
    await store_while_stopped(bench, bench.admin.press(bench.admin.button("Approve").data))
    await save()
    await bench.restart()
    await bench.channel.settle()
    assert shipped == [1]

    new = await take_over(*things)
    assert shipped == [1] and WARNING in shop.last(new.admin)


async def test_an_approved_effect_is_reported_as_unknown(bench, save, take_over):
    shipped, things = parcels()
    await (await bench.start(*things)).user.say("/send")
    await approve_while_stopped(bench)
    await save()

    new = await take_over(*things)
    assert shipped == []
    assert "can't tell whether it went through" in shop.last(new.user)
    assert "Unknown whether it took effect" in shop.card(new.admin)


@pytest.mark.parametrize("paid_since", [True, False])
async def test_an_approved_refund_is_paid_once(bench, stripe, save, take_over, paid_since):
    await shop.change_order(await shop.open_shop(bench, AT_ONCE), "1002", payment_id="pi_1")
    await shop.request(bench.user, "1002")
    await approve_while_stopped(bench)
    await save()
    if paid_since:
        await bench.restart()
        await bench.channel.settle()
        stripe.idempotency_keys.clear()

    new = await take_over()
    assert stripe.refunded("pi_1") == 6000
    assert await shop.ledger(new) == [("1002", "60.00", "paid")]


async def test_an_automatic_refund_that_the_backup_missed_waits(bench, stripe, save, take_over):
    await shop.change_order(await shop.open_shop(bench, AUTOMATIC), "1002", payment_id="pi_1")
    await shop.quote(bench.user, "1002")
    await store_while_stopped(bench, bench.user.press(bench.user.button("Request refund").data))
    await save()
    await bench.restart()
    await bench.channel.settle()
    assert stripe.refunded("pi_1") == 6000

    new = await take_over()
    assert "send it again" in shop.last(new.user) and await shop.ledger(new) == []
    await shop.request(new.user, "1002")
    await new.admin.tap("Approve")
    assert stripe.refunded("pi_1") == 6000 and shop.last(new.admin).startswith("To do")


async def test_a_run_under_way_is_stopped_and_its_person_told(bench, save, take_over):
    begun, calls = asyncio.Event(), []
    finish = asyncio.Event()

    @tool(repeatable=True)
    async def note() -> None:
        """Take note."""
        calls.append(1)
        begun.set()
        await finish.wait()

    @workflow(command="Note")
    def noting(flow: Flow) -> None:
        flow.call(note)

    await (await bench.start(note, noting)).user.send("/noting")
    await begun.wait()
    await save()
    finish.set()

    new = await take_over(note, noting)
    assert calls == [1] and "send it again" in shop.last(new.user)


async def test_a_question_that_was_open_is_closed(bench, save, take_over):
    await shop.quote((await shop.open_shop(bench)).user, "1002")
    button = bench.user.button("Request refund")
    await save()
    new = await take_over()
    assert not new.user.messages[-1].buttons and "restored" not in shop.last(new.user)
    await new.user.press(button.data)
    assert "no longer active" in await new.user.hear()
    assert await shop.ledger(new) == []


async def test_buttons_sent_after_the_backup_come_to_mean_nothing(bench, save, take_over):
    await shop.open_shop(bench)
    await save()
    buttons, machine = [], bench
    for order in "1002", "1001", "1002":  # The same backup, restored twice.
        await shop.request(machine.user, order)
        messages = {row.id for row in await machine.rows(Outgoing)}
        for earlier in buttons:
            assert int(earlier.partition(":")[0]) not in messages
            await machine.admin.press(earlier)
            await machine.admin.hear()
        assert [status for *_, status in await shop.ledger(machine)] == ["pending"]
        buttons.append(machine.admin.button("Approve").data)
        machine = await take_over()


async def test_an_invitation_that_was_used_since_is_dead(bench, save, take_over):
    await bench.start(access="invite")
    code = (await bench.admin.say("/invite")).partition("?start=")[2][:32]
    await save()
    await bench.user.say(f"/start {code}")

    new = await take_over()
    await new.other.say(f"/start {code}")
    roles = [{each.id: each.role for each in await b.rows(Person)} for b in (bench, new)]
    await bench.db.close()
    assert (roles[0][10], roles[1][11]) == ("member", "stranger")
