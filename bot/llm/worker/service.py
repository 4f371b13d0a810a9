"""The worker has two threads: one reads requests and counts tokens, and one runs the engine."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from bot.llm.cache_files import FORGOTTEN_ERROR, chat_digest
from bot.llm.catalogue import projector_path
from bot.llm.model import ModelError, ModelInfo, PromptTooLong, Request
from bot.llm.wire import (
    EventKind,
    WorkerConfig,
    WorkerEvent,
    WorkerRequest,
    convert,
    decode,
    encode,
)
from bot.llm.worker.engine import SLOTS, Engine
from bot.llm.worker.jobs import Job, JobResult, ReplyJob, ScoringJob, warming_job
from bot.llm.worker.kv_cache import KvCacheManager
from bot.llm.worker.llama import LlamaContext, Weights
from bot.llm.worker.prompt import PromptBuilder
from bot.llm.worker.snapshots import SnapshotStore
from bot.llm.worker.vocabulary import Vocabulary

SAVE_DELAY_SECONDS = 2.0
"""After this long without work, the KV caches that have grown (`GROWN_SHARE`) are saved."""
QUIET_SECONDS = 300.0
"""After this many further seconds without work, the other KV caches are written too."""


class Service:
    def __init__(self, requests: BinaryIO, events: BinaryIO) -> None:
        self._requests, self._events = requests, events
        self._write_lock = threading.Lock()
        self._engine_tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        """This queue holds functions for the engine's thread to call. None stops the thread."""
        self._jobs: dict[int, Job] = {}

    def run(self, config: WorkerConfig) -> None:
        threading.Thread(target=self._read_requests, daemon=True).start()
        try:
            info = self._load(config)
        except Exception as error:
            self._send_event(
                WorkerEvent("load failed", value=getattr(error, "strerror", None) or str(error))
            )
            return
        self._send_event(WorkerEvent("ready", value=info))
        self._work()
        for job in self._engine.jobs:
            job.cancelled = True
        self._engine.step()
        self._engine.kv_cache.close()

    def _load(self, config: WorkerConfig) -> ModelInfo:
        path = Path(config.path)
        weights = Weights(path)
        context, image_encoder = LlamaContext(weights, config.context), None
        if (projector_file := projector_path(path)).exists():
            from bot.llm.worker.images import ImageEncoder
            from bot.llm.worker.projector import Projector

            projector = Projector(projector_file, weights)
            context.signature += f" {projector.fingerprint}"
            image_encoder = ImageEncoder(
                projector, heartbeat=lambda: self._send_event(WorkerEvent("alive"))
            )
        image_tokens = image_encoder.tokens if image_encoder else None
        self._prompt_builder = PromptBuilder(weights.template, Vocabulary(weights), image_tokens)
        snapshots = SnapshotStore(
            context, Path(config.cache), config.ram_budget, config.disk_budget
        )
        self._engine = Engine(context, KvCacheManager(context, snapshots), image_encoder)
        return ModelInfo(
            path.stem,
            weights.fingerprint,
            context.size,
            SLOTS,
            supports_images=bool(image_encoder),
            obeys_prefill=True,
        )

    def _work(self) -> None:
        """Run the engine until the bot says to stop.

        When the jobs are done and the KV caches are saved, this thread reports that it is idle
        and sleeps.
        """
        engine = self._engine
        wait_seconds: float | None = None
        is_quiet = True
        while True:
            is_asleep = wait_seconds in (None, QUIET_SECONDS)
            self._send_event(WorkerEvent("idle" if is_asleep else "alive"))
            with contextlib.suppress(queue.Empty):
                while task := self._engine_tasks.get(timeout=0 if engine.jobs else wait_seconds):
                    task()
                return
            if engine.jobs:
                engine.step()
                wait_seconds, is_quiet = SAVE_DELAY_SECONDS, False
            elif engine.kv_cache.save_one(only_if_grown=not is_quiet):
                wait_seconds = 0
            else:
                wait_seconds, is_quiet = None if is_quiet else QUIET_SECONDS, True

    def _read_requests(self) -> None:
        """Handle each request, and exit the process when the pipe closes because the bot ended."""
        try:
            for line in self._requests:
                self._handle(line)
        finally:
            os._exit(1)

    def _handle(self, line: bytes) -> None:
        message = decode(WorkerRequest, line)
        if message.operation == "stop":
            self._engine_tasks.put(None)
        elif message.operation == "forget":
            self._forget(message, chat_digest(convert(Request, message.request).chat))
        elif message.operation == "cancel":
            if job := self._jobs.pop(message.id, None):
                job.cancelled = True
        else:
            try:
                self._start(message, convert(Request, message.request))
            except Exception as error:
                kind: EventKind = "too long" if isinstance(error, PromptTooLong) else "error"
                # The cause is logged, so another library's message is left out: it may quote the
                # request.
                cause = str(error) if isinstance(error, ModelError) else type(error).__name__
                self._send_event(WorkerEvent(kind, message.id, cause))

    def _forget(self, message: WorkerRequest, chat: str) -> None:
        def forget() -> None:
            self._engine.forget(chat)
            self._send_event(WorkerEvent("result", message.id))

        for job in [*self._jobs.values()]:
            if job.chat == chat:
                job.cancelled = True
                job.end(ModelError(FORGOTTEN_ERROR))
        self._engine_tasks.put(forget)

    def _start(self, message: WorkerRequest, request: Request) -> None:
        def show(text: str) -> None:
            self._send_event(WorkerEvent("writing", message.id, text))

        def end(outcome: JobResult) -> None:
            self._jobs.pop(message.id, None)
            kind: EventKind = "error" if isinstance(outcome, ModelError) else "result"
            self._send_event(WorkerEvent(kind, message.id, outcome))

        job: Job
        if message.operation == "count":
            self._send_event(
                WorkerEvent("result", message.id, len(self._prompt_builder.tokens(request)))
            )
            return
        if message.operation == "complete":
            job = ReplyJob(request, self._prompt_builder, end, show)
        elif message.operation == "score":
            job = ScoringJob(request, self._prompt_builder, end)
        else:
            job = warming_job(request, self._prompt_builder, end)
        if len(job.tokens) >= (limit := self._engine.context.size):
            raise PromptTooLong(f"The prompt has {len(job.tokens)} tokens; the limit is {limit}.")
        show("")
        self._jobs[message.id] = job
        self._engine_tasks.put(lambda: self._engine.add(job))

    def _send_event(self, event: WorkerEvent) -> None:
        with self._write_lock:
            self._events.write(encode(event))
            self._events.flush()
