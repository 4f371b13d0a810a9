"""Caches embeddings on disk, so that the model reads each example only once."""

import hashlib
import json
import logging
import tempfile
from array import array
from collections.abc import Sequence
from pathlib import Path

log = logging.getLogger(__name__)

_CHECKSUM = hashlib.sha256().digest_size


class EmbeddingCache:
    """The cache has one file for each key, with a checksum followed by 32-bit floats.

    An embedding that is missing or damaged can be computed again. A key's first item is the
    example's text, and the file's name starts with a digest of that text, so that `forget` can find
    all the files of one example.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, key: Sequence[str]) -> Sequence[float] | None:
        try:
            data = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, body = data[:_CHECKSUM], data[_CHECKSUM:]
        return array("f", body) if checksum == hashlib.sha256(body).digest() else None

    def save(self, key: Sequence[str], vector: Sequence[float]) -> None:
        body = array("f", vector).tobytes()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                temporary = Path(scratch, "vector")
                temporary.write_bytes(hashlib.sha256(body).digest() + body)
                temporary.replace(self._path(key))
        except OSError as error:
            log.warning("An example's vector will be computed again after a restart: %s", error)

    def forget(self, example: str) -> None:
        for file in self._folder.glob(f"{_digest(example)}-*"):
            file.unlink(missing_ok=True)

    def _path(self, key: Sequence[str]) -> Path:
        return self._folder / f"{_digest(key[0])}-{_digest(key)}.f32"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
