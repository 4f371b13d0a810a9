"""This module answers one `Request`, which may take several HTTP requests to the server."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bot.llm.model import Completion, Listener, PromptTooLong, Request, ToolSpec, Usage, Writing
from bot.llm.server import completions, prompted, tokens
from bot.llm.server.capabilities import Capabilities
from bot.llm.server.client import Chunk, ServerClient
from bot.llm.server.errors import NoRoomForReply, Rejected
from bot.llm.server.reply import StreamedReply
from bot.llm.tool_format import usable_calls

MALFORMED = (400, 415, 422)
ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
ABOUT_TOOLS = re.compile(r"tool", re.IGNORECASE)
ABOUT_SCHEMA = re.compile(r"grammar|schema|pattern", re.IGNORECASE)
IMAGE_PLACEHOLDER = "[The user sent a picture here. You cannot see it. Say so if it matters.]"
SECONDS_PER_TOKEN = 0.1
"""A slow server needs about this long to read each estimated token of a prompt."""
RELOAD_SECONDS = 60.0
SMALLEST_CONTEXT = 256


@dataclass
class Observations:
    """What a model's replies have shown. Unlike its capabilities, this outlasts a failure."""

    counter: tokens.Counter = field(default_factory=tokens.Counter)
    opens_reasoning: bool | None = None
    """This is None until the first whole reply, and true once a reply has begun in reasoning."""


@dataclass
class Exchange:
    """The work on one `Request`.

    If the server rejects images, tools or optional fields, the request is sent again without them.
    What the server turned out to support is recorded in `capabilities`.
    """

    client: ServerClient
    capabilities: Capabilities
    observed: Observations
    listen: Listener | None
    _tools: Sequence[ToolSpec] = ()
    _replies: list[StreamedReply] = field(default_factory=list)
    _shown: str = ""
    _started: float = field(default_factory=time.monotonic)

    async def run(self, request: Request) -> Completion:
        self._tools = request.tools
        try:
            async with asyncio.timeout(request.seconds):
                done = await self._with_images(request)
        except TimeoutError:
            if request.choices:
                raise self.client.error("did not choose in time.") from None
            return Completion(self._shown, finish="time", usage=self._usage())
        sizes = [_prompt_size(reply) for reply in self._replies]
        self.observed.counter.record(request, max(sizes, default=0))
        return done

    async def _with_images(self, request: Request) -> Completion:
        """Send the request with its images, and retry without them if the server rejects them.

        If a server does not state whether it supports images, the first image decides.
        """
        if self.capabilities.supports_images is False or not any(
            message.images for message in request.messages
        ):
            return await self._with_tools(_without_images(request))
        try:
            done = await self._with_tools(request)
        except Rejected as rejection:
            image_suspected = rejection.status in MALFORMED or ABOUT_IMAGES.search(
                rejection.server_message
            )
            if self.capabilities.supports_images or not image_suspected:
                raise
            done = await self._with_tools(_without_images(request))
            # The request passed without the image, so the image was the cause.
            self.capabilities.supports_images = False
        else:
            self.capabilities.supports_images = True
        return done

    async def _with_tools(self, request: Request) -> Completion:
        """Use the server's own tool calling if it has any, and otherwise prompted tool calling."""
        if not self.capabilities.supports_tools or (
            request.must_call and not self.capabilities.supports_tool_choice
        ):
            return await self._with_prompted_tools(request)
        try:
            return await self._generate(request)
        except Rejected as rejection:
            bad_schema = ABOUT_SCHEMA.search(rejection.server_message)
            if not (request.tools and (bad_schema or ABOUT_TOOLS.search(rejection.server_message))):
                raise
        done = await self._with_prompted_tools(request)
        if not bad_schema:
            self.capabilities.supports_tools = False
        return done

    async def _with_prompted_tools(self, request: Request) -> Completion:
        """Ask for tool calls with one prompt and, if there are none, for text with another.

        Two prompts are needed because a small model that sees tools in its prompt often answers
        only that no tool fits.
        """
        text_request = prompted.text_request(request)
        if not completions.enabled_tools(request) or (request.prefill and not request.must_call):
            return await self._generate(text_request)
        call_request = replace(prompted.call_request(request), prefill="")
        if not request.must_call:
            # The first few tokens are unconstrained, because under the schema a model makes a call
            # even when none is needed.
            opening = replace(call_request, max_tokens=prompted.OPENING_TOKENS)
            if not prompted.OPENS_A_CALL.match((await self._stream(opening)).content):
                return await self._generate(text_request)
        reply = await self._stream(call_request, prompted.schemas(request))
        if reply.finish in ("length", "repetition"):
            return Completion("", finish=reply.finish, usage=self._usage())
        if calls := usable_calls(reply.calls(reply.content), request):
            return Completion("", calls, usage=self._usage())
        if request.must_call:
            raise self.client.error("did not answer with a tool call, as it was told to.")
        return await self._generate(text_request)

    async def _generate(self, request: Request) -> Completion:
        reply = await self._stream(request, show=True)
        is_whole = reply.finish == "done" and reply.content and not request.choices
        if is_whole or reply.started_inside:
            self.observed.opens_reasoning = reply.started_inside
        return reply.completion(self._usage())

    async def _tokens_left(self, request: Request) -> int:
        """Return how many tokens the reply may have.

        A prompt that may not fit is left for the server to judge, and an estimate alone never
        leaves the reply less than a quarter of the context.
        """
        size, context = self.observed.counter.count(request), self.capabilities.context
        if (fewest := tokens.fewest(request)) >= context:
            raise PromptTooLong(
                f"The prompt has at least {fewest} tokens, and the context holds {context}."
            )
        if size >= context and self.capabilities.is_ollama:
            # Only Ollama's own API can be told to refuse a prompt instead of truncating it.
            with suppress(Rejected):
                body = completions.ollama_trial(request) | {"model": self.capabilities.name}
                await self.client.native("/api/chat", body, loads=True)
        return max(context - size, context // 4)

    async def _stream(
        self, request: Request, schemas: Sequence[dict[str, Any]] = (), *, show: bool = False
    ) -> StreamedReply:
        fields = completions.standard_fields(request, await self._tokens_left(request))
        body = {"model": self.capabilities.name, **fields}
        expected = self.observed.opens_reasoning
        if expected is None:
            expected = self.capabilities.may_open_reasoning
        reply = StreamedReply(request, body["max_tokens"], self._tools, expected)

        def on_chunk(chunk: Chunk) -> bool:
            if reply not in self._replies:
                self._replies.append(reply)
            going_on = reply.add(chunk)
            if show and (text := reply.visible()) != self._shown:
                self._shown = text
                if self.listen:
                    self.listen(Writing(text))
            return going_on

        try:
            await self._send(request, body, schemas, on_chunk)
        except NoRoomForReply:
            # Without a limit, the server uses what is left of its context.
            del body["max_tokens"]
            await self._send(request, body, schemas, on_chunk)
        if reply.finish is None:
            raise self.client.unavailable("broke off its reply.")
        # A truncated prompt fills the context exactly, or has fewer tokens than the whole must.
        size = _prompt_size(reply)
        if size == self.capabilities.context or SMALLEST_CONTEXT <= size < tokens.fewest(request):
            raise PromptTooLong(f"The model server read only {size} tokens of the prompt.")
        return reply

    async def _send(
        self,
        request: Request,
        body: dict[str, Any],
        schemas: Sequence[dict[str, Any]],
        on_chunk: Callable[[Chunk], bool],
    ) -> None:
        preparation = SECONDS_PER_TOKEN * self.observed.counter.count(request)
        preparation += RELOAD_SECONDS if self.capabilities.is_ollama else 0
        extras = completions.extension_fields(request) | self.capabilities.extras
        # Each form has fewer optional fields than the one before, and is tried if that one fails.
        forms = [extras | completions.constraint(schema) for schema in schemas] or [extras]
        if "response_format" in forms[0]:
            forms.append({"response_format": forms[0]["response_format"]})
        for form in forms:
            try:
                await self.client.stream(body | form, on_chunk, preparation)
                return
            except Rejected as rejection:
                bad_schema = schemas and ABOUT_SCHEMA.search(rejection.server_message)
                if not (rejection.status in MALFORMED or bad_schema) or _affects_every_form(
                    rejection, body
                ):
                    raise
        await self.client.stream(body, on_chunk, preparation)

    def _usage(self) -> Usage:
        each = [reply.usage for reply in self._replies]
        return Usage(
            prompt_tokens=sum(usage.prompt_tokens for usage in each),
            cached_tokens=sum(usage.cached_tokens for usage in each),
            completion_tokens=sum(usage.completion_tokens for usage in each),
            seconds=time.monotonic() - self._started,
        )


def _prompt_size(reply: StreamedReply) -> int:
    """Return the prompt's tokens as the server has reported them, or 0."""
    return reply.reported.prompt_tokens + reply.reported.cached_tokens if reply.reported else 0


def _affects_every_form(rejection: Rejected, body: dict[str, Any]) -> bool:
    """Return whether the server rejected tools or images, which every form of the request has."""
    about_tools = "tools" in body and ABOUT_TOOLS.search(rejection.server_message)
    return bool(about_tools or ABOUT_IMAGES.search(rejection.server_message))


def _without_images(request: Request) -> Request:
    messages = [
        replace(message, content=f"{IMAGE_PLACEHOLDER}\n{message.content}".strip(), images=())
        if message.images
        else message
        for message in request.messages
    ]
    return replace(request, messages=messages)
