"""The model's queue has a size limit, is fair between chats, and keeps each chat's order."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import NoReturn, TypeVar

from bot.llm.health import ModelHealth
from bot.llm.model import (
    Completion,
    Listener,
    Model,
    ModelError,
    ModelInfo,
    ModelStalled,
    ModelUnavailable,
    PromptTooLong,
    QueueFull,
    Request,
    Scores,
    Usage,
    Waiting,
    Writing,
)
from bot.outages import OutageMonitor

log = logging.getLogger(__name__)

T = TypeVar("T")

LOAD_SECONDS = 120.0
"""A request waits this long for the model to load. The loading itself goes on."""


@dataclass(eq=False)
class _Ticket:
    """One request's entry in the queue."""

    listen: Listener | None
    deadline: asyncio.Timeout
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    place: int = 0

    def expire(self) -> None:
        if not self.deadline.expired():
            self.deadline.reschedule(0)


class Queue:
    """A `Model` that limits how many requests reach another `Model` at once.

    Chats are served round-robin, one request each. Idle (background) requests wait in a separate
    queue, so they never delay a user's request. A request that meets a transient error keeps its
    slot while it is retried, so the others wait instead of failing too.
    """

    def __init__(
        self, model: Model, limit: int = 500, outages: OutageMonitor | None = None
    ) -> None:
        self._model = model
        self._health = ModelHealth(model, outages or OutageMonitor())
        self._tickets: set[_Ticket] = set()
        self._last_answer = 0.0
        self.limit = limit
        self.loaded: ModelInfo | None = None
        self.recent: deque[Usage] = deque(maxlen=50)
        """This holds the usage of the latest requests, not counting idle ones."""
        self.last_error = ""
        """This is the error message of the latest request, or empty if that request succeeded."""
        # The order of the keys is the round-robin order.
        self._chat_queues: dict[str, deque[_Ticket]] = {}
        self._serving: set[str] = set()
        self._announcing = False
        self._no_user_requests = asyncio.Event()
        self._no_user_requests.set()
        self._idle_lock = asyncio.Lock()
        self._idle_count = 0
        self._idle_work: asyncio.Timeout | None = None

    @property
    def waiting(self) -> int:
        """Return how many requests are waiting for a slot, not counting idle ones."""
        return sum(map(len, self._chat_queues.values()))

    @property
    def serving(self) -> int:
        return len(self._serving)

    @property
    def is_free(self) -> bool:
        """Return whether no user's request is at the model or waiting, and none has just failed."""
        return self._no_user_requests.is_set() and not self._health.is_failing

    async def watch(self) -> NoReturn:
        """Notice that the model fails, or works again, even while nobody is using it."""

        async def load() -> None:
            self.loaded = await self._model.info()
            self._advance()

        await self._health.watch(self._no_user_requests.is_set, load)

    async def info(self) -> ModelInfo:
        try:
            info = self.loaded = await self._health.retrying(self._load)
        except ModelError as error:
            self.last_error = str(error)
            raise
        self._advance()
        return info

    async def count(self, request: Request) -> int:
        return await self._model.count(await self._without_unsupported_images(request))

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion:
        async def work() -> Completion:
            if listen:
                listen(Writing(""))
            return await self._model.complete(
                await self._without_unsupported_images(request), listen
            )

        return await self._run(request, work, listen)

    async def score(self, request: Request) -> Scores:
        async def work() -> Scores:
            try:
                return await self._model.score(request)
            except ModelUnavailable as error:  # The caller can do without, so there is no retry.
                raise ModelError(str(error)) from error

        return await self._run(request, work)

    async def warm(self, request: Request) -> None:
        async def work() -> None:
            with suppress(PromptTooLong):  # The turn will compact or refuse such a prompt.
                await self._model.warm(await self._without_unsupported_images(request))

        await self._run(request, work)

    async def forget(self, chat: str) -> None:
        await self._model.forget(chat)

    async def _load(self) -> ModelInfo:
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                return await self._model.info()
        except TimeoutError:
            raise ModelStalled(f"The model has not loaded in {LOAD_SECONDS:g} seconds.") from None

    async def _without_unsupported_images(self, request: Request) -> Request:
        """Remove the images if the model takes none. An earlier model may have accepted them."""
        if (
            not any(m.images for m in request.messages)
            or (await self._model.info()).supports_images
        ):
            return request
        return replace(request, messages=[replace(m, images=()) for m in request.messages])

    async def _run(
        self, request: Request, work: Callable[[], Awaitable[T]], listen: Listener | None = None
    ) -> T:
        if (self._idle_count if request.idle else self.waiting) >= self.limit:
            raise QueueFull(f"{self.limit} requests are already waiting for the model.")
        if request.idle:
            return await self._run_when_idle(work)
        ticket = _Ticket(listen, asyncio.timeout(request.patience))
        try:
            async with ticket.deadline:
                return await self._run_in_turn(request.chat, ticket, work)
        except TimeoutError:
            if not ticket.deadline.expired():
                raise
            error = ModelStalled("The model did not answer in time.")
            if ticket.admitted.is_set() or not self.loaded:
                self._health.timed_out(error)
            raise error from None

    async def _run_in_turn(self, chat: str, ticket: _Ticket, work: Callable[[], Awaitable[T]]) -> T:
        self._chat_queues.setdefault(chat, deque()).append(ticket)
        self._tickets.add(ticket)
        started = monotonic()
        try:
            self._advance()
            if not self.loaded:
                await self.info()
            await ticket.admitted.wait()
            started = monotonic()
            result = await self._health.retrying(work)
            self._answered(result)
            return result
        except ModelError as error:
            self.last_error = str(error)
            if isinstance(error, ModelStalled) and self._last_answer < started:
                # Otherwise the waiting requests would find the same stall, one after another.
                for other in self._tickets - {ticket}:
                    if not other.admitted.is_set():
                        other.expire()
            raise
        finally:
            self._tickets.remove(ticket)
            self._leave(chat, ticket)

    def _answered(self, result: object) -> None:
        if isinstance(result, Completion | Scores):
            self.recent.append(result.usage)
        if isinstance(result, Completion) and result.finish == "time" and not result.text:
            return  # The model may have stalled for longer than the request's own time limit.
        self.last_error, self._last_answer = "", monotonic()
        self._health.succeeded()

    async def _run_when_idle(self, work: Callable[[], Awaitable[T]]) -> T:
        self._idle_count += 1
        try:
            async with self._idle_lock:
                while True:
                    while not self._no_user_requests.is_set():
                        await self._no_user_requests.wait()
                    # This time-out has no deadline until `_advance` sets one to interrupt the work.
                    self._idle_work = scope = asyncio.timeout(None)
                    try:
                        async with scope:
                            return await work()
                    except TimeoutError:
                        if not scope.expired():
                            raise
                    finally:
                        self._idle_work = None
                        self._advance()
        finally:
            self._idle_count -= 1

    def _leave(self, chat: str, ticket: _Ticket) -> None:
        if ticket.admitted.is_set():
            self._serving.remove(chat)
            # The chat has been served, so it moves to the end of the round-robin order.
            if chat in self._chat_queues:
                self._chat_queues[chat] = self._chat_queues.pop(chat)
        else:
            self._dequeue(chat, ticket)
        self._advance()

    def _dequeue(self, chat: str, ticket: _Ticket) -> None:
        self._chat_queues[chat].remove(ticket)
        if not self._chat_queues[chat]:
            del self._chat_queues[chat]

    def _advance(self) -> None:
        """Give free slots to waiting requests. This method is called after every change."""
        if not self._chat_queues and not self._serving:
            self._no_user_requests.set()
            return
        self._no_user_requests.clear()
        # Idle work is interrupted first, and calls `_advance` again once it has stopped.
        if self._idle_work:
            if self._idle_work.when() is None:
                self._idle_work.reschedule(0)
            return
        while self.loaded and len(self._serving) < self.loaded.slots:
            chat = next((chat for chat in self._chat_queues if chat not in self._serving), None)
            if chat is None:
                break
            ticket = self._chat_queues[chat][0]
            self._dequeue(chat, ticket)
            self._serving.add(chat)
            ticket.admitted.set()
        # Positions are announced once after a burst of changes.
        if self._chat_queues and not self._announcing:
            self._announcing = True
            asyncio.get_running_loop().call_soon(self._announce)

    def _announce(self) -> None:
        """Tell each waiting request's listener its position, if the position has changed."""
        self._announcing = False
        turns = [
            ((round_number, chat in self._serving), ticket)
            for chat, tickets in self._chat_queues.items()
            for round_number, ticket in enumerate(tickets)
        ]
        for place, (_, ticket) in enumerate(sorted(turns, key=lambda turn: turn[0]), start=1):
            if ticket.listen and ticket.place != place:
                ticket.place = place
                try:
                    ticket.listen(Waiting(place))
                except Exception:
                    log.exception("A listener failed when it was told its position")
