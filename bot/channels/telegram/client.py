"""This module connects to the Bot API, and is the only code that handles the bot's token."""

import asyncio
import hmac
import json
import logging
import re
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from telegram import Bot
from telegram.error import InvalidToken, TelegramError, TimedOut
from telegram.request import HTTPXRequest, RequestData
from telegram.warnings import PTBDeprecationWarning

from bot import proxies
from bot.errors import OperatorError
from bot.locales import clipped

NAME = "telegram"
WANTED = ["message", "edited_message", "callback_query", "stopped_message_generation"]
CLOUD = "api.telegram.org"
POLL_SECONDS = 15
PATIENCE_SECONDS = 15.0
"""A response may take this long, in addition to the time that a long poll waits."""
FILE_SECONDS = 120.0

HOW_TO_GET_A_TOKEN = (
    "Write to https://t.me/BotFather: /newbot makes a bot, and /token gives the token of one "
    "that you have. Put it in SPORTELLO_TOKEN."
)
_MASK = "HIDDEN-TOKEN"
_TOO_LARGE = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class TelegramUnavailable(OperatorError):
    """A request to the Bot API failed. The message gives the cause and never holds the token."""


class TokenRefused(TelegramUnavailable):
    """Telegram does not accept the bot's token."""


class Client(Bot):
    """A Bot API client that keeps its token out of logs and errors.

    python-telegram-bot logs its token and quotes it in errors, so the library gets a placeholder.
    """

    def __init__(self, token: str, api_url: str | None) -> None:
        if not re.fullmatch(r"[\w:-]+", token, re.ASCII):
            raise OperatorError(f"That is not a Telegram bot token. {HOW_TO_GET_A_TOKEN}")
        root = (api_url or f"https://{CLOUD}").rstrip("/")
        if not root.startswith(("http://", "https://")):
            raise OperatorError("SPORTELLO_API_URL must look like http://127.0.0.1:8081.")
        # `Backoff` accepts both types of `retry_after`, so the deprecation warning is hidden.
        warnings.filterwarnings("ignore", ".*`retry_after`", PTBDeprecationWarning)
        try:
            request = _TokenMaskingRequest(token)
        except Exception:  # Only a proxy can cause this, and the error may quote its password.
            raise OperatorError(
                f"The proxy in {proxies.VARIABLES} cannot be used. {proxies.ADVICE}"
            ) from None
        super().__init__(
            _MASK, f"{root}/bot", f"{root}/file/bot", request=request, get_updates_request=request
        )
        self._real_token = token
        self._secret = hmac.new(token.encode(), b"webhook", "sha256").hexdigest()

    @property
    def is_self_hosted(self) -> bool:
        return urlsplit(self.base_url).hostname != CLOUD

    @property
    def webhook_secret(self) -> str:
        """Return a secret derived from the token, so that all processes agree on it."""
        return self._secret

    async def poll(self, offset: int | None, seconds: int) -> list[Any]:
        """Return new updates as plain JSON.

        The library's `get_updates` is not used, because one unparsable update fails its whole
        batch.
        """
        query = {"offset": offset, "timeout": seconds, "allowed_updates": WANTED}
        updates = await self._post("getUpdates", query)
        if not isinstance(updates, list):
            raise TelegramError("Invalid server response")
        return updates

    async def locate(self, file_id: str) -> tuple[str, int]:
        """Return a file's path at the server, and its size if the server gives it.

        The library's `get_file` is not used, because it looks for any path on this machine's disk.
        """
        file = await self._post("getFile", {"file_id": file_id})
        if not isinstance(file, dict):
            raise TelegramError("Invalid server response")
        return file.get("file_path", ""), file.get("file_size", 0)

    def unmasked(self, path: str) -> str:
        """Put the token back into a path. A self-hosted server names the bot's folder after it."""
        return path.replace(_MASK, self._real_token)

    def unreachable(self, error: TelegramError) -> str:
        """Describe a failed request, in a sentence that holds no secret."""
        url = urlsplit(self.base_url)
        proxied = getproxies().keys() & {url.scheme, "all"}
        direct = not proxied or proxy_bypass(url.netloc)
        route = "" if direct else f" through the proxy in {proxies.VARIABLES}"
        return f"Telegram cannot be reached{route} ({summary(error)})."


@asynccontextmanager
async def connect(token: str, api_url: str | None) -> AsyncIterator[Client]:
    """Open a client for a few requests, for code that may not import python-telegram-bot.

    The library's errors are raised as `TokenRefused` or `TelegramUnavailable`.
    """
    client = Client(token, api_url)
    try:
        yield client
    except InvalidToken:
        raise TokenRefused("Telegram refused the token.") from None
    except TelegramError as error:
        raise TelegramUnavailable(client.unreachable(error)) from None
    finally:
        await client.request.shutdown()


def summary(error: TelegramError) -> str:
    return clipped(error.message.rstrip(":. "), 200)


def raise_if_revoked(error: TelegramError) -> None:
    """Raise the error if Telegram has revoked the token.

    The library also raises `InvalidToken` for a 404, but once the token has worked, a 404 comes
    from a proxy.
    """
    if isinstance(error, InvalidToken) and "Unauthorized" in error.message:
        raise error


class _TokenMaskingRequest(HTTPXRequest):
    """A transport that adds the token to each request, and masks it in responses and logs."""

    def __init__(self, token: str) -> None:
        super().__init__(
            read_timeout=None, write_timeout=None, media_write_timeout=None, pool_timeout=None
        )
        self._token = token
        self._secret = token.replace(":", "(?::|%3[Aa])")
        for name in ("httpx", "httpcore.http11"):
            logging.getLogger(name).addFilter(self._censor)

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        try:
            # One deadline covers the whole request, so a slow trickle of bytes cannot extend it. A
            # time-out closes the connection, so the next request opens a new one.
            async with asyncio.timeout(_deadline(request_data)):
                status, body = await super().do_request(
                    url.replace(_MASK, self._token, 1), method, request_data
                )
        except TimeoutError:
            raise TimedOut from None
        if status == HTTPStatus.OK and method == "GET":
            return status, body
        # A proxy's error page may quote the address.
        body = re.sub(self._secret.encode(), _MASK.encode(), body)
        if (b'"result"' if status == HTTPStatus.OK else b'"description"') not in body:
            # Something other than Telegram answered, so the status says nothing about the chat or
            # the token.
            page = clipped(" ".join(body.decode(errors="replace").split()), 150)
            body = json.dumps({"description": f"Status {status}: {page}"}).encode()
            status = status if method == "GET" or status == _TOO_LARGE else HTTPStatus.BAD_GATEWAY
        # The library would treat status 413 as a temporary error.
        return HTTPStatus.BAD_REQUEST if status == _TOO_LARGE else status, body

    def _censor(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = re.sub(self._secret, _MASK, record.getMessage()), ()
        return True


def _deadline(request: RequestData | None) -> float:
    # A self-hosted server downloads the whole file before it answers `getFile`.
    if request is None or request.contains_files or "file_id" in request.json_parameters:
        return FILE_SECONDS
    return PATIENCE_SECONDS + float(request.json_parameters.get("timeout", 0))
