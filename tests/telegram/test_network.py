import asyncio
import logging
import os
import traceback
from functools import partial
from urllib.parse import quote

import pytest

from bot.channels.telegram import client, menus, receiver
from bot.chat.transport.channel import Menu
from bot.errors import OperatorError
from tests.support.bot_api import TOKEN
from tests.support.loopback import free_port

SECRET = TOKEN.partition(":")[2]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (500, "Internal Server Error"),
        (502, "<html>Bad Gateway</html>"),
        (404, "<html>No such page</html>"),
        (200, "<html>Log in to this hotspot</html>"),
        (409, "Conflict: terminated by other getUpdates request"),
    ],
)
async def test_polling_outlasts_errors(closed, api, ann, code, text):
    api.fail("getUpdates", code, text, times=3)
    ann.say("hello")
    async with closed.serving():
        assert await closed.said() == ["hello"]


async def test_a_poll_obeys_retry_after(closed, api):
    api.fail("getUpdates", 429, "Too Many Requests: retry after 1", retry_after=1)
    async with closed.serving():
        await api.until(lambda: len(api.called("getUpdates")) > 1)
    refused, second, *_ = api.called("getUpdates")
    assert second.at - refused.at >= 1


async def test_a_stalled_poll_is_rebuilt(closed, api, ann, monkeypatch, caplog):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(receiver, "POLL_SECONDS", 1)
    stall = api.hold("getUpdates", when=lambda params: params["timeout"])
    async with closed.serving():
        await stall.reached.wait()
        ann.say("anyone?")
        assert await closed.said() == ["anyone?"]
    assert "Timed out" in caplog.text


async def test_a_webhook_is_removed_and_its_updates_kept(closed, api, ann):
    api.webhook = True
    ann.say("hello")
    async with closed.serving():
        assert await closed.said() == ["hello"]


async def test_a_rival_poller_is_named(office, api, caplog):
    await api.until(lambda: len(api.called("getUpdates")) == 2)
    rival = client.Client(api.token, api.url)
    await rival.poll(None, 0)
    await rival.request.shutdown()
    await api.until(lambda: "Another program is polling" in caplog.text)


async def test_the_network_may_be_down_at_the_start_and_again_later(closed, api, ann, caplog):
    await api.__aexit__()
    async with closed.serving():
        for text in ("first", "second"):
            await api.until(lambda: "cannot be reached" in caplog.text)
            ann.say(text)
            await closed.send(ann, text)
            async with api:
                await closed.settled()
                await api.confirmed()
                caplog.clear()
        assert await closed.said() == ann.texts == ["first", "second"]
    assert closed.connections == 1


@pytest.mark.parametrize("token", ["4242:wrong", "", "4242:with space", "4242:a/../b", "tökén"])
async def test_a_wrong_token_says_how_to_get_one(closed, token):
    with pytest.raises(OperatorError, match="BotFather"):
        async with closed.serving(token=token):
            await closed.task


async def test_a_revoked_token_stops_the_bot_and_keeps_its_letters(closed, api, ann):
    with pytest.raises(OperatorError, match=r"revoked.*BotFather") as raised:
        async with closed.serving():
            await api.until(lambda: len(api.called("getUpdates")) == 2)
            api.token = "4242:new"
            await closed.send(ann, "kept")
            await api.until(lambda: api.called("sendMessage"))
            ann.say("ends the poll")
            await closed.task
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    async with closed.serving():
        await ann.expect("kept")


async def test_the_token_is_in_no_log(closed, api, ann, caplog):
    caplog.set_level(logging.DEBUG)
    api.files["file"] = b"contents"
    for method in ("getMe", "getUpdates", "sendMessage", "getFile"):
        api.fail(method, 502, f"<p>Cannot reach /bot{TOKEN}/{method} or {quote(TOKEN)}</p>")
    async with closed.serving():
        await closed.send(ann, "hello")
        await ann.expect("hello")
        await closed.channel.fetch("file")
    assert "HTTP Request" in caplog.text and "Cannot reach" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("code", [400, 401, 403])
async def test_a_proxys_error_page_is_not_telegrams_refusal(office, api, ann, caplog, code):
    api.fail("getUpdates", code, "<h1>Unauthorized</h1>")
    api.fail("sendMessage", code, "<h1>Unauthorized</h1>", times=2)
    await office.send(ann, "hello")
    assert (await ann.expect("hello")).kind == "text"
    ann.say("still there?")
    assert await office.said() == ["still there?"] and "Traceback" not in caplog.text


@pytest.fixture
def proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return partial(monkeypatch.setenv, "ALL_PROXY")


@pytest.mark.parametrize("address", ["socks4://me:hunter2@127.0.0.1:1", "socks5://127.0.0.1:x"])
def test_an_unusable_proxy_is_named_without_its_password(api, proxy, address):
    proxy(address)
    with pytest.raises(OperatorError, match="ALL_PROXY cannot be used") as raised:
        client.Client(api.token, api.url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


async def test_a_proxy_that_is_down_is_named(api, proxy):
    proxy(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(OperatorError, match=r"through the proxy in .*ALL_PROXY"):
        async with client.connect(api.token, api.url) as bot:
            await bot.get_me()


async def test_menus_follow_their_source(closed, api, ann, monkeypatch):
    monkeypatch.setattr(menus, "POLL_SECONDS", 0.02)
    everyone = [Menu("en", None, (("help", "Help"),)), Menu("it", None, (("help", "Aiuto"),))]
    never_wrote = Menu("en", 99, (("pending", "Pending"),))
    closed.menus = [never_wrote, *everyone, Menu("en", ann.id, (("pending", "Pending"),))]
    api.fail("setMyCommands")
    async with closed.serving():
        await api.until(lambda: len(api.menus) == 3)
        assert api.menus[ann.id, ""] == {"pending": "Pending"}
        closed.menus = [Menu("en", None, (("refund", "Refund"),)), everyone[1]]
        await api.until(lambda: len(api.menus) == 2)
    assert api.menus == {(None, ""): {"refund": "Refund"}, (None, "it"): {"help": "Aiuto"}}
    assert len(api.called("setMyCommands")) == 6


async def test_a_send_under_way_at_shutdown_is_recorded(closed, api, ann):
    sending = api.hold("sendMessage", after=True)
    async with closed.serving():
        await closed.send(ann, "once", "later")
        await sending.reached.wait()
        closed.task.cancel()
        done, _ = await asyncio.wait([closed.task], timeout=0.2)
        assert not done
        sending.end()
        await asyncio.wait([closed.task])
    assert [message.text for message in await closed.mailbox.pending("telegram")] == ["later"]
