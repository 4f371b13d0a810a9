"""The worker's two threads: one takes orders and counts tokens, the other runs the engine."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from bot.llm.catalogue import projector_of
from bot.llm.forgetting import FORGOTTEN, chat_digest
from bot.llm.model import ModelError, ModelInfo, PromptTooLong, Request
from bot.llm.wire import Kind, Order, Report, Setup, convert, decode, encode
from bot.llm.worker.engine import SLOTS, Engine
from bot.llm.worker.jobs import Job, Outcome, ProbeJob, ReplyJob
from bot.llm.worker.llama import Context, Weights
from bot.llm.worker.prompt import Prompter
from bot.llm.worker.snapshots import Snapshots
from bot.llm.worker.states import States
from bot.llm.worker.vocabulary import Vocabulary

REST_SECONDS = 2.0
"""After this long without work, states are written to disk."""


class Service:
    def __init__(self, orders: BinaryIO, reports: BinaryIO) -> None:
        self._orders, self._reports = orders, reports
        self._speaking = threading.Lock()
        self._arrivals: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        """Work for the engine's thread, or None to stop."""
        self._jobs: dict[int, Job] = {}

    def run(self, setup: Setup) -> None:
        threading.Thread(target=self._take_orders, daemon=True).start()
        try:
            info = self._load(setup)
        except Exception as error:
            self._report(Report("broken", value=getattr(error, "strerror", None) or str(error)))
            return
        self._report(Report("ready", value=info))
        self._work()
        for job in self._engine.jobs:
            job.cancelled = True
        self._engine.step()
        self._engine.states.close()

    def _load(self, setup: Setup) -> ModelInfo:
        path = Path(setup.path)
        weights = Weights(path)
        context, sight = Context(weights, setup.context), None
        if (beside := projector_of(path)).exists():
            from bot.llm.worker.projector import Projector
            from bot.llm.worker.sight import Sight

            projector = Projector(beside, weights)
            context.signature += f" {projector.fingerprint}"
            sight = Sight(projector, pulse=lambda: self._report(Report("alive")))
        see = sight.tokens if sight else None
        self._prompter = Prompter(weights.template, Vocabulary(weights), see)
        snapshots = Snapshots(context, Path(setup.cache), setup.ram_budget, setup.disk_budget)
        self._engine = Engine(context, States(context, snapshots), sight)
        return ModelInfo(
            path.stem,
            weights.fingerprint,
            context.size,
            SLOTS,
            context.supports_embeddings,
            supports_images=bool(sight),
        )

    def _work(self) -> None:
        """Run the engine until the bot says to stop.

        When the jobs are done and every KV cache is saved, this thread reports that it is idle
        and sleeps until the next request.
        """
        engine = self._engine
        wait_seconds: float | None = None
        while True:
            self._report(Report("idle" if wait_seconds is None else "alive"))
            with contextlib.suppress(queue.Empty):
                while arrival := self._arrivals.get(timeout=0 if engine.jobs else wait_seconds):
                    arrival()
                return
            if engine.jobs:
                engine.step()
                wait_seconds = REST_SECONDS
            else:
                wait_seconds = 0 if engine.states.save_one() else None

    def _take_orders(self) -> None:
        """The pipe closes when the bot ends, however it ends, and takes this process along."""
        try:
            for line in self._orders:
                self._take(line)
        finally:
            os._exit(1)

    def _take(self, line: bytes) -> None:
        order = decode(Order, line)
        if order.verb == "stop":
            self._arrivals.put(None)
        elif order.verb == "forget":
            self._forget(order, chat_digest(convert(Request, order.request).chat))
        elif order.verb == "cancel":
            if job := self._jobs.pop(order.id, None):
                job.cancelled = True
        else:
            try:
                self._start(order, convert(Request, order.request))
            except Exception as error:
                kind: Kind = "too long" if isinstance(error, PromptTooLong) else "error"
                # It goes to the log, and another library's message may quote the request.
                cause = str(error) if isinstance(error, ModelError) else type(error).__name__
                self._report(Report(kind, order.id, cause))

    def _forget(self, order: Order, chat: str) -> None:
        def forget() -> None:
            self._engine.forget(chat)
            self._report(Report("result", order.id))

        for job in [*self._jobs.values()]:
            if job.chat == chat:
                job.cancelled = True
                job.end(ModelError(FORGOTTEN))
        self._arrivals.put(forget)

    def _start(self, order: Order, request: Request) -> None:
        def show(text: str) -> None:
            self._report(Report("writing", order.id, text))

        def end(outcome: Outcome) -> None:
            self._jobs.pop(order.id, None)
            kind: Kind = "error" if isinstance(outcome, ModelError) else "result"
            self._report(Report(kind, order.id, outcome))

        job: Job
        if order.verb == "count":
            self._report(Report("result", order.id, len(self._prompter.tokens(request))))
            return
        if order.verb == "complete":
            job = ReplyJob(request, self._prompter, end, show)
        elif order.verb == "probe":
            if not self._engine.context.supports_embeddings:
                raise ModelError("This model gives no hidden states.")
            job = ProbeJob(request, self._prompter, end)
        else:
            job = Job(request, [*map(self._prompter.opening, self._prompter.views(request))], end)
        if len(job.tokens) >= (limit := self._engine.context.size):
            raise PromptTooLong(f"The prompt has {len(job.tokens)} tokens; the limit is {limit}.")
        show("")
        self._jobs[order.id] = job
        self._arrivals.put(lambda: self._engine.add(job))

    def _report(self, report: Report) -> None:
        with self._speaking:
            self._reports.write(encode(report))
            self._reports.flush()
