"""Retries a model's transient failures, reports its outages, and notices when they end."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import NoReturn, TypeVar

from bot.clock import now
from bot.llm.model import (
    Message,
    Model,
    ModelError,
    ModelMisconfigured,
    ModelStalled,
    ModelUnavailable,
    PromptTooLong,
    Request,
)
from bot.outages import Dependency, Failure, OutageMonitor
from bot.retry import Backoff

T = TypeVar("T")

RETRY_SECONDS = 20.0
"""A request is tried again until it, or the model as a whole, has been failing for this long."""
LONGEST_RETRY_AFTER = 60.0
"""A request fails at once if the server has asked for a longer pause than this."""
CHECK_SECONDS = 5.0
"""This is the longest pause between two retries, and between two probes of a failing model."""
QUIET_SECONDS = 30.0
"""This often, the bot checks whether a model that nobody is using is still loaded."""

PROBE = Request([Message("user", "Hi")], max_tokens=1, idle=True)


class ModelHealth:
    def __init__(self, model: Model, outages: OutageMonitor) -> None:
        self._model, self._outages = model, outages
        self._unavailable_since: float | None = None
        self._pause: tuple[float, str] = 0.0, ""
        """The server has asked not to be called before this time, with this error."""

    async def retrying(self, work: Callable[[], Awaitable[T]]) -> T:
        backoff, since = Backoff(CHECK_SECONDS), float("inf")
        while True:
            until, cause = self._pause
            if (wait := until - monotonic()) > LONGEST_RETRY_AFTER:
                raise ModelUnavailable(cause)
            if wait > 0:
                await asyncio.sleep(wait)
            try:
                return await work()
            except ModelError as error:
                self.failed(error)
                since = min(since, self._unavailable_since or since)
                if isinstance(error, ModelStalled) or not isinstance(error, ModelUnavailable):
                    raise
                if monotonic() - since >= RETRY_SECONDS:
                    raise
                if not error.retry_after:
                    await asyncio.sleep(backoff.after(error))

    def failed(self, error: ModelError) -> None:
        """Record a failure. If only one request was at fault, the next success clears it."""
        if isinstance(error, PromptTooLong):
            return
        if isinstance(error, ModelUnavailable):
            self._unavailable_since = self._unavailable_since or monotonic()
            if error.retry_after:
                self._pause = monotonic() + error.retry_after, str(error)
        lasting = isinstance(error, ModelMisconfigured)
        self._outages.failed(Dependency.MODEL, str(error), lasting=lasting)

    def timed_out(self, error: ModelStalled) -> None:
        """Record that a request has stopped waiting. A cause that is already known is kept."""
        self.failed(ModelStalled(self._failure.cause) if self._failure else error)

    def succeeded(self) -> None:
        self._unavailable_since = None
        self._outages.succeeded(Dependency.MODEL)

    async def watch(
        self, is_quiet: Callable[[], bool], load: Callable[[], Awaitable[object]]
    ) -> NoReturn:
        """Check on the model while no user's request does so."""
        async with asyncio.TaskGroup() as tasks:
            attempt = partial(self._probe_if_quiet, is_quiet)
            tasks.create_task(self._outages.probe(Dependency.MODEL, attempt, CHECK_SECONDS))
            while True:
                if self._failure is None:
                    await self._works(load())
                await asyncio.sleep(QUIET_SECONDS)

    @property
    def is_failing(self) -> bool:
        return self._failure is not None

    @property
    def _failure(self) -> Failure | None:
        return self._outages.failing.get(Dependency.MODEL)

    async def _probe_if_quiet(self, is_quiet: Callable[[], bool]) -> None:
        failure = self._failure
        if not (failure and is_quiet()) or (now() - failure.since).total_seconds() < CHECK_SECONDS:
            return
        async with asyncio.TaskGroup() as tasks:
            probe = tasks.create_task(self._probe())
            while self._failure and not probe.done():
                await asyncio.wait([probe], timeout=CHECK_SECONDS)
                # A probe that gets no answer shows that the failure goes on.
                if not probe.done() and is_quiet() and (failure := self._failure):
                    self._outages.failed(Dependency.MODEL, failure.cause)
            probe.cancel()

    async def _probe(self) -> None:
        await asyncio.sleep(self._pause[0] - monotonic())
        if await self._works(self._model.complete(PROBE)):
            self.succeeded()

    async def _works(self, check: Awaitable[object]) -> bool:
        try:
            await check
        except ModelError as error:
            self.failed(error)
        except Exception as error:  # A check that goes wrong must not end the bot.
            self.failed(ModelError(f"A check on the model raised {type(error).__name__}."))
        else:
            return True
        return False
