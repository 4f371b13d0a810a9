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

from bot.llm.model import ModelError, PromptTooLong
from bot.llm.server.sse import EventDecoder

if TYPE_CHECKING:
    import httpx2

Chunk = dict[str, Any]
"""A chunk is one event of a streamed chat completion, as the server sent it."""

CONNECT_SECONDS = 10.0
FIRST_TOKEN_SECONDS = 600.0
"""A small machine can take minutes to load a model or to evaluate a long prompt."""
NEXT_TOKEN_SECONDS = 120.0
DRAIN_SECONDS = 1.0
"""The client waits this long for a response to end after `[DONE]`, to reuse the connection."""
OVERFLOW = re.compile(r"context[ _](size|length|window)|maximum model length", re.IGNORECASE)
QUOTE = re.compile(r"""['"]input['"]:|input_value=| at pos \d""")
"""A server's error message is cut at this pattern, where it starts to quote the conversation."""
CAUSES = {
    r"out of memory|\boom\b|failed to allocate|more system memory": "it is out of memory",
    r"no slot|slot unavailable|overloaded|\bbusy\b": "it is busy",
    r"rate.?limit|quota": "a rate limit or a quota was reached",
    r"model.{0,80}(not found|does not exist)|no such model": "it does not have that model",
    r"failed to load|unable to load|runner.{0,40}(terminated|stopped)": "its model is not running",
    r"template": "the model's chat template refused the prompt",
    r"grammar|schema": "it cannot use a tool's schema",
    r"pars(e|ing)": "it could not parse the request or the model's reply",
    r"image|vision|multi-?modal": "it refused an image",
    r"tool": "it refused the tools",
}
"""This maps a pattern in a server's error message to the cause that the bot reports.

The server's own message may quote a chat, so it is never copied into an error: errors appear in the
log and in /status.
"""


class Rejected(ModelError):
    """The server rejected this request, but may accept it in another form."""

    def __init__(self, message: str, status: int, server_message: str) -> None:
        super().__init__(message)
        self.status = status
        self.server_message = server_message
        """Use the server's message only to choose what to try next. It may quote a chat."""


class ContextExhausted(ModelError):
    """Concurrent requests have filled the context that llama-server's slots share."""


class ServerClient:
    def __init__(self, url: str, key: str | None) -> None:
        """Create the client in a thread: importing httpx2 and loading certificates would block."""
        import httpx2

        self.address = re.sub(r"//[^/]*@", "//", url)  # Errors never show a password.
        self._url = url.rstrip("/")
        self._has_key = bool(key)
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise self.error("cannot be sent SPORTELLO_MODEL_KEY: it holds a stray character.")
        try:
            self._completions_url = httpx2.URL(f"{self._url}/chat/completions")
        except httpx2.InvalidURL as error:
            raise self.error("has no valid address.") from error
        self._http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {key or 'none'}", "Accept": "application/json"},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
            follow_redirects=True,
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def models(self) -> list[dict[str, Any]]:
        try:
            with self.translate_errors():
                async with asyncio.timeout(CONNECT_SECONDS):
                    listed = await self._fetch(f"{self._url}/models")
                return list(listed["data"] or ())
        except Rejected as rejection:
            if rejection.status == 404:
                raise self.error("answered 404. Does the address end in /v1?") from None
            raise

    async def native(self, path: str, body: object = None, *, loads: bool = False) -> Any:
        """Call a server-specific endpoint outside /v1. With `loads`, allow time to load a model."""
        url = self._url.removesuffix("/v1") + path
        with self.translate_errors():
            async with asyncio.timeout(FIRST_TOKEN_SECONDS if loads else CONNECT_SECONDS):
                return await self._fetch(url, body)

    async def stream(self, body: dict[str, Any], on_chunk: Callable[[Chunk], None]) -> None:
        """Request a chat completion, and pass each streamed chunk to `on_chunk`.

        If this call is cancelled or fails, the connection is closed, which tells the server to
        stop generating.
        """
        with self.translate_errors():
            async with (
                asyncio.timeout(FIRST_TOKEN_SECONDS) as deadline,
                aclosing(await self._open_stream(body)) as response,
            ):
                await self._check_status(response)
                decoder, reads = EventDecoder(), response.aiter_bytes()
                async for received in reads:
                    progressed = False
                    for data in decoder.feed(received):
                        if data.startswith("[DONE]"):
                            await _drain(reads)
                            return
                        chunk = json.loads(data)
                        if chunk.get("error"):
                            raise self._to_error(0, chunk)
                        on_chunk(chunk)
                        progressed = progressed or has_token(chunk)
                    if progressed:
                        deadline.reschedule(asyncio.get_running_loop().time() + NEXT_TOKEN_SECONDS)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn network errors, and errors caused by a malformed response, into `ModelError`."""
        import httpx2

        try:
            yield
        except (TimeoutError, httpx2.TimeoutException) as error:
            raise self.error("stopped answering.") from error
        except (httpx2.RequestError, OSError) as error:
            raise self.error("cannot be reached, or broke off. Is it running?") from error
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise self.error(
                "did not answer as an OpenAI-compatible server does. Does the address end in /v1?"
            ) from error

    def error(self, what: str) -> ModelError:
        return ModelError(f"The model server at {self.address} {what}")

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
        response = await self._http.request("GET" if body is None else "POST", url, json=body)
        await self._check_status(response)
        return _json_or_text(response)

    async def _check_status(self, response: "httpx2.Response") -> None:
        if not response.is_success:
            await response.aread()
            raise self._to_error(response.status_code, _json_or_text(response))

    def _to_error(self, status: int, body: object) -> ModelError:
        """Return the error for a server's error body. `status` is 0 for an error in mid-stream."""
        error = body.get("error", body) if isinstance(body, dict) else body
        message = error.get("message") if isinstance(error, dict) else None
        server_message = " ".join(QUOTE.split(str(message or error or ""))[0].split())[:300]
        if status in (401, 403):
            remedy = "Check" if self._has_key else "Set"
            return self.error(
                f"wants a valid API key (HTTP {status}). {remedy} SPORTELLO_MODEL_KEY."
            )
        if status == 503 and "loading" in server_message.lower():
            return self.error("is still loading its model. Try again in a moment.")
        if server_message.startswith("Context size has been exceeded"):
            return ContextExhausted(
                f"The model server at {self.address} ran out of the context that its slots share. "
                "Give each its own: start llama-server with -np 4 -c 32768, for instance."
            )
        if OVERFLOW.search(server_message):
            return PromptTooLong("The prompt does not fit the model server's context.")
        causes = (
            cause for pattern, cause in CAUSES.items() if re.search(pattern, server_message.lower())
        )
        cause = next(causes, "see the server's own log for the cause")
        failure = self.error(f"failed (HTTP {status}): {cause}." if status else f"failed: {cause}.")
        return Rejected(str(failure), status, server_message) if status else failure


def has_token(chunk: Chunk) -> bool:
    """Return whether the chunk holds any output, such as text, reasoning or part of a call."""
    for choice in chunk.get("choices") or ():
        for name, value in (choice.get("delta") or {}).items():
            if value and name != "role":
                return True
    return False


def _json_or_text(response: "httpx2.Response") -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text


async def _drain(reads: AsyncIterator[bytes]) -> None:
    """Read the rest of a response. The reply is already complete, so a failure is ignored."""
    import httpx2

    with suppress(TimeoutError, httpx2.RequestError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in reads:
                pass
