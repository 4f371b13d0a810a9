"""Kill -9 at each boundary, start again on the same data, and count."""

import asyncio
from contextlib import asynccontextmanager, closing
from datetime import timedelta

import pytest

from bot.clock import now
from tests.support.openai_server import Reply
from tests.support.process import EMAIL


@pytest.fixture(autouse=True)
async def started(bot):
    await bot.start()


@asynccontextmanager
async def killed_before(bot, write):
    """Make one kind of write fail as on a full disk, and kill the bot when it gets there."""
    write, _, when = write.partition(" WHEN ")
    trigger = f"CREATE TRIGGER barrier BEFORE {write} FOR EACH ROW WHEN ({when or 'true'})"
    if on_postgres := "database_url" in bot.settings:
        body = "BEGIN RAISE disk_full USING MESSAGE = 'disk is full'; END"
        bot.sql(f"CREATE FUNCTION barrier() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        bot.sql(f"{trigger} EXECUTE FUNCTION barrier()")
    else:
        # SQLite reports a full disk when a table has run out of ids.
        bot.sql("CREATE TABLE IF NOT EXISTS no_room (id INTEGER PRIMARY KEY AUTOINCREMENT)")
        bot.sql(f"REPLACE INTO no_room VALUES ({2**63 - 1})")
        bot.sql(f"{trigger} BEGIN INSERT INTO no_room VALUES (NULL); END")
    seen = len(bot.log)
    yield
    await bot.api.until(lambda: "disk is full" in bot.log[seen:])
    await bot.kill()
    bot.sql("DROP FUNCTION barrier CASCADE" if on_postgres else "DROP TRIGGER barrier")


async def recovered(bot):
    await bot.restart()
    await bot.quiet()


async def requested(person, admin, command):
    person.say(command)
    return await admin.expect(button="Approve")


@pytest.mark.sqlite
async def test_after_the_fetch(bot, api, ann):
    with closing(bot.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        update = ann.say("hello")
        await api.until(lambda: any(call.result == [update] for call in api.calls))
        await bot.kill()
    await recovered(bot)
    assert ann.texts == ["The answer."]


async def test_after_the_commit_and_before_the_confirmation(bot, api, ann):
    confirming = api.hold("getUpdates", when=lambda params: "offset" in params)
    ann.say("hello")
    await confirming.reached.wait()
    await bot.kill()
    assert api.updates
    await recovered(bot)
    assert ann.texts == ["The answer."]


async def test_after_the_confirmation_and_before_the_handling(bot, api, ann):
    async with killed_before(bot, "UPDATE ON inbox"):
        ann.say("hello")
        await api.confirmed()
    await recovered(bot)
    assert ann.texts == ["The answer."]


async def test_in_the_middle_of_a_reply_twice(bot, api, ann, model):
    model.replies += [Reply(half, hold=asyncio.Event()) for half in ("Half", "Again half")]
    ann.say("hello")
    await api.until(lambda: ann.draft == "Half")
    await bot.restart()
    await api.until(lambda: ann.draft == "Again half")
    await recovered(bot)
    assert ann.texts == ["The answer."]


async def test_between_a_send_and_its_record(bot, api, ann, model):
    sending = api.hold("sendMessage", after=True, when=lambda p: p["text"] == "The answer.")
    ann.say("hello")
    await sending.reached.wait()
    await recovered(bot)
    assert ann.texts == ["The answer.", "The answer."]  # The one place where a reply repeats.
    assert bot.sql("SELECT count(*) FROM steps") == [(1,)]


async def test_during_and_after_a_refund_decision(bot, ann, admin):
    await bot.import_orders("1002")
    ann.say("/refund 1002")
    await ann.expect("email")
    ann.say(EMAIL)
    ann.tap(await ann.expect(button="Request refund"), "Request refund")
    card = await admin.expect(button="Approve")
    async with killed_before(bot, "UPDATE ON inbox"):  # The decision's last write.
        admin.tap(card, "Approve")
        admin.tap(card, "Reject")
    assert bot.sql("SELECT verdict FROM approvals") == [("pending",)]
    async with killed_before(bot, "UPDATE ON steps WHEN new.state = 'started'"):
        await bot.start()
    assert bot.sql("SELECT verdict FROM approvals") == [("approved",)]
    await recovered(bot)
    await ann.expect("is approved")
    assert await bot.refunds() == [("1002", "60.00", "approved")]


async def test_between_a_decision_and_its_effect(bot, ann, admin):
    card = await requested(ann, admin, "/ship box")
    async with killed_before(bot, "UPDATE ON steps WHEN new.state = 'started'"):
        admin.tap(card, "Approve")
    assert bot.effects == []
    await recovered(bot)
    assert len(bot.effects) == 1
    assert "Done" in card.text


async def test_during_effects(bot, api, ann, admin):
    (bot.home / "stall").touch()
    once = await requested(ann, admin, "/ship box")
    keyed = await requested(ann, admin, "/keyed crate")
    admin.tap(once, "Approve")
    admin.tap(keyed, "Approve")
    await api.until(lambda: len(bot.effects) == 2)
    await bot.kill()
    (bot.home / "stall").unlink()
    await recovered(bot)
    assert sorted(parcel for parcel, _ in bot.effects) == ["box", "crate", "crate"]
    assert len(set(bot.effects)) == 2  # The second attempt carried the first one's key.
    assert "Unknown whether" in once.text and "Done" in keyed.text
    await admin.expect("Please check whether this took effect")
    await ann.expect("can't tell whether it went through")


async def test_a_long_outage_reminds_the_admins(bot, ann, admin):
    await requested(ann, admin, "/ship box")
    await bot.quiet()
    await bot.kill()
    bot.sql(f"UPDATE channel_heartbeats SET at = '{now() - timedelta(seconds=151):%F %T}'")
    await bot.start()
    inbox = await admin.expect("a tap may have been lost")
    await admin.open_item(inbox, 1)
    admin.tap(inbox, "Approve")
    await ann.expect("Approved and done")
