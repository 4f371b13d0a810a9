"""This module answers one `Request`, which may take several HTTP requests to the server."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bot.llm.model import Completion, Listener, PromptTooLong, Request, Usage, Writing
from bot.llm.server import completions, prompted
from bot.llm.server.capabilities import Capabilities
from bot.llm.server.client import Chunk, Rejected, ServerClient
from bot.llm.server.reply import StreamedReply
from bot.llm.tool_format import usable_calls

MALFORMED = (400, 415, 422)
ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
ABOUT_TOOLS = re.compile(r"tool", re.IGNORECASE)
ABOUT_SCHEMA = re.compile(r"grammar|schema|pattern", re.IGNORECASE)
IMAGE_PLACEHOLDER = "[The user sent a picture here. You cannot see it. Say so if it matters.]"


@dataclass
class Exchange:
    """The work on one `Request`.

    If the server rejects images, tools or optional fields, the request is sent again without them.
    What the server turned out to support is recorded in `capabilities`.
    """

    client: ServerClient
    capabilities: Capabilities
    listen: Listener | None
    _replies: list[StreamedReply] = field(default_factory=list)
    _shown: str = ""
    _started: float = field(default_factory=time.monotonic)

    async def run(self, request: Request) -> Completion:
        try:
            async with asyncio.timeout(request.seconds):
                return await self._with_images(request)
        except TimeoutError:
            if request.choices:
                raise self.client.error("did not choose in time.") from None
            return Completion(self._shown, finish="time", usage=self._usage())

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
        tokens_left = self._tokens_left(request)
        if not request.must_call:
            # The first few tokens are unconstrained, because under the schema a model makes a call
            # even when none is needed.
            opening = replace(call_request, max_tokens=prompted.OPENING_TOKENS)
            if not prompted.OPENS_A_CALL.match((await self._stream(opening, tokens_left)).content):
                return await self._generate(text_request)
        reply = await self._stream(call_request, tokens_left, prompted.schemas(request))
        if reply.finish == "length":
            return Completion("", finish="length", usage=self._usage())
        if calls := usable_calls(reply.calls(reply.content), request):
            return Completion("", calls, usage=self._usage())
        if request.must_call:
            raise self.client.error("did not answer with a tool call, as it was told to.")
        return await self._generate(text_request)

    async def _generate(self, request: Request) -> Completion:
        reply = await self._stream(request, self._tokens_left(request), show=True)
        return reply.completion(self._usage())

    def _tokens_left(self, request: Request) -> int:
        """Return how many tokens are left for the reply, or raise `PromptTooLong`.

        The client checks this itself because some servers silently truncate a long prompt.
        """
        size, context = completions.estimate(request), self.capabilities.context
        if size >= context:
            raise PromptTooLong(
                f"The prompt has about {size} tokens, and the context holds {context}."
            )
        return context - size

    async def _stream(
        self,
        request: Request,
        tokens_left: int,
        schemas: Sequence[dict[str, Any]] = (),
        *,
        show: bool = False,
    ) -> StreamedReply:
        reply = StreamedReply(request)

        def on_chunk(chunk: Chunk) -> None:
            if reply not in self._replies:
                self._replies.append(reply)
            reply.add(chunk)
            if show and (text := reply.visible()) != self._shown:
                self._shown = text
                if self.listen:
                    self.listen(Writing(text))

        body = {
            "model": self.capabilities.name,
            **completions.standard_fields(request, tokens_left),
        }
        extras = completions.extension_fields(request) | self.capabilities.extras
        # Each form has fewer optional fields than the one before, and is tried if that one fails.
        forms = [extras | completions.constraint(schema) for schema in schemas] or [extras]
        if "response_format" in forms[0]:
            forms.append({"response_format": forms[0]["response_format"]})
        for form in forms:
            try:
                await self.client.stream(body | form, on_chunk)
                break
            except Rejected as rejection:
                bad_schema = schemas and ABOUT_SCHEMA.search(rejection.server_message)
                if not (rejection.status in MALFORMED or bad_schema) or _affects_every_form(
                    rejection, body
                ):
                    raise
        else:
            await self.client.stream(body, on_chunk)
        if reply.finish is None:
            raise self.client.error("broke off its reply.")
        return reply

    def _usage(self) -> Usage:
        each = [reply.usage for reply in self._replies]
        return Usage(
            prompt_tokens=sum(usage.prompt_tokens for usage in each),
            cached_tokens=sum(usage.cached_tokens for usage in each),
            completion_tokens=sum(usage.completion_tokens for usage in each),
            seconds=time.monotonic() - self._started,
        )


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
