"""A plugin ends the real process, and the test starts it again as a service manager would."""

import pytest

from tests.support.fleet import Fleet

# While `armed` exists, `blow` ends the process. While `stall` exists, `linger` waits.
PLUGIN = '''
import asyncio
import os
from pathlib import Path

from bot.api import Context, Flow, tool, workflow

HOME = Path(os.environ["SPORTELLO_HOME"])


def blow() -> str:
    if (HOME / "armed").exists():
        os._exit(9)
    return "Survived."


@tool(read_only=True)
async def read_badly() -> str:
    """Crash."""
    return blow()


@tool(needs_approval=True, repeatable=True)
async def pay_badly() -> str:
    """Crash after approval."""
    return blow()


@tool(needs_approval=True)
async def decide_badly() -> str:
    """Crash while being decided."""
    return "Decided."


@decide_badly.on_decision
async def decided(ctx: Context, verdict) -> None:
    blow()


@tool(read_only=True, timeout=600)
async def linger() -> str:
    """Wait."""
    with (HOME / "effects").open("a") as effects:
        print("linger -", file=effects)
    while (HOME / "stall").exists():
        await asyncio.sleep(0.05)
    return "Lingered."


TOOLS = {"read": read_badly, "pay": pay_badly, "decide": decide_badly, "linger": linger}


@workflow(command="Do it")
def do(flow: Flow) -> str:
    return flow.call(TOOLS[flow.goal]) if flow.goal in TOOLS else blow()
'''


def arm(home):
    (home / "plugins/crashing.py").write_text(PLUGIN)
    (home / "armed").touch()


@pytest.fixture
async def bot(bot):
    arm(bot.home)
    await bot.start()
    return bot


async def crashes_twice(bot):
    assert await bot.ended() == 9
    await bot.launch()
    assert await bot.ended() == 9
    await bot.start()


@pytest.mark.parametrize("where", ["read", "workflow"])
async def test_a_run_is_set_aside_and_one_tap_tries_it_again(bot, api, ann, admin, where):
    ann.say(f"/do {where}")
    await crashes_twice(bot)
    notice = await ann.expect("set it aside", button="Try again")
    await admin.expect("crashed 2 times during (read_badly|do), for .*Ann")
    ann.say("hello")
    await ann.expect("The answer.")
    admin.say("/status")
    await admin.expect("Set aside after 2 crashes: (read_badly|do), run 1")
    (bot.home / "armed").unlink()
    ann.tap(notice, "Try again")
    await ann.expect("Survived.")
    await bot.quiet()
    assert not notice.buttons and bot.sql("SELECT * FROM risky_work") == []


async def test_a_neighbour_of_two_crashes_is_not_blamed(bot, api, ann):
    (bot.home / "stall").touch()
    ann.say("/do linger")
    await api.until(lambda: len(bot.effects) == 1)
    await bot.restart()
    await api.until(lambda: len(bot.effects) == 2)
    bob = api.user(12, "Bob")
    bob.say("/do read")
    assert await bot.ended() == 9
    (bot.home / "stall").unlink()
    await bot.launch()
    assert await bot.ended() == 9
    await bot.start()
    await bob.expect("set it aside")
    await bot.quiet()
    assert "Lingered." in ann.texts and not any("aside" in text for text in ann.texts)


async def test_a_clean_stop_is_not_a_crash(bot, api, ann):
    (bot.home / "stall").touch()
    ann.say("/do linger")
    for attempt in 1, 2:
        await api.until(lambda: len(bot.effects) == attempt)  # noqa: B023
        assert await bot.terminate() == 0
        assert bot.sql("SELECT * FROM risky_work") == []
        await bot.start()
    (bot.home / "stall").unlink()
    await ann.expect("Lingered.")


async def test_an_approved_call_stays_approved_and_is_retried_by_itself(bot, ann, admin):
    ann.say("/do pay")
    card = await admin.expect(button="Approve")
    admin.tap(card, "Approve")
    await crashes_twice(bot)
    await ann.expect("stays approved")
    await admin.expect("try it again in a minute", button="Try again")
    admin.say("/pending")
    await admin.expect("1 under way")
    found = await bot.command("doctor", status=1)
    assert "FAIL  crashes   Set aside after 2 crashes: pay_badly, run 1." in found
    await bot.terminate()
    (bot.home / "armed").unlink()
    bot.sql("UPDATE timers SET due_at = '2020-01-01 00:00:00' WHERE kind = 'retry'")
    await bot.start()
    await ann.expect("Approved and done")
    admin.say("/status")
    assert "Set aside" not in (await admin.expect("Queue")).text


async def test_a_tap_is_set_aside_and_its_request_stays_open(bot, ann, admin):
    ann.say("/do decide")
    card = await admin.expect(button="Approve")
    admin.tap(card, "Approve")
    await crashes_twice(bot)
    await admin.expect("set the tap aside")
    (bot.home / "armed").unlink()
    admin.tap(card, "Approve")
    await ann.expect("Approved and done")


async def test_an_expiry_whose_hook_crashes_is_put_off(bot, ann, admin):
    ann.say("/do decide")
    await admin.expect(button="Approve")
    await bot.terminate()
    bot.sql("UPDATE timers SET due_at = '2020-01-01 00:00:00' WHERE kind = 'approval_expiry'")
    await bot.launch()
    await crashes_twice(bot)
    await admin.expect("put it off until tomorrow")
    admin.say("/status")
    await admin.expect("Put off after 2 crashes")


CRASHING_CHECK = """
import os

from bot.api import workflow


@workflow(command="Never shown", available=lambda session: os._exit(9))
def hidden(flow):
    return "Shown."
"""


async def test_an_availability_check_that_crashes_is_disabled_until_it_changes(bot, ann, admin):
    await bot.terminate()
    (plugin := bot.home / "plugins/checking.py").write_text(CRASHING_CHECK)
    await bot.launch()
    await crashes_twice(bot)
    await admin.expect("checking.py, line 7: available= of the workflow hidden crashed the bot")
    ann.say("/help")
    assert "/hidden" not in (await ann.expect("/do")).text
    plugin.write_text(CRASHING_CHECK.replace("os._exit(9)", "True"))
    await bot.restart()
    await admin.expect("no longer fails")
    ann.say("/hidden")
    await ann.expect("Shown.")


async def test_the_processes_of_a_fleet_count_crashes_together(
    tmp_path, api, model, ann, admin, postgres
):
    settings = {"admins": admin.id, "access": "open", "database_url": postgres.database()}
    async with Fleet(tmp_path / "home", api, 3, model=model.url, **settings) as fleet:
        arm(tmp_path / "home")
        await fleet.start()
        ann.say("/do read")
        await ann.expect("set it aside")
        await admin.expect("crashed 2 times")
        ann.say("hello")
        await ann.expect("The answer.")
        assert [each.process.returncode for each in fleet.bots].count(9) == 2
