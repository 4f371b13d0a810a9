"""This module manages the KV caches in the context, and picks the best one for each prompt."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from bot.llm.worker.llama import LlamaContext
from bot.llm.worker.prompt import common_length
from bot.llm.worker.snapshots import KvCache, KvSnapshot, SnapshotStore

RESTORE_SPEED = 64
"""About this many tokens can be restored from a snapshot in the time it takes to evaluate one."""
GROWN_SHARE = 0.25
"""A KV cache counts as grown, and is saved soon, if at least this share of it is not on disk.

Each write saves a whole cache. With this rule, a conversation's writes add up to a few times its
final size, however many turns it has.
"""


@dataclass(eq=False)
class Sequence(KvCache):
    """A KV cache that is in the context, under a llama.cpp sequence id."""

    id: int
    busy: bool = True
    saved: bool = False
    claim: Path | None = None


class KvCacheManager:
    def __init__(self, context: LlamaContext, snapshots: SnapshotStore) -> None:
        self._context, self._snapshots = context, snapshots
        self._sequences: list[Sequence] = []
        """The sequences are ordered with the least recently used first."""

    def known(self, chat: str, tokens: list[int], shared: int) -> int:
        """Return how many of these tokens are already cached."""
        return self._best(chat, tokens, shared)[1]

    def take(self, chat: str, tokens: list[int], shared: int) -> Sequence:
        """Reserve a sequence for one job, filled with the longest cached prefix of `tokens`."""
        source, length = self._best(chat, tokens, shared)
        if isinstance(source, Sequence):
            self._touch(source)
            sequence = source if source.continued_by(chat, tokens) else self._fork(source)
        else:
            sequence = self._new()
            if source:
                self.make_room(len(source.metadata.tokens))
                if not self._snapshots.load(source, sequence.id):
                    self.discard(sequence)
                    return self.take(chat, tokens, shared)
                sequence.tokens = source.metadata.tokens
        if length < len(sequence.tokens):
            self._context.cut(sequence.id, length)
        sequence.chat, sequence.tokens, sequence.busy = chat, tokens[:length], True
        self._unclaim(sequence)
        sequence.claim = self._snapshots.claim(chat)
        return sequence

    def release(self, sequence: Sequence, shared: int, stem: int) -> None:
        """Keep a job's sequence for reuse, unless another sequence holds the same tokens."""
        length = len(sequence.tokens)
        sequence.shared, sequence.stem = length <= shared, min(stem, length)
        if sequence.shared:
            self._unclaim(sequence)
        if not length or any(not s.busy and s.same_as(sequence) for s in self._sequences):
            self.discard(sequence)
        else:
            sequence.busy = sequence.saved = False
            self._touch(sequence)

    def checkpoint(self, sequence: Sequence, shared: int, stem: int) -> None:
        """Keep a copy of the sequence as it is now, while its job continues."""
        self.release(self._fork(sequence), shared, stem)

    def discard(self, sequence: Sequence) -> None:
        self._context.cut(sequence.id, 0)
        self._sequences.remove(sequence)
        self._unclaim(sequence)

    def forget(self, chat: str) -> None:
        """Delete the chat's KV caches. The caller must first end the chat's jobs."""
        for sequence in [s for s in self._sequences if s.belongs_to(chat)]:
            self.discard(sequence)
        self._snapshots.forget(chat)

    def make_room(self, tokens: int) -> None:
        # Cells that several sequences share are counted once for each, which overestimates safely.
        while sum(len(s.tokens) for s in self._sequences) + tokens > self._context.size:
            self._evict()

    def save_one(self, *, only_if_grown: bool = False) -> bool:
        """Write one unsaved KV cache to disk. Return False if there is none."""
        for sequence in self._sequences:
            if sequence.busy or sequence.saved:
                continue
            if not only_if_grown or self._has_grown(sequence):
                self._snapshots.save(sequence, sequence.id, sequence.claim, to_ram=False)
                sequence.saved = True
                return True
        return False

    def close(self) -> None:
        while self.save_one():
            pass
        for sequence in [*self._sequences]:
            self.discard(sequence)

    def _has_grown(self, sequence: Sequence) -> bool:
        on_disk = [snapshot.metadata for snapshot in self._snapshots if snapshot.file]
        usable = (self._usable(each, sequence.chat, sequence.tokens, 0) for each in on_disk)
        return max(usable, default=0) <= (1 - GROWN_SHARE) * len(sequence.tokens)

    def _best(
        self, chat: str, tokens: list[int], shared: int
    ) -> tuple[Sequence | KvSnapshot | None, int]:
        room = self._context.size - sum(len(s.tokens) for s in self._sequences if s.busy)
        candidates: list[tuple[Sequence | KvSnapshot, KvCache, float]] = [
            *((s, s, 0) for s in self._sequences if not s.busy),
            *(
                (s, s.metadata, len(s.metadata.tokens) / RESTORE_SPEED)
                for s in self._snapshots
                if len(s.metadata.tokens) <= room
            ),
        ]
        best: tuple[Sequence | KvSnapshot | None, int] = None, 0
        best_gain = 0.0
        for source, cache, cost in candidates:
            length = self._usable(cache, chat, tokens, shared)
            if length - cost > best_gain:
                best, best_gain = (source, length), length - cost
        return best

    def _usable(self, cache: KvCache, chat: str, tokens: list[int], shared: int) -> int:
        if cache.chat != chat and not cache.shared:
            return 0
        length = common_length(cache.tokens, tokens)
        if length == len(cache.tokens):
            return length
        # Part of another chat's cache is reused only if it covers this prompt's whole system text.
        allowed = cache.chat == chat or length >= shared > 0
        return length if allowed and self._context.can_rewind else 0

    def _new(self) -> Sequence:
        if len(self._sequences) == self._context.sequences:
            self._evict()
        free = set(range(self._context.sequences)) - {s.id for s in self._sequences}
        self._sequences.append(Sequence("", [], stem=0, shared=False, id=min(free)))
        return self._sequences[-1]

    def _fork(self, source: Sequence) -> Sequence:
        fork = self._new()
        self._context.copy(source.id, fork.id)
        fork.chat, fork.tokens, fork.claim = source.chat, [*source.tokens], source.claim
        return fork

    def _evict(self) -> None:
        oldest = next(s for s in self._sequences if not s.busy)
        self._snapshots.save(oldest, oldest.id, oldest.claim, to_ram=True)
        self.discard(oldest)

    def _unclaim(self, sequence: Sequence) -> None:
        claim, sequence.claim = sequence.claim, None
        if claim and all(s.claim != claim for s in self._sequences):
            with contextlib.suppress(OSError):
                claim.unlink()

    def _touch(self, sequence: Sequence) -> None:
        self._sequences.remove(sequence)
        self._sequences.append(sequence)
