"""With opening hours, customers learn when a person is there, and admins sleep."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot import clock
from tests.support.shop import add_order, ledger, open_shop, request

POLICY = 'hours = "Mon-Fri 9-18"\ntime_zone = "Europe/Rome"\ncountry = "CH"\n'
ROME = ZoneInfo("Europe/Rome")


def until(written):
    return datetime.fromisoformat(written).replace(tzinfo=ROME) - clock.now()


async def at(shop, written):
    """Let the time come, and return what the first admin gets meanwhile."""
    sent = await shop.pass_time(seconds=until(written).total_seconds())
    return "\n".join(x.text for x in sent if x.chat_key == shop.admin.chat_key)


@pytest.fixture
async def shop(bench):
    clock.offset += until("2031-10-24 20:00")  # This is a Friday, before the clocks go back.
    return await open_shop(bench, POLICY, approval_hours=24)


async def test_a_hand_off_names_the_opening_and_its_reminder_waits_for_it(shop):
    assert "here from Monday 27 Oct, 09:00 CET" in await shop.user.say("/human")
    assert await at(shop, "2031-10-27 08:59") == ""
    assert "still waiting" in await at(shop, "2031-10-27 09:01")
    italian = await shop.channel.actor(12, "it").say("/human")
    assert "fino alle 18:00, e di nuovo da martedì 28 ott, 09:00 CET" in italian


async def test_a_customer_who_writes_again_after_hours_is_told_once(shop):
    await shop.user.say("/human")
    await shop.admin.tap("Answer")
    await shop.admin.say("What can I do?")
    assert "We’re closed" in await shop.user.say("It is about my lamp")
    assert await shop.user.say("The blue one") == ""


async def test_a_request_outlasts_the_weekend_and_expires_only_after_its_reminder(shop):
    assert "here from Monday" in await request(shop.user, "1002")
    assert await at(shop, "2031-10-27 08:59") == ""
    assert "order 1002" in await at(shop, "2031-10-27 09:01")
    await at(shop, "2031-10-27 16:59")
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    assert "expired" in await at(shop, "2031-10-27 17:01")


async def test_an_urgent_request_does_not_wait(shop):
    (shop.home / "policy.toml").write_text(POLICY + "undelivered = 100\n")
    await add_order(shop, "7", "10.00", delivered_on=None)
    await request(shop.user, "7")
    assert "order 7" in await at(shop, "2031-10-24 20:35")
