"""The Model protocol, served by a server."""

import asyncio
import logging
from typing import Self
from urllib.parse import unquote

from bot.llm.model import (
    Completion,
    Embedding,
    Listener,
    ModelError,
    ModelInfo,
    Request,
)
from bot.llm.server import completions
from bot.llm.server.answer import Answer
from bot.llm.server.client import Client, Crowded
from bot.llm.server.facts import Facts, learn

log = logging.getLogger(__name__)


class ServerModel:
    """A `#name` after the URL picks among several models. The server may be down at any time."""

    _client: Client

    def __init__(self, url: str, *, context: int = 8192, key: str | None = None) -> None:
        self._url, _, wanted = url.partition("#")
        self._wanted = unquote(wanted)
        self._context = context
        self._key = key
        self._facts: Facts | None = None
        self._alone = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._client = await asyncio.to_thread(Client, self._url, self._key)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._client.close()

    async def info(self) -> ModelInfo:
        facts = await self._known()
        return ModelInfo(
            name=facts.name,
            fingerprint=f"{self._client.address} {facts.name}",
            context=facts.context,
            slots=facts.slots,
            supports_embeddings=False,
            supports_images=facts.supports_images is not False,
        )

    async def count(self, request: Request) -> int:
        return completions.estimate(request)

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion:
        try:
            facts = await self._known()
            try:
                return await Answer(self._client, facts, listen).to(request)
            except Crowded as error:  # It has failed every request under way.
                if facts.slots > 1:
                    log.warning("%s Until then it gets one request at a time.", error)
                facts.slots = 1
            async with self._alone:
                return await Answer(self._client, facts, listen).to(request)
        except ModelError:
            self._facts = None  # It may have come back with another model.
            raise

    async def embed(self, request: Request, listen: Listener | None = None) -> Embedding:
        raise self._client.error("does not show its model's hidden state.")

    async def forget(self, chat: str) -> None:
        """What is kept is up to the server."""

    async def warm(self, request: Request) -> None:
        """What a server caches is its own business."""

    async def _known(self) -> Facts:
        # No lock: behind one, each caller would wait out the others' time-outs in turn.
        if self._facts is None:
            learnt = await learn(self._client, self._wanted, self._context)
            self._facts = self._facts or learnt
        return self._facts
