"""One request's way to its answer, which may take several exchanges with the server."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bot.llm.model import Completion, Listener, PromptTooLong, Request, Usage, Writing
from bot.llm.server import completions, general
from bot.llm.server.client import Chunk, Client, Rejected
from bot.llm.server.facts import Facts
from bot.llm.server.reply import Reply
from bot.llm.tool_format import usable_calls

MALFORMED = (400, 415, 422)
ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
ABOUT_TOOLS = re.compile(r"tool", re.IGNORECASE)
ABOUT_SCHEMA = re.compile(r"grammar|schema|pattern", re.IGNORECASE)
UNSEEN = "[The user sent a picture here. You cannot see it. Say so if it matters.]"


@dataclass
class Answer:
    client: Client
    facts: Facts
    listen: Listener | None
    _replies: list[Reply] = field(default_factory=list)
    _shown: str = ""
    _started: float = field(default_factory=time.monotonic)

    async def to(self, request: Request) -> Completion:
        try:
            async with asyncio.timeout(request.seconds):
                return await self._with_images(request)
        except TimeoutError:
            if request.choices:
                raise self.client.error("did not choose in time.") from None
            return Completion(self._shown, finish="time", usage=self._usage())

    async def _with_images(self, request: Request) -> Completion:
        """Where a server does not say whether it sees, the first picture finds out."""
        if self.facts.supports_images is False or not any(
            message.images for message in request.messages
        ):
            return await self._with_tools(_blind(request))
        try:
            done = await self._with_tools(request)
        except Rejected as refusal:
            suspect = refusal.status in MALFORMED or ABOUT_IMAGES.search(refusal.said)
            if self.facts.supports_images or not suspect:
                raise
            done = await self._with_tools(_blind(request))
            self.facts.supports_images = (
                False  # Only now is it sure that the picture was the cause.
            )
        else:
            self.facts.supports_images = True
        return done

    async def _with_tools(self, request: Request) -> Completion:
        if not self.facts.knows_tools or (request.must_call and not self.facts.forces_calls):
            return await self._in_general(request)
        try:
            return await self._speak(request)
        except Rejected as refusal:
            odd_tool = ABOUT_SCHEMA.search(refusal.said)
            if not (request.tools and (odd_tool or ABOUT_TOOLS.search(refusal.said))):
                raise
        done = await self._in_general(request)
        if not odd_tool:
            self.facts.knows_tools = False
        return done

    async def _in_general(self, request: Request) -> Completion:
        """With tools in its prompt, a small model says little except that none of them fits.
        So it decides on calls in one prompt, and speaks in another."""
        words = general.speaking(request)
        if not completions.offered(request) or (request.prefill and not request.must_call):
            return await self._speak(words)
        asking = replace(general.calling(request), prefill="")
        room = self._room(request)
        if not request.must_call:
            # Left free at first, since under the schema a model calls whether it wants to or not.
            opening = replace(asking, max_tokens=general.OPENING_TOKENS)
            if not general.OPENS_A_CALL.match((await self._exchange(opening, room)).content):
                return await self._speak(words)
        reply = await self._exchange(asking, room, general.schemas(request))
        if reply.finish == "length":
            return Completion("", finish="length", usage=self._usage())
        if calls := usable_calls(reply.calls(reply.content), request):
            return Completion("", calls, usage=self._usage())
        if request.must_call:
            raise self.client.error("did not answer with a tool call, as it was told to.")
        return await self._speak(words)

    async def _speak(self, request: Request) -> Completion:
        reply = await self._exchange(request, self._room(request), aloud=True)
        return reply.completion(self._usage())

    def _room(self, request: Request) -> int:
        """Too long a prompt is refused here, since some servers would silently cut it."""
        size, context = completions.estimate(request), self.facts.context
        if size >= context:
            raise PromptTooLong(
                f"The prompt has about {size} tokens, and the context holds {context}."
            )
        return context - size

    async def _exchange(
        self,
        request: Request,
        room: int,
        schemas: Sequence[dict[str, Any]] = (),
        *,
        aloud: bool = False,
    ) -> Reply:
        reply = Reply(request)

        def take(chunk: Chunk) -> None:
            if reply not in self._replies:
                self._replies.append(reply)
            reply.add(chunk)
            if aloud and (text := reply.visible()) != self._shown:
                self._shown = text
                if self.listen:
                    self.listen(Writing(text))

        body = {"model": self.facts.name, **completions.basics(request, room)}
        extras = completions.extras(request) | self.facts.extras
        # From the most that a server may understand to the least.
        forms = [extras | completions.constraint(schema) for schema in schemas] or [extras]
        if "response_format" in forms[0]:
            forms.append({"response_format": forms[0]["response_format"]})
        for form in forms:
            try:
                await self.client.stream(body | form, take)
                break
            except Rejected as refusal:
                odd_schema = schemas and ABOUT_SCHEMA.search(refusal.said)
                if not (refusal.status in MALFORMED or odd_schema) or _hopeless(refusal, body):
                    raise
        else:
            await self.client.stream(body, take)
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


def _hopeless(refusal: Rejected, body: dict[str, Any]) -> bool:
    """Whether the fault is in what every form of the request holds."""
    about_tools = "tools" in body and ABOUT_TOOLS.search(refusal.said)
    return bool(about_tools or ABOUT_IMAGES.search(refusal.said))


def _blind(request: Request) -> Request:
    messages = [
        replace(message, content=f"{UNSEEN}\n{message.content}".strip(), images=())
        if message.images
        else message
        for message in request.messages
    ]
    return replace(request, messages=messages)
