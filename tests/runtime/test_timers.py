"""A tool that raises `Later` is called again by the bot itself, and its run can be stopped."""

from datetime import timedelta

import pytest

from bot.api import Flow, Later, tool, workflow
from bot.runtime import timers
from bot.store.tables import Run, Step, Timer
from tests.chat.test_forgetting import erase


@pytest.fixture(params=[False, True], ids=["free", "approved"])
async def bot(bench, request):
    """The user's run is waiting for a parcel, which is checked once an hour."""
    bench.checks, bench.approved, bench.asks_next = [], request.param, False

    @tool(repeatable=True, needs_approval=request.param)
    def find_parcel() -> str:
        """Ask the courier."""
        bench.checks.append(None)
        if len(bench.checks) < 3:
            raise Later(3600)
        return "It has arrived."

    @workflow(command="Follow a parcel")
    def parcel(flow: Flow) -> str:
        result = flow.call(find_parcel)
        return flow.ask("Which door?") if bench.asks_next else result

    @workflow(command="Leave a note")
    def note(flow: Flow) -> str:
        return flow.ask("Which words?")

    await bench.start(find_parcel, parcel, note)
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
    assert ("asked an admin to check" if bot.approved else "Stopped.") in await bot.user.say(
        "/stop"
    )
    await bot.pass_time(days=1)
    assert len(bot.checks) == 1
    assert [step.state for step in await bot.rows(Step)] == ["unknown"]
    assert any("check whether it took effect" in x.text for x in bot.admin.messages) == bot.approved


async def test_stop_leaves_the_wait_alone_while_there_is_something_else_to_stop(bot):
    await bot.user.say("/note")
    assert await bot.user.say("/stop") == "Stopped."
    await bot.pass_time(hours=1)
    assert len(bot.checks) == 2


async def test_the_user_hears_of_the_wait_once_and_can_look_it_up(bot):
    await bot.pass_time(hours=1)
    [notice] = [x.text for x in bot.user.messages if "when it is done" in x.text]
    assert ("is approved" in notice) == bot.approved
    assert "waiting to try again" in await bot.user.say("/trace")
    assert ("•" in await bot.user.say("/pending")) == bot.approved
    assert ("1 under way" in await bot.admin.say("/pending")) == bot.approved
    if bot.approved:
        await bot.admin.tap("1")
        assert bot.admin.messages[-1].text.endswith("Under way…")


async def test_a_woken_workflow_says_that_its_question_replaces_the_open_one(bot):
    bot.asks_next = True
    await bot.pass_time(hours=1)
    await bot.user.say("/note")
    await bot.pass_time(hours=1)
    dropped, asked = bot.user.messages[-2:]
    assert "no longer waiting" in dropped.text and asked.text == "Which door?"


def test_the_shortest_wait_is_a_second():
    earliest = timers.now() + timedelta(seconds=1)
    assert Later(0).retry_at >= earliest and Later(-5).retry_at >= earliest


@pytest.mark.parametrize("wait", [timedelta(seconds=2), "2", float("nan"), 1e12])
async def test_an_impossible_wait_is_the_tools_error(bench, wait):
    @tool(repeatable=True, needs_approval=True)
    def print_label() -> str:
        """Print a label."""
        raise Later(wait)

    @workflow(command="Print a label")
    def label(flow: Flow) -> None:
        flow.call(print_label)

    await bench.start(print_label, label)
    await bench.user.say("/label")
    await bench.admin.tap("Approve")
    assert (await bench.rows(Step))[0].state == "error"
    assert "⚠️" in bench.admin.messages[-1].text


async def test_forget_ends_the_wait(bot):
    await erase(bot, bot.user)
    await bot.pass_time(days=1)
    assert len(bot.checks) == 1 and await bot.rows(Run) == []
    assert any("check whether it took effect" in x.text for x in bot.admin.messages) == bot.approved


async def test_a_timer_that_fails_is_reported_and_holds_up_no_other(bot):
    async with bot.db.write() as tx:
        await timers.schedule(tx, "of a later release", 1, timers.now())
    await bot.pass_time(hours=1)
    assert len(bot.checks) == 2
    assert any("KeyError" in message.text for message in bot.admin.messages)
    assert "of a later release" in [timer.kind for timer in await bot.rows(Timer)]
