"""Whose order it is, and email."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from bot.clock import now
from bot.errors import OperatorError
from bot.shop import mail
from bot.shop.mail.table import Email
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import DelayedRequest, VerificationAttempt
from tests.support.mail_server import MailServer
from tests.support.scripted import calls
from tests.support.shop import (
    PAY_AT_ONCE,
    add_order,
    approve,
    card,
    change_order,
    days_ago,
    labels,
    last,
    ledger,
    open_shop,
    quote,
    request,
)


@pytest.fixture
async def server():
    async with MailServer() as server:
        yield server


@pytest.fixture
def mailbox(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
async def shop(bench):
    return await open_shop(bench, PAY_AT_ONCE)


async def test_an_unknown_order_and_a_wrong_email_get_the_same_answer(shop):
    unknown = await shop.user.say(f"/refund 9999 {EMAIL}")
    assert unknown == await shop.other.say("/refund 1002 else@example.com")
    assert labels(shop.user) == labels(shop.other) == ["Talk to a person"]
    assert "€60.00" in await shop.other.say(EMAIL.upper())
    assert "€80.00" in await shop.user.say("sorry, it's 1001")


async def test_slips_are_asked_about_again(shop):
    assert "order number" in await shop.user.say("/refund")
    assert "one order number" in await shop.user.say("1001 or 1002")
    await shop.user.say("#1002")
    assert "doesn’t look like" in await shop.user.say("customer@example")
    assert await shop.user.say("hold on, I'll look") == "Fine."
    assert "€60.00" in await shop.user.say(f"It's {EMAIL}.")


async def test_an_id_with_letters_in_any_case(shop):
    await add_order(shop, "Web-15", "10.00")
    assert "€10.00" in await quote(shop.user, "order WEB-15")


async def test_a_parcel_label_proves_its_own_order_alone(shop):
    await quote(shop.user, "1002")
    await shop.user.say("/refund")
    assert labels(shop.user) == ["1002 · €120.00"]
    assert "€60.00" in await shop.user.tap("1002")
    assert "email" in await shop.user.say("/refund 1001")
    await change_order(shop, "1002", email="else@example.com")
    assert "email" in await shop.user.say("/refund 1002")


async def test_a_code_proves_every_order_of_its_address(mailbox, shop):
    await add_order(shop, "2001", "10.00", email="else@example.com")
    await quote(shop.user, "1002")
    await shop.user.say(mailbox.code())
    await shop.user.say("/refund")
    assert labels(shop.user) == ["1001 · €80.00", "1002 · €120.00", "1003 · €45.00"]
    assert "€80.00" in await shop.user.tap("1001")
    assert "email" in await shop.user.say("/refund 2001")
    assert "email" in await shop.other.say("/refund 1001")


async def test_tries_are_limited_for_a_person_and_come_back(shop):
    for number in range(5):
        await shop.user.say(f"/refund 900{number} else@example.com")
    assert "too many tries" in await quote(shop.user, "1002")
    assert "€60.00" in await quote(shop.other, "1002")
    await shop.execute(update(VerificationAttempt).values(at=now() - timedelta(hours=25)))
    assert "€60.00" in await quote(shop.user, "1002")


async def lock(shop, number):
    for person in [100, 101] * 5:
        await shop.channel.actor(person).say(f"/refund {number} else@example.com")


async def a_day_passes(shop):
    """Order 1001 is then on day 15, where the default policy drops to half."""
    await change_order(shop, "1001", delivered_on=days_ago(15))
    await shop.execute(update(DelayedRequest).values(asked_at=now() - timedelta(days=1)))
    await shop.execute(update(VerificationAttempt).values(at=now() - timedelta(hours=25)))


@pytest.mark.parametrize("number", ["1002", "9999"])
async def test_a_try_on_a_locked_order_does_not_tell_whether_it_matched(shop, number):
    await lock(shop, number)
    wrong = await shop.other.say(f"/refund {number} guess@example.com")
    assert "matches no order" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert "couldn’t confirm" in last(shop.other)
    assert await quote(shop.user, number) == wrong
    assert ("gave its right email" in card(shop.admin)) == (number == "1002")


@pytest.mark.parametrize("approved", [True, False])
async def test_a_try_on_a_locked_order_keeps_its_date(shop, approved):
    await lock(shop, "1001")
    await quote(shop.user, "1001")
    await a_day_passes(shop)
    await (shop.admin.tap("Approve") if approved else quote(shop.user, "1001"))
    assert "get €80.00 back" in last(shop.user)
    assert "get €40.00 back" in await quote(shop.other, "1001")


async def test_an_admin_unlocks_an_order_for_one_person_who_still_needs_the_code(mailbox, shop):
    await lock(shop, "1002")
    await quote(shop.user, "1002")
    assert not mailbox
    await shop.admin.tap("Approve")
    assert "€60.00" in await shop.user.say(mailbox.code())
    assert "too many tries" in await quote(shop.other, "1002")


async def test_a_second_account_is_on_the_card_and_never_automatic(bench):
    shop = await open_shop(bench, PAY_AT_ONCE + '[automatic]\nup_to = 500\ncurrency = "EUR"')
    await quote(shop.user, "1002")
    await request(shop.other, "1002")
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    assert "Another account (id 10) has proved this order" in card(shop.admin)
    assert "Another account has asked" in await shop.user.say("/refund 1002")
    assert labels(shop.user) == ["Talk to a person"]
    await shop.admin.tap("Approve")
    assert "original payment method" in last(shop.admin) and "(id 10)" in last(shop.admin)
    assert "Another account was granted" in await shop.user.say("/refund 1002")


async def test_the_first_accounts_forget_does_not_make_the_second_automatic(bench):
    shop = await open_shop(bench, PAY_AT_ONCE + '[automatic]\nup_to = 500\ncurrency = "EUR"')
    await quote(shop.user, "1002")
    await shop.user.say("/forget")
    await shop.user.tap("Erase")
    await request(shop.other, "1002")
    assert await ledger(shop) == [("1002", "60.00", "pending")]
    assert "since erased its data" in card(shop.admin) and "id 10" not in card(shop.admin)


@pytest.mark.parametrize("first", [request, approve])
async def test_a_buyer_who_comes_second_is_added_to_the_waiting_card(shop, first):
    await first(shop if first is approve else shop.user, "1002")
    await quote(shop.other, "1002")
    waiting, news = shop.admin.messages[-2:]
    assert "Another account (id 11)" in waiting.text and waiting.buttons
    assert "has just proved order 1002" in news.text


async def test_a_model_cannot_read_an_order_that_is_not_proved(shop):
    shop.agent(tools=["quote_refund"])
    shop.model.replies = [calls(("quote_refund", {"order": "1002"}))]
    await shop.user.say("What is 1002 due?")
    assert "can’t find an order" in str(shop.model.last)


async def test_a_code_and_then_a_receipt(mailbox, shop):
    await shop.other.say("/refund 1002 else@example.com")
    assert "six-digit" in await quote(shop.user, "1002")
    assert [letter["To"] for letter in mailbox] == [EMAIL]
    assert "wrong" in await shop.user.say("1234567")
    assert "€60.00" in await shop.user.say(mailbox.code())
    await shop.user.tap("Request refund")
    assert "emailed code" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert len(mailbox) == 1
    await shop.admin.tap("Mark paid")
    await shop.until(lambda: len(mailbox) == 2)
    assert "€60.00" in mailbox[1].get_content()


async def test_a_code_is_one_persons_and_expires(mailbox, shop):
    await quote(shop.user, "1002")
    code = mailbox.code()
    await quote(shop.other, "1002")
    assert "wrong" in await shop.other.say(code)
    await shop.execute(update(VerificationAttempt).values(at=now() - timedelta(minutes=16)))
    assert "too old" in await shop.user.say(code)
    await shop.user.tap("new code")
    assert "€60.00" in await shop.user.say(mailbox.code())


async def test_wrong_codes_are_limited(mailbox, shop):
    await quote(shop.user, "1002")
    for _ in range(5):
        await shop.user.say("1234567")
    assert "too many tries" in await shop.user.say(mailbox.code())


async def test_a_code_that_cannot_be_sent_lets_nobody_in(mailbox, shop):
    mailbox.answers["DATA"] = "452 No room"
    assert "couldn’t email" in await quote(shop.user, "1002")
    assert "email address" in await shop.user.say("/refund 1002")


async def test_our_own_mail_outage_costs_neither_tries_nor_days(mailbox, shop):
    mailbox.answers["DATA"] = "452 No room"
    for _ in range(6):
        assert "couldn’t email" in await quote(shop.user, "1001")
    await shop.execute(update(Email).values(expires_at=now(), due_at=now()))
    await shop.sees(shop.user, "stopped trying")
    await a_day_passes(shop)
    mailbox.answers.clear()
    await quote(shop.user, "1001")
    assert "get €80.00 back" in await shop.user.say(mailbox.code())


async def test_send_email_waits_for_approval(mailbox, shop):
    shop.agent(tools=["send_email"])
    letter = {"to": "anna@example.com", "subject": "Hi\nBcc: x@example.com", "body": "Ciao, è qui."}
    shop.model.replies = [calls(("send_email", letter))]
    await shop.user.say("Write to anna@example.com")
    assert "Ciao, è qui." in card(shop.admin) and not mailbox
    await shop.admin.tap("Approve")
    [sent] = mailbox
    assert (sent["To"], sent["Bcc"], sent["Subject"]) == (
        letter["to"],
        None,
        "Hi Bcc: x@example.com",
    )
    assert sent.get_content().strip() == letter["body"]


async def test_a_rehearsal_sends_no_email(mailbox, shop):
    shop.app.environment.rehearsal = True
    assert "€60.00" in await quote(shop.user, "1002")
    assert not mailbox


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "smtp://me:secret@127.0.0.1:port", "smtp://127.0.0.1"]
)
def test_wrong_settings_are_named_without_the_password(tmp_path, monkeypatch, url):
    monkeypatch.setenv("SPORTELLO_SMTP_URL", url)
    with pytest.raises(OperatorError, match="SPORTELLO_SMTP_") as raised:
        mail.load(tmp_path)
    assert "secret" not in str(raised.value)


async def test_with_smtp_an_earlier_proof_by_email_no_longer_counts(shop, server, request):
    assert "€60.00" in await quote(shop.user, "1002")
    request.getfixturevalue("mailbox")
    await shop.restart()
    await shop.user.say("/refund")
    assert labels(shop.user) == ["I don’t have it"]
    assert "six-digit" in await quote(shop.user, "1002")
