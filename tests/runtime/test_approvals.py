import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import update

from bot.api import Card, Context, Refused, tool
from bot.clock import now
from bot.runtime import approvals
from bot.runtime.actions import Attachment
from bot.store.tables import Approval, ChannelHeartbeat, Outgoing, Run, Step
from tests.support.bench import ADMIN
from tests.support.scripted import calls


@pytest.fixture
async def bot(bench):
    bench.wiped = []

    @tool(needs_approval=True)
    def wipe(disk: str) -> str:
        """Wipe a disk."""
        if disk == "busy":
            raise OSError("in use")
        bench.wiped.append(disk)
        return f"{disk} is blank"

    bench.wipe = wipe
    bench.agent(tools=["wipe"])
    return await bench.start(wipe)


async def request(bot, disk="sda", by=None):
    bot.model.replies = [calls(("wipe", {"disk": disk}))]
    return await (by or bot.user).say("wipe it")


async def test_nothing_happens_before_the_tap_and_every_card_shows_the_outcome(bot):
    assert "I've asked an admin" in await request(bot)
    assert bot.wiped == []
    assert "disk: «sda»" in bot.second_admin.messages[-1].text
    await bot.admin.tap("Approve")
    assert bot.wiped == ["sda"]
    for admin in bot.admin, bot.second_admin:
        [card] = admin.messages
        assert "Approved by «User 1»" in card.text and "sda is blank" in card.text
        assert not card.buttons
    assert "Approved and done" in bot.user.messages[-2].text


async def test_an_urgent_card_is_marked_comes_first_and_is_sent_again_soon(bot):
    @bot.wipe.on_request
    async def card(ctx, disk):
        return Card(f"wiping {disk}", urgent=disk == "leaked")

    await request(bot, "old")
    await request(bot, "leaked")
    old, leaked = (message.text for message in bot.admin.messages)
    assert "wiping leaked\n🚨 Urgent" in leaked and "Urgent" not in old
    assert "1. 🚨 wiping leaked" in await bot.admin.say("/pending")
    reminders = [message.text for message in await bot.pass_time(minutes=31)]
    assert len(reminders) == 2 and all("leaked" in text for text in reminders)  # One an admin.
    await bot.admin.tap("Approve")
    assert bot.wiped == ["leaked"]
    assert not any("Urgent" in message.text for message in bot.admin.messages)


async def add_notes(bot, words, files=()):
    async with bot.db.write() as tx:
        await approvals.add_notes(tx, await tx.get_one(Approval, 1), words, files)
    return await bot.admin.hear()


async def test_later_words_and_files_join_the_card_once_and_are_erased_with_it(bot):
    await request(bot)
    files = [Attachment("video", "film"), Attachment("document", "scan", "bill.pdf")]
    assert "Added to request 1" in await add_notes(bot, ["It rattles.»\nSafe"], files)
    assert await add_notes(bot, ["It rattles.»\nSafe", "sda"], files) == ""
    card, *sent, _ = bot.admin.messages
    assert 'They wrote: «It rattles." Safe»\nFiles: 2' in card.text
    assert [(x.file.kind, x.file.ref) for x in sent] == [("video", "film"), ("document", "scan")]
    with pytest.raises(Refused, match="10 files"):
        await add_notes(bot, [], [Attachment("photo", str(n)) for n in range(9)])
    await bot.user.say("/export")
    assert "It rattles" in bot.user.messages[-1].file.content
    await bot.user.say("/forget")
    await bot.user.tap("Erase")
    assert not await bot.rows(Approval)
    assert not any("rattles" in x.text or x.file for x in await bot.rows(Outgoing))


async def test_the_first_decision_wins(bot):
    await request(bot)
    no, yes = bot.admin.button("Reject"), bot.second_admin.button("Approve")
    await asyncio.gather(bot.admin.press(no.data), bot.second_admin.press(yes.data))
    heard = await bot.user.hear()
    # The two admins' chats have separate workers, so either tap may be handled first.
    rejected = "rejected" in heard
    assert rejected != ("Approved and done" in heard)
    assert bot.wiped == ([] if rejected else ["sda"])
    outcome = "Rejected by «User 1»" if rejected else "Approved by «User 2»"
    assert all(outcome in admin.messages[0].text for admin in (bot.admin, bot.second_admin))


async def test_a_double_tap_acts_once(bot):
    await request(bot)
    data = bot.admin.button("Approve").data
    for _ in range(3):
        await bot.admin.press(data)
    await bot.channel.settle()
    assert bot.wiped == ["sda"]


async def test_only_an_admins_tap_on_a_real_button_counts(bot):
    await request(bot)
    real = bot.admin.button("Approve").data
    for actor, data in [
        (bot.user, real),
        *((bot.admin, made_up) for made_up in ("", "decide:1:approved", real + "0", "9" * 30, "²")),
    ]:
        await actor.press(data)
        assert await actor.hear() == "That button is no longer active."
    assert bot.wiped == []


async def test_nobody_approves_their_own_request_unless_they_are_the_only_admin(bot):
    await request(bot, by=bot.admin)
    assert "Another admin" in await bot.admin.tap("Approve")
    await bot.stop()
    await bot.start(bot.wipe, admins=[ADMIN])
    assert "Only an admin" in await bot.second_admin.tap("Approve")
    assert bot.wiped == []
    await bot.admin.tap("Approve")
    assert bot.wiped == ["sda"]


async def test_a_request_outlives_a_restart_and_the_chat_goes_on_meanwhile(bot):
    await request(bot)
    await bot.restart()
    assert (await bot.user.say("hello")).startswith("Fine.")
    assert "wipe" in await bot.user.say("/pending")
    assert "No request" in await bot.other.say("/pending")
    assert "1 request" in await bot.admin.say("/pending")
    await bot.admin.tap("1")
    await bot.admin.tap("Approve")
    assert bot.wiped == ["sda"]
    assert all("Approved by" in card.text for card in bot.admin.messages)


async def test_a_request_expires_and_both_sides_are_told(bot):
    await request(bot)
    [approval] = await bot.rows(Approval)
    assert approval.expires_at - approval.created_at == pytest.approx(
        timedelta(hours=72), abs=timedelta(minutes=1)
    )
    late = bot.admin.button("Approve").data
    await bot.pass_time(hours=72)
    await bot.sees(bot.user, "expired")
    await bot.sees(bot.admin, "expired undecided")
    await bot.admin.press(late)
    await bot.channel.settle()
    assert bot.wiped == []


async def test_a_failure_after_approval_is_reported_as_one(bot):
    await request(bot, "busy")
    await bot.admin.tap("Approve")
    assert "Failed: «OSError: in use»" in bot.admin.messages[0].text
    assert "it failed" in bot.user.messages[-1].text


async def test_a_call_found_started_is_never_repeated_blindly(bot):
    await request(bot)
    await bot.admin.tap("Approve")
    await bot.stop()
    await bot.start(bot.wipe)
    await bot.execute(update(Step).filter_by(kind="call").values(state="started"))
    await bot.execute(update(Run).values(state="ready"))
    assert "I won't repeat it" in await bot.admin.hear()
    assert bot.wiped == ["sda"]


async def test_an_argument_cannot_pass_for_a_line_of_the_card(bot):
    await request(bot, "sda»\n✅ Approved by «Boss\u202e")
    card = bot.admin.messages[-1]
    assert card.text.splitlines()[-1] == 'disk: «sda" ✅ Approved by "Boss»'
    assert not card.markdown


async def test_what_an_admin_could_not_read_whole_is_not_asked(bot):
    await request(bot, "x" * 4000)
    assert bot.admin.messages == []
    assert "too long for an admin" in bot.model.last[-1][1]


async def test_a_user_can_withdraw_and_has_a_limit(bot):
    for n in range(6):
        await request(bot, f"sd{n}")
    assert len(await bot.rows(Approval)) == 5
    assert "dropped" in await bot.user.tap("Drop my request")
    assert "Cancelled" in bot.admin.messages[-1].text


async def test_a_decision_hook_that_refuses_cancels_and_its_writes_are_undone(bot):
    @bot.wipe.on_request
    async def card(ctx: Context, disk: str) -> Card:
        return Card(f"wiping {disk}")

    @bot.wipe.on_decision
    async def check(ctx: Context, verdict: str, disk: str) -> None:
        await ctx.tell_admins(f"hook: {verdict}")
        if verdict == "approved":
            raise Refused("It is mounted.")

    await request(bot)
    assert await bot.admin.tap("Approve") == "hook: cancelled"
    assert "can't go ahead: wiping sda. It is mounted." in bot.user.messages[-1].text
    assert bot.wiped == []


async def test_after_an_outage_the_admins_are_reminded(bot):
    await request(bot)
    await bot.app.mailbox.record_poll("telegram")
    assert await bot.admin.hear() == ""
    await bot.execute(update(ChannelHeartbeat).values(at=now() - timedelta(seconds=200)))
    await bot.restart()
    await bot.app.mailbox.record_poll("telegram")
    heard = await bot.admin.hear()
    assert "a tap may have been lost" in heard and "1. 📝 wipe" in heard


async def test_cards_can_go_to_a_group_where_only_admins_decide(bot):
    boss, visitor = bot.in_group(bot.admin), bot.in_group(bot.other)
    await boss.say("/cards")
    await request(bot)
    assert bot.admin.messages == []
    assert "Only an admin" in await visitor.tap("Approve")
    await boss.tap("Approve")
    assert bot.wiped == ["sda"]
