"""What every channel must do. The customer and the admin both talk to the bot over HTTP."""

import json

import pytest

from bot.shop.orders.samples import EMAIL
from bot.shop.tables import Refund
from bot.store.chat_key import PUBLIC_CHANNELS
from bot.store.tables import Approval, Run, StoredFile
from tests.support.files import picture
from tests.support.telegram_customer import contents

TORN, LABEL = picture("red"), picture("blue")


async def refund_with_a_photo(desk):
    """Return the admin's card, once the customer has heard the verdict."""
    customer, admin = desk.customer, desk.admin
    await customer.say(f"/refund 1003 {EMAIL}")
    await desk.tap("Faulty")
    await desk.sees("what went wrong")
    await customer.send_photo(TORN, "Torn")
    await desk.sees("Got it")
    await desk.tap("Done")
    await desk.tap("Request refund")
    assert contents(desk.api, await admin.expect("Photo for")) == TORN
    admin.tap(card := await admin.expect("«Torn»", button="Approve"), "Approve")
    await desk.sees("is approved")
    await desk.quiet()
    assert [(x.order_id, str(x.amount)) for x in await desk.rows(Refund)] == [("1003", "45.00")]
    return card


async def has_a_file(desk):
    await desk.until(desk.customer.files)
    return (await desk.customer.files())[-1]


async def test_a_refund_with_a_photo_and_then_forgetting_it(desk):
    card = await refund_with_a_photo(desk)
    assert PUBLIC_CHANNELS.get(desk.channel, "(id 11)") in card.text
    assert await desk.count("is approved") == 1

    await desk.customer.say("/export")
    exported = json.loads(await has_a_file(desk))
    assert "Torn" in json.dumps(exported)
    assert len(exported.get("files", [])) == (desk.channel in PUBLIC_CHANNELS)

    await desk.customer.say("/forget")
    await desk.tap("Erase")
    await desk.sees("Erased.")
    await desk.quiet()
    assert await desk.rows(StoredFile) == [] and "Torn" not in card.text


async def test_a_hand_off_both_ways(desk):
    customer, admin = desk.customer, desk.admin
    await customer.say("/human")
    card = await admin.expect("would like to talk")
    admin.say("Hello, <b>Ann</b>.", reply_to=card)
    await desk.sees("Hello, <b>Ann</b>.")
    await customer.say("The seam is open.")
    await admin.expect("The seam is open.")
    await customer.send_photo(TORN)
    photo = await desk.api.until(lambda: [x for x in admin.messages if x.file])
    assert [contents(desk.api, each) for each in photo] == [TORN]
    admin.upload("photo", LABEL, caption="Your label", reply_to=card)
    assert await has_a_file(desk) == LABEL

    await customer.say("/forget")
    await desk.sees("Your chat with a person will end")
    await desk.quiet()
    assert not await desk.count("already with a person")


async def test_a_repeated_delivery_has_no_effect(desk):
    await desk.customer.say(f"/refund 1002 {EMAIL}")
    await desk.customer.repeat()
    await desk.tap("Request refund")
    await desk.admin.expect(button="Approve")
    await desk.customer.repeat()
    await desk.quiet()
    assert len(await desk.rows(Run)) == len(await desk.rows(Approval)) == 1
    assert not await desk.count("no longer active")


@pytest.mark.sqlite
async def test_a_kill_after_every_step(desk):
    desk.is_fragile = True
    await refund_with_a_photo(desk)
    assert sum(each.is_request for each in await desk.rows(Approval)) == 1
    assert desk.kills > 20


@pytest.mark.sqlite
@pytest.mark.parametrize("desk", ["whatsapp"], indirect=True)
async def test_customers_are_served_while_telegram_is_down(desk):
    faults = [desk.api.fail(method, times=10**6) for method in ("getMe", "sendMessage")]
    await desk.kill()
    await desk.customer.say(f"/refund 1002 {EMAIL}")
    await desk.tap("Request refund")
    await desk.until(lambda: desk.rows(Approval))
    for fault in faults:
        fault.end()
    desk.admin.tap(await desk.admin.expect(button="Approve"), "Approve")
    await desk.sees("is approved")


@pytest.mark.sqlite
@pytest.mark.parametrize("desk", ["whatsapp"], indirect=True)
async def test_an_answer_waits_while_its_channel_is_turned_off(desk, monkeypatch):
    await desk.customer.say("/human")
    card = await desk.admin.expect("would like to talk")
    await desk.quiet()
    with monkeypatch.context() as off:
        for name in desk.customer.env:
            off.delenv(name)
        await desk.kill()
        desk.admin.say("Hello, Ann.", reply_to=card)
        await desk.admin.expect("turned off")
    await desk.kill()
    await desk.sees("Hello, Ann.")
