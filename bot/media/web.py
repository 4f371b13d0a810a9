"""Downloads a page from the public web, under limits on size, time and redirects.

Anyone can send a link, so none may reach this machine or its network. Each request's host is
resolved once, and the connection goes to an address that has been checked, never to the name.
No proxy is used, and no cookie or password is sent.
"""

import asyncio
import html
import re
import socket
import ssl
import zlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address
from typing import TYPE_CHECKING

from bot.media import Unreadable, addresses, documents
from bot.media.addresses import Address

if TYPE_CHECKING:
    from httpx2 import URL, Response

MAX_REDIRECTS = 5
MAX_AT_ONCE = 4
CONNECT_SECONDS = 5.0
_USUAL_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Sportello)",
    "Accept": "text/html, application/pdf, text/plain, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_NOT_TEXT = "image/", "audio/", "video/", "font/"
MAX_STUB_BYTES = 2000
"""A longer page has its own text, even if it also sends the browser on."""
_REFRESH = re.compile(
    r"""(?i)<meta(?=[^<>]*refresh)[^<>]*content=["']?\d\s*;\s*url\s*=\s*(?P<target>[^\s"<>]+)"""
)


@dataclass(frozen=True)
class Page:
    data: bytes
    media_type: str = ""
    charset: str | None = None


Fetch = Callable[[str], Awaitable[Page]]
"""This returns the page at a link, or raises `Unreadable`."""


def fixed_pages(pages: Mapping[str, str]) -> Fetch:
    """Return a stand-in for the web, which has only these pages and uses no network."""

    async def fetch(link: str) -> Page:
        if link not in pages:
            raise Unreadable("gone")
        return Page(pages[link].encode(), charset="utf-8")

    return fetch


async def _look_up(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [*dict.fromkeys(ip_address(each[4][0]) for each in found)]


@cache
def _system_certificates() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


@dataclass(frozen=True)
class Web:
    is_allowed: Callable[[Address], bool] = addresses.is_outside
    ports: Collection[int] = (80, 443)
    look_up: Callable[[str], Awaitable[list[Address]]] = _look_up
    certificates: Callable[[], ssl.SSLContext] = _system_certificates
    seconds: float = 20.0
    """A download may take this long, with all its redirects. The wait for a slot does not count."""
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_AT_ONCE))

    async def fetch(self, link: str) -> Page:
        import httpx2

        try:
            async with self._slots, asyncio.timeout(self.seconds):
                return await self._follow(httpx2.URL(link))
        except TimeoutError:
            raise Unreadable("late", self.seconds) from None
        except (httpx2.InvalidURL, ValueError):
            raise Unreadable("not_public") from None
        except (httpx2.HTTPError, OSError, zlib.error):
            raise Unreadable("unreachable") from None

    async def _follow(self, url: "URL") -> Page:
        for _ in range(1 + MAX_REDIRECTS):
            async with aclosing(await self._get(url)) as response:
                if response.has_redirect_location:
                    target = response.headers["Location"]
                elif not (target := _refresh_target(page := await _page(response))):
                    return page
                url = url.join(target)
        raise Unreadable("redirects", MAX_REDIRECTS)

    async def _get(self, url: "URL") -> "Response":
        import httpx2

        # A client would follow the environment's proxy, keep cookies, and log each link.
        transport = httpx2.AsyncHTTPTransport(
            verify=self.certificates(), limits=httpx2.Limits(max_keepalive_connections=0)
        )
        for address in await self._addresses(url):
            request = httpx2.Request(
                "GET",
                url.copy_with(host=str(address)),
                headers={"Host": url.netloc.decode(), **_HEADERS},
                extensions={
                    "sni_hostname": url.raw_host.decode(),  # The certificate must have this name.
                    "timeout": {"connect": CONNECT_SECONDS},
                },
            )
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await transport.handle_async_request(request)
        raise Unreadable("unreachable")

    async def _addresses(self, url: "URL") -> list[Address]:
        """Return the addresses of a link's host, or raise `Unreadable` if any is not allowed."""
        if url.userinfo:
            raise Unreadable("password")
        if not (url.scheme in _USUAL_PORTS and url.host):
            raise Unreadable("not_public")
        if (_USUAL_PORTS[url.scheme] if url.port is None else url.port) not in self.ports:
            raise Unreadable("port")
        try:
            # The resolver also reads other spellings of a number, such as 0x7f.1.
            found = await self.look_up(url.raw_host.decode())
        except OSError:
            found = []  # The answer is that for a private name, so that nobody learns which exist.
        if not (found and all(map(self.is_allowed, found))):
            raise Unreadable("not_public")
        return sorted(found, key=lambda each: each.version)  # IPv6 more often has no route.


async def _page(response: "Response") -> Page:
    match status := response.status_code:
        case 404 | 410:
            raise Unreadable("gone")
        case 401 | 402 | 403 | 429 | 451:
            raise Unreadable("denied", status)
    if status not in (200, 203):
        raise Unreadable("status", status)
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if media_type.startswith(_NOT_TEXT):
        raise Unreadable("kind")
    documents.check_size(int(response.headers.get("Content-Length", 0)))
    data = bytearray()
    async for chunk in response.aiter_raw():
        data += chunk
        documents.check_size(len(data))
    encoding = response.headers.get("Content-Encoding", "").lower()
    return Page(_unpacked(bytes(data), encoding), media_type, response.charset_encoding)


def _refresh_target(page: Page) -> str:
    """Return where a page sends the browser on to, as some link shorteners' pages do."""
    is_stub = page.media_type == "text/html" and len(page.data) <= MAX_STUB_BYTES
    found = _REFRESH.search(page.data.decode(errors="replace")) if is_stub else None
    return html.unescape(found["target"]).strip("'") if found else ""


def _unpacked(data: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "x-gzip", "deflate"):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # This takes either kind of header.
        data = unpacker.decompress(data, documents.MAX_BYTES + 1)
        documents.check_size(len(data))
        if not unpacker.eof:
            raise Unreadable("unreachable")
    elif encoding in ("br", "zstd"):
        raise Unreadable("kind")
    return data
