"""The connection to a server, with each way that it fails put in the owner's words."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bot.llm.model import ModelError, PromptTooLong

if TYPE_CHECKING:
    from openai import APIError
    from openai.types.chat import ChatCompletionChunk

CONNECT_SECONDS = 10.0
FIRST_TOKEN_SECONDS = 600.0
"""A small machine takes minutes to load a model, or to read a full context."""
NEXT_TOKEN_SECONDS = 120.0
OVERFLOW = re.compile(r"context[ _](size|length|window)|maximum model length", re.IGNORECASE)
QUOTE = re.compile(r"""['"]input['"]:|input_value=| at pos \d""")
"""Where a server's complaint starts to quote the conversation, which says nothing of the cause."""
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
"""Our words for the complaints that we recognise. The server's own words may quote a chat
anywhere, so they never go into an error: errors are shown in the log and in /status."""


class Rejected(ModelError):
    """The server is there, and turned down this request. Another form of it may pass."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status = status
        self.said = said
        """The server's own words. Use them to choose what to try next, and never show them."""


class Crowded(ModelError):
    """llama-server's slots share one context, and together the requests have filled it."""


class Client:
    def __init__(self, url: str, key: str | None) -> None:
        """Imports and certificates take a second or more, so make it off the event loop."""
        import httpx2
        import openai

        self.address = re.sub(r"//[^/]*@", "//", url)  # Errors never show a password.
        self._root = url.rstrip("/").removesuffix("/v1")
        self._keyed = bool(key)
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise self.error("cannot be sent SPORTELLO_MODEL_KEY: it holds a stray character.")
        try:
            self._api = openai.AsyncOpenAI(
                base_url=url,
                api_key=key or "none",  # Or the client would send $OPENAI_API_KEY.
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                max_retries=0,
            )
        except httpx2.InvalidURL as error:
            raise self.error("has no valid address.") from error
        _ = self._api.chat.completions  # It is imported on first use.

    async def close(self) -> None:
        await self._api.close()

    async def models(self) -> list[dict[str, Any]]:
        try:
            with self.explained():
                async with asyncio.timeout(CONNECT_SECONDS):
                    listed: Any = await self._api.get("/models", cast_to=object)
                return list(listed["data"] or ())
        except Rejected as refusal:
            if refusal.status == 404:
                raise self.error("answered 404. Does the address end in /v1?") from None
            raise

    async def native(self, path: str, body: object = None, *, loads: bool = False) -> Any:
        """Ask an endpoint of the server's own, outside /v1."""
        url = self._root + path
        with self.explained():
            async with asyncio.timeout(FIRST_TOKEN_SECONDS if loads else CONNECT_SECONDS):
                if body is None:
                    return await self._api.get(url, cast_to=object)
                return await self._api.post(url, body=body, cast_to=object)

    async def stream(
        self, body: dict[str, Any], take: "Callable[[ChatCompletionChunk], None]"
    ) -> None:
        """However this ends, the connection is closed: that is what stops the server's work."""
        with self.explained():
            async with (
                asyncio.timeout(FIRST_TOKEN_SECONDS) as patience,
                await self._api.chat.completions.create(
                    model=body["model"], messages=[], stream=True, extra_body=body
                ) as chunks,
            ):
                async for chunk in chunks:
                    take(chunk)
                    if has_token(chunk):
                        patience.reschedule(asyncio.get_running_loop().time() + NEXT_TOKEN_SECONDS)

    @contextmanager
    def explained(self) -> Iterator[None]:
        import openai

        try:
            yield
        except (TimeoutError, openai.APITimeoutError) as error:
            raise self.error("stopped answering.") from error
        except openai.APIConnectionError as error:
            raise self.error("cannot be reached, or broke off. Is it running?") from error
        except openai.APIError as error:
            raise self._complaint(error) from None
        except (ValueError, TypeError, AttributeError, KeyError) as error:  # Nothing is validated.
            raise self.error(
                "did not answer as an OpenAI-compatible server does. Does the address end in /v1?"
            ) from error

    def error(self, what: str) -> ModelError:
        return ModelError(f"The model server at {self.address} {what}")

    def _complaint(self, error: "APIError") -> ModelError:
        status = getattr(error, "status_code", 0)  # None in mid-stream.
        message = error.body.get("message") if isinstance(error.body, dict) else None
        said = " ".join(QUOTE.split(str(message or error.body or error.message))[0].split())[:300]
        if status in (401, 403):
            remedy = "Check" if self._keyed else "Set"
            return self.error(
                f"wants a valid API key (HTTP {status}). {remedy} SPORTELLO_MODEL_KEY."
            )
        if status == 503 and "loading" in said.lower():
            return self.error("is still loading its model. Try again in a moment.")
        if said.startswith("Context size has been exceeded"):
            return Crowded(
                f"The model server at {self.address} ran out of the context that its slots share. "
                "Give each its own: start llama-server with -np 4 -c 32768, for instance."
            )
        if OVERFLOW.search(said):
            return PromptTooLong("The prompt does not fit the model server's context.")
        causes = (cause for pattern, cause in CAUSES.items() if re.search(pattern, said.lower()))
        cause = next(causes, "see the server's own log for the cause")
        failure = self.error(f"failed (HTTP {status}): {cause}." if status else f"failed: {cause}.")
        return Rejected(str(failure), status, said) if status else failure


def has_token(chunk: "ChatCompletionChunk") -> bool:
    deltas = [choice.delta for choice in chunk.choices or () if choice.delta]
    return any(value for delta in deltas for name, value in delta if name != "role")
