"""A tool that raises `Later` is called again by the bot itself, and its run can be stopped."""

import pytest

from bot.api import Flow, Later, tool, workflow
from bot.runtime import timers
from bot.store.tables import Run, Step, Timer
from tests.chat.test_forgetting import erase


@pytest.fixture(params=[False, True], ids=["free", "approved"])
async def bot(bench, request):
    """The user's run is waiting for a parcel, which is checked once an hour."""
    bench.checks, bench.approved = [], request.param

    @tool(repeatable=True, needs_approval=request.param)
    def find_parcel() -> str:
        """Ask the courier."""
        bench.checks.append(None)
        if len(bench.checks) < 3:
            raise Later(3600)
        return "It has arrived."

    @workflow(command="Follow a parcel")
    def parcel(flow: Flow) -> str:
        return flow.call(find_parcel)

    await bench.start(find_parcel, parcel)
    await bench.user.say("/parcel")
    if request.param:
        await bench.admin.tap("Approve")
    return bench


async def test_the_tool_is_called_again_with_no_message_from_anyone(bot):
    await bot.pass_time(minutes=59)
    assert len(bot.checks) == 1
    await bot.pass_time(minutes=1)
    assert len(bot.checks) == 2
    await bot.restart()
    await bot.pass_time(hours=1)
    assert bot.user.messages[-1].text == "It has arrived."


async def test_stop_ends_the_wait(bot):
    assert await bot.user.say("/stop") == "Stopped."
    await bot.pass_time(days=1)
    assert len(bot.checks) == 1
    assert [step.state for step in await bot.rows(Step)] == ["unknown"]
    assert any("check whether it took effect" in x.text for x in bot.admin.messages) == bot.approved


async def test_forget_ends_the_wait(bot):
    await erase(bot, bot.user)
    await bot.pass_time(days=1)
    assert len(bot.checks) == 1 and await bot.rows(Run) == []
    assert any("check whether it took effect" in x.text for x in bot.admin.messages) == bot.approved


async def test_a_timer_that_fails_holds_up_no_other(bot):
    async with bot.db.write() as tx:
        await timers.schedule(tx, "of a later release", 1, timers.now())
    await bot.pass_time(hours=1)
    assert len(bot.checks) == 2
    assert "of a later release" in [timer.kind for timer in await bot.rows(Timer)]
