"""The email outbox, against a real SMTP server that misbehaves on cue."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest

from bot.cli.backup import back_up
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.clock import now
from bot.shop.mail import outbox, smtp
from bot.shop.mail.table import Email, Kind
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import VerificationAttempt
from bot.store.tables import Outage, Person
from tests.support.mail_server import MailServer
from tests.support.scripted import calls
from tests.support.shop import PAY_AT_ONCE, labels, last, open_shop, quote

LETTER = {"to": "anna@example.com", "subject": "Hi", "body": "Ciao."}


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.05)
    async with MailServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def shop(server, bench):
    return await open_shop(bench, PAY_AT_ONCE)


async def later(shop, **duration):
    await shop.pass_time(**duration)
    shop.db.hub.publish_everything()


async def emptied(shop):
    with shop.db.hub.subscribe("emails") as changes:
        async with asyncio.timeout(60):
            while await shop.rows(Email):
                await changes.wait()
    await shop.channel.settle()


def alerts(shop):
    return [x.text for x in shop.second_admin.messages if x.text.startswith(("⚠️", "✅ Email"))]


async def owe_a_refund(shop, server):
    await quote(shop.user, "1002")
    await shop.user.say(server.code())
    await shop.user.tap("Request refund")
    await shop.admin.tap("Approve")
    server.clear()


async def approve_letter(shop, **fields):
    shop.agent(tools=["send_email"])
    await shop.user.say("/agent tester")
    shop.model.replies = [calls(("send_email", letter := LETTER | fields))]
    await shop.user.say(f"Write to {letter['to']}")
    await shop.admin.tap("Approve")
    return "\n".join(message.text for message in shop.user.messages)


async def test_a_withdrawal_is_acknowledged_by_email_too(shop, server):
    (shop.home / "policy.toml").write_text('country = "DE"\nreturn_address = "Hof 1, Bonn"')
    await quote(shop.user, "1001")
    await shop.user.say(server.code())
    server.clear()
    said = await shop.user.tap("Request refund")
    await emptied(shop)
    [email] = server
    assert email["Subject"] == "Your withdrawal from order 1001"
    assert email.get_content().split() == said.split() and "Hof 1" in said


async def test_a_stalled_receipt_does_not_delay_paid_and_survives_a_restart(shop, server):
    await owe_a_refund(shop, server)
    server.stalls_at = "RCPT"
    await shop.admin.tap("Mark paid")
    assert "paid" in last(shop.user) and not server
    await shop.until(lambda: server.stalled)
    server.stalls_at = None
    await shop.restart()
    await emptied(shop)
    [receipt] = server
    assert "€60.00" in receipt.get_content()


async def test_a_code_and_a_receipt_are_in_the_language_that_the_customer_wrote(shop, server):
    await shop.user.say(f"/refund Ich möchte die Bestellung 1002 zurückgeben, {EMAIL}")
    [code] = server
    assert code["Subject"] == "Ihr Bestätigungscode"
    await shop.user.say(code.get_content().split()[3])
    await shop.user.tap("Erstattung beantragen")
    await shop.admin.tap("Approve")
    await shop.admin.tap("Mark paid")
    await emptied(shop)
    assert server[-1]["Subject"] == "Ihre Erstattung für die Bestellung 1002"


async def test_twelve_stalled_emails_hold_up_neither_a_thread_nor_a_code(shop, server):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    await shop.other.say("/start")
    server.stalls_at = "RCPT"
    person = (await shop.rows(Person))[0]
    fields = {"kind": Kind.RECEIPT, "person_id": person.id, "expires_at": now() + timedelta(1)}
    async with shop.db.write() as tx:
        tx.add_all(
            Email(key=str(n), recipient=EMAIL, subject="", body="", **fields) for n in range(12)
        )
    await shop.until(lambda: server.stalled == 3)
    assert await asyncio.wait_for(asyncio.to_thread(len, server), 60) == 0
    server.stalls_at = None
    assert "six-digit" in await quote(shop.user, "1002")
    assert len(server) == 1
    server.release.set()
    await emptied(shop)
    assert len(server) == 13


async def test_a_delayed_code_is_announced_and_works(shop, server):
    server.answers["MAIL"] = "451 4.3.0 Try later"
    assert "couldn’t email you a code yet" in await quote(shop.user, "1002")
    assert "Talk to a person" in labels(shop.user)
    await shop.user.tap("new code")
    await later(shop, minutes=14)
    await shop.sees(shop.admin, "Email is not working")
    server.answers.clear()
    await later(shop, seconds=20)
    await shop.sees(shop.user, "emailed your code now")
    await shop.sees(shop.admin, "Email works again")
    await later(shop, minutes=10)
    assert "€60.00" in await shop.user.say(server.code())
    assert len(server) == 1 and len(alerts(shop)) == 2


async def test_an_expired_code_is_not_sent_and_the_outage_still_ends(shop, server):
    server.answers["MAIL"] = "421 Closing"
    await quote(shop.user, "1002")
    await later(shop, minutes=1)
    await shop.sees(shop.admin, "answered 421")
    await later(shop, minutes=15)
    await shop.sees(shop.user, "stopped trying")
    server.answers.clear()
    await shop.sees(shop.admin, "Email works again")
    assert not server and not await shop.rows(VerificationAttempt)
    await shop.user.tap("new code")
    assert "€60.00" in await shop.user.say(server.code())


async def test_a_refused_address_is_no_outage_and_leads_to_a_person(shop, server, caplog):
    server.answers["RCPT"] = f"550 5.1.1 <{EMAIL}> does not exist"
    assert "doesn’t accept it" in await quote(shop.user, "1002")
    assert labels(shop.user) == ["Talk to a person"]
    assert not (shop.db.outages.failing or await shop.rows(VerificationAttempt))
    assert not await shop.rows(Email) and EMAIL not in caplog.text


async def test_the_admins_hear_of_a_refused_receipt(shop, server):
    await owe_a_refund(shop, server)
    server.answers["RCPT"] = "550 5.1.1 No such user"
    await shop.admin.tap("Mark paid")
    await shop.sees(shop.admin, "the mail server refused it")
    assert not await shop.rows(Outage)


@pytest.mark.parametrize(
    ("command", "answer", "fault"),
    [
        ("RCPT", "450 4.2.0 Greylisted", "DEFERRED"),
        ("RCPT", "554 5.7.1 Relay access denied", "SERVER"),
        ("MAIL", "553 5.1.8 Not your address", "SERVER"),
        ("DATA", "554 5.7.0 Spam", "REFUSED"),
        ("DATA", "452 No room", "SERVER"),
    ],
)
async def test_who_is_to_blame_for_an_answer(server, tmp_path, command, answer, fault):
    server.answers[command] = answer
    with pytest.raises(smtp.MailError) as raised:
        async with smtp.load(tmp_path).envelope(EMAIL) as send:
            await send("id", "Hi", "Ciao")
    assert raised.value.fault.name == fault


async def test_a_stop_at_any_moment_ends_a_session(server, tmp_path):
    mailer = smtp.load(tmp_path)
    for iterations in count():
        session = asyncio.create_task(mailer.check())
        for _ in range(iterations):
            await asyncio.sleep(0)
        if not session.cancel():
            break
        await asyncio.wait([session])
        assert session.cancelled(), iterations
    assert iterations > 10 and session.exception() is None


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
async def test_a_wrong_password_is_told_at_once_and_a_new_one_sends_what_waited(bench, monkeypatch):
    async with MailServer(password="p@ss") as server:
        monkeypatch.setenv("SPORTELLO_SMTP_FROM", "shop@example.com")
        monkeypatch.setenv("SPORTELLO_SMTP_URL", f"smtp://me:wrong@{server.address}")
        await approve_letter(await open_shop(bench), to="àn@example.com")
        await bench.sees(bench.admin, "does not accept the login")
        monkeypatch.setenv("SPORTELLO_SMTP_URL", f"smtp://me:p%40ss@{server.address}")
        await bench.restart()
        await bench.sees(bench.admin, "Email works again")
        await bench.sees(bench.user, "has now been sent")
        assert len(server) == 1


async def test_the_shops_name_is_the_sender_unless_the_setting_names_one(shop, server, monkeypatch):
    (shop.home / "policy.toml").write_text("name = 'Caffè \"Lino\", <Torino>'")
    for sender, name in ("a@example.com", 'Caffè "Lino", <Torino>'), ("B <a@example.com>", "B"):
        monkeypatch.setenv("SPORTELLO_SMTP_FROM", sender)
        async with smtp.load(shop.home).envelope(EMAIL) as send:
            await send("id", "Hi", "Ciao")
        [address] = server[-1]["From"].addresses
        assert (address.display_name, address.addr_spec) == (name, "a@example.com")


async def test_an_approved_email_is_not_called_sent_until_it_is(shop, server):
    server.answers["DATA"] = "451 Try later"
    told = await approve_letter(shop)
    assert "hasn’t taken it yet" in told and "done" not in told
    server.answers.clear()
    await shop.sees(shop.user, "has now been sent")
    await shop.sees(shop.admin, "has now been sent")
    assert len(server) == 1


async def test_an_approved_email_that_is_refused_says_so(shop, server):
    server.answers["RCPT"] = "550 No such user"
    assert "couldn't be done" in await approve_letter(shop)


@pytest.mark.parametrize("mishap", ["silence", "restart"])
async def test_an_approved_email_is_never_sent_twice(shop, server, monkeypatch, mishap):
    monkeypatch.setattr(outbox, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(smtp, "TIMEOUT_SECONDS", 2 if mishap == "silence" else 60)
    server.stalls_at = "DATA"
    await approve_letter(shop)
    await shop.until(lambda: server.stalled)
    if mishap == "restart":
        await shop.restart()
    await shop.sees(shop.admin, "can’t tell whether")
    assert len(server) == 1 and not await shop.rows(Email)


async def test_export_hides_the_code_and_forget_erases_the_email(shop, server):
    server.answers["MAIL"] = "451 Try later"
    await quote(shop.user, "1002")
    [email] = await shop.rows(Email)
    await shop.user.say("/export")
    file = next(message.file for message in shop.user.messages if message.file)
    assert [each["to"] for each in json.loads(file.content)["unsent_emails"]] == [EMAIL]
    assert email.body.splitlines()[0] not in file.content
    await shop.user.say("/forget")
    await shop.user.tap("Erase")
    assert not await shop.rows(Email)


@pytest.mark.slow
async def test_a_restore_sends_a_waiting_receipt_but_no_approved_email(shop, server, tmp_path):
    await owe_a_refund(shop, server)
    server.answers["MAIL"] = "451 Try later"
    await shop.admin.tap("Mark paid")
    await approve_letter(shop)
    await shop.stop()
    settings = Settings(home=shop.home, database_url=shop.database_url)
    await asyncio.to_thread(back_up, settings, str(tmp_path / "backup.zip"))
    await asyncio.to_thread(restore, settings, tmp_path / "backup.zip", replace=True)
    server.answers.clear()
    await shop.start()
    await later(shop, minutes=1)
    await emptied(shop)
    assert [each["To"] for each in server] == [EMAIL]
    await shop.sees(shop.admin, "can’t tell whether")
