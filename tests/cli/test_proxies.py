"""Every HTTP client follows the proxy variables."""

import asyncio
import os

import httpx2
import pytest

from bot import proxies
from bot.channels.telegram.client import connect


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        for spelling in name, name.upper():
            monkeypatch.setenv(spelling, "")  # This also undoes what `prepare` sets.
            monkeypatch.delenv(spelling)


@pytest.fixture
async def socks(api):
    """A SOCKS5 proxy that connects every host to the loopback Bot API, and lists the hosts."""

    async def pump(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def accept(reader, writer):
        await reader.read(100)
        writer.write(b"\5\0")
        hosts.append((await reader.read(300))[5:-2].decode(errors="replace"))
        writer.write(b"\5\0\0\1" + bytes(6))
        upstream, to_api = await asyncio.open_connection("127.0.0.1", httpx2.URL(api.url).port)
        await asyncio.gather(pump(reader, to_api), pump(upstream, writer))

    hosts = []
    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", hosts


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_both_clients_use_socks_except_for_loopback(api, socks, monkeypatch, scheme):
    address, hosts = socks
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}/")
    monkeypatch.setenv("NO_PROXY", "[::1],fe80::/10,.lan")
    assert proxies.prepare() == ["ALL_PROXY"] and ".lan" in os.environ["no_proxy"]
    for url in api.url, "http://telegram.invalid":
        async with connect(api.token, url) as client, httpx2.AsyncClient() as other:
            assert (await client.get_me()).is_bot
            assert (await other.post(f"{url}/bot{api.token}/getMe")).is_success
    assert hosts == ["telegram.invalid"] * 2


@pytest.mark.parametrize(
    "value", ["socks4://me:secret@127.0.0.1:1", "http://127.0.0.1:secret", "http://", "a secret"]
)
async def test_an_unusable_proxy_is_named_without_its_value(command, monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    status, out = await command("run")
    assert status == 1 and out.startswith("HTTPS_PROXY") and "secret" not in out
