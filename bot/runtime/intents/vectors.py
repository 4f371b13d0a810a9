"""Hidden states on disk, so that the model reads each example once."""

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
    """A file per key: a checksum, then 32-bit floats. Whatever is missing can be made again.

    A key starts with the example, and the file's name with a digest of that alone.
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
            with tempfile.TemporaryDirectory(dir=self._folder) as aside:
                draft = Path(aside, "vector")
                draft.write_bytes(hashlib.sha256(body).digest() + body)
                draft.replace(self._path(key))
        except OSError as error:
            log.warning("An example's vector will be computed again after a restart: %s", error)

    def forget(self, example: str) -> None:
        for file in self._folder.glob(f"{_digest(example)}-*"):
            file.unlink(missing_ok=True)

    def _path(self, key: Sequence[str]) -> Path:
        return self._folder / f"{_digest(key[0])}-{_digest(key)}.f32"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
