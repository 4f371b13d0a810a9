"""`LocalModel` runs a GGUF model in a child process, which is restarted if it dies or hangs."""

import asyncio
import itertools
import logging
import re
from asyncio.subprocess import PIPE, Process
from pathlib import Path
from typing import Self

from bot import processes, retry
from bot.llm.cache_files import FORGOTTEN_ERROR, delete_chat_files
from bot.llm.model import (
    Completion,
    Listener,
    ModelCrashed,
    ModelError,
    ModelInfo,
    ModelMisconfigured,
    ModelUnavailable,
    PromptTooLong,
    Request,
    Scores,
    Writing,
)
from bot.llm.wire import (
    Operation,
    WorkerConfig,
    WorkerEvent,
    WorkerRequest,
    convert,
    decode,
    encode,
)

log = logging.getLogger(__name__)

LOAD_SECONDS = 900.0
SILENCE_SECONDS = 120.0
"""A busy worker sends an event every few seconds. After this long without one, it has hung."""
STOP_SECONDS = 10.0
LOAD_ATTEMPTS = 3
"""Callers wait through this many attempts to load. After that, each failed attempt fails them."""
LONGEST_PAUSE_SECONDS = 60.0
"""Loading is heavy work for a small machine, so the pause between attempts grows to this."""


class LocalModel:
    """A `Model` that sends each request to a worker process.

    Entering the context manager starts loading the model and returns at once. `ram_budget` and
    `disk_budget` limit the saved KV caches, in bytes.
    """

    def __init__(
        self,
        path: Path,
        *,
        context: int = 8192,
        cache: Path,
        ram_budget: int = 512 << 20,
        disk_budget: int = 4 << 30,
    ) -> None:
        self._config = WorkerConfig(str(path), context, str(cache), ram_budget, disk_budget)
        self._state: ModelInfo | str = "The model is not running."
        """This is the loaded model's description, or a message that says why none is loaded."""
        self._load_finished = asyncio.Event()
        self._load_finished.set()
        self._stopping = False
        self._failed_loads = 0
        self._last_end = ""
        """This says why the latest worker ended."""
        self._process: Process | None = None
        self._loaded = False
        """If true, the worker has loaded the model, so it may hold KV caches and save them."""
        self._unsent: dict[int, str] = {}
        """This maps the id of each request that waits for the model to load to its chat."""
        self._watchdog: asyncio.Timeout | None = None
        """This time-out ends a loaded worker that has stopped sending events."""
        self._worker_idle = False
        self._ids = itertools.count(1)
        self._event_queues: dict[int, asyncio.Queue[WorkerEvent | None]] = {}

    async def __aenter__(self) -> Self:
        self._load_finished.clear()
        self._supervisor = asyncio.create_task(self._supervise())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        self._finish_load("The model has been stopped.")
        try:
            if self._loaded:
                self._send(WorkerRequest("stop"))
                await asyncio.wait([self._supervisor], timeout=STOP_SECONDS)
        finally:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])

    async def info(self) -> ModelInfo:
        while not self._load_finished.is_set():
            await self._load_finished.wait()
            if self._failed_loads >= LOAD_ATTEMPTS and not self._load_finished.is_set():
                raise ModelUnavailable(
                    f"Could not load {self._config.path}: the worker ended ({self._last_end})."
                )
        if isinstance(self._state, str):
            raise ModelMisconfigured(self._state)
        return self._state

    async def count(self, request: Request) -> int:
        return convert(int, await self._request("count", request))

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion:
        return convert(Completion, await self._request("complete", request, listen))

    async def score(self, request: Request) -> Scores:
        return convert(Scores, await self._request("score", request))

    async def forget(self, chat: str) -> None:
        """Delete the chat's KV caches and fail its unanswered requests.

        This method does not wait for the model to load.
        """
        self._unsent = {number: other for number, other in self._unsent.items() if other != chat}
        message, process = (
            WorkerRequest("forget", next(self._ids), Request([], chat)),
            self._process,
        )
        if self._loaded:
            await self._exchange(message)
        else:
            self._send(message)
        if process and process.stdin and process.stdin.is_closing():
            # A worker that is stopping could still write a file, so wait for it to exit.
            await process.wait()
        await asyncio.to_thread(delete_chat_files, Path(self._config.cache), chat)

    async def warm(self, request: Request) -> None:
        await self._request("warm", request)

    async def _request(
        self, operation: Operation, request: Request, listen: Listener | None = None
    ) -> object:
        number = next(self._ids)
        self._unsent[number] = request.chat
        try:
            await self.info()
        finally:
            forgotten = self._unsent.pop(number, None) is None
        if forgotten:
            raise ModelError(FORGOTTEN_ERROR)
        event = await self._exchange(WorkerRequest(operation, number, request), listen)
        if event is None:
            raise ModelCrashed("The model's worker stopped before it had answered.")
        if event.kind != "result":
            raise (PromptTooLong if event.kind == "too long" else ModelError)(event.value)
        return event.value

    async def _exchange(
        self, message: WorkerRequest, listen: Listener | None = None
    ) -> WorkerEvent | None:
        """Send a request and return its final event, or None if the worker exits first."""
        queue = self._event_queues[message.id] = asyncio.Queue()
        try:
            self._update_watchdog()
            self._send(message)
            while (event := await queue.get()) and event.kind == "writing":
                if listen:
                    listen(Writing(event.value))
        except BaseException:
            self._send(WorkerRequest("cancel", message.id))
            raise
        finally:
            del self._event_queues[message.id]
            self._update_watchdog()
        return event

    def _send(self, message: WorkerRequest) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message))

    def _update_watchdog(self, *, restart: bool = False) -> None:
        """Keep the watchdog running only while the worker is busy or a request is unanswered.

        An idle worker sends no events, so that neither process has to wake up.
        """
        if self._watchdog is None or self._watchdog.expired():
            return
        if self._worker_idle and not self._event_queues:
            self._watchdog.reschedule(None)
        elif restart or self._watchdog.when() is None:
            self._watchdog.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)

    def _finish_load(self, state: ModelInfo | str) -> None:
        self._state = state
        self._load_finished.set()

    async def _supervise(self) -> None:
        """Keep one worker running. Memory may come free and a file may be replaced at any time."""
        while True:
            try:
                loaded, self._last_end = await self._run_worker()
            except OSError as error:
                loaded, self._last_end = False, str(error)
            if self._stopping:
                return
            self._failed_loads = 0 if loaded else self._failed_loads + 1
            if not self._load_finished.is_set():
                log.warning("The model's worker ended (%s). Starting another.", self._last_end)
                # Wake the callers, so that they see how many attempts have failed.
                self._load_finished.set()
                self._load_finished.clear()
            if not loaded:
                await asyncio.sleep(retry.delay(self._failed_loads, LONGEST_PAUSE_SECONDS))

    async def _run_worker(self) -> tuple[bool, str]:
        """Return whether the model loaded, and why the worker ended."""
        process = self._process = await processes.start_async(
            "bot.llm.worker", encode(self._config), stderr=PIPE
        )
        assert process.stdin and process.stdout and process.stderr
        stderr_tail = asyncio.create_task(_tail(process.stderr))
        hung = False
        try:
            await self._listen(process.stdout)
        except TimeoutError:
            hung = True
        finally:
            loaded, self._loaded, self._watchdog = self._loaded, False, None
            if isinstance(self._state, ModelInfo):
                self._load_finished.clear()
            for queue in self._event_queues.values():
                queue.put_nowait(None)
            process.stdin.close()
            status = await processes.kill(process)
        if hung:
            return loaded, "it hung"
        # A worker gets no request before it has loaded, so until then it cannot quote a chat.
        cause = _crash_summary(await stderr_tail) if loaded else await stderr_tail
        return loaded, f"status {status} {cause}".strip()

    async def _listen(self, events: asyncio.StreamReader) -> None:
        async with asyncio.timeout(LOAD_SECONDS) as watchdog:
            while (line := await events.readline()).endswith(b"\n"):
                event = decode(WorkerEvent, line)
                if event.kind in ("alive", "idle"):
                    self._watchdog, self._worker_idle = watchdog, event.kind == "idle"
                    self._update_watchdog(restart=True)
                elif event.kind == "ready" and not self._stopping:
                    self._loaded, self._failed_loads = True, 0
                    self._finish_load(convert(ModelInfo, event.value))
                elif event.kind == "load failed" and not self._stopping:
                    self._finish_load(f"Could not load {self._config.path}: {event.value}")
                elif event.id in self._event_queues:
                    self._event_queues[event.id].put_nowait(event)


def _crash_summary(stderr_tail: str) -> str:
    """Return the cause or the location of a crash, without quoting the worker's output.

    The output is not logged because it may contain a user's message.
    """
    if re.search("MemoryError|bad_alloc|out of memory|failed to allocate", stderr_tail):
        return "out of memory"
    places = re.findall(r'(?m)^  File ".*/bot/llm/([\w/]+\.py)", line (\d+)', stderr_tail)
    return "in {}, line {}".format(*places[-1]) if places else ""


async def _tail(stream: asyncio.StreamReader) -> str:
    tail = b""
    while more := await stream.read(4096):
        tail = (tail + more)[-1000:]
    return tail.decode(errors="replace")
