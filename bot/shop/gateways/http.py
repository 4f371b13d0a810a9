"""The HTTP client that each gateway keeps for the life of the process."""

import asyncio
import ssl
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from bot.outages import OutageMonitor
from bot.retry import delay

READ_ATTEMPTS = 3
OPTIONAL = "optional"
"""This request extension marks a route that a working service may lack or forbid."""


@cache
def tls_context() -> ssl.SSLContext:
    """Return the TLS context that all gateways share. Loading its certificates is slow."""
    return httpx2.create_ssl_context()


class Client(httpx2.AsyncClient):
    """This client opens a new connection for each request, and so needs no closing.

    A server may have closed a kept-alive connection. A payment that failed on such a connection
    would look the same as a payment whose answer was lost, and an admin would have to check it.
    """

    def __init__(
        self,
        service: str,
        url: str,
        timeout: float,
        outages: OutageMonitor | None,
        auth: tuple[str, str] | None = None,
    ) -> None:
        """The result of each request is reported to `outages`, under the name `service`."""
        super().__init__(
            auth=auth,
            timeout=timeout,
            verify=tls_context(),
            limits=httpx2.Limits(max_keepalive_connections=0),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # A proxy would see the keys of a plain HTTP request.
            trust_env=url.startswith("https:"),
        )
        self._service, self._outages = service, outages or OutageMonitor()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Retry a read that fails quickly, except during an outage. Never retry a write."""
        outage = self._outages.failing.get(self._service)
        if request.method == "GET" and not (outage and outage.lasting):
            for failures in range(1, READ_ATTEMPTS):
                with suppress(httpx2.NetworkError, httpx2.RemoteProtocolError):
                    if not is_transient(response := await self._send_once(request, options)):
                        return response
                await asyncio.sleep(delay(failures))
        return await self._send_once(request, options)

    async def _send_once(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        service, outages = self._service, self._outages
        try:
            response = await super().send(request, **options)
        except Exception as error:
            outages.failed(service, f"No answer from {service} ({type(error).__name__}).")
            if isinstance(error, httpx2.HTTPError):
                raise
            raise httpx2.ProxyError(type(error).__name__) from error  # As for a bad SOCKS answer.
        if request.extensions.get(OPTIONAL) and not is_transient(response):
            return response
        status = response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cause = f"{service} does not accept the bot's key (HTTP {status})."
            outages.failed(service, cause, lasting=status == HTTPStatus.UNAUTHORIZED)
        elif is_transient(response):
            outages.failed(service, f"{service} answered HTTP {status}.")
        elif not _is_from_the_api(response):
            outages.failed(service, f"Something other than {service} answers (HTTP {status}).")
        else:
            outages.succeeded(service)
        return response


def is_transient(response: httpx2.Response) -> bool:
    return response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS


def _is_from_the_api(response: httpx2.Response) -> bool:
    # WordPress answers `rest_no_route` while WooCommerce is switched off.
    no_route = response.is_client_error and b'"rest_no_route"' in response.content
    return "json" in response.headers.get("content-type", "") and not no_route
