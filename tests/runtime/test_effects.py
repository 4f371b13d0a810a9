"""Code says what an agent really did, whatever its model says."""

import pytest

from bot.api import Refused, tool
from bot.llm.model import Completion, ModelError
from tests.support.scripted import Held, calls

NOTHING = "⚙️ No action was taken for this message."


@tool(repeatable=True)
def coupon(percent: int) -> str:
    """Issue a coupon."""
    if percent > 50:
        raise Refused("Too much.")
    return f"SAVE{100 // percent}"


@tool(needs_approval=True)
def gift() -> str:
    """Send a gift."""
    return "Sent"


@pytest.fixture
async def bot(bench):
    bench.agent(tools=["coupon", "gift", "calculator"])
    bench.model.default = "Issued."
    return await bench.start(coupon, gift)


@pytest.mark.parametrize(
    ("replies", "note"),
    [
        ([], NOTHING),
        ([calls(("calculator", {"expression": "1"}))], NOTHING),
        ([calls(("coupon", {"percent": 10}))], "⚙️ coupon ran."),
        ([calls(("coupon", {"percent": 90}))], "⚙️ coupon refused to act."),
        ([calls(("coupon", {"percent": 0}))], "⚙️ coupon failed."),
    ],
)
async def test_the_note_comes_with_the_reply_and_stays_out_of_the_history(bot, replies, note):
    bot.model.replies = [*replies]
    answer = await bot.user.say("A coupon?")
    assert answer == f"Issued.\n\n{note}"
    await bot.user.say("Thanks", quote=answer)
    assert "⚙️" not in str(bot.model.last) and "> Issued." in bot.model.last[-1][1]


async def test_a_capped_a_failed_and_a_stopped_reply_have_it_too(bot):
    bot.model.replies = [Completion("Issued", finish="length")]
    assert NOTHING in await bot.user.say("One")
    bot.model.replies = [calls(("coupon", {"percent": 10})), ModelError("down")]
    assert "⚙️ coupon ran." in await bot.user.say("Two")
    bot.model.replies = [held := Held("Issued")]
    await bot.user.send("Three")
    await held.started.wait()
    assert f"Issued\n\n{NOTHING}" in await bot.user.say("/stop")
    await bot.user.say("Four")
    assert "⚙️" not in str(bot.model.last)


async def test_a_declined_call_is_listed_beside_one_that_ran(bot):
    bot.model.replies = [calls(("coupon", {"percent": 10}), ("gift", {}))]
    await bot.user.say("Both")
    assert "Approve runs gift at once" in bot.admin.messages[-1].text
    await bot.admin.tap("Reject")
    assert bot.user.messages[-1].text == "⚙️ coupon ran.\n⚙️ gift was not approved, and did not run."


async def test_the_admins_see_the_note_in_a_hand_offs_transcript(bot):
    await bot.user.say("A coupon?")
    await bot.user.say("/human")
    assert "No action was taken" in bot.admin.messages[-1].text
