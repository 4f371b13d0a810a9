"""The HTTP client that each gateway keeps for the life of the process."""

import ssl
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2


@cache
def tls_context() -> ssl.SSLContext:
    """Return the TLS context that all gateways share. Loading its certificates is slow."""
    return httpx2.create_ssl_context()


def client(url: str, timeout: float, auth: tuple[str, str] | None = None) -> httpx2.AsyncClient:
    """Return a client that opens a new connection for each request, and so needs no closing.

    A server may have closed a kept-alive connection. A payment that failed on such a connection
    would look the same as a payment whose answer was lost, and an admin would have to check it.
    """
    return httpx2.AsyncClient(
        auth=auth,
        timeout=timeout,
        verify=tls_context(),
        limits=httpx2.Limits(max_keepalive_connections=0),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        trust_env=url.startswith("https:"),  # A proxy would see the keys of a plain HTTP request.
    )
