"""Turns a model server's error response into an error that says whether a retry can help."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime

from bot.clock import now
from bot.llm.model import ModelError, ModelMisconfigured, ModelUnavailable, PromptTooLong

LONGEST_PAUSE_SECONDS = 300.0
"""A longer `Retry-After` is shortened to this, so that a wrong header cannot silence the bot."""
OVERFLOW = re.compile(r"context[ _](size|length|window)|maximum model length", re.IGNORECASE)
QUOTE = re.compile(r"""['"]input['"]:|input_value=| at pos \d""")
"""A server's error message is cut at this pattern, where it starts to quote the conversation."""
SERVER_CAUSES = {
    r"loading (the )?model|(is|still) loading": "it is still loading its model",
    r"out of memory|\boom\b|failed to allocate|more system memory": "it is out of memory",
    r"no slot|slot unavailable|overloaded|\bbusy\b": "it is busy",
    r"rate.?limit|quota": "a rate limit or a quota was reached",
    r"model.{0,80}(not found|does not exist)|no such model": "it does not have that model",
    r"failed to load|unable to load|runner.{0,40}(terminated|stopped)": "its model is not running",
}
"""This maps a pattern in a server's error message to the cause that the bot reports.

The server's own message may quote a chat, so it is never copied into an error: errors appear in the
log and in /status.
"""
REQUEST_CAUSES = {
    r"template": "the model's chat template refused the prompt",
    r"grammar|schema": "it cannot use a tool's schema",
    r"pars(e|ing)": "it could not parse the request or the model's reply",
    r"image|vision|multi-?modal": "it refused an image",
    r"tool": "it refused the tools",
}
"""These causes lie in the request, although llama-server gives them the status 500."""


class Rejected(ModelError):
    """The server rejected this request, but may accept it in another form."""

    def __init__(self, message: str, status: int, server_message: str) -> None:
        super().__init__(message)
        self.status = status
        self.server_message = server_message
        """Use the server's message only to choose what to try next. It may quote a chat."""


class RateLimited(ModelUnavailable):
    """The server is working, but wants fewer requests."""


class ContextExhausted(ModelError):
    """Concurrent requests have filled the context that llama-server's slots share."""


class NoRoomForReply(PromptTooLong):
    """The prompt and `max_tokens` together exceed the context. The prompt alone may fit."""


def from_response(server: str, status: int, body: object, retry_after: str = "") -> ModelError:
    """Return the error for a response's body. `status` is 0 for an error in mid-stream."""
    error = body.get("error", body) if isinstance(body, dict) else body
    message = error.get("message") if isinstance(error, dict) else None
    said = " ".join(QUOTE.split(str(message or error or ""))[0].split())[:300].lower()
    if said.startswith("context size has been exceeded"):
        return ContextExhausted(
            f"{server} ran out of the context that its slots share. "
            "Give each its own: start llama-server with -np 4 -c 32768, for instance."
        )
    if status != 429 and (status == 413 or OVERFLOW.search(said)):
        counts_reply = re.search(r"max_tokens|completion|output tokens", said)
        kind = NoRoomForReply if counts_reply else PromptTooLong
        return kind("The prompt does not fit the model server's context.")
    causes = SERVER_CAUSES | REQUEST_CAUSES
    known = (cause for pattern, cause in causes.items() if re.search(pattern, said))
    cause = next(known, "see the server's own log for the cause")
    text = f"{server} failed (HTTP {status}): {cause}." if status else f"{server} failed: {cause}."
    if status == 429:
        return RateLimited(text, _seconds(retry_after))
    if status == 402:
        return ModelMisconfigured(text)
    about_request = status in (500, 501) and re.search("|".join(REQUEST_CAUSES), said)
    if status in (0, 408) or (status >= 500 and not about_request):
        return ModelUnavailable(text, _seconds(retry_after))
    return Rejected(text, status, said)


def _seconds(retry_after: str) -> float:
    """Read a `Retry-After` header, which holds either seconds or a date."""
    seconds = 0.0
    with suppress(ValueError, TypeError, OverflowError):
        if re.fullmatch(r"[\d.]+", retry_after):
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - now()).total_seconds()
    return min(max(seconds, 0.0), LONGEST_PAUSE_SECONDS)
