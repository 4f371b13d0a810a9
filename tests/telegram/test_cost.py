"""What one turn asks of the database, from Telegram's update to the recorded delivery."""

import asyncio

import pytest

from tests.support.statements import statements
from tests.telegram.conftest import ChannelHarness

pytestmark = pytest.mark.sqlite


@pytest.fixture
async def served(bench, api):
    await bench.start()
    harness = ChannelHarness(api, bench.db)
    harness.mailbox = bench.app.mailbox
    async with harness.serving():
        yield harness


async def turn(bench, user):
    """Return the statements of one turn, including the warm-up that follows it."""
    warmed = len(bench.model.warmed)
    with statements() as seen:
        user.say("Hello")
        await user.expect("Fine.")
        while not (  # noqa: ASYNC110
            len(bench.model.warmed) > warmed and any("DELETE FROM outbox" in sql for sql in seen)
        ):
            await asyncio.sleep(0.01)
    return seen


async def test_a_plain_turn_takes_at_most_20_statements(bench, served, ann):
    await turn(bench, ann)
    seen = await turn(bench, ann)
    assert len(seen) <= 20, "\n\n".join(seen)


async def test_another_chats_unsent_messages_are_not_read_again(bench, served, api, ann):
    await turn(bench, ann)
    hung = api.hold("sendMessage")
    await served.send(api.user(12, "Bob"), *map(str, range(940)))
    await hung.reached.wait()
    reads = [sql for sql in await turn(bench, ann) if sql.startswith("SELECT") and "outbox" in sql]
    assert len(reads) == 1 and "LIMIT" in reads[0]
    hung.end()
