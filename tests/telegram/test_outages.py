"""The admins hear of lasting trouble with Telegram or the webhook, and of its end."""

import time
from datetime import timedelta

import pytest
from sqlalchemy import select

from bot import clock
from bot.channels.telegram import receiver, registration
from bot.errors import OperatorError
from bot.store.tables import Outage

HOOK = "https://shop.example/telegram"
RIVAL = "Conflict: terminated by other getUpdates request"


@pytest.fixture(autouse=True)
def quick(monkeypatch, unpaced):
    monkeypatch.setattr(registration, "CHECK_SECONDS", 0.02)
    monkeypatch.setattr(receiver, "POLL_SECONDS", 0)
    monkeypatch.setattr("bot.retry.delay", lambda *_: 0.02)


@pytest.fixture
async def hooked(closed, api):
    async with closed.serving(webhook_url=HOOK):
        await more_calls(api, "getWebhookInfo")
        yield closed


async def more_calls(api, method, count=3):
    wanted = len(api.called(method)) + count
    await api.until(lambda: len(api.called(method)) >= wanted)


async def last_half_a_minute(office):
    await office.api.until(lambda: office.db.outages.failing)
    clock.offset += timedelta(seconds=31)


async def stored(office):
    async with office.db.read() as tx:
        return list(await tx.scalars(select(Outage.cause)))


async def test_a_passing_failure_alerts_nobody(office, api, admin):
    await api.fail("getUpdates", times=2).reached.wait()
    await more_calls(api, "getUpdates", 4)
    assert not office.db.outages.failing and admin.texts == []


async def test_failing_polls_are_an_outage(office, api, admin):
    fault = api.fail("getUpdates", times=9999)
    await last_half_a_minute(office)
    await admin.expect(r"(?s)Telegram is not working.*Bad Gateway")
    fault.end()
    await admin.expect("works again")
    assert len(admin.texts) == 2 and await stored(office) == []


async def test_good_polls_do_not_hide_failing_sends(office, api, admin, ann):
    fault = api.fail("sendMessage", times=9999, when=lambda params: params["chat_id"] == ann.id)
    await office.send(ann, "hello")
    await last_half_a_minute(office)
    await admin.expect("Messages cannot be sent")
    await more_calls(api, "getUpdates")
    assert len(admin.texts) == 1
    fault.end()
    await admin.expect("works again")


async def test_an_outage_at_the_start_is_told_afterwards(closed, api, admin):
    fault = api.fail("getMe", times=9999)
    async with closed.serving():
        await last_half_a_minute(closed)
        await more_calls(api, "getMe")
        fault.end()
        await admin.expect(r"(?s)works again.*Bad Gateway")


async def test_a_second_poller_is_one_outage_although_polls_succeed_in_between(office, api, admin):
    for _ in range(4):
        await api.fail("getUpdates", 409, RIVAL).reached.wait()
        await more_calls(api, "getUpdates")
        clock.offset += timedelta(seconds=20)
    await admin.expect("Another program is polling")
    assert len(admin.texts) == 1
    clock.offset += timedelta(seconds=20)
    await admin.expect("works again")


async def test_a_polling_bot_reports_the_webhook_that_it_removes(office, api, admin):
    api.webhook = "theirs"
    await admin.expect("A webhook was taking")
    await api.until(lambda: not (api.webhook or office.db.outages.failing))


async def test_a_revoked_token_is_stored_and_told_at_the_next_start(closed, api, admin):
    with pytest.raises(OperatorError, match="revoked"):
        async with closed.serving():
            await more_calls(api, "getUpdates")
            api.token = "4242:new"
            await closed.task
    assert await stored(closed) == ["The bot's token was revoked."]
    async with closed.serving():
        await admin.expect(r"(?s)works again.*revoked")


async def test_a_removed_webhook_is_set_again(hooked, api, admin):
    api.webhook = False
    await admin.expect(r"(?s)The webhook works again.*removed the webhook")
    assert api.webhook and api.webhook_info["url"] == HOOK


async def test_a_repointed_webhook_is_taken_back_only_once(hooked, api, admin):
    api.webhook_info["url"] = theirs = "https://other.example/s3cret"
    await admin.expect(r"(?s)works again.*pointed the webhook at other\.example")
    assert api.webhook_info["url"] == HOOK
    api.webhook_info["url"] = theirs
    await admin.expect(r"(?s)not working.*has again pointed")
    clock.offset += timedelta(hours=1)
    await more_calls(api, "getWebhookInfo")
    assert api.webhook_info["url"] == theirs and "s3cret" not in str(admin.texts)
    api.webhook = False
    await admin.expect("works again")


async def test_failing_deliveries_are_an_outage(hooked, api, admin, ann):
    ours, api.webhook = api.webhook, "another-secret"
    ann.say("hello")
    api.webhook_info |= {"last_error_date": int(time.time()), "last_error_message": "403 Forbidden"}
    await api.until(lambda: api.webhook == ours)
    api.webhook_info = {"url": HOOK}  # Setting the webhook may clear the error.
    await last_half_a_minute(hooked)
    await admin.expect(r"(?s)The webhook is not working.*403 Forbidden")
    api.updates.clear()
    await admin.expect("works again")


async def test_an_old_delivery_error_is_no_outage(hooked, api, ann):
    ann.say("hello")
    api.webhook_info |= {"last_error_date": int(time.time()) - 3600, "last_error_message": "Old"}
    await more_calls(api, "getWebhookInfo")
    assert not hooked.db.outages.failing


async def test_a_lone_process_keeps_its_chats_while_it_cannot_check_the_webhook(hooked, api, admin):
    fault = api.fail("getWebhookInfo", times=9999)
    await last_half_a_minute(hooked)
    await admin.expect("The connection to Telegram is not working")
    fault.end()
    await admin.expect("works again")
    assert len(api.called("getMe")) == 1
