"""Limits what one network address may do, because a visitor can take a new identity at will.

Each process counts in its own memory, so no address is ever stored.
"""

import json
import logging
import resource
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import web

from bot.channels.web.settings import Network
from bot.chat.transport.files import MB
from bot.clock import now

log = logging.getLogger(__name__)

MAX_SOCKETS = 5000
RESERVED_DESCRIPTORS = 256
"""Sockets leave this many file descriptors to the database, the model and the other channels."""
MAX_ADDRESSES = 50_000


def refusal(status: type[web.HTTPError], error: str, text: str | None = None) -> web.HTTPError:
    """Return an answer that the browser shows as `text`, or else as the text `web.ERROR`."""
    return status(text=json.dumps({"error": error, "text": text}), content_type="application/json")


class Allowance:
    """Each address may spend `most` at once, and earns that back evenly over `period`."""

    def __init__(self, most: int, period: timedelta) -> None:
        self._most, self._period = most, period
        self._repaid_at: dict[str, datetime] = {}

    def spend(self, address: str, amount: int = 1) -> None:
        moment = now()
        owed_until = max(self._repaid_at.get(address, moment), moment)
        repaid_at = owed_until + self._period * amount / self._most
        if repaid_at > moment + self._period:
            raise refusal(web.HTTPTooManyRequests, "too_many")
        self._repaid_at.pop(address, None)  # The address that was silent longest stays first.
        self._repaid_at[address] = repaid_at
        if len(self._repaid_at) > MAX_ADDRESSES:
            del self._repaid_at[next(iter(self._repaid_at))]


class Slots:
    """One address may hold `each` of these at a time, and all addresses together `total`."""

    def __init__(self, each: int, total: int) -> None:
        self._each, self._free = each, total
        self._held: Counter[str] = Counter()

    @contextmanager
    def held(self, address: str) -> Iterator[None]:
        if self._held[address] >= self._each or self._free <= 0:
            raise refusal(web.HTTPServiceUnavailable, "too_many")  # The browser tries again.
        self._held[address] += 1
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1
            self._held[address] -= 1
            if not self._held[address]:
                del self._held[address]


class Limits:
    def __init__(self, proxies: Sequence[Network]) -> None:
        self._proxies, self._has_warned = proxies, False
        self.visitors = Allowance(20, timedelta(hours=1))
        self.messages = Allowance(120, timedelta(minutes=1))
        self.characters = Allowance(1_000_000, timedelta(days=1))
        self.connections = Allowance(240, timedelta(minutes=1))
        self.uploaded = Allowance(60 * MB, timedelta(days=1))
        self.sockets = Slots(50, min(MAX_SOCKETS, raise_file_limit() - RESERVED_DESCRIPTORS))
        self.transfers = Slots(2, 12)

    def address(self, request: web.Request) -> str:
        """Return the visitor's IPv4 address, or their IPv6 network.

        Each proxy appends the address that it saw to X-Forwarded-For. The visitor may have written
        all that comes before, so the header is read backwards, for as long as a proxy is stated.
        """
        hops = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        address = _parsed(request.remote or "")
        while address and any(address in each for each in self._proxies) and hops:
            if (earlier := _parsed(hops.pop())) is None:
                return str(address)
            address = earlier
        if address and address.is_private and any(hops) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Visitors come through a proxy at %s, so they all share one address's limits. "
                "Add that address to SPORTELLO_WEB_PROXIES.",
                address,
            )
        if isinstance(address, IPv6Address):
            return str(ip_network((address, 64), strict=False))
        return str(address)


def raise_file_limit() -> int:
    """Allow as many open files as the system does, and return that. The usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_SOCKETS if hard == resource.RLIM_INFINITY else min(hard, 2 * MAX_SOCKETS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := max(soft, wanted), hard))
        return soft
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _parsed(hop: str) -> IPv4Address | IPv6Address | None:
    """Read an address, to which some proxies add a port."""
    for text in hop.strip(), hop.strip().rpartition(":")[0].strip("[]"):
        with suppress(ValueError):
            address = ip_address(text)
            return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    return None
