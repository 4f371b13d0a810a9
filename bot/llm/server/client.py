"""This HTTP client talks to a model server, and turns each failure into an error for the owner.

The client uses httpx2 directly, because the OpenAI SDK more than doubles the CPU time of a short
streamed reply.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from bot import proxies
from bot.llm.model import ModelError, ModelMisconfigured, ModelStalled, ModelUnavailable
from bot.llm.server import errors
from bot.llm.server.deadlines import Deadlines

if TYPE_CHECKING:
    import httpx2

Chunk = dict[str, Any]
"""A chunk is one event of a streamed chat completion, as the server sent it."""

CONNECT_SECONDS = 10.0
LOAD_SECONDS = 600.0
"""A small machine can take minutes to load a model."""
MAX_BODY_BYTES = 16 << 20
_MALFORMED = ValueError, TypeError, AttributeError, KeyError, RecursionError
"""Reading a response of an unexpected shape raises one of these."""
DRAIN_SECONDS = 1.0
"""The client waits this long for a response to end after `[DONE]`, to reuse the connection."""


class ServerClient:
    def __init__(self, url: str, key: str | None) -> None:
        """Create the client in a thread: importing httpx2 and loading certificates would block."""
        import httpx2

        self.address = re.sub(r"//[^/]*@", "//", url)  # Errors never show a password.
        self._url = url.rstrip("/")
        self._has_key = bool(key)
        self._deadlines = Deadlines()
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise self.misconfigured(
                "cannot be sent SPORTELLO_MODEL_KEY: it holds a stray character."
            )
        try:
            self._completions_url = httpx2.URL(f"{self._url}/chat/completions")
        except httpx2.InvalidURL as error:
            raise self.misconfigured("has no valid address.") from error
        try:
            self._http = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {key or 'none'}", "Accept": "application/json"},
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
                follow_redirects=True,
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            # The library's message is left out, because it may quote the proxy's password.
            raise self.misconfigured(
                f"cannot be reached through the proxy in {proxies.VARIABLES}. {proxies.ADVICE}"
            ) from None

    async def close(self) -> None:
        await self._http.aclose()

    async def models(self) -> list[dict[str, Any]]:
        try:
            with self.translate_errors():
                async with asyncio.timeout(CONNECT_SECONDS):
                    listed = await self._fetch(f"{self._url}/models")
                return list(listed["data"] or ())
        except errors.Rejected as rejection:
            if rejection.status == 404:
                raise self.misconfigured("answered 404. Does the address end in /v1?") from None
            raise

    async def native(self, path: str, body: object = None, *, loads: bool = False) -> Any:
        """Call a server-specific endpoint outside /v1. With `loads`, allow time to load a model."""
        url = self._url.removesuffix("/v1") + path
        with self.translate_errors():
            async with asyncio.timeout(LOAD_SECONDS if loads else CONNECT_SECONDS):
                return await self._fetch(url, body)

    async def stream(
        self, body: dict[str, Any], on_chunk: Callable[[Chunk], bool], preparation: float
    ) -> None:
        """Request a chat completion, and pass its chunks to `on_chunk` until that returns false.

        The server gets `preparation` extra seconds for its first token. If the stream is left
        early, the connection is closed, which tells the server to stop generating.
        """
        import httpx2

        with self.translate_errors(on_timeout=ModelStalled):
            async with (
                self._deadlines.watch(preparation) as on_token,
                aclosing(await self._open_stream(body)) as response,
            ):
                await self._check_status(response)
                async for event in (events := aiter(httpx2.EventSource(response))):
                    if event.data.startswith("[DONE]"):
                        await _drain(events)
                        return
                    chunk = json.loads(event.data or "{}")
                    if chunk.get("error") or "error" in (chunk.get("object"), chunk.get("type")):
                        raise errors.from_response(self._subject, 0, chunk)
                    if not on_chunk(chunk):
                        return
                    if has_token(chunk):
                        on_token()

    @contextmanager
    def translate_errors(
        self, on_timeout: type[ModelUnavailable] = ModelUnavailable
    ) -> Iterator[None]:
        """Turn network errors, and errors caused by a malformed response, into `ModelError`."""
        import httpx2

        try:
            yield
        except TimeoutError as error:
            raise on_timeout(f"{self._subject} stopped answering.") from error
        except (*_MALFORMED, httpx2.SSEError) as error:
            raise self.error(
                "did not answer as an OpenAI-compatible server does. Does the address end in /v1?"
            ) from error
        except Exception as error:
            # The HTTP library passes on the errors of its SOCKS library as they are.
            from_proxy = type(error).__module__.startswith("socksio")
            if not (from_proxy or isinstance(error, httpx2.RequestError | OSError)):
                raise
            raise self.unavailable("cannot be reached, or broke off. Is it running?") from error

    def error(self, what: str) -> ModelError:
        return ModelError(f"{self._subject} {what}")

    def unavailable(self, what: str) -> ModelUnavailable:
        return ModelUnavailable(f"{self._subject} {what}")

    def misconfigured(self, what: str) -> ModelMisconfigured:
        return ModelMisconfigured(f"{self._subject} {what}")

    @property
    def _subject(self) -> str:
        return f"The model server at {self.address}"

    async def _open_stream(self, body: dict[str, Any]) -> "httpx2.Response":
        """Send the request, and send it once more if the connection closes before any answer.

        A server may close a kept-alive connection just as it is reused. llama-server does so
        after an error.
        """
        import httpx2

        streamed = body | {"stream": True}
        request = self._http.build_request("POST", self._completions_url, json=streamed)
        with suppress(httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            return await self._http.send(request, stream=True)
        return await self._http.send(request, stream=True)

    async def _fetch(self, url: str, body: object = None) -> Any:
        async with self._http.stream("GET" if body is None else "POST", url, json=body) as response:
            await self._check_status(response)
            return await _json_or_text(response)

    async def _check_status(self, response: "httpx2.Response") -> None:
        if response.is_success:
            return
        status, body = response.status_code, await _json_or_text(response)
        if status in (401, 403):
            remedy = "Check" if self._has_key else "Set"
            raise self.misconfigured(
                f"wants a valid API key (HTTP {status}). {remedy} SPORTELLO_MODEL_KEY."
            )
        retry_after = response.headers.get("Retry-After", "")
        raise errors.from_response(self._subject, status, body, retry_after)


def has_token(chunk: Chunk) -> bool:
    """Return whether the chunk holds any output, such as text, reasoning or part of a call."""
    for choice in chunk.get("choices") or ():
        for name, value in (choice.get("delta") or {}).items():
            if value and name != "role":
                return True
    return False


async def _json_or_text(response: "httpx2.Response") -> Any:
    body = bytearray()
    async for received in response.aiter_bytes():
        body += received
        if len(body) > MAX_BODY_BYTES:
            break
    try:
        return json.loads(body)
    except ValueError:
        return body[:4096].decode(errors="replace")


async def _drain(events: AsyncIterator[object]) -> None:
    """Read the rest of a response. The reply is already complete, so a failure is ignored."""
    import httpx2

    with suppress(TimeoutError, httpx2.RequestError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in events:
                pass
