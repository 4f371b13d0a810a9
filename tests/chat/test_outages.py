"""The admins hear of a lasting failure once, and again when it ends."""

from functools import partial

import pytest

from bot.chat.alerts import outage_alerts
from bot.cli import home
from bot.outages import Dependency
from bot.runtime.recovery import faults
from bot.store.notifications import OUTAGES
from bot.store.tables import Outage, Outgoing
from tests.support.bench import BotHarness
from tests.support.stopped_clock import stopped_clock

CAUSE = "The mail server refused the connection."


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch):
    monkeypatch.setattr(outage_alerts, "CHECK_SECONDS", 0.05)
    report = outage_alerts._report

    async def observed(db):
        wait = await report(db)
        db.hub.publish("looked")
        return wait

    monkeypatch.setattr(outage_alerts, "_report", observed)


def texts(actor):
    return [message.text for message in actor.messages]


async def fail(bench, service="Carrier", *, after_seconds=0, **more):
    await bench.pass_time(seconds=after_seconds)
    bench.db.outages.failed(service, CAUSE, **more)


async def test_a_passing_failure_is_in_the_status_but_alerts_nobody(bench):
    await bench.start()
    await fail(bench)
    await fail(bench, after_seconds=5)
    await bench.admin.say("/status")
    assert CAUSE in texts(bench.admin)[-1]
    bench.db.outages.succeeded("Carrier")
    await bench.admin.say("/status")
    assert CAUSE not in texts(bench.admin)[-1]
    assert texts(bench.second_admin) == []


async def test_an_outage_is_told_once_through_a_restart_and_so_is_its_end(bench):
    await bench.start()
    await fail(bench)
    await fail(bench, after_seconds=31)
    await bench.sees(bench.admin, CAUSE)
    await bench.restart()
    await fail(bench, after_seconds=600, lasting=True)
    bench.db.outages.succeeded("Carrier")
    await bench.sees(bench.admin, "works again, after 11 minutes")
    assert len(texts(bench.admin)) == 2
    assert texts(bench.user) == []


async def stored(*benches):
    """Wait until each process has begun and finished a look at its outages."""
    for bench in benches:
        for _ in range(2):
            with bench.db.hub.subscribe("looked") as looked:
                bench.db.hub.publish(OUTAGES)
                await looked.wait()


async def reported(bench):
    await stored(bench)
    await bench.channel.settle()


async def test_a_service_that_flaps_has_one_long_outage(bench):
    await bench.start()
    with stopped_clock():
        for _ in range(20):
            await fail(bench, after_seconds=60, lasting=True)
            await reported(bench)
            bench.db.outages.succeeded("Carrier")
            await reported(bench)
    assert [text[0] for text in texts(bench.second_admin)] == ["⚠", "✅", "⚠", "✅", "⚠"]
    assert "works at the moment" in await bench.admin.say("/status")
    await bench.pass_time(minutes=10)
    await bench.until(lambda: len(texts(bench.second_admin)) == 6)
    assert "works again, after 17 minutes" in texts(bench.second_admin)[-1]


async def test_an_outage_is_closed_after_a_day_without_a_failure(bench):
    await bench.start()
    bench.db.outages.failed("Carrier", CAUSE, lasting=True)
    await bench.sees(bench.admin, CAUSE)
    await bench.restart()
    await bench.pass_time(days=1)
    await bench.sees(bench.admin, "no error for a day")
    assert not await bench.rows(Outage) and CAUSE not in await bench.admin.say("/status")


async def test_a_plugin_that_goes_on_failing_in_many_ways_is_not_closed(bench):
    await bench.start()
    for _ in range(2):
        for line in range(faults.MAX_CAUSES + 1):
            faults.Faults(bench.db.outages).failed(faults.PLUGIN, "the tool", f"Line {line}.")
        await reported(bench)
        await bench.pass_time(hours=20)
    await reported(bench)
    assert [text[0] for text in texts(bench.second_admin)] == ["⚠"] * faults.MAX_CAUSES


async def test_an_outage_is_closed_when_its_service_is_no_longer_set_up(bench):
    await bench.start()
    await fail(bench, Dependency.EMAIL, lasting=True)
    await bench.sees(bench.admin, CAUSE)
    await bench.restart()
    await bench.sees(bench.admin, "Email is no longer set up")
    assert not await bench.rows(Outage)


@pytest.fixture
async def two(bench, postgres, monkeypatch):
    monkeypatch.setattr(home, "database", partial(home.database, lock_mode="webhooks"))
    bench.database_url = postgres.database()
    other = BotHarness(bench.home, bench.database_url)
    await bench.start()
    await other.start()
    await bench.until(lambda: bench.db.assignment.node_count == other.db.assignment.node_count == 2)
    yield bench, other
    await other.stop()


async def told(bench):
    admin_chat = (await bench.rows(Outgoing))[0].chat_id
    return [row.text[0] for row in await bench.rows(Outgoing) if row.chat_id == admin_chat]


async def test_two_processes_share_an_outage_until_both_have_recovered(two):
    for each in two:
        each.db.outages.failed("Carrier", CAUSE, lasting=True)
    await stored(*two)
    two[0].db.outages.succeeded("Carrier")
    await stored(*two)
    assert await told(two[0]) == ["⚠"]
    two[1].db.outages.succeeded("Carrier")
    await stored(*two, *two)
    assert await told(two[0]) == ["✅"]  # It has replaced the unsent alert.


async def test_two_processes_report_once_an_outage_that_neither_could_store(two):
    for each in two:
        each.db.outages.failed("Carrier", CAUSE, lasting=True)
    for each in two:
        each.db.outages.succeeded("Carrier")
    await stored(*two)
    assert await told(two[0]) == ["✅"]


async def test_a_process_takes_over_the_outage_of_one_that_has_stopped(two):
    bench, other = two
    other.db.outages.failed("Carrier", CAUSE, lasting=True)
    await stored(other, bench)
    assert not bench.db.outages.failing
    await other.stop()
    await bench.pass_time(seconds=outage_alerts.STILL_FAILING.total_seconds())
    await bench.until(lambda: "Carrier" in bench.db.outages.failing)
    bench.db.outages.succeeded("Carrier")
    await bench.sees(bench.admin, "Carrier works again")


async def test_an_error_in_a_background_service_ends_nothing_else(bench, monkeypatch):
    attempts = []

    async def update_cards(_):
        attempts.append(1)
        if len(attempts) == 1:
            raise KeyError

    monkeypatch.setattr("bot.shop.refunds.reconcile.Reconciler._update_cards", update_cards)
    await bench.start()
    await bench.sees(bench.admin, "KeyError")
    await bench.until(lambda: len(attempts) > 1)
    assert await bench.user.say("Hello") == "Fine."
