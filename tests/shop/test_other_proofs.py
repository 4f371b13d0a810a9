"""A customer who lacks the order's number or email proves it by a code, or by their phone."""

import json

import pytest

from bot.runtime.actions import Attachment
from bot.shop.mail.table import Email
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import VerificationAttempt
from bot.store.tables import Handoff
from tests.support.mail_server import MailServer
from tests.support.shop import add_order, card, change_order, labels, last, open_shop

PHONE = "+393331234567"


@pytest.fixture
async def mailbox(monkeypatch):
    async with MailServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def shop(bench):
    return await open_shop(bench)


async def ask_for_code(actor, email):
    await actor.say("/refund")
    await actor.say("I don't know it")
    await actor.tap("Email me a code")
    return await actor.say(email)


async def share_phone(actor, command, phone=PHONE):
    await actor.say(command)
    await actor.tap("I don’t have it")
    await actor.tap("Use my phone number")
    assert actor.button("Share my number").shares_contact
    return await actor.say("", attachment=Attachment("contact", phone))


async def test_without_mail_or_phones_a_person_is_the_way_forward(shop):
    await shop.user.say("/refund")
    await shop.user.tap("I don’t have it")
    assert labels(shop.user) == ["Talk to a person"]
    await shop.user.tap("Talk to a person")
    assert await shop.rows(Handoff)


async def test_the_number_still_counts_once_it_is_found(shop):
    await shop.user.say("/refund")
    await shop.user.tap("I don’t have it")
    assert "€60.00" in await shop.user.say(f"1002 {EMAIL}")


async def test_a_code_finds_the_one_order_of_an_address(mailbox, shop):
    await add_order(shop, "2001", "10.00", email="ann@example.com")
    await ask_for_code(shop.user, "Ann@example.com")
    await shop.until(lambda: len(mailbox) == 1)
    assert "2001: you can get €10.00" in await shop.user.say(mailbox.code())
    assert "email" in await shop.user.say("/refund 1002")


async def test_an_address_without_orders_looks_the_same(mailbox, shop):
    mailbox.answers["RCPT"] = "550 No such user"
    assert await ask_for_code(shop.user, EMAIL) == await ask_for_code(shop.other, "x@example.com")
    assert await shop.user.say("1234567") == await shop.other.say("1234567")
    await shop.pass_time(minutes=20)
    assert [x.text for x in shop.user.messages] == [x.text for x in shop.other.messages]
    attempts = await shop.rows(VerificationAttempt)
    assert len(attempts) == 4 and not any("example" in each.order_id for each in attempts)
    assert all(each.recipient == EMAIL for each in await shop.rows(Email))


async def test_an_export_shows_nothing_of_an_unsent_code_to_an_address(mailbox, shop):
    mailbox.answers["MAIL"] = "451 Try later"
    await ask_for_code(shop.user, EMAIL)
    [email] = await shop.rows(Email)
    await shop.user.say("/export")
    exported = next(message.file for message in shop.user.messages if message.file).content
    assert json.loads(exported)["unsent_emails"] == [] and email.recipient == EMAIL


async def test_a_code_proves_no_address_but_the_one_that_it_went_to(mailbox, shop):
    await add_order(shop, "2001", "10.00", email="ann@example.com")
    await shop.user.say("/refund 2001 ann@example.com")
    await change_order(shop, "2001", email=EMAIL)
    assert "wrong" in await shop.user.say(mailbox.code())
    assert "Which email" in await shop.user.say("/refund 1002")


async def test_codes_to_an_address_have_the_same_limits(mailbox, shop):
    await ask_for_code(shop.user, EMAIL)
    await shop.until(lambda: len(mailbox) == 1)
    for _ in range(5):
        await shop.user.say("1234567")
    assert "too many tries" in await shop.user.say(mailbox.code())
    await ask_for_code(shop.other, EMAIL)
    for _ in range(3):
        await shop.other.tap("new code")
    assert "too many tries" in await ask_for_code(shop.channel.actor(12), EMAIL)


@pytest.mark.parametrize("email", ["", "x7k@marketplace.example"])
async def test_their_own_phone_proves_its_orders_and_no_others(mailbox, shop, email):
    await add_order(shop, "2001", "10.00", email=email, phone=PHONE)
    await add_order(shop, "2002", "20.00", email=email, phone="+393339999999")
    assert "2001: you can get €10.00" in await share_phone(shop.user, "/refund")
    await shop.user.tap("Request refund")
    assert "phone number" in card(shop.admin) and not any(x.file for x in shop.admin.messages)
    assert "Which email" in await shop.user.say("/refund 2002")


async def test_a_second_account_with_the_phone_is_on_the_card(shop):
    await add_order(shop, "2001", "10.00", email="", phone=PHONE)
    for actor in shop.other, shop.user:
        await share_phone(actor, "/refund")
    await shop.user.tap("Request refund")
    assert "Another account (id 11)" in card(shop.admin)


async def test_a_phone_proof_ends_when_the_order_gets_another_phone(shop):
    await add_order(shop, "2001", "10.00", email="", phone=PHONE)
    await share_phone(shop.user, "/refund")
    await change_order(shop, "2001", phone="+393339999999")
    assert "Which email" in await shop.user.say("/refund 2001")


async def test_a_number_without_a_country_needs_the_order_number_too(shop):
    await add_order(shop, "2001", "10.00", email="", phone="3331234567")
    assert "can’t find" in await share_phone(shop.user, "/refund")
    assert "€10.00" in await shop.user.say("2001")


async def test_a_wrong_phone_does_not_show_whether_the_order_exists(shop):
    await add_order(shop, "2001", "10.00", email="", phone=PHONE)
    real = await share_phone(shop.user, "/refund 2001", "+393330000000")
    assert real == await share_phone(shop.other, "/refund 9999", "+393330000000")
    assert labels(shop.user) == ["Talk to a person"]


async def test_a_typed_phone_number_proves_nothing(shop):
    await add_order(shop, "2001", "10.00", email="", phone=PHONE)
    await shop.user.say("/refund 2001")
    await shop.user.tap("I don’t have it")
    await shop.user.tap("Use my phone number")
    await shop.user.say(PHONE)
    assert "the account that you're writing from" in last(shop.user)
    assert "€60.00" in await shop.user.say(f"1002 {EMAIL}")
