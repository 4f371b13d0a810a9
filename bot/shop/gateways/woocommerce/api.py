"""Requests to WooCommerce's REST API, with the URL form and authentication that a shop accepts."""

import base64
import hmac
import html
import logging
import re
import secrets
from collections.abc import Generator
from contextlib import suppress
from http import HTTPStatus
from itertools import product
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from bot.clock import now
from bot.outages import OutageMonitor
from bot.shop.gateways import http
from bot.shop.gateways.gateway import TITLES, GatewayError, Refusal, Unreachable, redact

log = logging.getLogger(__name__)

T = TypeVar("T")

API = "wc/v3"
PAGE = 100
MAX_LISTED = 2000
ONE_ORDER = {"per_page": "1", "_fields": "id"}
CHECK_KEY = "Check SPORTELLO_WOO_KEY, its secret, and that SPORTELLO_WOO_URL is the site's address."
ALLOW_WRITES = "The key needs Read/Write permission."
NO_SUCH_METHOD = "woocommerce_rest_payment_gateway_invalid"


class Forbidden(Refusal):
    pass


class ErrorBody(BaseModel):
    code: str
    message: str


class Access(NamedTuple):
    pretty: bool = True
    """If false, the shop has plain permalinks, so the route goes into the query."""
    signed_for: Literal["http", "https"] | None = None
    """The scheme that WordPress sees, for an OAuth signature. None means Basic authentication.

    WooCommerce ignores Basic authentication unless it sees HTTPS, which a proxy may hide, and some
    web servers drop the header.
    """


class WooApi:
    def __init__(
        self, url: str, key: str, secret: str, timeout: float, outages: OutageMonitor | None
    ) -> None:
        self.site = url.rstrip("/")
        self._keys = key, secret
        self._http = http.Client(TITLES["woocommerce"], url, timeout, outages)
        self._access: Access | None = None

    async def get(self, kind: type[T], path: str, **query: str) -> T:
        return _parsed(kind, await self._send("GET", f"{API}/{path}", query))

    async def page(self, kind: type[list[T]], path: str, number: int, **query: str) -> list[T]:
        return await self.get(kind, path, **query, per_page=str(PAGE), page=str(number))

    async def every(self, kind: type[list[T]], path: str, **query: str) -> list[T]:
        """Read a whole list. A part of it could mislead, so one that is too long raises."""
        found: list[T] = []
        while len(found) < MAX_LISTED:
            found += (more := await self.page(kind, path, len(found) // PAGE + 1, **query))
            if len(more) < PAGE:
                return found
        raise GatewayError(f"WooCommerce lists more than {MAX_LISTED} entries at {path}.")

    async def optional(self, kind: type[T], path: str, api: str = API, **query: str) -> T | None:
        """Read a route that a shop may lack or forbid. An outage or a wrong id still raises."""
        try:
            response = await self._send("GET", f"{api}/{path}", query, optional=True)
        except Refusal as refusal:
            if isinstance(refusal, Unreachable) or refusal.code == NO_SUCH_METHOD:
                raise
            if isinstance(refusal, Forbidden):
                log.warning("WooCommerce does not let the bot's key read %s.", path)
            return None
        with suppress(GatewayError):  # A plugin's odd answer must not hide the order itself.
            return _parsed(kind, response)
        return None

    async def write(self, kind: type[T], method: str, path: str, body: object) -> T:
        """A key that may only read is no outage: the admin's card names the missing permission."""
        return _parsed(kind, await self._send(method, f"{API}/{path}", {}, body, optional=True))

    async def _send(
        self,
        method: str,
        route: str,
        query: dict[str, str],
        body: object = None,
        *,
        optional: bool = False,
    ) -> httpx2.Response:
        access = self._access or await self._find_access()
        response = await self._request(access, method, route, query, body, optional=optional)
        if not optional and (_misses_the_api(response) or _is_forbidden(response)):
            self._access = None  # The owner may have changed the permalinks or the proxy.
        if not response.is_success:
            raise self._error(response, is_read=method == "GET")
        return response

    async def _find_access(self) -> Access:
        """Try each `Access` with a small read. If none works, return the one that got furthest."""
        schemes = {"https": (None, "https", "http"), "http": (None, "http")}
        best, missed = Access(), set[bool]()
        for way in product((True, False), schemes[urlsplit(self.site).scheme]):
            if (access := Access._make(way)).pretty in missed:
                continue
            response = await self._request(access, "GET", f"{API}/orders", ONE_ORDER, optional=True)
            if http.is_transient(response):
                raise self._error(response, is_read=True)
            if _misses_the_api(response):
                missed.add(access.pretty)
            elif not _is_forbidden(response):
                self._access = access
                return access
            elif best.pretty in missed:
                best = access
        return best

    async def _request(
        self,
        access: Access,
        method: str,
        route: str,
        query: dict[str, str],
        body: object = None,
        *,
        optional: bool,
    ) -> httpx2.Response:
        url = f"{self.site}/wp-json/{route}" if access.pretty else f"{self.site}/"
        query = query if access.pretty else {"rest_route": f"/{route}", **query}
        auth: httpx2.Auth = httpx2.BasicAuth(*self._keys)
        if access.signed_for:
            auth = _Signature(*self._keys, access.signed_for)
        try:
            return await self._http.request(
                method,
                url,
                params=query,
                json=body,
                auth=auth,
                extensions={http.OPTIONAL: optional},
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = redact(self._keys, str(error) or "timed out")
            raise Unreachable(f"Cannot reach WooCommerce: {cause}.") from None
        except httpx2.HTTPError as error:
            raise GatewayError(f"No answer from WooCommerce ({type(error).__name__}).") from None

    def _error(self, response: httpx2.Response, *, is_read: bool) -> GatewayError:
        """Decide by the status and the code alone, since messages are in the shop's language."""
        status = response.status_code
        try:
            body = ErrorBody.model_validate_json(response.content)
        except ValidationError:
            hint = " Check SPORTELLO_WOO_URL." if response.is_redirect or status == 404 else ""
            kind = Refusal if is_read and not http.is_transient(response) else GatewayError
            return kind(f"The shop's web server answered HTTP {status}.{hint}")
        words = html.unescape(re.sub("<[^>]*>", " ", body.message))
        text = redact(self._keys, f"WooCommerce: {words}")
        if _is_forbidden(response):
            return Forbidden(f"{text} {CHECK_KEY if is_read else ALLOW_WRITES}", body.code)
        return Refusal(text, body.code) if status in (400, 404) else GatewayError(text)


class _Signature(httpx2.Auth):
    """Signs a request by one-legged OAuth 1.0a, in the query, where no web server drops it."""

    def __init__(self, key: str, secret: str, scheme: str) -> None:
        self._key, self._secret, self._scheme = key, secret, scheme

    def auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        # A read that is tried again has its last signature still, and a nonce works only once.
        query = dict(request.url.params.remove("oauth_signature")) | {
            "oauth_consumer_key": self._key,
            "oauth_nonce": secrets.token_hex(16),
            "oauth_signature_method": "HMAC-SHA256",
            "oauth_timestamp": str(int(now().timestamp())),
        }
        path = request.url.raw_path.decode().partition("?")[0].rstrip("/")
        url = f"{self._scheme}://{request.url.netloc.decode()}{path}"
        pairs = "&".join(f"{_escaped(name)}={_escaped(query[name])}" for name in sorted(query))
        signed = "&".join(map(_escaped, (request.method, url, pairs)))
        digest = hmac.digest(f"{self._secret}&".encode(), signed.encode(), "sha256")
        query["oauth_signature"] = base64.b64encode(digest).decode()
        request.url = request.url.copy_with(params=query)
        yield request


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _is_forbidden(response: httpx2.Response) -> bool:
    return response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def _misses_the_api(response: httpx2.Response) -> bool:
    """With plain permalinks, `/wp-json/` gives a redirect, the home page or a page not found."""
    is_json = "json" in response.headers.get("content-type", "")
    return not (is_json or http.is_transient(response) or _is_forbidden(response))


def _parsed(kind: type[T], response: httpx2.Response) -> T:
    try:
        return TypeAdapter(kind).validate_json(response.content)
    except ValidationError:
        raise GatewayError("WooCommerce's answer is not the JSON that its API documents.") from None
