"""This module saves KV caches to disk, and the most recent ones also to RAM, within budgets."""

import contextlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bot.llm.wire import decode
from bot.llm.worker.llama import Bytes, LlamaContext

DISK_RESERVE = 512 << 20
"""This much disk space is left free for the database, whatever the budget allows."""
SHARED_PREFIX = "agent"
"""A shared cache is saved under this name, so a file named for a chat belongs only to that chat."""


@dataclass(eq=False)
class KvCache:
    """A description of a KV cache, which may be in the context or in a snapshot.

    The field names are keys in the snapshots' JSON files.
    """

    chat: str
    """This is the digest of the chat for which the tokens were evaluated."""
    tokens: list[int]
    stem: int
    """A prompt that starts with this many of the tokens continues the same conversation."""
    shared: bool
    """If true, the cache holds only an agent's system prompt, and other chats may reuse it."""

    def same_as(self, other: "KvCache") -> bool:
        same_users = self.shared == other.shared and (self.shared or self.chat == other.chat)
        return same_users and self.tokens == other.tokens

    def continued_by(self, chat: str, tokens: list[int]) -> bool:
        return self.belongs_to(chat) and tokens[: self.stem] == self.tokens[: self.stem]

    def belongs_to(self, chat: str) -> bool:
        return not self.shared and chat == self.chat


@dataclass(eq=False)
class SnapshotMetadata(KvCache):
    """The JSON file beside a saved KV cache. It is written last, so a partial save has none."""

    signature: str
    checksum: int = 0


@dataclass(eq=False)
class KvSnapshot:
    metadata: SnapshotMetadata
    size: int
    data: Bytes | None = None
    file: Path | None = None


class SnapshotStore:
    def __init__(
        self, context: LlamaContext, folder: Path, ram_budget: int, disk_budget: int
    ) -> None:
        self._context, self._folder = context, folder
        self._ram_budget, self._disk_budget = ram_budget, disk_budget
        self._all: list[KvSnapshot] = []
        """The snapshots are ordered with the least recently used first."""
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for claim in folder.glob("*.claim"):
                claim.unlink(missing_ok=True)
            for metadata in folder.glob("*.json"):
                if not metadata.with_suffix(".state").exists():
                    _delete(metadata)
            for file in sorted(folder.glob("*.state"), key=lambda file: file.stat().st_mtime_ns):
                self._index(file)
        self._trim_disk(0)

    def __iter__(self) -> Iterator[KvSnapshot]:
        return (s for s in self._all if s.metadata.signature == self._context.signature)

    def claim(self, chat: str) -> Path:
        """Create an empty claim file. A chat's KV cache is saved only while its claim file exists.

        A process that forgets the chat deletes the claim file, which stops every other process from
        saving that chat's cache afterwards.
        """
        claim = self._folder / f"{chat}-{secrets.token_hex(8)}.claim"
        with contextlib.suppress(OSError):
            claim.touch()
        return claim

    def save(self, cache: KvCache, sequence: int, claim: Path | None, *, to_ram: bool) -> None:
        chat = SHARED_PREFIX if cache.shared else cache.chat
        metadata = SnapshotMetadata(
            chat, [*cache.tokens], cache.stem, cache.shared, self._context.signature
        )
        snapshot = KvSnapshot(metadata, self._context.state_size(sequence))
        for old in list(self):
            if old.metadata.same_as(cache):
                snapshot = old
                self._all.remove(old)
            elif self._outdates(cache, old.metadata):
                self._drop(old)
        if not snapshot.file and snapshot.size <= self._disk_budget and _claim_exists(claim):
            self._trim_disk(snapshot.size)
            self._write(snapshot, sequence, claim)
        if to_ram and snapshot.data is None and snapshot.size <= self._ram_budget:
            self._trim_ram(snapshot.size)
            snapshot.data = self._context.export(sequence)
        self._all = [s for s in (*self._all, snapshot) if s.file or s.data is not None]

    def load(self, snapshot: KvSnapshot, sequence: int) -> bool:
        """Load a snapshot into a sequence, and return whether that worked.

        A missing or damaged snapshot is dropped, and the sequence is left empty.
        """
        if snapshot not in self._all:
            return False
        if not self._restore(snapshot, sequence):
            self._context.cut(sequence, 0)
            self._drop(snapshot)
            return False
        self._all.remove(snapshot)
        self._all.append(snapshot)
        return True

    def forget(self, chat: str) -> None:
        for snapshot in [s for s in self._all if s.metadata.chat == chat]:
            self._drop(snapshot)

    def _outdates(self, new: KvCache, old: KvCache) -> bool:
        # A model that cannot rewind needs the cache from before a reply as well as the one after.
        later = self._context.can_rewind or new.stem > old.stem
        return later and old.continued_by(new.chat, new.tokens)

    def _restore(self, snapshot: KvSnapshot, sequence: int) -> bool:
        if snapshot.data is not None:
            return self._context.restore(sequence, snapshot.data)
        with contextlib.suppress(OSError):
            if (
                snapshot.file
                and _checksum(snapshot.metadata, snapshot.file) == snapshot.metadata.checksum
            ):
                snapshot.file.touch()
                return self._context.restore_file(sequence, snapshot.file)
        return False

    def _index(self, file: Path) -> None:
        try:
            metadata = decode(SnapshotMetadata, file.with_suffix(".json").read_bytes())
            self._all.append(KvSnapshot(metadata, file.stat().st_size, file=file))
        except (OSError, ValueError):
            _delete(file)

    def _write(self, snapshot: KvSnapshot, sequence: int, claim: Path | None) -> None:
        file = self._folder / f"{snapshot.metadata.chat}-{secrets.token_hex(8)}.state"
        with contextlib.suppress(OSError):
            room = shutil.disk_usage(self._folder).free - DISK_RESERVE
            if snapshot.size < room and self._context.export_file(sequence, file):
                snapshot.metadata.checksum = _checksum(snapshot.metadata, file)
                file.with_suffix(".json").write_text(json.dumps(vars(snapshot.metadata)))
                if _claim_exists(claim):
                    snapshot.file = file
                    return
        _delete(file)

    def _trim_disk(self, incoming: int) -> None:
        stored = [s for s in self._all if s.file]
        while stored and sum(s.size for s in stored) + incoming > self._disk_budget:
            oldest = stored.pop(0)
            _delete(oldest.file)
            oldest.file = None

    def _trim_ram(self, incoming: int) -> None:
        stored = [s for s in self._all if s.data is not None]
        while stored and sum(s.size for s in stored) + incoming > self._ram_budget:
            stored.pop(0).data = None

    def _drop(self, snapshot: KvSnapshot) -> None:
        self._all.remove(snapshot)
        _delete(snapshot.file)
        snapshot.data = None


def _checksum(metadata: SnapshotMetadata, file: Path) -> int:
    """Return a checksum of the file and its metadata, so that a mismatched pair is detected."""
    checksum = zlib.crc32(json.dumps({**vars(metadata), "checksum": 0}).encode())
    with file.open("rb") as stream:
        while block := stream.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _claim_exists(claim: Path | None) -> bool:
    """Return whether a cache may be saved. A shared cache has no claim and may always be saved."""
    return claim is None or os.access(claim, os.F_OK)


def _delete(file: Path | None) -> None:
    if file:
        with contextlib.suppress(OSError):
            file.with_suffix(".json").unlink(missing_ok=True)
            file.unlink(missing_ok=True)
