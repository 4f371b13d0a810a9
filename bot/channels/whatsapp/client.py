"""Makes the Cloud API's few calls, and sorts its errors by what can be done about them."""

import asyncio
import hmac
import json
import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httpx2

from bot.channels.whatsapp.settings import Account
from bot.chat.transport.files import MAX_BYTES, TooLarge
from bot.locales import clipped
from bot.retry import Backoff

Json = dict[str, Any]

REQUEST_SECONDS = 15.0
FILE_SECONDS = 120.0
DOWNLOAD_ATTEMPTS = 3

WINDOW_CLOSED = 131047
TOO_MANY_FOR_ONE_PERSON = 131056
TEMPORARY = {1, 2, 4, 80007, 130429, 131000, 131016, 131048, 131056, 131057, 133004}
_ACCOUNT = {0, 3, 10, 190, *range(200, 300), 368, 131005, 131031, 131037, 131042, 131045, 133010}
"""These codes mean a bad token, a missing permission, or a number that is locked or unpaid."""
_NO_SUCH_OBJECT = 33


class ApiError(Exception):
    """The message gives the cause, and never holds a secret."""

    def __init__(self, cause: str, code: int | None = None) -> None:
        super().__init__(cause)
        self.code = code


class Refused(ApiError):
    """Meta will never accept this request."""


class Unavailable(ApiError):
    """The same request may work later."""


class AccountError(Unavailable):
    """No request works until the owner fixes a setting, or the account at Meta."""


def described(error: Json) -> str:
    """Describe one of Meta's errors, whether it is in a response or in a status."""
    data = error.get("error_data")
    details = data.get("details") if isinstance(data, dict) else None
    words = str(details or error.get("message") or error.get("title") or "No reason was given")
    return f"{clipped(words.rstrip('. '), 160)} (error {error.get('code')})"


class Client:
    def __init__(self, account: Account) -> None:
        self._account = account
        # A proxy would see the token of a plain HTTP request.
        self._http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {account.token}"},
            timeout=None,
            limits=httpx2.Limits(max_keepalive_connections=0),  # So the client needs no closing.
            trust_env=account.url.startswith("https:"),
        )

    async def send(self, user_id: str, content: Json) -> str:
        """Return the message's id. That means only that Meta has accepted the message."""
        address = {"to" if user_id.isdecimal() else "recipient": user_id}
        match await self._post_message({"recipient_type": "individual", **address, **content}):
            case {"messages": [{"id": str(message_id)}, *_]}:
                return message_id
        raise Unavailable("WhatsApp's answer has no message id.")

    async def show_typing(self, message_id: str) -> None:
        """Mark a customer's message as read, and show that an answer is being written."""
        typing = {"status": "read", "typing_indicator": {"type": "text"}}
        await self._post_message({"message_id": message_id, **typing})

    async def upload(self, name: str, data: bytes, media_type: str) -> str:
        """Return the id under which a message can include this file."""
        form = {"messaging_product": "whatsapp", "type": media_type}
        path, files = f"{self._account.phone_id}/media", {"file": (name, data, media_type)}
        match await self._call("POST", path, FILE_SECONDS, data=form, files=files):
            case {"id": str(media_id)}:
                return media_id
        raise Unavailable("WhatsApp's answer has no media id.")

    async def phone_number(self) -> Json:
        """Return the number's details. Meta refuses this request if the app secret is wrong."""
        account = self._account
        proof = hmac.new(account.app_secret.encode(), account.token.encode(), "sha256").hexdigest()
        return await self._call("GET", account.phone_id, params={"appsecret_proof": proof})

    async def download(self, media_id: str) -> bytes:
        """Return a customer's file, or raise an OSError that gives the cause."""
        backoff = Backoff()
        while True:
            try:
                return await self._download(media_id)
            except ApiError as error:
                wait = backoff.after(error)
                if type(error) is not Unavailable or backoff.failures == DOWNLOAD_ATTEMPTS:
                    raise OSError(f"WhatsApp did not give the file: {error}") from None
                await asyncio.sleep(wait)

    async def _download(self, media_id: str) -> bytes:
        if not re.fullmatch(r"[\w-]+", media_id, re.ASCII):
            raise Refused("Its id is not valid.")
        found = await self._call("GET", media_id)  # The address lasts for only five minutes.
        url, size = str(found.get("url")), str(found.get("file_size"))
        if size.isdecimal() and int(size) > MAX_BYTES:
            raise TooLarge
        if not (url.startswith("https://") or url.startswith(self._origin + "/")):
            raise Refused("Its address is not https://, so the token would be exposed.")
        response, data = await self._request("GET", url, FILE_SECONDS)
        if not response.is_success:
            raise Unavailable(f"The download failed (HTTP {response.status_code}).")
        return data

    @property
    def _origin(self) -> str:
        return urlsplit(self._account.url)._replace(path="").geturl()

    async def _post_message(self, body: Json) -> Json:
        path = f"{self._account.phone_id}/messages"
        return await self._call("POST", path, json={"messaging_product": "whatsapp", **body})

    async def _call(
        self, method: str, path: str, seconds: float = REQUEST_SECONDS, **options: Any
    ) -> Json:
        url = f"{self._account.url}/{path}"
        response, data = await self._request(method, url, seconds, **options)
        status, answer = response.status_code, None
        with suppress(ValueError):  # Meta's error for a malformed token quotes that token.
            answer = json.loads(data.replace(self._account.token.encode(), b"***"))
        match answer:
            case {"error": {"code": int()} as error}:
                raise _sorted(error, status)
            case dict() if response.is_success:
                return answer
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise Refused("The file is too large.")
        raise Unavailable(f"Something other than WhatsApp answers (HTTP {status}).")

    async def _request(
        self, method: str, url: str, seconds: float, **options: Any
    ) -> tuple[httpx2.Response, bytes]:
        data = bytearray()
        try:
            # One deadline covers the whole request, so a slow trickle of bytes cannot extend it.
            async with asyncio.timeout(seconds), self._http.stream(method, url, **options) as reply:
                async for chunk in reply.aiter_bytes():
                    data += chunk
                    if len(data) > MAX_BYTES:
                        raise TooLarge
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise Unavailable(f"WhatsApp cannot be reached ({type(error).__name__}).") from None
        return reply, bytes(data)


def _sorted(error: Json, status: int) -> ApiError:
    code, cause = error["code"], described(error)
    is_unknown = error.get("error_subcode") == _NO_SUCH_OBJECT
    if code in _ACCOUNT or is_unknown or status == HTTPStatus.UNAUTHORIZED:
        return AccountError(cause, code)
    is_busy = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    return (Unavailable if code in TEMPORARY or is_busy else Refused)(cause, code)
