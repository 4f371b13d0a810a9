"""What becomes of the shop's messages to a visitor who has left."""

import pytest

from bot.shop.mail.table import Email, Kind
from bot.shop.orders.samples import EMAIL
from bot.store.tables import Visitor
from tests.support.mail_server import MailServer
from tests.support.shop import last


@pytest.fixture
async def mail(monkeypatch):
    async with MailServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


async def read_all(chat, customer):
    async with customer.socket() as socket:
        newest = (await socket.receive_json())["ids"][-1]
        await socket.send_json({"read": newest})
        while (await socket.receive_json()).get("read") != newest:
            pass


async def request_refund(chat, customer, mail):
    await customer.say(f"/refund 1002 {EMAIL}")
    await customer.sees("code")
    await customer.say(mail.code())
    await customer.sees("€60.00")
    await customer.tap("Request refund")
    await customer.sees("asked an admin")
    await read_all(chat, customer)
    await chat.bench.channel.settle()


async def answer(bench, customer, words):
    await customer.say("/human")
    await customer.sees("passed this chat to a person")
    await bench.sees(bench.admin, "would like to talk")
    await bench.admin.say(words, reply_to=str(bench.admin.messages[-1].id))
    await customer.sees(words)


def news(mail):
    return [each for each in mail if "new message" in each["Subject"]]


async def test_an_unread_verdict_and_answer_are_each_emailed_once(mail, chat, visitor):
    bench, ann = chat.bench, await visitor()
    await request_refund(chat, ann, mail)
    await bench.admin.tap("Approve")
    await ann.sees("approved")
    await bench.pass_time(minutes=3)
    await bench.until(lambda: news(mail))
    await answer(bench, ann, "It is on its way <b>today</b>.")
    await bench.pass_time(minutes=3)
    await bench.until(lambda: len(news(mail)) == 2)
    verdict, reply = news(mail)
    assert (verdict["To"], verdict["Subject"]) == (EMAIL, "Lumen & <Co>: You have a new message")
    assert verdict.get_content().startswith("Your refund of €60.00 for order 1002 is approved")
    assert reply.get_content_type() == "text/plain"
    assert "<b>today</b>" in reply.get_content()
    assert "approved" not in reply.get_content()


async def test_what_was_read_is_not_emailed(mail, chat, visitor):
    bench, ann = chat.bench, await visitor()
    await request_refund(chat, ann, mail)
    await bench.admin.tap("Approve")
    await ann.sees("approved")
    await read_all(chat, ann)
    await bench.pass_time(minutes=3)
    assert [each.reported_id for each in await bench.rows(Visitor)] == [0]
    assert not news(mail)


async def test_an_address_that_was_only_typed_gets_nothing_and_the_admin_is_told(
    mail, chat, visitor
):
    bench, ann = chat.bench, await visitor()
    await ann.say(f"/refund 1002 {EMAIL}")
    await ann.sees("code")
    await answer(bench, ann, "Hello?")
    await bench.pass_time(minutes=3)
    assert "has not read your answer" in last(bench.admin)
    assert Kind.UNREAD not in [each.kind for each in await bench.rows(Email)]
    assert not news(mail)
