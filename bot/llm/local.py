"""A GGUF model in a child process, which is replaced if it dies or hangs."""

import asyncio
import itertools
import logging
import re
from asyncio.subprocess import PIPE, Process
from pathlib import Path
from typing import Self

from bot import processes
from bot.llm.forgetting import FORGOTTEN, erase
from bot.llm.model import (
    Completion,
    Embedding,
    Listener,
    ModelCrashed,
    ModelError,
    ModelInfo,
    PromptTooLong,
    Request,
    Writing,
)
from bot.llm.wire import Order, Report, Setup, Verb, convert, decode, encode

log = logging.getLogger(__name__)

LOAD_SECONDS = 900.0
SILENCE_SECONDS = 120.0
"""The worker reports after every step, and a step takes a few seconds. Longer is a hang."""
STOP_SECONDS = 10.0
LOAD_ATTEMPTS = 3


class LocalModel:
    """Entering starts the load and returns at once. Budgets are in bytes."""

    def __init__(
        self,
        path: Path,
        *,
        context: int = 8192,
        cache: Path,
        ram_budget: int = 512 << 20,
        disk_budget: int = 4 << 30,
    ) -> None:
        self._setup = Setup(str(path), context, str(cache), ram_budget, disk_budget)
        self._state: ModelInfo | str = "The model is not running."
        """What is loaded, or why nothing is."""
        self._settled = asyncio.Event()
        self._settled.set()
        self._process: Process | None = None
        self._working = False
        """The worker has loaded the model, so it may hold states and write them."""
        self._unsent: dict[int, str] = {}
        """The chat of each request that waits for the load."""
        self._watchdog: asyncio.Timeout | None = None
        """The time-out that ends a loaded worker which has stopped sending events."""
        self._worker_idle = False
        self._ids = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[Report | None]] = {}

    async def __aenter__(self) -> Self:
        self._settled.clear()
        self._supervisor = asyncio.create_task(self._supervise())
        return self

    async def __aexit__(self, *_: object) -> None:
        loaded = self._settled.is_set()
        self._settle("The model has been stopped.")
        try:
            if loaded:
                self._send(Order("stop"))
                await asyncio.wait([self._supervisor], timeout=STOP_SECONDS)
        finally:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])

    async def info(self) -> ModelInfo:
        while not self._settled.is_set():
            await self._settled.wait()
        if isinstance(self._state, str):
            raise ModelError(self._state)
        return self._state

    async def count(self, request: Request) -> int:
        return convert(int, await self._ask("count", request))

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion:
        return convert(Completion, await self._ask("complete", request, listen))

    async def embed(self, request: Request, listen: Listener | None = None) -> Embedding:
        return convert(Embedding, await self._ask("probe", request))

    async def forget(self, chat: str) -> None:
        """The chat's unanswered requests fail. This never waits for a load."""
        self._unsent = {number: other for number, other in self._unsent.items() if other != chat}
        order, process = Order("forget", next(self._ids), Request([], chat)), self._process
        if self._working:
            await self._exchange(order)
        else:
            self._send(order)
        if process and process.stdin and process.stdin.is_closing():
            await process.wait()  # Until it has ended, it might yet write a file.
        await asyncio.to_thread(erase, Path(self._setup.cache), chat)

    async def warm(self, request: Request) -> None:
        await self._ask("warm", request)

    async def _ask(self, verb: Verb, request: Request, listen: Listener | None = None) -> object:
        number = next(self._ids)
        self._unsent[number] = request.chat
        try:
            await self.info()
        finally:
            forgotten = self._unsent.pop(number, None) is None
        if forgotten:
            raise ModelError(FORGOTTEN)
        report = await self._exchange(Order(verb, number, request), listen)
        if report is None:
            raise ModelCrashed("The model's worker stopped before it had answered.")
        if report.kind != "result":
            raise (PromptTooLong if report.kind == "too long" else ModelError)(report.value)
        return report.value

    async def _exchange(self, order: Order, listen: Listener | None = None) -> Report | None:
        """The order's last report, or None if the worker ended first."""
        inbox = self._inboxes[order.id] = asyncio.Queue()
        try:
            self._update_watchdog()
            self._send(order)
            while (report := await inbox.get()) and report.kind == "writing":
                if listen:
                    listen(Writing(report.value))
        except BaseException:
            self._send(Order("cancel", order.id))
            raise
        finally:
            del self._inboxes[order.id]
            self._update_watchdog()
        return report

    def _send(self, order: Order) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(encode(order))

    def _update_watchdog(self, *, restart: bool = False) -> None:
        """Keep the watchdog running only while the worker is busy or a request is unanswered.

        An idle worker sends no events, so that neither process has to wake up.
        """
        if self._watchdog is None or self._watchdog.expired():
            return
        if self._worker_idle and not self._inboxes:
            self._watchdog.reschedule(None)
        elif restart or self._watchdog.when() is None:
            self._watchdog.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)

    def _settle(self, state: ModelInfo | str) -> None:
        self._state = state
        self._settled.set()

    async def _supervise(self) -> None:
        """Keep one worker running, until it is stopped or cannot load the model."""
        failed_loads = 0
        while True:
            try:
                loaded, cause = await self._run_worker()
            except OSError as error:
                loaded, cause = False, str(error)
            if self._settled.is_set():
                return
            failed_loads = 0 if loaded else failed_loads + 1
            if failed_loads == LOAD_ATTEMPTS:
                self._settle(f"Could not load {self._setup.path}: the worker ended ({cause}).")
                return
            log.warning("The model's worker ended (%s). Starting another.", cause)

    async def _run_worker(self) -> tuple[bool, str]:
        """Return whether the model loaded, and why the worker ended."""
        process = self._process = await processes.start_async(
            "bot.llm.worker", encode(self._setup), stderr=PIPE
        )
        assert process.stdin and process.stdout and process.stderr
        last_words = asyncio.create_task(_tail(process.stderr))
        hung = False
        try:
            await self._listen(process.stdout)
        except TimeoutError:
            hung = True
        finally:
            loaded, self._working, self._watchdog = self._settled.is_set(), False, None
            if isinstance(self._state, ModelInfo):
                self._settled.clear()
            for inbox in self._inboxes.values():
                inbox.put_nowait(None)
            process.stdin.close()
            status = await processes.kill(process)
        if hung:
            return loaded, "it hung"
        # A worker gets no request before it has loaded, so until then it cannot quote a chat.
        cause = _recognised(await last_words) if loaded else await last_words
        return loaded, f"status {status} {cause}".strip()

    async def _listen(self, reports: asyncio.StreamReader) -> None:
        async with asyncio.timeout(LOAD_SECONDS) as watchdog:
            while (line := await reports.readline()).endswith(b"\n"):
                report = decode(Report, line)
                if report.kind in ("alive", "idle"):
                    self._watchdog, self._worker_idle = watchdog, report.kind == "idle"
                    self._update_watchdog(restart=True)
                elif report.kind == "ready" and not self._settled.is_set():
                    self._working = True
                    self._settle(convert(ModelInfo, report.value))
                elif report.kind == "broken":
                    self._settle(f"Could not load {self._setup.path}: {report.value}")
                elif report.id in self._inboxes:
                    self._inboxes[report.id].put_nowait(report)


def _recognised(last_words: str) -> str:
    """Return the cause or the place of a crash, with none of the worker's own words."""
    if re.search("MemoryError|bad_alloc|out of memory|failed to allocate", last_words):
        return "out of memory"
    places = re.findall(r'(?m)^  File ".*/bot/llm/([\w/]+\.py)", line (\d+)', last_words)
    return "in {}, line {}".format(*places[-1]) if places else ""


async def _tail(stream: asyncio.StreamReader) -> str:
    tail = b""
    while more := await stream.read(4096):
        tail = (tail + more)[-1000:]
    return tail.decode(errors="replace")
