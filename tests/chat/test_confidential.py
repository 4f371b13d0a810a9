"""Tools' arguments and results are for admins, and old messages go with the retention time."""

from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import update

from bot.api import Flow, tool, workflow
from bot.chat.privacy.purge import purge
from bot.clock import now
from bot.store.tables import Conversation, Outgoing
from bot.store.user_data import ErasureScope
from tests.support.scripted import calls


@tool(read_only=True)
def record(key: str) -> str:
    """Read a patient's record."""
    if key == "secret-broken":
        raise ValueError("secret error")
    return "secret diagnosis"


@workflow(command="Results", private=False)
def results(flow: Flow):
    flow.call(record, key="secret-key")
    flow.ask("Date of birth?")
    return "That is not the date."


@pytest.fixture
async def bot(bench):
    bench.agent(tools=["record"])
    return await bench.start(record, results)


@pytest.mark.parametrize(
    ("who", "in_group", "details"),
    [("user", False, False), ("admin", True, False), ("admin", False, True)],
)
async def test_only_an_admin_in_confidence_sees_a_traces_details(bot, who, in_group, details):
    actor = bot.in_group(getattr(bot, who)) if in_group else getattr(bot, who)
    await actor.say("/results")
    await actor.say("1 May")
    trace = await actor.say("/trace")
    assert all(words in trace for words in ("call record", "Date of birth?", "1 May", "not the"))
    assert ("secret" in trace) == details


async def test_a_users_trace_export_and_transcript_hold_no_tool_data(bot):
    bot.model.replies = [
        calls(("record", {"key": "secret-a"}), ("record", {"key": "secret-broken"}))
    ]
    await bot.user.say("Look")
    trace = await bot.user.say("/trace")
    assert "[ok]" in trace and "[error]" in trace and "secret" not in trace
    await bot.execute(update(Conversation).values(summary="secret summary"))
    await bot.user.say("/export")
    content = bot.user.messages[-1].file.content
    assert "Look" in content and "Fine." in content and "secret" not in content
    await bot.user.say("/human")
    assert "secret" not in bot.admin.messages[-1].text


async def expire_all(bench):
    await bench.db.write_with_retry(
        partial(purge, scope=ErasureScope(before=now() + timedelta(seconds=1)))
    )
    return "\n".join(row.text for row in await bench.rows(Outgoing))


async def test_retention_erases_an_answered_hand_off_which_goes_on_working(bot):
    await bot.user.say("/human")
    await bot.user.say("old trouble")
    message = bot.admin.messages[-1].id
    assert "old trouble" in await expire_all(bot)
    await bot.admin.say("old answer", reply_to=message)
    stored = await expire_all(bot)
    assert "old" not in stored and "User 10" not in stored
    await bot.admin.say("New answer", reply_to=message)
    assert bot.user.messages[-1].text == "👤 New answer"
    await expire_all(bot)
    assert "the bot again" in await bot.user.tap("Back to the bot")


async def test_retention_erases_what_a_blocked_chat_never_got(bot):
    await bot.user.say("/human")
    await bot.app.mailbox.unreachable(bot.user.chat_key, "blocked")
    await bot.admin.say("old answer", reply_to=bot.admin.messages[-1].id)
    await bot.admin.tap("Hand back")
    assert await expire_all(bot) == ""
