"""The website chat over real HTTP, without a browser."""

import json
from datetime import timedelta

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from bot.channels.web import sockets, transcript
from bot.channels.web.limits import Limits, Slots
from bot.channels.web.pages import ink_on
from bot.channels.web.settings import WebSettings
from bot.chat.privacy.purge import purge
from bot.cli import settings
from bot.clock import now
from bot.errors import OperatorError
from bot.shop.orders.samples import EMAIL
from bot.shop.orders.tries import TRIES_PER_ORDER
from bot.store.tables import Person, Role, StoredFile, Visitor, WebMessage
from bot.store.user_data import ErasureScope
from tests.support.web_customer import WebCustomer


async def test_only_the_token_opens_a_conversation_and_it_is_not_stored(chat, visitor, photo):
    ann, bob = await visitor(), await visitor()
    await ann.send_photo(photo)
    path = f"files/{(await ann.messages())[0]['id']}"
    assert await ann.request("GET", path) == (200, photo)
    assert (await bob.request("GET", path))[0] == 404
    assert await bob.messages() == []
    for row in await chat.bench.rows(Visitor):
        for bob.token in row.id, row.token_digest:
            assert (await bob.request("GET", path))[0] == 403
            async with bob.socket() as socket:
                assert (await socket.receive()).data == sockets.UNKNOWN_VISITOR


async def test_a_visitor_cannot_tap_another_visitors_button(chat, visitor):
    ann, bob = await visitor(), await visitor()
    await ann.say(f"/refund 1002 {EMAIL}")
    offer = await ann.sees("€60.00")
    await bob.say("Request refund", button=offer["buttons"][0]["data"])
    await bob.sees("no longer active")


async def test_a_repeat_is_shown_and_stored_once(chat, visitor, photo):
    ann = await visitor()
    for send, content in (ann.say, "Hello"), (ann.send_photo, photo):
        await send(content)
        await ann.repeat()
    assert [x.get("text") for x in await ann.messages() if x.get("mine")] == ["Hello", None]


@pytest.mark.parametrize(
    ("path", "options", "error"),
    [
        ("messages", {"json": {"key": "k", "text": "x" * 4001}}, "too_long"),
        ("messages", {"json": {"key": "k", "text": " "}}, "failed"),
        ("messages", {"json": {"key": "outbox:1:0", "text": "x"}}, "failed"),
        ("messages", {"data": b"\xff{"}, "failed"),
        ("files?key=k", {"data": b""}, "empty"),
        ("files?key=k", {"data": b"x" * 101}, "too_large"),
        ("files", {"data": b"x"}, "failed"),
    ],
)
async def test_bad_input_is_refused_with_its_cause(
    chat, visitor, monkeypatch, path, options, error
):
    monkeypatch.setattr("bot.channels.web.requests.MAX_BYTES", 100)
    status, body = await (await visitor()).request("POST", path, **options)
    assert (status, body["error"]) == (400, error)
    assert await chat.bench.rows(WebMessage) == []


async def test_an_upload_is_never_served_as_a_page(chat, visitor):
    ann = await visitor()
    await ann.send_photo(b"<html><script>alert(1)</script>", name='../"a".html')
    [sent, *_] = await ann.messages()
    headers = {"Authorization": f"Bearer {ann.token}"}
    async with ann.session.get(f"{ann.url}/files/{sent['id']}", headers=headers) as got:
        assert got.content_type == "application/octet-stream"
        assert got.content_disposition.type == "attachment"


async def test_a_blocked_visitor_cannot_upload(chat, visitor, photo):
    ann = await visitor()
    [row] = await chat.bench.rows(Visitor)
    async with chat.bench.db.write() as tx:
        (await tx.get(Person, row.person_id)).role = Role.BLOCKED
    assert (await ann.request("POST", "files?key=k", data=photo))[0] == 403


async def test_new_identities_are_limited_by_address_behind_a_stated_proxy(chat, visitor, caplog):
    async def may_register(address):
        return (await WebCustomer(chat.url, session, address).request("POST", "visitors"))[0] == 200

    async with aiohttp.ClientSession() as session:
        assert sum([await may_register(f"192.0.2.{n}") for n in range(22)]) == 20
        assert caplog.text.count("SPORTELLO_WEB_PROXIES") == 1
        await chat.start(web_proxies="127.0.0.1")
        assert sum([await may_register(f"10.0.0.{n}, 192.0.2.1") for n in range(22)]) == 20
        assert await may_register("192.0.2.2")
        await chat.bench.pass_time(minutes=3)
        assert [await may_register("192.0.2.1") for _ in range(2)] == [True, False]
        async with session.post(f"{chat.url}/chat/visitors") as as_a_foreign_form:
            assert as_a_foreign_form.status == 403


@pytest.mark.parametrize(
    ("forwarded", "address"),
    [
        ("198.51.100.1, 192.0.2.7, 10.1.2.3", "192.0.2.7"),
        ("192.0.2.7:5000", "192.0.2.7"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("[2001:db8::1:2]:5000", "2001:db8::/64"),
        ("2001:db8::9", "2001:db8::/64"),
        ("192.0.2.7, unknown", "127.0.0.1"),
    ],
)
def test_the_address_is_the_first_that_is_not_a_stated_proxy(forwarded, address):
    request = make_mocked_request("GET", "/", {"X-Forwarded-For": forwarded})
    limits = Limits(WebSettings(web_proxies="127.0.0.1, 10.0.0.0/8").web_proxies)
    assert limits.address(request.clone(remote="127.0.0.1")) == address


async def test_connections_and_uploads_are_capped(chat, visitor):
    ann, limits = await visitor(), chat.channel.limits
    limits.sockets = Slots(each=1, total=10)
    async with ann.socket():
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await ann.session.ws_connect(f"{ann.url}/socket")
    assert await ann.messages() == []
    limits.uploaded.spend("127.0.0.1", 60 * 2**20)
    assert (await ann.request("POST", "files?key=k", data=b"x" * 2**19))[0] == 429


async def test_new_identities_bring_no_new_guesses_at_an_order(chat, visitor):
    for n in range(TRIES_PER_ORDER):
        await (await visitor()).say(f"/refund 1002 guess{n}@example.com")
    await chat.bench.channel.settle()
    lucky = await visitor()
    await lucky.say(f"/refund 1002 {EMAIL}")
    await lucky.sees("too many")
    assert "Request refund" not in await lucky.labels()


async def test_the_transcript_is_exported_and_erased(chat, visitor, photo):
    ann, bob = await visitor(), await visitor()
    await bob.say("Keep this")
    await ann.say("My secret")
    await ann.say("/export")
    while not await ann.files():
        await chat.bench.channel.settle()
    assert json.loads((await ann.files())[0])["web_chat"][0]["text"] == "My secret"
    await ann.say("/forget")
    await ann.sees("can't be undone")
    async with ann.socket() as socket:
        first = (await socket.receive_json())["ids"][0]
        await ann.tap("Erase")
        while first in (await socket.receive_json()).get("ids", [first]):
            pass
    assert "secret" not in str(await ann.messages())
    assert await ann.files() == []
    assert (await bob.messages())[0]["text"] == "Keep this"
    async with chat.bench.db.write() as tx:
        await purge(tx, ErasureScope(before=now() + timedelta(seconds=1)))
    assert "Keep this" not in str(await bob.messages())


def test_settings_are_read_as_people_write_them(monkeypatch):
    monkeypatch.setenv(
        "SPORTELLO_WEB_SITES", "Shop.example/cart, http://x.test:81 https://bü.de:443"
    )
    monkeypatch.setenv("SPORTELLO_WEB_COLOR", "FC0")
    read = settings.load()
    assert read.web_sites == ["https://shop.example", "http://x.test:81", "https://xn--b-eha.de"]
    assert (read.web_color, ink_on(read.web_color), ink_on("#0f766e")) == (
        "#ffcc00",
        "#000",
        "#fff",
    )


@pytest.mark.parametrize(
    ("name", "value"), [("SITES", "*"), ("COLOR", "red;}"), ("PROXIES", "nginx"), ("CHAT", "maybe")]
)
def test_a_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"SPORTELLO_WEB_{name}", value)
    with pytest.raises(OperatorError, match=f"SPORTELLO_WEB_{name} is wrong"):
        settings.load()


async def test_an_upload_is_stored_only_together_with_its_message(
    chat, visitor, photo, monkeypatch
):
    ann, failures = await visitor(), [TimeoutError()]
    add_own = transcript.add_own

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        add_own(*arguments)

    monkeypatch.setattr(transcript, "add_own", fail_once)
    await ann.send_photo(photo)
    assert not failures and len(await chat.bench.rows(StoredFile)) == 1


async def test_a_request_that_finds_no_place_is_to_be_tried_again(chat, visitor, monkeypatch):
    ann = await visitor()
    monkeypatch.setattr("bot.channels.web.requests.QUEUE_SECONDS", 0.01)
    monkeypatch.setattr("bot.channels.web.requests.ADMITTED", 0)
    await chat.start()
    async with aiohttp.ClientSession() as session, session.post(f"{ann.url}/messages") as answer:
        assert answer.status == 503
