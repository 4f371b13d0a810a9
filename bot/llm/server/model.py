"""This module implements the `Model` protocol on a model server."""

import asyncio
import logging
from collections import defaultdict
from typing import Self
from urllib.parse import unquote

from bot.llm.model import (
    Completion,
    Listener,
    ModelError,
    ModelInfo,
    PromptTooLong,
    Request,
    Scores,
)
from bot.llm.server.capabilities import Capabilities, discover
from bot.llm.server.client import ServerClient
from bot.llm.server.errors import ContextExhausted, RateLimited
from bot.llm.server.exchange import Exchange, Observations

log = logging.getLogger(__name__)

PICK_LOG_ODDS = 3.7
"""A pick is taken to be about 40 times as likely as each other choice."""


class ServerModel:
    """A model on an OpenAI-compatible server, which may be down at any time.

    If the server has several models, `#name` at the end of the URL selects one.
    """

    _client: ServerClient

    def __init__(self, url: str, *, context: int = 8192, key: str | None = None) -> None:
        self._url, _, wanted = url.partition("#")
        self._wanted = unquote(wanted)
        self._context = context
        self._key = key
        self._capabilities: Capabilities | None = None
        self._name = ""
        self._observed = defaultdict[str, Observations](Observations)
        self._one_at_a_time = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._client = await asyncio.to_thread(ServerClient, self._url, self._key)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._client.close()

    async def info(self) -> ModelInfo:
        capabilities = await self._get_capabilities()
        return ModelInfo(
            name=capabilities.name,
            fingerprint=f"{self._client.address} {capabilities.name}",
            context=capabilities.context,
            slots=capabilities.slots,
            supports_images=capabilities.supports_images is not False,
            supports_warming=False,
            counts_exactly=False,
        )

    async def count(self, request: Request) -> int:
        return self._observed[self._name].counter.count(request)

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion:
        try:
            capabilities = await self._get_capabilities()
            observed = self._observed[capabilities.name]
            try:
                return await Exchange(self._client, capabilities, observed, listen).run(request)
            # The server has failed every running request, so each is retried alone.
            except ContextExhausted as error:
                if capabilities.slots > 1:
                    log.warning("%s Until then it gets one request at a time.", error)
                capabilities.slots = 1
            async with self._one_at_a_time:
                return await Exchange(self._client, capabilities, observed, listen).run(request)
        except (RateLimited, PromptTooLong):
            raise
        except ModelError:
            # The server may restart with another model, so its capabilities are read again.
            self._capabilities = None
            raise

    async def score(self, request: Request) -> Scores:
        """Have the model pick one choice, because not every server shows probabilities."""
        picked = await self.complete(request)
        return Scores([PICK_LOG_ODDS * (x == picked.text) for x in request.choices], picked.usage)

    async def forget(self, chat: str) -> None:
        """Do nothing, because the bot cannot delete what a server has cached."""

    async def warm(self, request: Request) -> None:
        """Do nothing, because the server manages its own cache."""

    async def _get_capabilities(self) -> Capabilities:
        # There is no lock here, because each caller would then wait for the others' time-outs.
        if self._capabilities is None:
            discovered = await discover(self._client, self._wanted, self._context)
            self._capabilities = self._capabilities or discovered
            self._name = self._capabilities.name
        return self._capabilities
