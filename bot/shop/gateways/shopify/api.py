"""Sending GraphQL to Shopify: the access token, throttling, and what each error means."""

import asyncio
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeVar

import httpx2
from pydantic import AliasPath, BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from bot.clock import now
from bot.outages import OutageMonitor
from bot.retry import LONGEST_SECONDS, delay
from bot.shop.gateways import http
from bot.shop.gateways.gateway import TITLES, GatewayError, Refusal, Unreachable, redact

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)

VERSION = "2026-07"
SERVICE = TITLES["shopify"]
RENEW_EARLY = timedelta(minutes=5)
PROTECTED_DATA = (
    "Shopify withholds protected customer data. In the app's settings, under Access requests, "
    "switch it on with the fields name, email, phone and address."
)
_REFUSALS = {
    HTTPStatus.PAYMENT_REQUIRED: "Shopify has frozen the shop until its bill is paid.",
    HTTPStatus.FORBIDDEN: "Shopify does not let the app use this shop (HTTP 403).",
    HTTPStatus.LOCKED: "Shopify has locked the shop.",
}


class AppKeys(NamedTuple):
    client_id: str
    client_secret: str


class Throttled(Refusal):
    def __init__(self, seconds: float) -> None:
        super().__init__("Shopify is limiting the bot's requests.")
        self.seconds = seconds


class _BadToken(Refusal):
    pass


class _Unanswered(GatewayError):
    """The request failed in a way that a retry may fix. It may have been carried out."""


class Record(BaseModel, alias_generator=to_camel):
    """This is the base of every model of Shopify's JSON."""


class Page(Record, Generic[T]):
    nodes: list[T]
    has_next: bool = Field(False, validation_alias=AliasPath("pageInfo", "hasNextPage"))
    cursor: str | None = Field(None, validation_alias=AliasPath("pageInfo", "endCursor"))


class _Token(BaseModel):
    access_token: str = Field(pattern="^[!-~]+$")
    expires_in: int = 3600


class _Error(Record):
    message: str
    path: list[str | int] = []
    code: str = Field("", validation_alias=AliasPath("extensions", "code"))


class _Cost(Record):
    requested_query_cost: float
    available: float = Field(validation_alias=AliasPath("throttleStatus", "currentlyAvailable"))
    rate: float = Field(gt=0, validation_alias=AliasPath("throttleStatus", "restoreRate"))


class _Answer(Record):
    data: dict[str, Any] | None = None
    errors: list[_Error] = []
    extensions: dict[str, Any] = {}

    def seconds_to_wait(self) -> float:
        try:
            cost = _Cost.model_validate(self.extensions.get("cost"))
        except ValidationError:
            return 0
        return (cost.requested_query_cost - cost.available) / cost.rate


class Api:
    def __init__(
        self, url: str, keys: str | AppKeys, timeout: float, outages: OutageMonitor | None
    ) -> None:
        """`keys` is either a fixed access token, or the keys with which to ask for tokens."""
        self._url, self._keys, self._outages = url, keys, outages or OutageMonitor()
        self._http = http.Client(SERVICE, url, timeout, self._outages)
        self._token = keys if isinstance(keys, str) else ""
        self._renew_at: datetime | None = None
        self._renewing = asyncio.Lock()

    async def run(
        self, kind: type[R], document: str, *, vital: bool = False, **variables: object
    ) -> R:
        """Execute a query or a mutation. Any error raises, so that partial data is never used.

        A mutation is sent again only if Shopify has said that it did not run. Whether a `vital`
        query works decides whether Shopify has an outage.
        """
        try:
            answer = await self._with_retries(document, variables)
            result = _parsed(kind, answer.data)
        except GatewayError as error:
            if vital or isinstance(error, _BadToken):
                is_temporary = isinstance(error, Throttled | Unreachable)
                lasting = isinstance(error, Refusal) and not is_temporary
                self._outages.failed(SERVICE, str(error), lasting=lasting)
            raise
        if vital:
            self._outages.succeeded(SERVICE)
        return result

    async def _with_retries(self, document: str, variables: dict[str, object]) -> _Answer:
        outage = self._outages.failing.get(SERVICE)
        for failures in range(1, 1 if outage and outage.lasting else http.READ_ATTEMPTS):
            try:
                return await self._with_token(document, variables)
            except Throttled as error:
                await asyncio.sleep(min(max(error.seconds, delay(failures)), LONGEST_SECONDS))
            except (_Unanswered, Unreachable) as error:
                if _writes(document) or isinstance(error.__context__, httpx2.TimeoutException):
                    raise
                await asyncio.sleep(delay(failures))
        return await self._with_token(document, variables)

    async def _with_token(self, document: str, variables: dict[str, object]) -> _Answer:
        token = await self._valid_token()
        try:
            return await self._execute(token, document, variables)
        except _BadToken:
            if isinstance(self._keys, str):
                raise
        return await self._execute(await self._valid_token(refused=token), document, variables)

    async def _valid_token(self, refused: str = "") -> str:
        async with self._renewing:
            is_due = self._token in ("", refused) or (self._renew_at and self._renew_at <= now())
            if isinstance(self._keys, AppKeys) and is_due:
                token = await self._new_token(self._keys)
                self._token = token.access_token
                self._renew_at = now() + timedelta(seconds=token.expires_in) - RENEW_EARLY
            return self._token

    async def _new_token(self, keys: AppKeys) -> _Token:
        form = {"grant_type": "client_credentials", **keys._asdict()}
        try:
            response = await self._post("oauth/access_token", data=form)
        except _Unanswered as error:  # The request that needs the token has not been sent.
            raise Unreachable(str(error)) from None
        try:
            return _Token.model_validate_json(response.content)
        except ValidationError:
            raise _BadToken(
                f"Shopify gives no access token (HTTP {response.status_code}). Check "
                "SPORTELLO_SHOPIFY_URL, _CLIENT_ID and _CLIENT_SECRET, and that the app is "
                "installed and belongs to the shop's organization."
            ) from None

    async def _execute(self, token: str, document: str, variables: dict[str, object]) -> _Answer:
        response = await self._post(
            f"api/{VERSION}/graphql.json",
            json={"query": document, "variables": variables},
            headers={"X-Shopify-Access-Token": token},
        )
        status = response.status_code
        if status == HTTPStatus.UNAUTHORIZED:
            name = "TOKEN" if isinstance(self._keys, str) else "CLIENT_ID"
            raise _BadToken(f"Shopify does not accept SPORTELLO_SHOPIFY_{name}.")
        if status in _REFUSALS:
            raise Refusal(_REFUSALS[HTTPStatus(status)])
        if not response.is_success:
            raise Refusal(
                f"The shop answered HTTP {status}. Check that SPORTELLO_SHOPIFY_URL is its "
                "myshopify.com address."
            )
        answer = _parsed(_Answer, response.content)
        if answer.errors:
            raise self._error(answer, document)
        return answer

    async def _post(self, path: str, **content: Any) -> httpx2.Response:
        # Shopify refuses inside HTTP 200, so the status alone must not end an outage.
        url, marks = f"{self._url}/admin/{path}", {http.OPTIONAL: True}
        try:
            response = await self._http.post(url, extensions=marks, **content)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = self.redact(str(error) or "timed out")
            raise Unreachable(f"Cannot reach Shopify: {cause}.") from None
        except httpx2.HTTPError as error:
            raise _Unanswered(f"No answer from Shopify ({type(error).__name__}).") from None
        if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            raise Throttled(0)
        if response.is_server_error:
            raise _Unanswered(f"Shopify answered HTTP {response.status_code}.")
        return response

    def _error(self, answer: _Answer, document: str) -> GatewayError:
        first, has_run = answer.errors[0], any((answer.data or {}).values())
        if first.code == "THROTTLED" and not has_run:
            return Throttled(answer.seconds_to_wait())
        text = self.redact(f"Shopify: {first.message}")
        if any("not approved to" in error.message for error in answer.errors):
            text = PROTECTED_DATA
        elif first.code != "ACCESS_DENIED":
            return GatewayError(text)
        # A mutation has run if only a field of its result is denied.
        return GatewayError(text) if _writes(document) and first.path[1:] else Refusal(text)

    def redact(self, text: str) -> str:
        secret = self._keys if isinstance(self._keys, str) else self._keys.client_secret
        return redact((secret, self._token or secret), text)


def quoted(value: str) -> str:
    """Return a value as one phrase of Shopify's search language, whatever it holds."""
    return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))


def _writes(document: str) -> bool:
    return not document.lstrip().startswith("query")


def _parsed(kind: type[R], value: object) -> R:
    try:
        if isinstance(value, bytes):
            return kind.model_validate_json(value)
        return kind.model_validate(value)
    except ValidationError:
        raise GatewayError(
            "The shop's answer is not the JSON that Shopify documents. Check SPORTELLO_SHOPIFY_URL."
        ) from None
