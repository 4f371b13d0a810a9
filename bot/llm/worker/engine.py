"""The engine runs several jobs at once, with continuous batching.

Each step decodes one batch, which holds the next token of every job that is generating and one
chunk of one long prompt.
"""

import math
import time
from typing import TYPE_CHECKING

from bot.llm.model import ModelError
from bot.llm.worker.jobs import Job, JobResult, ReadAheadJob, ReplyJob, ScoringJob
from bot.llm.worker.kv_cache import KvCacheManager
from bot.llm.worker.llama import BATCH, LlamaContext
from bot.llm.worker.prompt import Prompt

if TYPE_CHECKING:
    from bot.llm.worker.images import ImageEncoder

SLOTS = 4
CHUNK_SECONDS = 3.0
CHUNK_SECONDS_WHILE_GENERATING = 0.8
SMALLEST_CHUNK, LARGEST_CHUNK = 16, BATCH // 2
"""On x86, llama.cpp multiplies 16 tokens at a time. In a smaller chunk, each takes 40% longer."""
SMALLEST_ABORTABLE = 8
SHORT_CHUNK = 32
"""A job may put this many tokens in a batch, unless it is the one with the long prompt.

This limit applies to short prompts and to tokens that a grammar forces.
"""


class Engine:
    def __init__(
        self,
        context: LlamaContext,
        kv_cache: KvCacheManager,
        image_encoder: "ImageEncoder | None" = None,
    ) -> None:
        self.context, self.kv_cache, self._image_encoder = context, kv_cache, image_encoder
        self.jobs: list[Job] = []
        self._seconds_per_token = CHUNK_SECONDS / 64
        """This is a moving average of the time that one prompt token takes to evaluate."""
        self._read_ahead: ReadAheadJob | None = None
        """The latest job that read ahead is kept, so that the reply can start from its logits."""

    def add(self, job: Job) -> None:
        early = self._read_ahead if isinstance(job, ReplyJob) else None
        if early and (early.chat, early.tokens) == (job.chat, job.tokens):
            job.known_logits, self._read_ahead = early.known_logits, None
        known = self.kv_cache.known(job.chat, job.reusable, job.prompt.shared)
        job.backlog = len(job.tokens) - known
        job.is_short = job.backlog <= SHORT_CHUNK
        self.jobs.append(job)

    def forget(self, chat: str) -> None:
        """Drop the chat's jobs, so that they cache nothing more, and then delete its KV caches."""
        for job in [job for job in self.jobs if job.chat == chat]:
            self._finish(job, None)
        self.kv_cache.forget(chat)
        self._read_ahead = None
        if self._image_encoder:
            self._image_encoder.forget(chat)

    def step(self) -> None:
        for job in [job for job in self.jobs if job.cancelled]:
            self._finish(job, None)
        began = time.monotonic()
        chosen = self._choose()
        for job in self.jobs:
            if job not in chosen:
                self._release_sequence(job)
        for job in chosen:
            self._assign_sequence(job)
        chunks = {job: self._chunk(job, alone=len(chosen) == 1) for job in chosen}
        if image_encoder := self._image_encoder:
            chunks = {
                job: image_encoder.fit(chunk, job.tokens, job.kv_length)
                for job, chunk in chunks.items()
            }
            for job in [job for job, chunk in chunks.items() if chunk and chunk[0] < 0]:
                try:
                    self._evaluate_image(image_encoder, job, chunks[job])
                except ModelError as error:
                    self._finish(job, error)
                    chosen.remove(job)
        rows = self._evaluate({job: c for job, c in chunks.items() if c and c[0] >= 0})
        for job in self.jobs:
            job.backlog -= sum(map(len, chunks.values()))
        for job in chosen:
            job.seconds += time.monotonic() - began
            all_read = job.kv_length == len(job.tokens)
            outcome = job.advance(self.context, rows.get(job, -1)) if all_read else None
            if isinstance(outcome, Prompt):
                self._release_sequence(job)
                job.prompt, job.tokens, job.begun = outcome, outcome.tokens, False
                job.is_short = False
            elif outcome is not None:
                self._finish(job, outcome)
            elif job.seconds_left <= 0:
                self._finish(job, job.out_of_time())

    def _choose(self) -> list[Job]:
        """Choose the jobs for this step, as far as they fit in the context.

        Jobs that are generating come first, then those with the smallest backlog. Only one long
        prompt is evaluated at a time, so that chats which arrive together can reuse the first one's
        system prompt. No job overtakes one that waits for space in the context, because a stream of
        short jobs could otherwise delay it for ever.
        """
        self.jobs.sort(key=lambda job: (job.request.idle, not _generating(job), job.backlog))
        chosen: list[Job] = []
        room = self.context.size
        for job in self.jobs:
            outranked = job.request.idle > self.jobs[0].request.idle
            if len(chosen) == SLOTS or outranked or len(job.tokens) > room:
                break
            chosen.append(job)
            room -= len(job.tokens)
            if not (_generating(job) or job.is_short):
                break
        return chosen

    def _assign_sequence(self, job: Job) -> None:
        if not job.sequence:
            job.sequence = self.kv_cache.take(job.chat, job.reusable, job.prompt.shared)
            job.cached_tokens += 0 if job.begun else job.kv_length
            job.begun = True
        if job.kv_length in self._checkpoints(job):
            self.kv_cache.checkpoint(job.sequence, job.prompt.shared, job.prompt.stem)

    def _release_sequence(self, job: Job) -> None:
        if job.sequence:
            self.kv_cache.release(job.sequence, job.prompt.shared, job.prompt.stem)
            job.sequence = None

    def _finish(self, job: Job, outcome: JobResult | None) -> None:
        if self._is_disposable(job) and job.sequence and job.kv_length > job.prompt.shared:
            self.kv_cache.discard(job.sequence)
        else:
            self._release_sequence(job)
        self.jobs.remove(job)
        if isinstance(job, ReadAheadJob):
            self._read_ahead = job
        if outcome is not None:
            job.end(outcome)

    def _is_disposable(self, job: Job) -> bool:
        """Return whether later prompts can use only the system text in the job's KV cache."""
        is_question = bool(job.request.choices) and not isinstance(job, ReadAheadJob)
        return isinstance(job, ScoringJob) or (is_question and not self.context.can_rewind)

    def _checkpoints(self, job: Job) -> list[int]:
        """Return the token counts at which a copy of the job's KV cache is kept."""
        before_reply = not self.context.can_rewind and not isinstance(job, ScoringJob)
        return [stop for stop in (job.prompt.shared, before_reply * job.prompt.stem) if stop]

    def _chunk(self, job: Job, *, alone: bool) -> list[int]:
        if _generating(job):
            return job.tokens[job.kv_length : job.kv_length + SHORT_CHUNK]
        end = min(
            [len(job.tokens), *(stop for stop in self._checkpoints(job) if stop > job.kv_length)]
        )
        if job.is_short:
            return job.tokens[job.kv_length : min(end, job.kv_length + SHORT_CHUNK)]
        seconds = min(CHUNK_SECONDS if alone else CHUNK_SECONDS_WHILE_GENERATING, job.seconds_left)
        fitting = min(max(seconds / self._seconds_per_token, SMALLEST_CHUNK), LARGEST_CHUNK)
        size = 1 << int(math.log2(fitting))
        # A small remainder is added to this chunk, because a batch of its own would be slow.
        return job.tokens[
            job.kv_length : end if end - job.kv_length <= 1.5 * size else job.kv_length + size
        ]

    def _evaluate(self, chunks: dict[Job, list[int]]) -> dict[Job, int]:
        """Decode one batch, and return the row of each job's last token."""
        total = sum(map(len, chunks.values()))
        if not total:
            return {}
        self.kv_cache.make_room(total)
        rows = {}
        for job, chunk in chunks.items():
            assert job.sequence
            output = job.needs_output and job.kv_length + len(chunk) == len(job.tokens)
            rows[job] = self.context.add(job.sequence.id, job.kv_length, chunk, output=output)
        self._decode(chunks)
        return rows

    def _evaluate_image(self, image_encoder: "ImageEncoder", job: Job, chunk: list[int]) -> None:
        """Evaluate a chunk of an image's embeddings, in a batch of its own."""
        deadline = time.monotonic() + job.seconds_left
        rows = image_encoder.rows(
            job.chat, job.request, chunk, lambda: job.cancelled or time.monotonic() > deadline
        )
        if rows is not None:
            assert job.sequence
            self.kv_cache.make_room(len(chunk))
            self.context.add_rows(job.sequence.id, job.kv_length, rows)
            self.context.attend(causal=image_encoder.causal)
            self._decode({job: chunk})
            self.context.attend(causal=True)

    def _decode(self, chunks: dict[Job, list[int]]) -> None:
        def all_cancelled() -> bool:
            return all(job.cancelled for job in chunks)

        total = sum(map(len, chunks.values()))
        began, long = time.monotonic(), total >= SMALLEST_ABORTABLE
        should_abort = all_cancelled if long and self.context.can_rewind else None
        completed = self.context.decode(should_abort=should_abort)
        if long and completed:
            self._seconds_per_token = (
                self._seconds_per_token + (time.monotonic() - began) / total
            ) / 2
        for job, chunk in chunks.items():
            assert job.sequence
            if completed:
                job.prompt_tokens += len(
                    job.prompt.tokens[job.kv_length : job.kv_length + len(chunk)]
                )
                job.sequence.tokens += chunk
            else:
                self.context.cut(job.sequence.id, job.kv_length)


def _generating(job: Job) -> bool:
    return job.kv_length >= len(job.prompt.tokens)
