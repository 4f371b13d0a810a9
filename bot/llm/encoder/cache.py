"""Caches vectors on disk, so that the encoder reads each example or FAQ entry only once."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bot.llm.encoder import Encoder, Vectors, stack

log = logging.getLogger(__name__)

_CHECKSUM = hashlib.sha256().digest_size


class CachedEncoder:
    """This `Encoder` keeps one file for each text: a checksum, followed by 32-bit floats.

    A file that is missing, damaged or from another encoder is written again. A vector reveals
    much of its text, so do not pass a person's words unless /forget reaches their vector.
    """

    def __init__(
        self, encoder: Encoder, folder: Path, known: Mapping[str, Vectors] | None = None
    ) -> None:
        """`known` has vectors that need no file, by the `digest` of each text."""
        self._known = known or {}
        self.name, self._encoder, self._folder = encoder.name, encoder, folder
        self._forgotten: set[str] = set()

    async def encode(self, texts: Sequence[str]) -> Vectors:
        found = await asyncio.to_thread(lambda: {text: self._load(text) for text in texts})
        vectors = {text: vector for text, vector in found.items() if vector is not None}
        for text in found.keys() - vectors.keys():
            [vectors[text]] = await self._encoder.encode([text])
            if digest(text) not in self._forgotten:
                self._save(text, vectors[text])
        return stack([vectors[text] for text in texts])

    def forget(self, text: str) -> None:
        """Delete a text's file for good, even if a caller that read the text earlier asks again."""
        self._forgotten.add(digest(text))
        self._path(text).unlink(missing_ok=True)

    def _load(self, text: str) -> Vectors | None:
        if (known := self._known.get(digest(text))) is not None:
            return known
        try:
            data = self._path(text).read_bytes()
        except OSError:
            return None
        checksum, body = data[:_CHECKSUM], data[_CHECKSUM:]
        return np.frombuffer(body, np.float32) if checksum == self._checksum(body) else None

    def _save(self, text: str, vector: Vectors) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(text).write_bytes(self._checksum(vector.tobytes()) + vector.tobytes())
        except OSError as error:
            log.warning("A text's vector will be computed again after a restart: %s", error)

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self.name.encode() + body).digest()

    def _path(self, text: str) -> Path:
        return self._folder / f"{digest(text)}.f32"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
