"""A model that says what a test tells it to. One word is one token."""

import asyncio
import inspect

from bot.llm.model import Completion, ModelInfo, Scores, ToolCall, Usage, Writing


def calls(*named):
    """`calls(("add", {"a": 1}), ...)`: a reply that calls tools."""
    return Completion(
        "", tuple(ToolCall(*each) for each in named), usage=Usage(completion_tokens=10)
    )


class ScriptedModel:
    """Each reply is a text, a Completion, an exception, or a function of request and listener."""

    def __init__(self, context=8192):
        self.context = context
        self.supports_images = self.obeys_prefill = False
        self.replies = []
        self.default = "Fine."
        self.requests = []
        self.warmed = []
        self.forgotten = []
        self.loaded = asyncio.Event()
        self.loaded.set()

    async def info(self):
        await self.loaded.wait()
        return ModelInfo(
            "scripted",
            "scripted",
            self.context,
            1,
            supports_images=self.supports_images,
            obeys_prefill=self.obeys_prefill,
        )

    async def count(self, request):
        await self.loaded.wait()
        return sum(len(message.content.split()) + 2 for message in request.messages)

    async def complete(self, request, listen=None):
        self.requests.append(request)
        reply = self.replies.pop(0) if self.replies else self.default
        if callable(reply):
            reply = reply(request, listen or (lambda progress: None))
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            return Completion(reply, usage=Usage(completion_tokens=len(reply.split())))
        return reply

    async def score(self, request):
        """Favour the choice that the next reply names, if it names one."""
        picked = await self.complete(request)
        return Scores([4.0 * (each == picked.text) for each in request.choices], picked.usage)

    async def warm(self, request):
        self.warmed.append(request)

    async def forget(self, chat):
        self.forgotten.append(chat)

    @property
    def last(self):
        """The last prompt, as pairs of role and text."""
        return [(message.role, message.content) for message in self.requests[-1].messages]


class Held:
    """A reply that starts, and ends only when released."""

    def __init__(self, so_far="Once upon", whole="Once upon a time."):
        self.so_far, self.whole = so_far, whole
        self.started, self.released, self.cancelled = (asyncio.Event() for _ in range(3))

    async def __call__(self, request, listen):
        listen(Writing(self.so_far))
        self.started.set()
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return self.whole
