"""Checks the proxy variables, and rewrites them so that every HTTP client reads them alike."""

import os
from urllib.parse import urlsplit
from urllib.request import getproxies

from bot.errors import OperatorError

SCHEMES = ("http", "https", "socks5", "socks5h")
LOOPBACK = ("localhost", "127.0.0.1", "127.0.0.0/8", "::1")
VARIABLES = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
ADVICE = "It must look like http://host:port or socks5://host:port. Fix it, or unset it."


def prepare() -> list[str]:
    """Return the names of the proxy variables in use, or raise `OperatorError` for a bad one."""
    found = getproxies()
    variables = {
        f"{kind}_proxy": _address(kind, found[kind].strip())
        for kind in ("all", "https", "http")
        if found.get(kind)
    }
    names = [name.upper() for name in variables]
    if variables or "no" in found:
        variables["no_proxy"] = ",".join(_exceptions(found.get("no", "")))
    os.environ.update(variables)  # A name in lower case overrides the one in upper case.
    return names


def _address(kind: str, value: str) -> str:
    scheme, separator, rest = value.partition("://")
    scheme, rest = (scheme.lower(), rest) if separator else ("http", value)
    # Desktop settings write `socks://` for SOCKS5.
    address = f"{'socks5' if scheme == 'socks' else scheme}://{rest}"
    try:
        parts = urlsplit(address)
        plain = address.isprintable() and " " not in address
        if plain and parts.scheme in SCHEMES and parts.port != 0 and parts.hostname:
            parts.hostname.encode("idna")
            return address
    except ValueError:
        pass
    # The error omits the value, which may contain a password.
    raise OperatorError(f"{kind.upper()}_PROXY (or {kind}_proxy) cannot be used. {ADVICE}")


def _exceptions(value: str) -> list[str]:
    """Return the hosts that are reached directly.

    Telegram's HTTP client fails on an IPv6 address that is in brackets or has a prefix length.
    """
    hosts = [each.strip() for each in value.split(",")]
    if "*" in hosts:
        return ["*"]
    usable = (
        host[1:].partition("]")[0] if host.startswith("[") else host
        for host in hosts
        if host and not (host.count(":") > 1 and "/" in host and "://" not in host)
    )
    return list(dict.fromkeys([*usable, *LOOPBACK]))
