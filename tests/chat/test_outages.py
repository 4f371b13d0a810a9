"""The admins hear of a lasting failure once, and again when it ends."""

from bot.outages import Dependency

CAUSE = "The mail server refused the connection."


def texts(actor):
    return [message.text for message in actor.messages]


async def fail(bench, *, after_seconds=0, **more):
    await bench.pass_time(seconds=after_seconds)
    bench.db.outages.failed(Dependency.EMAIL, CAUSE, **more)


async def test_a_passing_failure_is_in_the_status_but_alerts_nobody(bench):
    await bench.start()
    await fail(bench)
    await fail(bench, after_seconds=5)
    await bench.admin.say("/status")
    assert CAUSE in texts(bench.admin)[-1]
    bench.db.outages.succeeded(Dependency.EMAIL)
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
    bench.db.outages.succeeded(Dependency.EMAIL)
    await bench.sees(bench.admin, "works again, after 11 minutes")
    assert len(texts(bench.admin)) == 2
    assert texts(bench.user) == []
